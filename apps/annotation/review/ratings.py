"""The ratings for agreement statistics: each rater's last independent answer on subjects with two or more."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Count

from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Question, Source, Status, Subject
from chartsift.apps.annotation.repeating_groups import match_rows, renumbered
from chartsift.ml.agreement.ratings import Label, Ratings, collect_ratings

NOT_STATED = "not stated"


@dataclass(frozen=True)
class Rating:
    subject_id: int
    rater_id: int
    reply: Reply
    at: datetime


def independent_ratings(form: Form, question: Question) -> list[Rating]:
    """In a repeating group, raters' rows are matched by all of the group's values."""
    ratings = _ratings_of(form, question)
    if not question.group:
        return ratings
    replies: dict[int, dict[int, dict[int, Reply]]] = defaultdict(lambda: defaultdict(dict))
    for member in dict.fromkeys([question, *form.group_of(question)]):
        for rating in ratings if member == question else _ratings_of(form, member):
            replies[rating.subject_id][rating.rater_id][member.pk] = rating.reply
    numbers = {
        (subject_id, rater_id): numbering
        for subject_id, by_rater in replies.items()
        for rater_id, numbering in zip(
            sorted(by_rater), match_rows(form, [by_rater[pk] for pk in sorted(by_rater)]), strict=True
        )
    }
    return [replace(r, reply=renumbered(r.reply, numbers[r.subject_id, r.rater_id])) for r in ratings]


def _ratings_of(form: Form, question: Question) -> list[Rating]:
    independent = Answer.objects.filter(question=question, role=Answer.Role.LABEL, is_independent=True)
    independent = independent.exclude(standing=Answer.Standing.WITHDRAWN)
    shared = independent.values("subject").annotate(answers=Count("pk")).filter(answers__gt=1).values("subject")
    counted = independent.filter(subject__in=shared)
    counted = counted.exclude(subject__state__in=[Subject.State.EXCLUDED, Subject.State.SUPERSEDED])
    last = counted.order_by("subject", "source", "-pk").distinct("subject", "source")
    ratings = [
        Rating(subject_id, source_id, Reply.load(form, status, values, question.pk), at)
        for subject_id, source_id, status, values, at in last.values_list(
            "subject", "source", "status", "values", "created_at"
        )
        if status in (Status.GIVEN, Status.NOT_STATED)
    ]
    raters = Counter(rating.subject_id for rating in ratings)
    return [rating for rating in ratings if raters[rating.subject_id] > 1]


def rater_names(project_id: int) -> dict[int, str]:
    sources = Source.objects.filter(project=project_id, type__in=[Source.Type.PERSON, Source.Type.RATER])
    return {source.pk: str(source) for source in sources}


def as_categories(question: Question, ratings: list[Rating]) -> Ratings:
    """Convert a choice's ratings to categories, which are option ids as text."""

    def category(reply: Reply) -> Label:
        chosen = [str(value.option) for value in reply.values]
        return frozenset(chosen) if question.takes_many else chosen[0] if chosen else NOT_STATED

    return collect_ratings((rating.subject_id, rating.rater_id, category(rating.reply)) for rating in ratings)
