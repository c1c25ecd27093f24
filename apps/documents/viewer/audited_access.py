"""Fetches a document for the viewer, and records the view in the audit trail."""

from datetime import timedelta

from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent, Member
from chartsift.apps.documents.models import Document

VIEWED = "document.viewed"
REAUDIT_AFTER = timedelta(minutes=30)


def open_document(member: Member, document_id: int) -> Document:
    document = _visible(member, document_id)
    audit.record(member, VIEWED, document)
    return document


def open_document_part(member: Member, document_id: int) -> Document:
    """For a page or image. Records a view unless there was a recent one, so that every read is audited."""
    document = _visible(member, document_id)
    events = AuditEvent.objects.filter(target_type="document", target_id=document.pk, user=member.user_id)
    if not events.filter(action=VIEWED, at__gt=timezone.now() - REAUDIT_AFTER).exists():
        audit.record(member, VIEWED, document)
    return document


def _visible(member: Member, document_id: int) -> Document:
    return get_object_or_404(Document.objects.visible_to(member), pk=document_id)
