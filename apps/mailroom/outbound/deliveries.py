"""Decides what the record system must be told. The caller holds the project's filing lock."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.mailroom import schedule
from chartsift.apps.mailroom.models import Delivery, MailSettings
from chartsift.errors import ConflictError
from chartsift.jobs.models import Job

Kind, State = Delivery.Kind, Delivery.State


@dataclass(frozen=True)
class FiledDocument:
    document_id: int
    patient_id: int | None
    clinical_date: date | None
    type: str
    sources: Sequence[int]
    """The documents that had its pages until now, which may be itself."""
    is_mail: bool
    """What was only taken in to be split may well have come from the record system."""


def queue_deliveries(
    project_id: int, filed: Sequence[FiledDocument], ended: Collection[int], *, force: Collection[int] = ()
) -> None:
    """Whatever takes the place of something that was sent is a correction. Where nothing does, it is withdrawn.

    The `force` documents go again though the same is said of them, because their PDF or index would differ.
    """
    theirs = Delivery.objects.filter(document__in={*ended, *(one.document_id for one in filed)}, is_replaced=False)
    standing = {delivery.document_id: delivery for delivery in theirs.order_by("pk").select_for_update()}
    is_on = bool(MailSettings.of(project_id).folder)
    new, replaced = [], set()
    for one in filed:
        said = {"patient_id": one.patient_id, "clinical_date": one.clinical_date, "type": one.type}
        own = standing.get(one.document_id)
        if own and said.items() <= vars(own).items() and one.document_id not in force:
            continue
        earlier = [standing[pk] for pk in one.sources if pk in standing]
        if earlier or (is_on and one.is_mail):
            replaces = sorted({pk for delivery in earlier for pk in _received_numbers(delivery)})
            kind = Kind.CORRECTION if replaces else Kind.NEW
            new.append(Delivery(document_id=one.document_id, kind=kind, replaces=replaces, **said))
            replaced.update(earlier)
    gone = [standing[pk] for pk in ended if pk in standing and standing[pk] not in replaced]
    for old in filter(_received_numbers, gone):
        said = {name: getattr(old, name) for name in ("document_id", "patient_id", "clinical_date", "type")}
        new.append(Delivery(kind=Kind.WITHDRAWAL, replaces=_received_numbers(old), is_replaced=True, **said))
    outdated = Delivery.objects.filter(pk__in=[delivery.pk for delivery in (*replaced, *gone)])
    outdated.update(is_replaced=True)
    outdated.filter(stage=None).update(state=State.DROPPED, error="")
    for delivery in new:
        delivery.project_id = project_id
    if Delivery.objects.bulk_create(new):
        schedule.enqueue_delivery(project_id)


def _received_numbers(delivery: Delivery) -> list[int]:
    """What the receiver has of it. One that was never staged is dropped, and leaves what it was to replace."""
    return [delivery.pk] if delivery.stage else delivery.replaces


def deliveries_of(member: Member) -> QuerySet[Delivery]:
    member.require(Right.FILE)
    return Delivery.objects.filter(project=member.project_id)


def failed(member: Member) -> QuerySet[Delivery]:
    return deliveries_of(member).filter(state=State.FAILED, is_dismissed=False)


@transaction.atomic
def dismiss(member: Member, delivery_id: int) -> None:
    """Stop warning of a failure. It stays listed, and can still be tried again."""
    if failed(member).filter(pk=delivery_id).update(is_dismissed=True):
        audit.record(member, "delivery.dismissed", Delivery(pk=delivery_id))


@transaction.atomic
def retry(member: Member, delivery_id: int | None = None) -> int:
    """Try one failed delivery again, or all but the dismissed. Each goes on where it stopped, so none arrives twice."""
    chosen = deliveries_of(member).filter(pk=delivery_id, state=State.FAILED) if delivery_id else failed(member)
    count = chosen.update(state=State.WAITING, error="", is_dismissed=False)
    if count:
        audit.record(member, "deliveries.retried", deliveries=count)
        schedule.enqueue_delivery(member.project_id)
    return count


@transaction.atomic
def confirm_delivery(member: Member, delivery_id: int, *, has_arrived: bool) -> Delivery:
    """Only a person who has looked in the record system can say what became of a delivery whose stage is gone."""
    delivery = get_object_or_404(deliveries_of(member).select_for_update(), pk=delivery_id)
    if not delivery.is_in_doubt:
        raise ConflictError("There is no doubt about this delivery.")
    delivery.state, delivery.error = State.SENT if has_arrived else State.WAITING, ""
    delivery.stage, delivery.is_dismissed = delivery.stage if has_arrived else None, False
    delivery.save()
    audit.record(member, "delivery.settled", delivery, has_arrived=has_arrived)
    schedule.enqueue_delivery(member.project_id)
    return delivery


def fail_waiting(job: Job) -> None:
    waiting = Delivery.objects.filter(project=job.project_id, state=State.WAITING)
    waiting.update(state=State.FAILED, error=job.error or "Its job was cancelled.")
