"""One subject as a reviewer sees it: everyone's answers side by side, and their history."""

from dataclasses import dataclass, field

from django.db import transaction
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.blinding import expose, grant, still_blind_for
from chartsift.apps.annotation.comments import Message, read_as_reviewer
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Fact, Question, Status, Subject
from chartsift.apps.annotation.replies import Reply
from chartsift.apps.annotation.review.consensus import Proposal, propose
from chartsift.apps.annotation.review.lists import reviewable, with_details
from chartsift.apps.annotation.verdicts import Said, Verdict, verdicts, with_rows_matched


@dataclass
class Side:
    """The answers to one question that mean the same."""

    reply: Reply
    answers: list[Answer] = field(default_factory=list)
    confidence: float | None = None
    """Set on the side that the consensus proposes."""


@dataclass(frozen=True)
class Matter:
    question: Question
    verdict: Verdict
    sides: list[Side]

    @property
    def is_disputed(self) -> bool:
        return self.verdict.state == Fact.State.DISPUTED


@dataclass(frozen=True)
class Case:
    subject: Subject
    form: Form
    is_withheld: bool
    """The reviewer may yet be asked to label it blind, so it has no matters, history or comments."""
    matters: list[Matter]
    history: list[Answer]
    thread: list[Message]

    @property
    def last_answer(self) -> int:
        return max((answer.pk for answer in self.history), default=0)


@transaction.atomic
def open_case(member: Member, subject_id: int, *, reveal: bool = False) -> Case:
    subject = get_object_or_404(with_details(reviewable(member)), pk=subject_id)
    form = form_of(member.project_id)
    grant(member.user_id, subject)
    if not reveal and still_blind_for(member, [subject.pk]):
        return Case(subject, form, True, [], [], [])
    expose(member.user_id, [subject.pk])
    audit.record(member, "answers.viewed", subject.patient or subject.document)
    history = list(subject.answers.filter(question__is_built_in=False).select_related("source").order_by("-pk"))
    said = facts.said_about([subject.pk])[subject.pk]
    found, matched = verdicts(form, subject, said), with_rows_matched(form, said)
    matters = [_matter(form, subject, form.questions[pk], verdict, matched[pk]) for pk, verdict in found.items()]
    return Case(subject, form, False, matters, history, read_as_reviewer(subject))


def _matter(form: Form, subject: Subject, question: Question, verdict: Verdict, said: Said) -> Matter:
    is_disputed = verdict.state == Fact.State.DISPUTED
    proposal: Proposal | None = propose(form, question, subject.pk) if is_disputed else None
    sides: dict[object, Side] = {}
    for answer in said.by(Answer.Role.LABEL):
        if answer.status != Status.UNANSWERED:
            reply = Reply.of(form, answer)
            side = sides.setdefault(reply.meaning(question), Side(reply))
            side.answers.append(answer)
            if proposal and proposal.answer_id == answer.pk:
                side.confidence = proposal.confidence
    return Matter(question, verdict, list(sides.values()))
