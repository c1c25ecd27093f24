"""How often each person accepts a suggestion that turns out wrong."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Question, Subject
from chartsift.apps.annotation.review.ratings import rater_names


@dataclass(frozen=True)
class Reliance:
    person: str
    shown: int
    accepted: int
    reviewed: int
    """Accepted suggestions that have since been adjudicated. Only these can be known to be wrong."""
    wrong: int

    @property
    def wrong_share(self) -> float | None:
        return self.wrong / self.reviewed if self.reviewed else None


def reliance_by_person(member: Member, question: Question) -> list[Reliance]:
    member.require(Right.REVIEW)
    form = form_of(member.project_id)
    # A revised answer counts too, or returning a wrong one to its author would clear their record.
    is_obsolete = Q(standing=Answer.Standing.WITHDRAWN) | Q(subject__state=Subject.State.SUPERSEDED)
    with_suggestion = Answer.objects.filter(~is_obsolete, question=question, suggestion_shown__isnull=False)
    shown, accepted = (
        dict(answers.values_list("source").annotate(Count("subject", distinct=True)))
        for answers in (with_suggestion, with_suggestion.filter(took_suggestion=True))
    )
    adjudications = current_adjudications().filter(question=question)
    reviewed = with_suggestion.filter(Exists(adjudications.filter(subject=OuterRef("subject"))), took_suggestion=True)
    truth = {
        r.subject_id: Reply.of(form, r).unordered_comparison_key(question)
        for r in adjudications.filter(subject__in=reviewed.values("subject"))
    }
    outcomes = Counter(
        (answer.source_id, Reply.of(form, answer).unordered_comparison_key(question) != truth[answer.subject_id])
        for answer in reviewed.order_by("subject", "source", "pk").distinct("subject", "source")
    )
    return [
        Reliance(name, shown[pk], accepted.get(pk, 0), outcomes[pk, True] + outcomes[pk, False], outcomes[pk, True])
        for pk, name in rater_names(member.project_id).items()
        if pk in shown
    ]


def current_adjudications() -> QuerySet[Answer]:
    return Answer.objects.filter(role=Answer.Role.ADJUDICATION, standing=Answer.Standing.CURRENT)
