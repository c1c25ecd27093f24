"""One subject as a reviewer sees it: everyone's answers side by side, and their history."""

from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import prefetch_related_objects
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.blinding import blind_subject_ids, grant_access, record_exposure
from chartsift.apps.annotation.comments import ThreadMessage, read_as_reviewer
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Fact, Question, Status, Subject
from chartsift.apps.annotation.resolution import Resolution, Responses, resolve_questions, with_rows_matched
from chartsift.apps.annotation.review.consensus import consensus_answer
from chartsift.apps.annotation.review.lists import reviewable, with_details


@dataclass
class AnswerGroup:
    """The answers to one question that agree with each other."""

    reply: Reply
    answers: list[Answer] = field(default_factory=list)
    confidence: float | None = None
    """Set on the group that the consensus proposes."""


@dataclass(frozen=True)
class ReviewedQuestion:
    question: Question
    resolution: Resolution
    groups: list[AnswerGroup]

    @property
    def is_disputed(self) -> bool:
        return self.resolution.state == Fact.State.DISPUTED


@dataclass(frozen=True)
class ReviewCase:
    subject: Subject
    form: Form
    is_withheld: bool
    """The reviewer may still be asked to label it blind, so its answers and comments are hidden."""
    questions: list[ReviewedQuestion]
    history: list[Answer]
    thread: list[ThreadMessage]

    @property
    def last_answer(self) -> int:
        return max((answer.pk for answer in self.history), default=0)


@transaction.atomic
def open_case(member: Member, subject_id: int, *, reveal: bool = False) -> ReviewCase:
    subject = get_object_or_404(with_details(reviewable(member)), pk=subject_id)
    form = form_of(member.project_id)
    grant_access(member.user_id, subject)
    if not reveal and blind_subject_ids(member, [subject.pk]):
        return ReviewCase(subject, form, True, [], [], [])
    record_exposure(member.user_id, [subject.pk])
    audit.record(member, "answers.viewed", subject.patient or subject.document)
    history = list(subject.answers.filter(question__is_built_in=False).select_related("source").order_by("-pk"))
    responses = facts.load_responses([subject.pk])[subject.pk]
    prefetch_related_objects([answer for part in responses.values() for answer in part.answers], "source")
    resolutions, matched = resolve_questions(form, subject, responses), with_rows_matched(form, responses)
    questions = [
        _reviewed_question(form, subject, form.questions[pk], resolution, matched[pk])
        for pk, resolution in resolutions.items()
    ]
    return ReviewCase(subject, form, False, questions, history, read_as_reviewer(subject))


def _reviewed_question(
    form: Form, subject: Subject, question: Question, resolution: Resolution, responses: Responses
) -> ReviewedQuestion:
    proposed = consensus_answer(form, question, subject.pk) if resolution.state == Fact.State.DISPUTED else {}
    groups: dict[object, AnswerGroup] = {}
    for answer in responses.by(Answer.Role.LABEL):
        if answer.status != Status.UNANSWERED:
            reply = Reply.of(form, answer)
            group = groups.setdefault(reply.comparison_key(question), AnswerGroup(reply))
            group.answers.append(answer)
            group.confidence = proposed.get(answer.pk, group.confidence)
    return ReviewedQuestion(question, resolution, list(groups.values()))
