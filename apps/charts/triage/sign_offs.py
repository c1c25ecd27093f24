"""Sign-offs, which apply to everyone, and each clinician's seen documents and followed patients."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.charts.models import FollowedPatient, SeenDocument, SignOff
from chartsift.apps.charts.triage.rules import rules_of, search_of
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patient_details import surviving_id, with_merged_patients
from chartsift.apps.documents.patients import patients_of
from chartsift.errors import ConflictError, UserError


def document_of(member: Member, document_id: int) -> Document:
    member.require(Right.BROWSE)
    return get_object_or_404(Document.objects.visible_to(member), pk=document_id)


def mark_seen(member: Member, document_id: int, is_seen: bool = True) -> None:
    mark = {"document": document_of(member, document_id), "user_id": member.user_id}
    if is_seen:
        SeenDocument.objects.bulk_create([SeenDocument(**mark)], ignore_conflicts=True)
    else:
        SeenDocument.objects.filter(**mark).delete()


def state_shown(document: Document, is_urgent: bool) -> str:
    """What a page sends back with a sign-off, so that nobody signs for something other than what they saw."""
    return " ".join([*map(str, _columns_of(document).values()), "urgent" if is_urgent else "routine"])


@transaction.atomic
def sign_off(member: Member, document_id: int, *, shown: str = "") -> SignOff:
    """Remove a document from every inbox. The first sign-off is kept, unless the document changed or became urgent."""
    member.require(Right.BROWSE)
    # The lock makes a move wait, so that it finds this sign-off.
    document = get_object_or_404(Document.objects.visible_to(member).select_for_update(no_key=True), pk=document_id)
    if document.superseded_at:
        raise ConflictError("A corrected document has replaced this one. Read and sign off the new one.")
    if document.state == Document.State.READING:
        raise ConflictError("It is still being read, and may yet turn out urgent. Sign it off once it is ready.")
    met = urgent_rules_met(member, document)
    if shown and shown not in (state_shown(document, True), state_shown(document, bool(met))):
        raise ConflictError(
            "It was not signed off: it has turned urgent, been corrected or moved to another patient since this"
            " page was loaded. Reload the page, and read it again."
        )
    if earlier := SignOff.objects.filter(document=document).first():
        if is_current(earlier, met):
            return earlier
        earlier.delete()
    audit.record(member, "document.signed_off", document)
    return SignOff.objects.create(document=document, user=member.user, met_rules=met, **_columns_of(document))


def urgent_rules_met(member: Member, document: Document) -> list[int]:
    met = []
    for rule in rules_of(member):
        with suppress(UserError):
            if rule.is_urgent and search_of(member, rule).documents().filter(pk=document.pk).exists():
                met.append(rule.pk)
    return met


def is_current(signature: SignOff, met: Sequence[int]) -> bool:
    return not signature.change and set(met) <= set(signature.met_rules)


def reopen_changed(document_ids: Sequence[int], **_: Any) -> None:
    """A sign-off is valid for one patient and one text, and an import may correct either in place."""
    for signature in SignOff.objects.filter(document__in=document_ids).select_related("document", "patient"):
        if change := _change_since(signature):
            SeenDocument.objects.filter(document=signature.document_id).delete()
        signed = SignOff.objects.filter(pk=signature.pk)
        signed.update(change=change or signature.change, **_columns_of(signature.document))


def _change_since(signature: SignOff) -> str:
    document, earlier = signature.document, signature.patient
    # A merge is not a move to another patient.
    if signature.patient_id != document.patient_id and (not earlier or surviving_id(earlier) != document.patient_id):
        return SignOff.Change.MOVED
    # A status that was unknown is only being filled in.
    is_corrected = document.status == Document.Status.CORRECTED and signature.status not in ("", document.status)
    return SignOff.Change.CORRECTED if is_corrected or signature.content_hash != document.content_hash else ""


def _columns_of(document: Document) -> dict[str, Any]:
    return {"patient_id": document.patient_id, "content_hash": document.content_hash, "status": document.status}


@transaction.atomic
def undo_sign_off(member: Member, document_id: int) -> None:
    document = document_of(member, document_id)
    if signature := SignOff.objects.filter(document=document).first():
        if signature.user_id != member.user_id and not member.may(Right.MANAGE):
            raise ConflictError("Only the person who signed it off, or a manager, can undo that.")
        signature.delete()
        audit.record(member, "document.sign_off_taken_back", document)


def follow(member: Member, patient_id: int, is_mine: bool) -> None:
    patient = get_object_or_404(patients_of(member), pk=patient_id)
    if is_mine:
        FollowedPatient.objects.get_or_create(user_id=member.user_id, patient=patient)
    else:
        FollowedPatient.objects.filter(patient__in=with_merged_patients(patient.pk), user=member.user_id).delete()


def my_patients(member: Member) -> set[int]:
    """Following a patient carries over to the patient they are merged into."""
    followed = FollowedPatient.objects.filter(user=member.user_id).values("patient")
    return set(
        map(surviving_id, Patient.objects.filter(project=member.project_id, pk__in=followed).only("merged_into"))
    )
