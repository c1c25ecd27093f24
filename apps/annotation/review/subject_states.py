"""Holds, excludes and releases subjects, and marks gold-standard items."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import facts, signals
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Assignment, Fact, Flag, Level, Subject
from chartsift.apps.annotation.review.adjudication import locked_subject
from chartsift.errors import ConflictError, UserError
from chartsift.web.concurrency import etag_of

SETTABLE = (Subject.State.WAITING, Subject.State.HELD, Subject.State.EXCLUDED)


def state_etag(subject: Subject) -> str:
    """Changes with anything that releasing the subject would clear: its state, reason and open flags."""
    flags = Flag.objects.filter(subject=subject, resolved_at=None).order_by("pk").values_list("pk", flat=True)
    return etag_of([subject.state in facts.INACTIVE_STATES and subject.state, subject.reason, list(flags)])


@transaction.atomic
def set_state(member: Member, subject_id: int, *, state: str, reason: str = "", etag: str = "") -> Subject:
    """Set the state of a subject and its pages. After "waiting", the state is derived from the answers again."""
    subject = locked_subject(member, subject_id)
    if etag and etag != state_etag(subject):
        raise ConflictError("Someone flagged, held or excluded this while you were looking. Nothing was changed.")
    if state not in SETTABLE:
        raise UserError(f"The state is one of: {', '.join(SETTABLE)}.")
    if state == Subject.State.EXCLUDED and not reason.strip():
        raise UserError("Say why it is excluded.", field="reason")
    family = Subject.objects.filter(
        Q(document=subject.document_id) if subject.level == Level.DOCUMENT else Q(pk=subject.pk)
    )
    # A page that was held or excluded for another reason keeps its state.
    family = family.filter(~Q(state__in=facts.INACTIVE_STATES) | Q(state=subject.state, reason=subject.reason))
    ids = [locked.pk for locked in facts.lock_subjects(family.values_list("pk", flat=True))]
    Subject.objects.filter(pk__in=ids).update(state=state, reason="" if state == Subject.State.WAITING else reason)
    assignments = Assignment.objects.filter(subject__in=ids)
    if state != Subject.State.HELD:
        flags = Flag.objects.filter(subject__in=ids, resolved_at=None)
        flagged = assignments.filter(state=Assignment.State.SKIPPED, user__in=flags.values("user"))
        flagged.update(state=Assignment.State.RELEASED)
        flags.update(resolved_at=timezone.now())
    if state != Subject.State.WAITING:
        assignments.filter(state=Assignment.State.LEASED).update(state=Assignment.State.RELEASED)
    form = form_of(member.project_id)
    facts.update_facts(facts.lock_subjects(ids), form)
    questions = [question.pk for question in form.live()]
    signals.answers_changed.send(None, project_id=member.project_id, subject_ids=ids, question_ids=questions)
    audit.record(member, "subject.state_set", subject, document=subject.document_id, state=state)
    subject.refresh_from_db()
    return subject


@transaction.atomic
def set_gold_standard(member: Member, subject_id: int, *, is_check: bool) -> Subject:
    """A gold-standard item is given blind to every annotator, whose answers are scored against the settled ones."""
    member.require(Right.MANAGE)
    subject = locked_subject(member, subject_id)
    is_known = subject.state == Subject.State.COMPLETE and subject.facts.filter(state__in=Fact.BY_PEOPLE).exists()
    if is_check and not is_known:
        raise UserError("Only an item that people have answered and settled can be a gold standard.")
    subject.is_check = is_check
    subject.save(update_fields=["is_check"])
    audit.record(member, "subject.check_set", subject, is_check=is_check)
    return subject
