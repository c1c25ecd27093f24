"""Finds a cohort's patients, their index dates and the counts of each step, from the values as they are now."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.cohorts.criteria import Criterion, Outcome, Outcomes
from chartsift.apps.datasets.cohorts.descriptions import describe_index, describe_step
from chartsift.apps.datasets.cohorts.document_table import DocumentTable
from chartsift.apps.datasets.cohorts.models import Cohort, Step
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.query.cohorts import CohortGroup
from chartsift.apps.search.query.columns import patient_rows
from chartsift.apps.search.query.compiler import Compiler
from chartsift.apps.search.query.relative_dates import PatientDates
from chartsift.apps.search.query.syntax import And
from chartsift.apps.search.raw_sql import fetch_ids
from chartsift.errors import UserError

LEFT, EXCLUDED = "left", "excluded"
GROUPS = (LEFT, EXCLUDED, *Outcome.values)
MAX_NESTING = 3
_REFERENCE = re.compile(rf"(\d{{1,9}})(?:\.(\d\d?)(?:\.({'|'.join(GROUPS)}))?)?")


class StepError(UserError):
    """A step that cannot be run, as when its question was deleted."""

    def __init__(self, result: "CohortResult", number: int, error: UserError) -> None:
        self.result, self.number, cohort = result, number, result.cohort
        super().__init__(f"{f'Step {number}' if number else 'The index date'} of “{cohort}” fails. {error.problem}")


@dataclass(frozen=True)
class StepResult:
    number: int
    """From 1. Finding the index date is step 0."""
    name: str
    description: str
    outcomes: Outcomes
    """The patients who reached the step."""
    criterion: Criterion
    kept: tuple[Outcome, ...] = (Outcome.MET,)

    def patients(self, group: str = LEFT) -> set[int]:
        """`group` is one of `GROUPS`."""
        named = (one for one in Outcome if group in (one, LEFT if one in self.kept else EXCLUDED))
        return set[int]().union(*(self.outcomes.get(one, ()) for one in named))

    @property
    def counts(self) -> dict[Outcome, int]:
        return {outcome: len(self.outcomes.get(outcome, ())) for outcome in Outcome}

    @property
    def left(self) -> int:
        return sum(self.counts[outcome] for outcome in self.kept)

    @property
    def excluded(self) -> int:
        return sum(self.counts.values()) - self.left

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """Why patients were excluded, with how many."""
        return [(self.label(one), count) for one, count in self.counts.items() if count and one not in self.kept]

    @property
    def kept_unknown(self) -> list[tuple[str, int]]:
        """Those whom an exclusion kept without knowing."""
        unknown = (one for one in (Outcome.NO_VALUE, Outcome.NO_REPORT) if one in self.kept)
        return [(self.label(one), count) for one in unknown if (count := self.counts[one])]

    @cached_property
    def met_by_model(self) -> int:
        with time_limit():
            return len(self.criterion.met_by_model(self.outcomes[Outcome.MET]))

    def label(self, outcome: Outcome) -> str:
        if self.criterion.is_on_patients and (self.number, outcome) == (0, Outcome.NO_VALUE):
            return "No index date"
        return "Not met" if self.criterion.is_on_patients and outcome == Outcome.NEGATIVE else str(outcome.label)


@dataclass
class CohortResult:
    cohort: Cohort
    all_patients: set[int]
    index_dates: PatientDates | None = None
    steps: list[StepResult] = field(default_factory=list)
    uses_facts: bool = False
    uses_words: bool = False

    @property
    def everyone(self) -> int:
        return len(self.all_patients)

    @property
    def remaining(self) -> set[int]:
        return self.steps[-1].patients() if self.steps else self.all_patients

    @property
    def size(self) -> int:
        return len(self.remaining)

    @property
    def patients(self) -> dict[int, dt.date | None]:
        """The cohort's patients, with their index dates. Some may have no document."""
        dates = self.index_dates or {}
        return {pk: dates.get(pk) for pk in sorted(self.remaining)}

    @property
    def index_description(self) -> str:
        return describe_index(self.cohort)

    def group(self, number: int | None, group: str = LEFT) -> set[int]:
        """The patients behind one count, or without a step's number the whole cohort."""
        if number is None:
            return self.remaining
        if step := next((step for step in self.steps if step.number == number), None):
            return step.patients(group)
        raise UserError(f"“{self.cohort}” has no step {number}.")


def evaluate_cohort(cohort: Cohort, *, within: tuple[int, ...] = ()) -> CohortResult:
    """Raises `StepError`. To show its counts to a person, call `actions.count_cohort`, which keeps blinding."""
    form, path = form_of(cohort.project_id), (*within, cohort.pk)
    result = CohortResult(cohort, set(fetch_ids(patient_rows(cohort.project_id).values("pk")).tolist()))
    table = DocumentTable(cohort.project_id, result.all_patients)
    if cohort.index:
        with _errors_in(result, 0):
            _add_index(result, Compiler(cohort.project_id, form, in_cohorts=path), table)
    compiler = Compiler(cohort.project_id, form, in_cohorts=path, index_dates=result.index_dates)
    for number, step in enumerate(cohort.steps.all(), 1):
        table = table.narrowed_to(patients := result.remaining)
        with _errors_in(result, number):
            criterion = Criterion(compiler, step, table)
            outcomes = criterion.decide(patients)
            _add(result, StepResult(number, step.name, describe_step(step), outcomes, criterion, _kept(step)))
    return result


def cohort_of(search: Search) -> CohortResult | None:
    """The cohort that the search is limited to. Its other conditions may leave out more patients."""
    return search.compiler.cohort.result if search.compiler.cohort else None


def find_group(project_id: int, typed: str, within: tuple[int, ...]) -> CohortGroup:
    """For `cohort:12`, `cohort:12.3`, `cohort:12.3.no_value` and `cohort:"Its name"`."""
    cohorts, reference = Cohort.objects.filter(project=project_id), _REFERENCE.fullmatch(typed.strip().casefold())
    cohort = (cohorts.filter(pk=reference[1]) if reference else cohorts.filter(name__iexact=typed.strip())).first()
    if cohort is None:
        raise UserError(f"There is no cohort “{typed}”. A cohort's page gives its number.")
    if cohort.pk in within or len(within) >= MAX_NESTING:
        raise UserError(f"A cohort cannot be defined by itself, or by others more than {MAX_NESTING - 1} deep.")
    result = evaluate_cohort(cohort, within=within)
    patients = result.group(int(reference[2]), reference[3] or LEFT) if reference and reference[2] else result.remaining
    known = result.index_dates
    dates = None if known is None else {pk: known[pk] for pk in patients if pk in known}
    names_a_value = result.uses_facts and not (reference and reference[3] == Outcome.NO_VALUE)
    return CohortGroup(patients, dates, result.uses_facts, names_a_value, result.uses_words, result)


def _add_index(result: CohortResult, compiler: Compiler, table: DocumentTable) -> None:
    cohort, patients = result.cohort, result.all_patients
    if cohort.index == Cohort.Index.COLUMN:
        dates = {pk: day for pk, day in compiler.patient_dates(cohort.index_column).items() if pk in patients}
        outcomes = {Outcome.MET: set(dates), Outcome.NO_VALUE: patients - dates.keys()}
        criterion = Criterion(compiler, Step(query=f"has:{cohort.index_column}"), table)
    else:
        criterion = Criterion(compiler, Step(query=cohort.index_query), table)
        dates, outcomes = criterion.dates(patients, latest=cohort.index == Cohort.Index.LAST)
    result.index_dates = dates
    _add(result, StepResult(0, "Has an index date", describe_index(cohort), outcomes, criterion))


def _add(result: CohortResult, step: StepResult) -> None:
    result.steps.append(step)
    result.uses_facts |= step.criterion.uses_facts
    result.uses_words |= step.criterion.compiler.uses_words(And((step.criterion.tree, step.criterion.later)))


def _kept(step: Step) -> tuple[Outcome, ...]:
    if step.action == Step.Action.INCLUDE:
        return (Outcome.MET,)
    return (Outcome.NEGATIVE,) if step.excludes_unknown else (Outcome.NEGATIVE, Outcome.NO_VALUE, Outcome.NO_REPORT)


@contextmanager
def _errors_in(result: CohortResult, number: int) -> Iterator[None]:
    try:
        with time_limit():
            yield
    except UserError as error:
        raise StepError(result, number, error) from error
