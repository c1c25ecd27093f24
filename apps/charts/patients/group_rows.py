"""The rows of a repeating group, such as lab results, as a chart shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Question, Status
from chartsift.apps.charts.patients.sources import ChartSource, FactSources


@dataclass(frozen=True)
class GroupRow:
    form: Form
    cells: dict[str, Fact]
    """By question key. Only those that have a value."""
    fact: Fact
    """The cell that a link opens the scan at."""
    source: ChartSource
    is_disputed: bool

    def text(self, key: str) -> str:
        fact = self.cells.get(key)
        return "" if fact is None else self.form.resolve(fact.option_id).name if fact.option_id else fact.text

    def option(self, key: str) -> str:
        fact = self.cells.get(key)
        return self.form.resolve(fact.option_id).key if fact and fact.option_id else ""

    @property
    def is_model(self) -> bool:
        return any(fact.state in Fact.BY_MODEL for fact in self.cells.values())

    @property
    def is_sent(self) -> bool:
        return self.fact.state == Fact.State.SENT

    @property
    def doubts(self) -> list[str]:
        reasons = {
            "The page names another patient": self.source.names_another_patient,
            "Hard to read": any(fact.is_doubtful for fact in self.cells.values()),
            "Uncertain": any(fact.is_uncertain for fact in self.cells.values()),
            "Partly disputed": self.is_disputed,
        }
        return [reason for reason, applies in reasons.items() if applies]


def questions_of_group(form: Form, key: str) -> list[Question]:
    """The repeating group that has this question. It is empty if the project has none."""
    named = form.question(key)
    return [q for q in form.live(named.level) if q.group == named.group] if named and named.group else []


def group_rows(form: Form, facts: Iterable[Fact], sources: FactSources, name: str, *values: str) -> list[GroupRow]:
    """The rows that have the question `name` and, if any are given, one of `values`."""
    keys = {question.pk: question.key for question in questions_of_group(form, name)}
    rows: dict[tuple[int, int], dict[str, Fact]] = defaultdict(dict)
    disputed = set()
    for fact in facts:
        if fact.question_id in keys and fact.state == Fact.State.DISPUTED:
            disputed.add(fact.subject_id)
        elif fact.question_id in keys and fact.status == Status.GIVEN:
            rows[fact.subject_id, fact.row][keys[fact.question_id]] = fact
    found = []
    for (subject_id, _), cells in rows.items():
        if name in cells and (main := next(filter(None, map(cells.get, values or [name])), None)):
            shown = next((fact for fact in (main, *cells.values()) if fact.spans), main)
            found.append(GroupRow(form, cells, shown, sources(shown), subject_id in disputed))
    return found
