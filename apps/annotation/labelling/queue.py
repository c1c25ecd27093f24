"""The labelling queue: leases each annotator their next subject."""

import random
from collections.abc import Collection, Iterator

from django.db import transaction
from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.blinding import grant_access, labellers, seen_by
from chartsift.apps.annotation.form import form_for_settings, form_of
from chartsift.apps.annotation.models import Assignment, Batch, LabellingSettings, Level, Subject
from chartsift.apps.documents.models import Document
from chartsift.errors import ConflictError

MAX_LEASES = 5
MAX_LOCK_WAITS = 40
NOT_BLIND = Q(is_audit=False, people_wanted=1)
# An unfiled fax may contain several documents, so it is not labelled yet.
_IS_UNFILED_FAX = Exists(Document.objects.filter(pk=OuterRef("document"), mail=Document.Mail.WAITING))


def next_assignment(member: Member, *, holding: Collection[int] = ()) -> Assignment | None:
    """The member's oldest lease that is not in `holding`, or else a new one. None if nothing is left for them."""
    member.require(Right.LABEL)
    settings = LabellingSettings.of(member.project_id)
    levels = form_for_settings(settings).asked_levels
    if not levels:
        return None
    release_expired(member.project_id)
    for _ in range(MAX_LOCK_WAITS):
        with transaction.atomic():
            _lock_member(member)
            leases = _leases(member.project_id).filter(user=member.user_id).select_related("subject").order_by("pk")
            if free := [lease for lease in leases if lease.pk not in holding]:
                return free[0]
            if len(leases) >= MAX_LEASES:
                raise ConflictError(f"You hold {len(leases)} items already. Answer or skip one first.")
            tried = []
            for candidates in _candidates(member, settings):
                tried.append(candidates := candidates.filter(level__in=levels))
                if subject := candidates.select_for_update(no_key=True, skip_locked=True, of=["self"]).first():
                    return _lease(member, subject, settings)
        # The remaining subjects may only be locked. Wait for one, holding no other lock, and try again.
        busy = next(filter(None, (candidates.values_list("pk", flat=True).first() for candidates in tried)), None)
        if busy is None:
            break
        with transaction.atomic():
            facts.lock_subjects([busy])
    return None


def take(
    member: Member, *, document_id: int | None = None, page: int | None = None, patient_id: int | None = None
) -> Assignment:
    """Open a chosen subject: one's own again, or any with a free slot for a reviewer or manager."""
    member.require(Right.LABEL)
    release_expired(member.project_id)
    subjects = Subject.objects.filter(project=member.project_id, document=document_id, patient=patient_id)
    form = form_of(member.project_id)
    if document_id and not page and Level.PAGE in form.asked_levels and Level.DOCUMENT not in form.asked_levels:
        page = _page_to_answer(member, subjects)
    subjects = subjects.filter(page__number=page) if page else subjects.filter(page=None)
    if not member.may(Right.BROWSE):
        subjects = subjects.filter(assignments__user=member.user_id)
    with transaction.atomic():
        _lock_member(member)
        [subject] = facts.lock_subjects([get_object_or_404(subjects).pk])
        mine = Assignment.objects.filter(subject=subject, user=member.user_id).first()
        if mine and mine.state in (Assignment.State.LEASED, Assignment.State.DONE):
            return mine
        if not form.has_slots(subject.level):
            raise ConflictError(f"No question is asked about a {subject.level}.")
        if not subject.open_slots:
            is_taken = subject.state == Subject.State.WAITING
            why = "Someone else is labelling it" if is_taken else f"It is {subject.state}"
            raise ConflictError(f"{why}, so it needs no other answer now.")
        return _lease(member, subject, LabellingSettings.of(member.project_id))


def _page_to_answer(member: Member, subjects: QuerySet[Subject]) -> int:
    """The first page of a document that the member has leased or could lease."""
    held = _leases(member.project_id).filter(user=member.user_id).values("subject")
    is_free = Q(~_is_assigned_to(member.user_id, OuterRef("pk")), open_slots__gt=0)
    return subjects.filter(is_free | Q(pk__in=held)).aggregate(first=Min("page__number"))["first"] or 1


def release_expired(project_id: int) -> None:
    expired = _leases(project_id).filter(expires_at__lt=timezone.now())
    if subject_ids := list(expired.values_list("subject", flat=True)):
        with transaction.atomic():
            subjects = facts.lock_subjects(subject_ids, skip_busy=True)
            expired.filter(subject__in=subjects).update(state=Assignment.State.RELEASED)
            facts.update_facts(subjects)


def _leases(project_id: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(project=project_id, state=Assignment.State.LEASED)


def _lock_member(member: Member) -> None:
    list(Member.objects.filter(pk=member.pk).select_for_update(no_key=True).values_list("pk"))


def _candidates(member: Member, settings: LabellingSettings) -> Iterator[QuerySet[Subject]]:
    """Querysets of candidate subjects, in order of preference."""
    subjects = Subject.objects.filter(project=member.project_id)
    subjects = subjects.filter(~_is_assigned_to(member.user_id, OuterRef("pk")))
    unseen = ~seen_by(member.user_id)
    if random.random() < settings.check_turns:
        ever_had = Assignment.objects.filter(subject=OuterRef("pk"), user=member.user_id)
        yield subjects.filter(unseen, ~Exists(ever_had), is_check=True, state=Subject.State.COMPLETE).order_by("?")

    # Half-labelled subjects go first, so that agreement and disputes show early.
    slots = subjects.filter(~_IS_UNFILED_FAX, open_slots__gt=0).order_by("batch", "-is_started", "-priority", "pk")
    is_audit_turn = random.random() < settings.audit_turns
    batch_members = list(Batch.objects.filter(project=member.project_id).order_by("pk").values_list("pk", "people"))
    batches = [pk for pk, user_id in batch_members if user_id in (member.user_id, None)]
    others = {pk for pk, _ in batch_members}.difference(batches)

    def by_sample(batch: int | None) -> Iterator[QuerySet[Subject]]:
        for is_audit in (is_audit_turn, not is_audit_turn):
            yield slots.filter(NOT_BLIND | Q(unseen), batch=batch, is_audit=is_audit)

    for batch in batches:
        yield from by_sample(batch)
    # Others take over what a batch's own members cannot: second ratings, and items that they all skipped.
    if others:
        yield _stranded_in_batches(member, slots, others).filter(is_started=True)
    yield from by_sample(None)
    if others:
        yield _stranded_in_batches(member, slots, others)

    # If every eligible member has seen a value, a blind subject is still assigned, though not independent.
    yield slots.filter(Q(batch=None) | Q(batch__in=batches), ~Exists(_eligible_members(member, unexposed=True)))


def _stranded_in_batches(member: Member, slots: QuerySet[Subject], batches: Collection[int]) -> QuerySet[Subject]:
    """The subjects in these batches that this member could answer, and none of the batch's own members can."""
    named = Batch.people.through.objects.filter(batch=OuterRef(OuterRef("batch"))).values("user")
    has_nobody, has_nobody_unexposed = (
        ~Exists(_eligible_members(member, unexposed=unexposed).filter(user__in=named)) for unexposed in (False, True)
    )
    is_blind_for_me = ~NOT_BLIND & Q(~seen_by(member.user_id))
    stranded = (NOT_BLIND & Q(has_nobody)) | (is_blind_for_me & Q(has_nobody_unexposed))
    return slots.filter(stranded, batch__in=batches, is_audit__in=(False, True))  # lets the queue's index be used


def _eligible_members(member: Member, *, unexposed: bool) -> QuerySet[Member]:
    """The members who could be assigned the outer query's subject. With `unexposed`, only those who saw no value."""
    subject = OuterRef(OuterRef("pk"))
    people = labellers(member.project_id).filter(~_is_assigned_to(OuterRef("user"), subject))
    return people.filter(~seen_by(OuterRef("user"), subject)) if unexposed else people


def _is_assigned_to(user: int | OuterRef, subject: OuterRef) -> Exists:
    return Exists(Assignment.objects.filter(subject=subject, user=user).exclude(state=Assignment.State.RELEASED))


def _lease(member: Member, subject: Subject, settings: LabellingSettings) -> Assignment:
    is_check = not subject.open_slots
    assignment = Assignment.objects.filter(subject=subject, user=member.user_id).first() or Assignment(
        project_id=member.project_id, user_id=member.user_id
    )
    assignment.subject, assignment.is_check, assignment.state = subject, is_check, Assignment.State.LEASED
    assignment.start_lease(settings.lease)
    assignment.save()
    if not is_check:
        subject.open_slots, subject.is_started = subject.open_slots - 1, True
        subject.save(update_fields=["open_slots", "is_started"])
    grant_access(member.user_id, subject)
    audit.record(member, "assignment.leased", assignment, document=subject.document_id)
    return assignment
