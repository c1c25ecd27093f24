"""Labelling progress: counts, pace, remaining work and gold-standard accuracy."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Aggregate, Count, FloatField, Min, Q, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Assignment, Fact, Subject
from chartsift.apps.annotation.resolution import resolve_questions, with_rows_matched

PACE_DAYS = 7
CHART_DAYS = 28


class Median(Aggregate):
    template = "percentile_cont(0.5) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = FloatField()


@dataclass(frozen=True)
class AnnotatorProgress:
    username: str
    done: int
    today: int
    skipped: int
    holding: int
    median_seconds: float | None
    checks: int
    checks_right: int


@dataclass(frozen=True)
class TeamProgress:
    states: dict[str, int]
    audit_total: int
    audit_done: int
    answers_left: int
    """Forms still to fill in, counting each rater's."""
    median_seconds: float | None
    answers_a_day: float | None
    days: list[tuple[date, int]]
    people: list[AnnotatorProgress]

    @property
    def total(self) -> int:
        return sum(self.states.values()) - self.states[Subject.State.EXCLUDED]

    @property
    def share_complete(self) -> float | None:
        return self.states[Subject.State.COMPLETE] / self.total if self.total else None

    @property
    def work_seconds_left(self) -> float | None:
        return self.answers_left * self.median_seconds if self.median_seconds else None

    @property
    def days_left(self) -> float | None:
        return self.answers_left / self.answers_a_day if self.answers_a_day else None


def team_progress(member: Member) -> TeamProgress:
    member.require(Right.MANAGE)
    levels = form_of(member.project_id).asked_levels or {"document"}
    subjects = Subject.objects.filter(project=member.project_id, level__in=levels)
    counts = list(subjects.values_list("state", "is_audit").annotate(Count("pk"), Sum("open_slots")))
    states = {state: 0 for state in Subject.State.values if state != Subject.State.SUPERSEDED}
    evaluation: Counter[str] = Counter()
    for state, is_audit, count, _ in counts:
        if state in states:
            states[state] += count
            evaluation[state] += count * is_audit

    today = timezone.localdate()
    assignments = Assignment.objects.filter(project=member.project_id)
    finished = assignments.filter(Assignment.FINISHED).annotate(day=TruncDate("finished_at"))
    by_day = dict(finished.filter(day__gt=today - timedelta(days=CHART_DAYS)).values_list("day").annotate(Count("pk")))
    recent = finished.filter(day__gt=today - timedelta(days=PACE_DAYS)).aggregate(count=Count("pk"), first=Min("day"))
    people = _people(member)
    return TeamProgress(
        states=states,
        audit_total=evaluation.total() - evaluation[Subject.State.EXCLUDED],
        audit_done=evaluation[Subject.State.COMPLETE],
        answers_left=sum(slots for *_, slots in counts) + sum(person.holding for person in people),
        median_seconds=finished.filter(seconds__gt=0).aggregate(median=Median("seconds"))["median"],
        answers_a_day=recent["count"] / ((today - recent["first"]).days + 1) if recent["count"] else None,
        days=[(day, by_day.get(day, 0)) for day in (today - timedelta(days=n) for n in reversed(range(CHART_DAYS)))],
        people=people,
    )


def _people(member: Member) -> list[AnnotatorProgress]:
    done = Assignment.FINISHED
    users = Assignment.objects.filter(project=member.project_id).values_list("user", "user__username")
    rows: Iterable[tuple[Any, ...]] = users.order_by("user__username").annotate(
        done=Count("pk", filter=done),
        today=Count("pk", filter=done & Q(finished_at__date=timezone.localdate())),
        skipped=Count("pk", filter=Q(state=Assignment.State.SKIPPED)),
        holding=Count("pk", filter=Q(state=Assignment.State.LEASED)),
    )
    timed = Assignment.objects.filter(done, project=member.project_id, seconds__gt=0)
    medians = dict(timed.values_list("user").annotate(median=Median("seconds")))
    checks = _gold_standard_results(member.project_id)
    people = []
    for user, name, finished, today, skipped, held in rows:
        right, wrong = checks[user, True], checks[user, False]
        people.append(AnnotatorProgress(name, finished, today, skipped, held, medians.get(user), right + wrong, right))
    return people


def _gold_standard_results(project_id: int) -> Counter[tuple[int, bool]]:
    """Counts of gold-standard answers, by (user id, whether it was correct)."""
    form = form_of(project_id)
    tested = Assignment.objects.filter(project=project_id, is_check=True).values("subject")
    subjects = list(Subject.objects.filter(pk__in=tested))
    responses = facts.load_responses([subject.pk for subject in subjects])
    results: Counter[tuple[int, bool]] = Counter()
    for subject in subjects:
        matched = with_rows_matched(form, responses[subject.pk])
        for question_id, resolution in resolve_questions(form, subject, responses[subject.pk]).items():
            question = form.questions[question_id]
            for answer in matched[question_id].by(Answer.Role.CHECK) if resolution.state in Fact.BY_PEOPLE else ():
                is_right = Reply.of(form, answer).agrees_with(resolution.reply, question)
                results[vars(answer)["user_id"], is_right] += 1
    return results
