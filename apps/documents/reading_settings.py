"""A project's OCR and import settings."""

from collections.abc import Sequence

from django.db import transaction

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import signals
from chartsift.apps.documents.models import ReadingSettings
from chartsift.errors import UserError
from chartsift.ocr.pages import ReadOptions

MOST_HEADINGS = 200
LONGEST_HEADING = 100
MOST_NAMES, LONGEST_NAME = 10, 200


@transaction.atomic
def change_settings(
    member: Member,
    *,
    profile: str,
    languages: Sequence[str],
    headings: Sequence[str],
    day_first: bool | None,
    record_authority: Sequence[str] = (),
    accept_test_messages: bool = False,
) -> ReadingSettings:
    """Pages that have been read keep their text."""
    member.require(Right.MANAGE)
    options = ReadOptions(profile, tuple(dict.fromkeys(languages)))
    tidied = list(dict.fromkeys(filter(None, (" ".join(heading.split()).rstrip(": ") for heading in headings))))
    if len(tidied) > MOST_HEADINGS or any(len(heading) > LONGEST_HEADING for heading in tidied):
        problem = f"The limit is {MOST_HEADINGS} headings, of {LONGEST_HEADING} characters each."
        raise UserError(problem, fields={"headings": problem})
    chosen = {"profile": profile, "languages": list(options.languages), "headings": tidied, "day_first": day_first}
    names = list(dict.fromkeys(filter(None, map(str.strip, record_authority))))
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        problem = f"The limit is {MOST_NAMES} names, of {LONGEST_NAME} characters each."
        raise UserError(problem, fields={"record_authority": problem})
    feeds = {"record_authority": names, "accept_test_messages": accept_test_messages}
    before = ReadingSettings.of(member.project_id)
    settings = ReadingSettings(project_id=member.project_id, **chosen, **feeds)
    settings.save()
    if (before.headings, before.day_first) != (tidied, day_first):
        signals.reading_changed.send(None, project_id=member.project_id)
    audit.record(member, "reading_settings.changed", member.project, profile=profile, languages=settings.languages)
    return settings
