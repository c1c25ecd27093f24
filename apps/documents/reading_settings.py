"""A project's OCR and import settings."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import signals
from chartsift.apps.documents.models import ReadingSettings
from chartsift.errors import UserError
from chartsift.ocr.pages import ReadOptions

# What a list's entries are called, how many it may have, and how long each may be.
LIMITS = {"headings": ("headings", 200, 100), "record_authority": ("names", 10, 200)}


@transaction.atomic
def change_settings(member: Member, **changes: Any) -> ReadingSettings:
    """Pages that have been read keep their text."""
    member.require(Right.MANAGE)
    before, settings = ReadingSettings.of(member.project_id), ReadingSettings.of(member.project_id)
    vars(settings).update(changes)
    settings.languages = list(dict.fromkeys(settings.languages))
    ReadOptions(settings.profile, tuple(settings.languages))  # It refuses an unknown profile or language.
    headings = (" ".join(heading.split()).rstrip(": ") for heading in settings.headings)
    settings.headings = _checked("headings", headings)
    settings.record_authority = _checked("record_authority", map(str.strip, settings.record_authority))
    settings.save()
    if (before.headings, before.day_first) != (settings.headings, settings.day_first):
        signals.reading_changed.send(None, project_id=member.project_id)
    details = {"profile": settings.profile, "languages": settings.languages}
    audit.record(member, "reading_settings.changed", member.project, **details)
    return settings


def _checked(field: str, entries: Iterable[str]) -> list[str]:
    (noun, most, longest), distinct = LIMITS[field], list(dict.fromkeys(filter(None, entries)))
    if len(distinct) > most or any(len(entry) > longest for entry in distinct):
        raise UserError(f"The limit is {most} {noun}, of {longest} characters each.", field=field)
    return distinct
