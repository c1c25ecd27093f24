"""Builds the API's responses about a fax, and audits what they show."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Question
from chartsift.apps.documents import patients
from chartsift.apps.documents.models import Document, Patient, ReadingSettings
from chartsift.apps.mailroom import document_types, duplicates, leases, plans
from chartsift.apps.mailroom.models import Fax, Proposal, Sheet
from chartsift.apps.mailroom.serializers import FaxSummarySerializer
from chartsift.apps.mailroom.settings import type_question
from chartsift.errors import UserError
from chartsift.text.dates import parse_date

MIN_TYPE_CONFIDENCE, MIN_TYPE_MARGIN = 0.5, 0.1
"""A type below this confidence, or this close to the next, is offered but not filled in."""
MAX_PATIENTS, MIN_SEARCH_LENGTH = 8, 2


def get_fax(member: Member, fax_id: int) -> Fax:
    return get_object_or_404(leases.faxes_of(member), pk=fax_id)


def present_fax(member: Member, fax: Fax) -> dict[str, Any]:
    sheets, form = plans.sheets_of(fax), form_of(member.project_id)
    plan, question = plans.plan_of(fax, sheets), type_question(member.project_id, form)
    documents = sorted({sheet.page.document_id for sheet in sheets})
    if any(part.get("type") for part in plan["parts"]):
        document_types.record_type_exposure(member, documents)
    named = {part.get("patient") for part in plan["parts"]} | {sheet.named_patient_id for sheet in sheets}
    proposed = _proposals(member, fax, list(fax.proposals.order_by("pk")), named)
    matches = duplicates.matches_of(sheets)
    described = duplicates.serialize_matches(matches)
    documents += sorted({match.page.document_id for match in matches.values()})  # The differences quote them.
    audit.record(member, "fax.viewed", fax, documents=documents, patients=[one["id"] for one in proposed["patients"]])
    return {
        **FaxSummarySerializer(fax).data,
        **proposed,
        "version": fax.version,
        "has_draft": fax.draft is not None,
        "sheets": [{**_sheet(sheet), "match": described.get(sheet.number)} for sheet in sheets],
        "replaceable": [_replaceable(one) for one in duplicates.replaceable(sheets, matches)],
        "plan": plan,
        "types": _types(form, question),
    }


def new_proposals(member: Member, fax: Fax, after: int) -> dict[str, Any]:
    proposed = _proposals(member, fax, list(fax.proposals.filter(pk__gt=after).order_by("pk")), ())
    if proposed["patients"]:
        audit.record(member, "fax.patients_shown", fax, patients=[one["id"] for one in proposed["patients"]])
    return proposed


def filed(fax: Fax) -> dict[str, Any]:
    documents = fax.sheets.filter(aside="").order_by("number").values_list("page__document", flat=True)
    return {"id": fax.pk, "documents": list(dict.fromkeys(documents)), "aside": fax.sheets.exclude(aside="").count()}


def find_patients(member: Member, fax: Fax, typed: str) -> list[dict[str, Any]]:
    """Search for patients. A clerk cannot list them all."""
    if len(typed.strip()) < MIN_SEARCH_LENGTH:
        return []
    found = _patient_rows(patients.best_matches(member, typed)[:MAX_PATIENTS])
    if found:
        audit.record(member, "fax.patients_shown", fax, patients=[one["id"] for one in found])
    return found


def possible_dates(member: Member, typed: str) -> list[date]:
    """The dates that the text may mean: two, if it is ambiguous and the project has no date order."""
    day_first, found = ReadingSettings.of(member.project_id).day_first, []
    for order in (True, False) if day_first is None else (day_first,):
        with suppress(UserError):
            found.append(parse_date(typed, order))
    return sorted(set(filter(None, found)))


def _sheet(sheet: Sheet) -> dict[str, Any]:
    page = sheet.page
    is_waiting = page.document.mail == Document.Mail.WAITING
    return {
        "number": sheet.number,
        "document": page.document_id,
        "page": page.number,
        "has_image": bool(page.image),
        "width": page.width,
        "height": page.height,
        "trouble": page.trouble,
        "error": page.error,
        "guess": sheet.guess if is_waiting else "",
        "confidence": sheet.confidence if is_waiting else None,
        "reason": sheet.reason if is_waiting else "",
        "turn_guess": sheet.turn_guess if is_waiting else 0,
        "names": sheet.named_patient_id,
    }


def _replaceable(one: duplicates.ReplaceableDocument) -> dict[str, Any]:
    facts = {"pages": one.pages, "is_same": one.is_same, "is_damaged": one.is_damaged}
    return {"document": one.document.pk, "patient": one.document.patient_id, **facts}


def _types(form: Form, question: Question | None) -> list[dict[str, Any]]:
    return [
        {"key": option.key, "name": option.name, "depth": len(form.lineage(option.pk)) - 1}
        for option in (form.offered(question) if question else ())
    ]


def _proposals(member: Member, fax: Fax, proposals: Sequence[Proposal], more: Collection[int | None]) -> dict[str, Any]:
    named = {match["id"] for one in proposals for match in one.details["patients"]}
    named |= {pk for one in proposals for pk in one.details["names"]}
    people = _patient_rows(patients.patients_of(member).filter(pk__in={pk for pk in (*named, *more) if pk}))
    form, known = form_of(member.project_id), {person["id"] for person in people}
    question = type_question(member.project_id, form)
    offered = {option.pk: option.key for option in form.offered(question)} if question else {}
    described = [_proposal(one, known, offered) for one in proposals]
    if any(one["types"] for one in described):
        document_types.record_type_exposure(member, set(fax.sheets.values_list("page__document", flat=True)))
    return {"proposals": described, "patients": people}


def _proposal(proposal: Proposal, known: set[int], offered: dict[int, str]) -> dict[str, Any]:
    """Serialize a proposal, without erased patients and retired types."""
    found = proposal.details
    types = [{"key": offered[pk], "confidence": share} for pk, share in found.get("types", ()) if pk in offered]
    best, second, *_ = *(one["confidence"] for one in types), 0, 0
    first = found["patients"][0]["id"] if found["is_sure"] else None
    plain = ("patient_reason", "strangers", "date", "date_is_unclear", "dates", "date_reason", "date_evidence")
    return {
        **{name: found[name] for name in plain},
        "id": proposal.pk,
        "date_is_doubtful": bool(found["date_evidence"] or found["dates"]) and not found["date"],
        "pages": proposal.pages,
        "patient": first if first in known else None,
        "patients": [{"learned": "", **match} for match in found["patients"] if match["id"] in known],
        "names": [pk if pk in known else None for pk in found["names"]],
        "type": types[0]["key"] if best >= max(MIN_TYPE_CONFIDENCE, second + MIN_TYPE_MARGIN) else None,
        "types": types,
    }


def _patient_rows(found: QuerySet[Patient]) -> list[dict[str, Any]]:
    return [dict(row) for row in found.values("id", "record_number", "name", "birth_date", "sex")]
