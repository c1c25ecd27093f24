"""Adding, finding, merging and unmerging patients, and moving a document to the right one."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from django.db import transaction
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent, Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import patient_search, signals
from chartsift.apps.documents.importing.filing import lock_project
from chartsift.apps.documents.models import Document, Merge, Patient
from chartsift.apps.documents.patient_details import (
    DETAILS,
    inherit_merged_attributes,
    send_details_changed,
    surviving_id,
)
from chartsift.errors import ConflictError, UserError
from chartsift.parsers.hashes import document_identity
from chartsift.text.dates import EARLIEST_YEAR

SEXES = ("female", "male", "other")
SHORT_YEAR = "Write the year with all four digits."


class DuplicatePatientError(ConflictError):
    """The patient who was to be added is probably one of `patients`."""

    def __init__(self, patients: Sequence[Patient]) -> None:
        problem = f"This patient may be on file already: {'; '.join(map(describe, patients))}."
        super().__init__(problem, field="check_duplicates")
        self.patients = patients


def describe(patient: Patient) -> str:
    """Enough to tell two people apart."""
    born = f", born {patient.birth_date:%d %b %Y}" if patient.birth_date else ""
    return f"{patient.name or 'No name'} ({patient.record_number}{born})"


def patients_of(member: Member) -> QuerySet[Patient]:
    member.require(Right.BROWSE, Right.FILE)
    return Patient.objects.filter(project=member.project_id)


def find_patients(member: Member, typed: str) -> QuerySet[Patient]:
    """By any mix of a record number, parts of a name, and a year or date of birth. A merged number still finds."""
    patients, typed = patients_of(member), typed.replace("\0", "").strip()
    if not typed:
        return patients.filter(merged_into=None)
    matches = patient_search.matching(typed)
    merged = [surviving_id(patient) for patient in patients.exclude(merged_into=None).filter(matches)]
    return patients.filter(matches | Q(pk__in=merged), merged_into=None)


def best_matches(member: Member, typed: str) -> QuerySet[Patient]:
    """For a picker: an exact match of the record number first, then by name."""
    is_numbered = ExpressionWrapper(patient_search.same_number(typed.replace("\0", "").strip()), BooleanField())
    return find_patients(member, typed).order_by(is_numbered.desc(), "name", "record_number")


def patient_numbered(member: Member, record_number: str) -> Patient:
    found = patients_of(member).filter(record_number=record_number.strip()).first()
    if found is None:
        raise UserError("No patient has exactly this record number.", field="record_number")
    return patients_of(member).get(pk=surviving_id(found))


def add_patient(member: Member, *, record_number: str, check_duplicates: bool = False, **details: Any) -> Patient:
    """With `check_duplicates`, raises `DuplicatePatientError` in place of adding someone who seems to be on file."""
    patients, details = patients_of(member), _checked(details)
    with transaction.atomic():
        lock_project(member.project_id)
        if patients.filter(record_number__iexact=record_number).exists():
            raise ConflictError("A patient has this record number already.", field="record_number")
        patient = Patient(project_id=member.project_id, record_number=record_number, **details)
        similar = patient_search.likely_duplicates(patients, patient) if check_duplicates else []
        if not similar:
            patient.save()
            audit.record(member, "patient.added", patient)
            return patient
    # Outside the transaction, so that the error does not undo the record of who was shown.
    ids = list(dict.fromkeys(map(surviving_id, similar)))
    audit.record(member, "patients.listed", patients=ids)
    raise DuplicatePatientError(sorted(patients.filter(pk__in=ids), key=lambda other: ids.index(other.pk)))


@transaction.atomic
def change_patient(member: Member, patient_id: int, **details: Any) -> Patient:
    member.require(Right.BROWSE)
    lock_project(member.project_id)
    patient = get_object_or_404(patients_of(member), pk=patient_id)
    changes = {name: value for name, value in _checked(details).items() if value != getattr(patient, name)}
    vars(patient).update(changes)
    if "name" in changes:
        patient.family_name = patient.given_name = ""  # They were the parts of the old name.
    patient.save(update_fields=[*DETAILS, "family_name", "given_name"])
    send_details_changed(member.project_id, {patient.pk: changes})
    audit.record(member, "patient.changed", patient)
    return patient


@transaction.atomic
def merge_patients(member: Member, kept_id: int, *, record_number: str) -> Merge:
    """Move the other's documents here. Whatever arrives under their number comes here too."""
    member.require(Right.MANAGE)
    lock_project(member.project_id)
    kept = get_object_or_404(patients_of(member), pk=kept_id, merged_into=None)
    merged = patient_numbered(member, record_number)
    if merged == kept:
        raise UserError("That record number is this patient's already.")
    filled = [name for name in DETAILS if getattr(merged, name) and not getattr(kept, name)]
    Patient.objects.filter(pk=kept.pk).update(**{name: getattr(merged, name) for name in filled})
    send_details_changed(member.project_id, {kept.pk: filled})
    Patient.objects.filter(pk=merged.pk).update(merged_into=kept)
    ids = list(merged.documents.values_list("pk", flat=True))
    _move(member, ids, merged.pk, kept.pk)
    audit.record(member, "patient.merged", kept, merged=merged.pk)
    merge = Merge.objects.create(kept=kept, merged=merged, document_ids=ids, filled=filled)
    inherit_merged_attributes(kept.pk)
    return merge


@transaction.atomic
def undo_merge(member: Member, kept_id: int, merged_id: int) -> None:
    """The other patient gets back their documents, and those that have arrived under their number since."""
    member.require(Right.MANAGE)
    lock_project(member.project_id)
    merge = get_object_or_404(Merge, kept=kept_id, merged=merged_id, kept__project=member.project_id)
    kept, merged = merge.kept, merge.merged
    if kept.merged_into_id:
        raise ConflictError("This patient has since been merged into another. Undo that first.")
    numbers, moved = _numbers_of(merged), set(merge.document_ids)
    moves = _audit_events("document.moved", list(kept.documents.values_list("pk", flat=True)))
    filed_by_hand = set(moves.filter(at__lt=merge.created_at).values_list("target_id", flat=True))

    def is_theirs(document: Document) -> bool:
        parts = document.source_id, document.content_hash
        days = document.clinical_date, None
        known_as = {document_identity(number, *parts, day) for number in numbers for day in days}
        return document.pk in moved or (document.identity in known_as and document.pk not in filed_by_hand)

    Patient.objects.filter(pk=merged.pk).update(merged_into=None)
    taken = [name for name in merge.filled if getattr(kept, name) == getattr(merged, name)]
    Patient.objects.filter(pk=kept.pk).update(**{name: getattr(Patient(), name) for name in taken})
    _move(member, [document.pk for document in kept.documents.all() if is_theirs(document)], kept.pk, merged.pk)
    send_details_changed(member.project_id, {kept.pk: taken})
    inherit_merged_attributes(kept.pk, ended=merge)
    merge.delete()
    audit.record(member, "patient.unmerged", kept, merged=merged.pk)


@transaction.atomic
def move_document(member: Member, document_id: int, *, record_number: str) -> None:
    """File it under another patient, or under none if the number is empty. Its answers and facts go with it."""
    member.require(Right.BROWSE)
    lock_project(member.project_id)
    document = get_object_or_404(Document.objects.visible_to(member).current(), pk=document_id)
    if document.mail == Document.Mail.WAITING:
        raise ConflictError("This fax waits in the mail room, and may hold several patients' pages. File it there.")
    patient_id = patient_numbered(member, record_number).pk if record_number.strip() else None
    if patient_id == document.patient_id:
        return
    _move(member, [document.pk], document.patient_id, patient_id)
    audit.record(member, "document.moved", document, left=document.patient_id, joined=patient_id)


@transaction.atomic
def date_document(member: Member, document_id: int, *, clinical_date: date | None) -> None:
    member.require(Right.BROWSE)
    lock_project(member.project_id)
    document = get_object_or_404(Document.objects.visible_to(member).current(), pk=document_id)
    if not can_be_dated(document):
        raise UserError("Its date came from its source. Import a corrected report to change it.")
    if problem := clinical_date and date_problem(clinical_date, document.patient):
        raise UserError(problem, field="clinical_date")
    Document.objects.filter(pk=document.pk).update(clinical_date=clinical_date)
    signals.documents_changed.send(None, project_id=member.project_id, document_ids=[document.pk])
    audit.record(member, "document.dated", document)


def date_problem(day: date, patient: Patient | None) -> str:
    """Why the date is impossible for this patient's document, or an empty string."""
    if day.year < EARLIEST_YEAR:
        return SHORT_YEAR
    # The sender may be in a time zone where it is tomorrow already.
    if day > timezone.localdate() + timedelta(days=1):
        return f"{day:%d %b %Y} lies in the future."
    if patient and patient.birth_date and day < patient.birth_date:
        return f"{day:%d %b %Y} is before the patient was born, on {patient.birth_date:%d %b %Y}."
    return ""


def can_be_dated(document: Document) -> bool:
    """A date from the source is fixed: changing it would make a re-import look like a correction."""
    has_source_date = document.clinical_date and not (document.mail and not document.file)
    return not has_source_date or _audit_events("document.dated", [document.pk]).exists()


def _audit_events(action: str, document_ids: Sequence[int]) -> QuerySet[AuditEvent]:
    return AuditEvent.objects.filter(action=action, target_type="document", target_id__in=document_ids)


def _move(member: Member, document_ids: Sequence[int], left: int | None, joined: int | None) -> None:
    Document.objects.filter(pk__in=document_ids).update(patient=joined)
    signals.patients_changed.send(None, project_id=member.project_id, patient_ids=[pk for pk in (left, joined) if pk])
    signals.documents_changed.send(None, project_id=member.project_id, document_ids=list(document_ids))


def _numbers_of(patient: Patient) -> list[str]:
    return [patient.record_number, *(number for merge in patient.merges.all() for number in _numbers_of(merge.merged))]


def _checked(details: dict[str, Any]) -> dict[str, Any]:
    if (born := details.get("birth_date")) and born > timezone.localdate():
        raise UserError("The birth date lies in the future.", fields={"birth_date": "It lies in the future."})
    if born and born.year < EARLIEST_YEAR:
        raise UserError(f"The birth date has the year {born.year}. {SHORT_YEAR}", fields={"birth_date": SHORT_YEAR})
    return {name: details[name] for name in DETAILS if name in details}
