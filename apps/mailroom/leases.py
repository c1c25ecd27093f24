"""Leases a fax to one clerk at a time. The draft belongs to the fax, so the next clerk sees it."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.models import Patient
from chartsift.apps.mailroom import plans, schedule
from chartsift.apps.mailroom.models import Fax
from chartsift.errors import ConflictError

LEASE_DURATION = timedelta(minutes=15)


def faxes_of(member: Member) -> QuerySet[Fax]:
    member.require(Right.FILE)
    return Fax.objects.filter(project=member.project_id)


def locked(member: Member, fax_id: int) -> Fax:
    return get_object_or_404(faxes_of(member).select_for_update(no_key=True), pk=fax_id)


def check_available(member: Member, fax: Fax) -> None:
    if fax.state == Fax.State.READING:
        raise ConflictError("This fax is still being processed. Try again when it is ready.")
    if fax.held_by and fax.holder_id != member.user_id:
        raise ConflictError(f"{fax.held_by.username} has this fax open. Take another, or take it over.")


@transaction.atomic
def take_next(member: Member, *, skipping: Collection[int] = ()) -> Fax | None:
    """Lease the oldest waiting fax that nobody else has open."""
    is_free = Q(expires_at__lte=timezone.now()) | Q(holder=member.user_id)
    waiting = faxes_of(member).filter(is_free, state=Fax.State.WAITING).exclude(pk__in=skipping)
    fax = waiting.order_by("received_at", "pk").select_for_update(no_key=True, skip_locked=True).first()
    return fax and _lease(member, fax)


@transaction.atomic
def take(member: Member, fax_id: int, *, take_over: bool = False) -> Fax:
    fax = locked(member, fax_id)
    if take_over and fax.held_by not in (None, member.user):
        audit.record(member, "fax.taken_over", fax, holder=fax.holder_id)
        fax.expires_at, fax.version = timezone.now(), fax.version + 1
    check_available(member, fax)
    _drop_outdated_proposals(fax)
    schedule.enqueue_for_fax(schedule.PROPOSE, fax)
    return _lease(member, fax)


def _drop_outdated_proposals(fax: Fax) -> None:
    """Redo proposals that found no patient if patients have been added since, often from the previous fax."""
    unmatched = fax.proposals.filter(details__is_sure=False)
    if unmatched.exists() and (newest := Patient.objects.filter(project=fax.project_id).order_by("pk").last()):
        unmatched.filter(details__newest_patient__lt=newest.pk).delete()


def release(member: Member, fax_id: int) -> None:
    leased = faxes_of(member).filter(pk=get_object_or_404(faxes_of(member), pk=fax_id).pk, holder=member.user_id)
    leased.update(expires_at=timezone.now())


@transaction.atomic
def save_draft(member: Member, fax_id: int, *, version: int, plan: plans.FilingPlan) -> Fax:
    """Save a draft, renew the lease, and queue proposals for any new part."""
    fax = locked(member, fax_id)
    check_available(member, fax)
    fax.holder = member.user
    fax.save_draft(plan, based_on=version, lease=LEASE_DURATION)
    plans.validate_plan(plan, plans.sheets_of(fax))
    schedule.enqueue_for_fax(schedule.PROPOSE, fax)
    return fax


@transaction.atomic
def drop_draft(member: Member, fax_id: int) -> Fax:
    """Discard the draft. A waiting fax gets new proposals."""
    fax = locked(member, fax_id)
    check_available(member, fax)
    fax.draft, fax.version = None, fax.version + 1
    if fax.state == Fax.State.WAITING:
        fax.state = Fax.State.READING
        schedule.enqueue_for_fax(schedule.ANALYSE, fax)
    return _lease(member, fax)


def _lease(member: Member, fax: Fax) -> Fax:
    fax.holder = member.user
    fax.start_lease(LEASE_DURATION)
    fax.save(update_fields=["holder", "expires_at", "version", "draft", "state"])
    return fax
