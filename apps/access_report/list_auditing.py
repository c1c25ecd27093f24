"""Puts every paged list of patients' records in the audit trail, so that no view has to remember to."""

from collections.abc import Callable, Sequence
from typing import Any

from django.http import HttpRequest

from chartsift.accounts import audit
from chartsift.apps.annotation.models import Assignment, Subject, Suggestion
from chartsift.apps.documents.models import Document, Page, Upload
from chartsift.apps.models.models import LabelError


def _of_subject(subject: Subject) -> tuple[int | None, int | None]:
    return subject.document_id, subject.patient_id


# A row's document and patient. Search, the inbox and the patient list record fuller events themselves.
DOCUMENT_AND_PATIENT: dict[type, Callable[[Any], tuple[int | None, int | None]]] = {
    Document: lambda document: (document.pk, None),
    Page: lambda page: (page.document_id, None),
    Upload: lambda upload: (None, upload.patient_id),
    Subject: _of_subject,
    **dict.fromkeys((Assignment, Suggestion, LabelError), lambda row: _of_subject(row.subject)),
}


def audit_listed_rows(request: HttpRequest, rows: Sequence[object], **_: Any) -> None:
    if rows and (whose := DOCUMENT_AND_PATIENT.get(type(rows[0]))):
        documents, patients = zip(*map(whose, rows), strict=True)
        action = f"{type(rows[0]).__name__.lower()}.listed"
        audit.record_shown(request.member, action, documents=documents, patients=patients)  # type: ignore[attr-defined]
