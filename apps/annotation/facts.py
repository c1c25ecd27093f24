"""Keeps facts, and the queue's count of open slots, in step with answers, suggestions and leases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any

from django.db.models import F, Q

from chartsift.apps.annotation.answer_values import Value, distinct_values
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Assignment, Fact, Kind, Level, Question, Subject, Suggestion
from chartsift.apps.annotation.resolution import Resolution, Responses, resolve_questions
from chartsift.apps.annotation.rollups import rollup_facts

INACTIVE_STATES = (Subject.State.HELD, Subject.State.EXCLUDED, Subject.State.SUPERSEDED)
LEASED_OR_DONE = (Assignment.State.LEASED, Assignment.State.DONE)
FACT_COLUMNS = [column.attname for column in Fact._meta.concrete_fields if not column.primary_key]


def lock_subjects(subject_ids: Iterable[int], *, skip_busy: bool = False) -> list[Subject]:
    """Lock subjects until the transaction ends. Always in one order, so that two callers cannot deadlock."""
    subjects = Subject.objects.filter(pk__in=list(subject_ids)).order_by("pk")
    return list(subjects.select_for_update(no_key=True, skip_locked=skip_busy))


def load_responses(subject_ids: Sequence[int]) -> dict[int, dict[int, Responses]]:
    """By subject, then by question. Each answer also has its author's `user_id`."""
    said: dict[int, dict[int, Responses]] = defaultdict(lambda: defaultdict(Responses))
    current = Answer.objects.filter(subject__in=subject_ids, standing=Answer.Standing.CURRENT).order_by("pk")
    for answer in current.annotate(user_id=F("source__user")):
        said[answer.subject_id][answer.question_id].answers.append(answer)
    suggestions = list(Suggestion.objects.filter(subject__in=subject_ids))
    recalled = _withdrawn_answers({suggestion.subject_id for suggestion in suggestions if suggestion.is_accepted})
    for suggestion in suggestions:
        suggestion.is_accepted &= (suggestion.subject_id, suggestion.question_id) not in recalled
        said[suggestion.subject_id][suggestion.question_id].suggestion = suggestion
    return said


def update_facts(subjects: Sequence[Subject], form: Form | None = None) -> None:
    """Derive the facts, state and open slots of locked subjects of one project, writing only what changed.

    Pass `form` only if it was loaded after the lock was taken.
    """
    if not subjects:
        return
    form = form or form_of(subjects[0].project_id)
    ids = [subject.pk for subject in subjects]
    said = load_responses(ids)
    working: dict[int, list[Assignment]] = defaultdict(list)
    at_work = Q(state__in=LEASED_OR_DONE) | ~Q(note="")
    for assignment in Assignment.objects.filter(at_work, subject__in=ids, is_check=False).only(
        "subject", "user", "state"
    ):
        working[assignment.subject_id].append(assignment)

    facts = list(rollup_facts(form, subjects))
    recalled: list[int] = []
    relieved: list[int] = []
    moved: dict[tuple[str, int, bool], list[int]] = defaultdict(list)
    for subject in subjects:
        found = resolve_questions(form, subject, said[subject.pk])
        facts.extend(_subject_facts(form, subject, found))
        recalled += [a.pk for a in working[subject.pk] if _has_more_to_answer(a, found, said[subject.pk])]
        state, slots, is_started = _queue_state(subject, found, said[subject.pk], working[subject.pk])
        if state not in (Subject.State.WAITING, Subject.State.HELD):
            relieved += [a.pk for a in working[subject.pk] if a.state not in LEASED_OR_DONE]
        place = state, slots if form.has_slots(subject.level) else 0, is_started
        if place != (subject.state, subject.open_slots, subject.is_started):
            subject.state, subject.open_slots, subject.is_started = place
            moved[place].append(subject.pk)

    _replace_facts(ids, facts)
    for (state, slots, is_started), pks in moved.items():
        Subject.objects.filter(pk__in=pks).update(state=state, open_slots=slots, is_started=is_started)
    if recalled:
        Assignment.objects.filter(pk__in=recalled).update(state=Assignment.State.RELEASED)
    if relieved:  # others have answered what was sent back to them
        Assignment.objects.filter(pk__in=relieved).update(note="")
    if any(question.rollup_of_id for question in form.live(Level.PATIENT)):
        theirs = Subject.objects.filter(patient__documents__in={subject.document_id for subject in subjects} - {None})
        update_facts(lock_subjects(theirs.values_list("pk", flat=True)), form)


def find_inconsistent(subjects: Sequence[Subject], form: Form) -> set[int]:
    """The subjects whose stored facts are not those that `update_facts` would derive."""
    ids = [subject.pk for subject in subjects]
    said, due = load_responses(ids), list(rollup_facts(form, subjects))
    for subject in subjects:
        due.extend(_subject_facts(form, subject, resolve_questions(form, subject, said[subject.pk])))
    balance = Counter(_fingerprint([getattr(fact, column) for column in FACT_COLUMNS]) for fact in due)
    balance.subtract(map(_fingerprint, Fact.objects.filter(subject__in=ids).values_list(*FACT_COLUMNS)))
    return {row[FACT_COLUMNS.index("subject_id")] for row, surplus in balance.items() if surplus}


def own_answer(said: Responses, user_id: int, role: str = Answer.Role.LABEL) -> Answer | None:
    return next((answer for answer in said.by(role) if vars(answer)["user_id"] == user_id), None)


def _withdrawn_answers(subject_ids: set[int]) -> set[tuple[int, int]]:
    """Subjects and questions whose answer was undone or sent back. They wait for a person, however sure a model is."""
    if not subject_ids:
        return set()
    withdrawn = Answer.objects.filter(subject__in=subject_ids, standing=Answer.Standing.WITHDRAWN)
    return set(withdrawn.exclude(role=Answer.Role.RULE).values_list("subject", "question"))


def _has_more_to_answer(assignment: Assignment, found: dict[int, Resolution], said: dict[int, Responses]) -> bool:
    """After a question is added, sent back or found to apply, those who finished may be asked again."""
    return assignment.state == Assignment.State.DONE and any(
        resolution.people_needed and own_answer(said[question_id], assignment.user_id) not in resolution.counted
        for question_id, resolution in found.items()
    )


def _queue_state(
    subject: Subject, found: dict[int, Resolution], said: dict[int, Responses], working: list[Assignment]
) -> tuple[str, int, bool]:
    needed = max((resolution.people_needed for resolution in found.values()), default=subject.people_wanted)
    leases = sum(assignment.state == Assignment.State.LEASED for assignment in working)
    is_started = bool(leases) or any(part.by(Answer.Role.LABEL) for part in said.values())
    if subject.state in INACTIVE_STATES:
        return subject.state, 0, is_started
    # Raters who differ wait for the rest of them; an objection goes to the reviewers at once.
    is_objected_to = any(said[question_id].by(Answer.Role.DISPUTE) for question_id in found)
    if is_objected_to or (not needed and any(resolution.state == Fact.State.DISPUTED for resolution in found.values())):
        return Subject.State.DISPUTED, 0, is_started
    return Subject.State.WAITING if needed else Subject.State.COMPLETE, max(needed - leases, 0), is_started


def _subject_facts(form: Form, subject: Subject, found: dict[int, Resolution]) -> Iterator[Fact]:
    if subject.state != Subject.State.SUPERSEDED:
        for question_id, resolution in found.items():
            yield from _question_facts(subject, form.questions[question_id], resolution)


def _question_facts(subject: Subject, question: Question, resolution: Resolution) -> Iterator[Fact]:
    if resolution.state is None:
        return
    for value in distinct_values(question, resolution.reply.values) or [Value()]:
        yield Fact(
            subject_id=subject.pk,
            document_id=subject.document_id,
            question_id=question.pk,
            state=resolution.state,
            status=resolution.reply.status,
            row=value.row,
            option_id=value.option,
            text=value.text,
            key=value.key(question) if value.text else "",
            code=value.code,
            number=float(value.text) if value.text and question.kind == Kind.NUMBER else None,
            date=date.fromisoformat(value.text) if value.text and question.kind == Kind.DATE else None,
            spans=value.stored().get("spans", []),
            confidence=resolution.confidence if value.confidence is None else value.confidence,
            is_uncertain=value.is_uncertain,
        )


def _fingerprint(row: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        tuple((span["reading"], span["start"], span["end"]) for span in part) if isinstance(part, list) else part
        for part in row
    )


def _replace_facts(subject_ids: list[int], facts: list[Fact]) -> None:
    stored = Fact.objects.filter(subject__in=subject_ids).values_list("pk", *FACT_COLUMNS)
    outdated = {_fingerprint(row): pk for pk, *row in stored}
    new = [fact for fact in facts if not outdated.pop(_fingerprint([getattr(fact, c) for c in FACT_COLUMNS]), None)]
    if outdated:
        Fact.objects.filter(pk__in=outdated.values()).delete()
    Fact.objects.bulk_create(new, batch_size=2000)
