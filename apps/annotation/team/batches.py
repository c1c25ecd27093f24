"""Batches: documents that go to the front of the queue, optionally for chosen annotators."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Lower
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import blinding
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Batch, Level, Subject
from chartsift.apps.documents.models import Document
from chartsift.errors import UserError


def labellers(member: Member) -> QuerySet[Member]:
    member.require(Right.MANAGE)
    return blinding.labellers(member.project_id).select_related("user").order_by("user__username")


def batches(member: Member) -> QuerySet[Batch]:
    member.require(Right.MANAGE)
    asked = Q(subjects__level__in=form_of(member.project_id).asked_levels or [Level.DOCUMENT])
    waiting = Count("subjects", filter=asked & Q(subjects__state=Subject.State.WAITING))
    mine = Batch.objects.filter(project=member.project_id).prefetch_related("people").order_by("pk")
    return mine.annotate(size=Count("subjects", filter=asked), waiting=waiting)


@transaction.atomic
def create_batch(
    member: Member, *, name: str, query: str, people: Sequence[str], documents: QuerySet[Document]
) -> Batch:
    """The batch takes the documents' subjects that still need an answer, even from an earlier batch."""
    wanted = {username.lower() for username in people}
    chosen = labellers(member).annotate(lowered=Lower("user__username")).filter(lowered__in=wanted)
    if len(chosen) < len(wanted):
        raise UserError("Choose members who may label.", field="people")
    batch = Batch.objects.create(project_id=member.project_id, name=name, query=query)
    batch.people.set([colleague.user_id for colleague in chosen])
    of_documents = Q(document__in=documents) | Q(patient__in=documents.values("patient"))
    waiting = Subject.objects.filter(of_documents, project=member.project_id, state=Subject.State.WAITING)
    size = _in_lock_order(waiting).update(batch=batch)
    if not size:
        raise UserError("None of these documents is waiting for an answer, so the batch would be empty.")
    audit.record(member, "batch.created", batch, subjects=size)
    return batch


@transaction.atomic
def close_batch(member: Member, batch_id: int) -> None:
    """Its unfinished subjects return to the common queue."""
    member.require(Right.MANAGE)
    batch = get_object_or_404(Batch, project=member.project_id, pk=batch_id)
    audit.record(member, "batch.closed", batch)
    _in_lock_order(batch.subjects.all()).update(batch=None)
    batch.delete()


def _in_lock_order(subjects: QuerySet[Subject]) -> QuerySet[Subject]:
    locked = subjects.order_by("pk").select_for_update(no_key=True, of=["self"])
    return Subject.objects.filter(pk__in=locked.values("pk"))
