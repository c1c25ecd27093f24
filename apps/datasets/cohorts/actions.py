"""What a manager does with a cohort: define it, count it, and list the patients behind a count."""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.cohorts.criteria import Criterion, parts_of
from chartsift.apps.datasets.cohorts.document_table import DocumentTable
from chartsift.apps.datasets.cohorts.evaluation import LEFT, CohortResult, StepError, evaluate_cohort
from chartsift.apps.datasets.cohorts.models import Cohort, Step
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search.exposure import expose_facts, is_small
from chartsift.apps.search.query.compiler import Compiler
from chartsift.apps.search.query.syntax import And
from chartsift.errors import UserError
from chartsift.sql import lock_until_commit
from chartsift.web.paging import PAGE_SIZE

MAX_STEPS = 30


@dataclass(frozen=True)
class CohortPatient:
    patient: Patient
    index_date: dt.date | None
    documents: int


@dataclass(frozen=True)
class PatientPage:
    result: CohortResult
    count: int
    rows: list[CohortPatient]
    older: int | None
    """The `before` of the next page."""


def cohorts(member: Member) -> QuerySet[Cohort]:
    member.require(Right.MANAGE)
    return Cohort.objects.filter(project=member.project_id)


def get_cohort(member: Member, cohort_id: int) -> Cohort:
    return get_object_or_404(cohorts(member), pk=cohort_id)


@transaction.atomic
def save_cohort(
    member: Member, cohort_id: int | None = None, *, steps: Sequence[Mapping[str, Any]] | None = None, **fields: Any
) -> Cohort:
    """`steps`, if given, replace the cohort's."""
    cohort = _locked(member, cohort_id)
    for name, value in fields.items():
        setattr(cohort, name, value)
    cohort.name, cohort.index_column = " ".join(cohort.name.split()), "_".join(cohort.index_column.split())
    if cohorts(member).filter(name__iexact=cohort.name).exclude(pk=cohort_id or 0).exists():
        raise UserError(f"There is already a cohort called “{cohort.name}”.", field="name")
    cohort.save()
    _check_index(cohort)
    kept = list(cohort.steps.all()) if steps is None else [Step(cohort=cohort, **step) for step in steps]
    # Stored steps are checked only against losing their index date, so that a broken one blocks no other edit.
    for number, step in enumerate(kept if steps is not None or not cohort.index else (), 1):
        try:
            _check_step(step)
        except UserError as error:
            raise UserError(f"Step {number}: {error}", field="index" if steps is None else "steps") from error
    if steps is not None:
        cohort.steps.all().delete()
    _store(member, cohort, kept, "cohort.changed" if cohort_id else "cohort.created")
    return cohort


@transaction.atomic
def save_step(member: Member, cohort_id: int, step_id: int | None = None, **fields: Any) -> Step:
    """A new step goes last."""
    cohort = _locked(member, cohort_id)
    step = get_object_or_404(cohort.steps, pk=step_id) if step_id else Step(cohort=cohort)
    for name, value in fields.items():
        setattr(step, name, value)
    _check_step(step)
    steps = [step if one.pk == step_id else one for one in cohort.steps.all()]
    _store(member, cohort, steps if step_id else [*steps, step])
    return step


@transaction.atomic
def move_step(member: Member, cohort_id: int, step_id: int, to: int | None) -> None:
    """`to` is its new number, from 1. None deletes it."""
    cohort = _locked(member, cohort_id)
    step = get_object_or_404(cohort.steps, pk=step_id)
    steps = list(cohort.steps.exclude(pk=step_id))
    if to is None:
        step.delete()
    else:
        steps.insert(max(to - 1, 0), step)
    _store(member, cohort, steps)


@transaction.atomic
def delete_cohort(member: Member, cohort_id: int) -> None:
    """Its batches and datasets stay as they are."""
    cohort = _locked(member, cohort_id)
    audit.record(member, "cohort.deleted", cohort)
    cohort.delete()


def count_cohort(member: Member, cohort: Cohort) -> CohortResult:
    """Raises `StepError`, which holds the counts of the steps before."""
    member.require(Right.BROWSE)
    try:
        result = evaluate_cohort(cohort)
    except StepError as error:
        _record_exposure(member, error.result)
        raise
    _record_exposure(member, result)
    audit.record_shown(member, "cohort.counted", cohort)
    return result


def list_patients(
    member: Member,
    cohort_id: int,
    *,
    step: int | None = None,
    group: str = LEFT,
    before: int | None = None,
    size: int = PAGE_SIZE,
) -> PatientPage:
    """The cohort's patients, or those behind one of a step's counts. The newest come first."""
    result = count_cohort(member, get_cohort(member, cohort_id))
    everyone = result.group(step, group)
    rest = sorted((pk for pk in everyone if not before or pk < before), reverse=True)
    ids = rest[:size]
    _record_exposure(member, result, listed=ids)
    audit.record_shown(member, "cohort.patients_listed", result.cohort, patients=ids)
    return PatientPage(result, len(everyone), _rows(result, ids), ids[-1] if rest[size:] else None)


def _record_exposure(member: Member, result: CohortResult, listed: Collection[int] | None = None) -> None:
    """A step reveals as much as a search among the patients who reach it. A list reveals each of its patients."""
    if not result.uses_facts or not member.may(Right.LABEL):
        return
    patients = set[int]()
    for step in result.steps:
        reached = set[int]().union(*step.outcomes.values())
        revealed = step.criterion.decided_by_facts(reached if listed is None else reached.intersection(listed))
        patients |= revealed if listed or is_small(revealed) else set()
    documents = Document.objects.filter(patient__in=patients).current().values_list("pk", flat=True)
    expose_facts(member, (), list(documents), patients)


def _rows(result: CohortResult, ids: Collection[int]) -> list[CohortPatient]:
    current = Count("documents", filter=Q(documents__superseded_at=None))
    patients = Patient.objects.filter(pk__in=ids).annotate(current=current).order_by("-pk")
    return [CohortPatient(one, (result.index_dates or {}).get(one.pk), one.current) for one in patients]


def _locked(member: Member, cohort_id: int | None) -> Cohort:
    member.require(Right.MANAGE)
    lock_until_commit(f"cohorts:{member.project_id}")
    return get_cohort(member, cohort_id) if cohort_id is not None else Cohort(project_id=member.project_id)


def _store(member: Member, cohort: Cohort, steps: list[Step], action: str = "cohort.changed") -> None:
    if len(steps) > MAX_STEPS:
        raise UserError(f"A cohort may have {MAX_STEPS} steps.")
    for position, step in enumerate(steps):
        step.position = position
        step.save()
    audit.record(member, action, cohort, steps=len(steps))


def _compiler(cohort: Cohort, *, has_index: bool) -> Compiler:
    form, dates = form_of(cohort.project_id), dict[int, dt.date]() if has_index else None
    return Compiler(cohort.project_id, form, in_cohorts=(cohort.pk,), index_dates=dates)


def _check_index(cohort: Cohort) -> None:
    compiler = _compiler(cohort, has_index=False)
    if cohort.index == Cohort.Index.COLUMN:
        with _errors_on("index_column"):
            if not cohort.index_column:
                raise UserError("Choose the column that holds the index date.")
            compiler.patient_dates(cohort.index_column)
    elif cohort.index:
        with _errors_on("index_query"):
            compiler.on_documents(And(parts_of(cohort.index_query)))


def _check_step(step: Step) -> None:
    """It also resets the settings that the kind of step does not use."""
    is_before = step.occurrence == Step.Occurrence.BEFORE
    step.at_least = step.at_least if step.occurrence == Step.Occurrence.ANY else 1
    step.later_query, step.within_days = (step.later_query, step.within_days) if is_before else ("", None)
    step.excludes_unknown &= step.action == Step.Action.EXCLUDE
    if not step.cohort.index and (step.from_day, step.to_day) != (None, None):
        raise UserError("Days are counted from the index date. Give the cohort one.", field="from_day")
    if step.from_day is not None and step.to_day is not None and step.from_day > step.to_day:
        raise UserError("The last day comes before the first. A day before the index date is negative.", field="to_day")
    if is_before and not step.later_query.strip():
        raise UserError("Give a search for the later event.", field="later_query")
    compiler = _compiler(step.cohort, has_index=bool(step.cohort.index))
    for name in ("query", "among_query", "later_query"):
        with _errors_on(name):
            compiler.on_documents(And(parts_of(getattr(step, name))))
    if (
        step.occurrence == Step.Occurrence.FIRST
        and not Criterion(compiler, step, DocumentTable(compiler.project_id, ())).window.parts
    ):
        raise UserError("Say when the first match must be: give days, or a date: in the search.", field="occurrence")


@contextmanager
def _errors_on(field: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(error.problem, field=field) from error
