"""What a reviewer decides: the settled value, or that an annotator should look again."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from datetime import timedelta

from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right, roles_with
from chartsift.apps.annotation import answers, comments, facts
from chartsift.apps.annotation.answer_values import UNANSWERED, Reply
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.labelling.assignments import reopen
from chartsift.apps.annotation.models import Answer, Assignment, Fact, Source, Status, Subject
from chartsift.apps.annotation.resolution import (
    Resolution,
    Responses,
    is_inapplicable,
    resolve_questions,
    with_rows_matched,
)
from chartsift.apps.annotation.review.lists import reviewable
from chartsift.apps.annotation.validation import AnswerInput, range_violations, validate_form
from chartsift.errors import ConflictError, UserError

RETURNED_LEASE = timedelta(days=7)


def locked_subject(member: Member, subject_id: int) -> Subject:
    [subject] = facts.lock_subjects([get_object_or_404(reviewable(member), pk=subject_id).pk])
    if subject.state == Subject.State.SUPERSEDED:
        raise ConflictError("A newer document has replaced this one, so it is kept only as history.")
    return subject


@transaction.atomic
def adjudicate(
    member: Member,
    subject_id: int,
    *,
    picks: Sequence[int] = (),
    entries: Mapping[str, AnswerInput] | None = None,
    last_answer: int | None = None,
) -> Subject:
    """Settle questions, by picking answers or giving other values.

    `last_answer` is the newest answer that the reviewer saw. If a later one bears on the ruling, it is refused.
    """
    subject, form = locked_subject(member, subject_id), form_of(member.project_id)
    sent = answers.inputs_by_question(form, subject.level, entries or {})
    chosen = list(subject.answers.filter(pk__in=picks))
    picked = {answer.question_id: Reply.of(form, answer) for answer in chosen}
    if len(picked) < len(set(picks)) or picked.keys() & sent.keys() or not (picked or sent):
        raise UserError("Pick one of this subject's answers, or give a value, for each question to settle.")

    said = facts.load_responses([subject.pk])[subject.pk]
    found = resolve_questions(form, subject, said)
    matched = with_rows_matched(form, said)
    chosen = [next((one for one in matched[a.question_id].answers if one == a), a) for a in chosen]
    chosen += _paired_answers(form, chosen, sent.keys(), found, matched)
    picked = {answer.question_id: Reply.of(form, answer) for answer in chosen}
    decided = picked.keys() | sent.keys()
    settled = {pk: v.reply for pk, v in found.items() if v.is_settled and v.reply != UNANSWERED}
    parents = {form.questions[pk].depends_on_id for pk in decided} & settled.keys()
    asked = [question for pk, question in form.questions.items() if pk in decided | parents]
    replies = validate_form(form, subject, asked, sent, {**settled, **picked})
    for pk in decided:
        if replies[pk].status not in (Status.GIVEN, Status.NOT_STATED):
            question = form.questions[pk]
            problem = "It needs a value, or else settle the question that it depends on."
            raise UserError(f"{question.name}: {problem}", fields={question.key: problem})

    reasons = {pk: entry.override_reason for pk, entry in sent.items()}
    reasons |= _reasons_for_picks(form, chosen, said, {**settled, **replies}, sent)

    adjudications = {pk: said[pk].by(Answer.Role.ADJUDICATION) + said[pk].by(Answer.Role.DISPUTE) for pk in decided}
    changed = [pk for pk in decided if [Reply.of(form, ruling) for ruling in adjudications[pk]] != [replies[pk]]]
    if last_answer is not None and subject.answers.filter(question__in=changed, pk__gt=last_answer).exists():
        raise ConflictError("Someone answered or settled this while you were looking. Nothing changed: look again.")
    source = Source.of_person(member.project_id, member.user)
    new = [
        answers.new_answer(
            subject.pk,
            form.questions[pk],
            source,
            replies[pk],
            role=Answer.Role.ADJUDICATION,
            is_independent=False,
            override_reason=reasons.get(pk, ""),
        )
        for pk in changed
    ]
    answers.add_answers(form, [subject], new, [ruling for pk in changed for ruling in adjudications[pk]])
    _close_inapplicable_disputes(form, subject, decided)
    if subject.state in (Subject.State.WAITING, Subject.State.COMPLETE):
        subject.flags.filter(resolved_at=None).update(resolved_at=timezone.now())
    record_exposure(member.user_id, [subject.pk])
    audit.record(member, "subject.adjudicated", subject, document=subject.document_id, questions=sorted(changed))
    return subject


def _reasons_for_picks(
    form: Form,
    chosen: Sequence[Answer],
    said: Mapping[int, Responses],
    replies: Mapping[int, Reply],
    sent: Container[int],
) -> dict[int, str]:
    """Values from two people may break a check that each of their forms met. Its author's reason goes with a pick."""
    reasons = {}
    for answer in chosen:
        question = form.questions[answer.question_id]
        if broken := list(range_violations(form, question, replies, sent)):
            tied = [q.pk for q in form.live() if q.at_most_id == question.pk or q.pk == question.at_most_id]
            theirs = [answer, *(a for pk in tied for a in said[pk].answers if a.source_id == answer.source_id)]
            reasons[question.pk] = next((a.override_reason for a in theirs if a.override_reason), "")
            # A reason speaks only for what its author's own values broke.
            own = {a.question_id: Reply.of(form, a) for a in theirs}
            excused = set(range_violations(form, question, own, ())) if reasons[question.pk] else set()
            if unexcused := [one for one in broken if one not in excused]:
                problem = f"{unexcused[0]} Pick another, or give it as another value, with a reason."
                raise UserError(f"{question.name}: {problem}", fields={f"{question.key}.override_reason": problem})
    return reasons


def _paired_answers(
    form: Form,
    chosen: Sequence[Answer],
    sent: Collection[int],
    found: Mapping[int, Resolution],
    said: Mapping[int, Responses],
) -> list[Answer]:
    """A ruling in a group of several rows takes the group's other values along, so that no later answer unpairs them.

    Those are the settled ones and, where people differ, those of the picked answer's author.
    """
    decided = {*sent, *(answer.question_id for answer in chosen)}
    rest = []
    for pk, resolution in found.items():
        group = {question.pk for question in form.group_of(form.questions[pk])}
        if pk in decided or not group & decided or resolution.state == Fact.State.ADJUDICATED:
            continue
        has_rows = any(value.get("row") for other in group for answer in said[other].answers for value in answer.values)
        authors = {answer.source_id for answer in chosen if answer.question_id in group}
        rest += [
            answer
            for answer in said[pk].by(Answer.Role.LABEL)
            if has_rows
            and answer.status == Status.GIVEN
            and (resolution.is_settled or (resolution.state == Fact.State.DISPUTED and answer.source_id in authors))
        ][:1]
    return rest


def _close_inapplicable_disputes(form: Form, subject: Subject, decided: Iterable[int]) -> None:
    """A question that does not apply can take no ruling, so the ruling that closes it answers its objections."""
    said, ruled = facts.load_responses([subject.pk])[subject.pk], set(decided)
    ended: list[Answer] = []
    for question in form.asked(subject.level):
        if question.depends_on_id in ruled and is_inapplicable(form, question, resolve_questions(form, subject, said)):
            ruled.add(question.pk)
            ended += said[question.pk].by(Answer.Role.DISPUTE)
            said[question.pk].answers = []
    if ended:
        answers.deactivate_answers(form, [subject], ended, Answer.Standing.REVISED)


@transaction.atomic
def return_to_annotator(member: Member, subject_id: int, *, username: str, note: str) -> None:
    """Their answers stop counting until they send them again. Their first answer stays in the agreement figures."""
    subject = locked_subject(member, subject_id)
    labellers = Member.objects.active().filter(project=member.project_id, roles__overlap=roles_with(Right.LABEL))
    assignment = subject.assignments.filter(
        Assignment.FINISHED, user__username__iexact=username, user__in=labellers.values("user")
    ).first()
    if assignment is None:
        raise UserError("It can be returned only to someone who answered it and may still label.")
    assignment.subject, assignment.note = subject, note
    assignment.start_lease(RETURNED_LEASE)
    reopen(form_of(member.project_id), assignment)
    comments.add_comment(member, subject, note, to=[assignment.user_id])
    record_exposure(assignment.user_id, [subject.pk])  # the note may name a value
    audit.record(member, "assignment.returned", assignment, document=subject.document_id)


@transaction.atomic
def comment(member: Member, subject_id: int, *, text: str) -> None:
    """It reaches those who have answered, flagged or commented on the subject."""
    subject = locked_subject(member, subject_id)
    comments.add_comment(member, subject, text, to=comments.participants(subject))
