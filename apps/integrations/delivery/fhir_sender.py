"""Sends a delivery to a FHIR server as one transaction of PUTs, so that sending it twice changes nothing.

What the server may hold is recorded before each request. A reply that is lost therefore never hides a resource from
the correction that comes after it.
"""

import base64
import hashlib
import io
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Fact, Subject
from chartsift.apps.documents.downloads import read_pages
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.integrations.delivery.destinations import client_for
from chartsift.apps.integrations.delivery.queueing import confirmed_facts, sent_question_ids
from chartsift.apps.integrations.delivery.resources import IN_ERROR, Resource, ResourceBuilder, path_of, resource_at
from chartsift.apps.integrations.fhir_client import RefusedError, SignInError, TryLaterError
from chartsift.apps.integrations.models import SentValues
from chartsift.apps.mailroom.models import Delivery, MailSettings
from chartsift.apps.mailroom.outbound.deliveries import still_waiting
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ocr.pdf.searchable import write_searchable_pdf
from chartsift.outages import OutageError

PARTICIPANTS: dict[str, str] = {Answer.Role.LABEL: "author", Answer.Role.ADJUDICATION: "verifier"}


class NotAppliedError(UserError):
    """The server refused the transaction, so it has changed nothing."""


def send(job: Job, delivery: Delivery) -> bool:
    settings, is_first_try = MailSettings.of(delivery.project_id), not delivery.stage
    builder = ResourceBuilder(
        delivery.project, settings.fhir_server if is_first_try else delivery.folder, settings.fhir_patient_system
    )
    client_for(builder.server)
    name = "Observation" if delivery.subject_id else builder.document_path(delivery.document_id, delivery.patient_id)
    if is_first_try and not still_waiting(delivery).update(stage=uuid.uuid4(), folder=builder.server, name=name):
        return False  # It was refiled meanwhile.
    try:
        if delivery.subject_id:
            is_sent = _send_values(builder, settings, delivery)
            # These values replace those of any delivery that failed.
            Delivery.objects.filter(subject=delivery.subject_id, state=Delivery.State.FAILED).delete()
            return is_sent
        _post(builder, list(_document_resources(builder, delivery)))
    except NotAppliedError:
        if is_first_try:  # The server has never had it, so a refiling may drop it.
            still_waiting(delivery).filter(is_replaced=delivery.is_replaced).update(stage=None)
        raise
    return True


def _post(builder: ResourceBuilder, resources: list[Resource]) -> None:
    try:
        reply = client_for(builder.server).post("", builder.transaction(resources))
    except TryLaterError as error:
        if error.seconds:
            raise Continue(after=error.seconds) from None
        raise OutageError(f"FHIR delivery waits. {error}") from None
    except SignInError as error:
        raise OutageError(f"FHIR delivery waits. {error}") from None  # Every other delivery would fail alike.
    except RefusedError as error:
        if not error.status:
            raise
        advice = "Check that it has one patient with this record number, and see its log."
        raise NotAppliedError(f"{error} {advice}" if error.status in (400, 404, 412, 422) else str(error)) from None
    statuses = [str(entry.get("response", {}).get("status", "")) for entry in reply.get("entry", [])]
    if len(statuses) != len(resources) or not all(status.startswith("2") for status in statuses):
        raise UserError("The server did not confirm every resource.")


def _document_resources(builder: ResourceBuilder, delivery: Delivery) -> Iterator[Resource]:
    assert delivery.document
    is_withdrawal = delivery.kind == Delivery.Kind.WITHDRAWAL
    own_path = "" if is_withdrawal else builder.document_path(delivery.document_id, delivery.patient_id)
    received = Delivery.objects.filter(pk__in=delivery.replaces, folder=builder.server).select_related("patient")
    earlier = [
        builder.document_reference(old, "superseded" if _is_succeeded(old) else IN_ERROR)
        for name, old in {old.name: old for old in received.order_by("pk")}.items()
        if name != own_path
    ]
    if is_withdrawal and not earlier:
        raise NotAppliedError("The document was delivered elsewhere. Withdraw it there by hand, and dismiss this.")
    yield from earlier
    if not is_withdrawal:
        write_searchable_pdf(read_pages(delivery.document), pdf := io.BytesIO())
        content = {"data": pdf.getvalue(), "hash": hashlib.sha1(pdf.getvalue(), usedforsecurity=False).digest()}
        attachment = {name: base64.b64encode(value).decode() for name, value in content.items()}
        current = builder.document_reference(delivery, "current", size=pdf.tell(), **attachment)
        same_patient = builder.patient(delivery.patient, must_exist=False)
        if replaced := [path_of(old) for old in earlier if old.get("subject") == same_patient]:
            current["relatesTo"] = [{"code": "replaces", "target": {"reference": path}} for path in replaced]
        yield current
    filings = AuditEvent.objects.filter(
        details__has_key="documents", details__documents__contains=[delivery.document_id]
    )
    clerks = filings.filter(action="fax.filed").order_by("pk").values_list("user__username", flat=True)[:1]
    targets = filter(None, [*map(path_of, earlier), own_path])
    yield builder.provenance(delivery, targets, [("enterer", name) for name in clerks if name])


def _is_succeeded(old: Delivery) -> bool:
    """Whether any of its parts stays in the same chart. Each part's delivery must say the same of it."""
    later = Delivery.objects.filter(project=old.project_id, pk__gt=old.pk, replaces__contains=[old.pk])
    return (
        later.filter(patient=old.patient_id, kind=Delivery.Kind.CORRECTION)
        .exclude(state=Delivery.State.DROPPED)
        .exists()
    )


def _send_values(builder: ResourceBuilder, settings: MailSettings, delivery: Delivery) -> bool:
    subject = Subject.objects.select_related("patient", "document__patient").get(pk=delivery.subject_id or 0)
    key: dict[str, Any] = {"subject": subject, "server": builder.server}
    before = SentValues.objects.filter(**key).first() or SentValues(**key, is_acknowledged=True)
    question_ids = sorted(sent_question_ids(settings) | set(before.question_ids))
    facts = list(
        confirmed_facts(question_ids).filter(subject=subject).order_by("question__position", "row", "text", "option")
    )
    observations, record = _observations(builder, subject, facts, before.observations)
    if record == before.observations and before.is_acknowledged:
        Delivery.objects.filter(pk=delivery.pk).delete()  # Only something that is not sent has changed.
        return False
    # A question that was once sent for this subject stays correct there, even if it is no longer chosen.
    sent_ids = sorted({*before.question_ids, *(fact.question_id for fact in facts)})
    ahead = {"observations": record, "question_ids": sent_ids, "is_acknowledged": False}
    SentValues.objects.update_or_create(**key, defaults=ahead)
    answers = Answer.objects.filter(subject=subject, question__in=sent_ids, standing=Answer.Standing.CURRENT)
    people = answers.filter(role__in=PARTICIPANTS).values_list("role", "source__name")
    provenance = builder.provenance(delivery, record, [(PARTICIPANTS[role], name) for role, name in people])
    try:
        _post(builder, [*observations, provenance])
    except NotAppliedError:
        if before.pk:
            before.save()
        else:
            SentValues.objects.filter(**key).delete()
        raise
    SentValues.objects.filter(**key).update(is_acknowledged=True)
    return True


def _observations(
    builder: ResourceBuilder, subject: Subject, facts: list[Fact], before: dict[str, Any]
) -> tuple[list[Resource], dict[str, Any]]:
    """Every observation that the server should hold for the subject, and the record of them, by path."""
    form, document = form_of(subject.project_id), subject.document
    patient = document.patient if document else subject.patient
    shared: Resource = {"subject": builder.patient(patient, must_exist=True)}
    if document and document.clinical_date:
        shared["effectiveDateTime"] = document.clinical_date.isoformat()
    observations, record, source = [], {}, _derived_from(builder, document)
    for (name, row), values in _by_observation(form, facts).items() if patient else ():
        assert patient
        question = form.questions[values[0].question_id]
        code = builder.code_of_group(question.group) if question.group else builder.code_of(question)
        path = f"Observation/{builder.id_of('observation', subject.pk, patient.pk, name, row)}"
        elements = shared | builder.values_of(form, values)
        is_preliminary = any(fact.is_uncertain for fact in values) or bool(
            document and document.status == Document.Status.PRELIMINARY
        )
        digest, old = builder.id_of(json.dumps(elements, sort_keys=True)), before.get(path)
        status = "preliminary" if is_preliminary else _final_status(old, digest)
        record[path] = {"status": status, "digest": digest, "code": code, "patient": patient.pk}
        observations.append(resource_at(path, status=status, code=code, derivedFrom=source, **elements))
    for path, old in sorted(before.items()):
        if path not in record:
            record[path] = old | {"status": IN_ERROR, "digest": ""}
            whose = builder.patient(Patient.objects.filter(pk=old["patient"]).first(), must_exist=False)
            observations.append(resource_at(path, status=IN_ERROR, code=old["code"], subject=whose))
    return observations, dict(sorted(record.items()))


def _by_observation(form: Form, facts: list[Fact]) -> dict[tuple[str | int, int], list[Fact]]:
    """A row of a repeating group is one observation, and so are all values of any other question."""
    found = defaultdict(list)
    for fact in facts:
        group = form.questions[fact.question_id].group
        found[group or fact.question_id, fact.row if group else 0].append(fact)
    return found


def _final_status(old: dict[str, Any] | None, digest: str) -> str:
    if not old or old["status"] == "preliminary":
        return "final"
    return str(old["status"]) if old["digest"] == digest else "corrected"


def _derived_from(builder: ResourceBuilder, document: Document | None) -> list[Resource]:
    if not document:
        return []
    path = builder.document_path(document.pk, document.patient_id)
    if Delivery.objects.filter(document=document, name=path, folder=builder.server, state=Delivery.State.SENT).exists():
        return [{"reference": path}]
    return [{"type": "DocumentReference", "identifier": builder.document_identifier(document.pk)}]
