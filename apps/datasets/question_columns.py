"""A question's columns: its value, and beside it why there is none or where it came from."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Status
from chartsift.apps.annotation.rollups import STATE_RANKING
from chartsift.apps.datasets.definitions import FREE_TEXT_KINDS, DatasetDefinition, is_called_age, units_per_year
from chartsift.apps.datasets.deidentification.rows import IdentifiedRow
from chartsift.apps.datasets.record_columns import DatasetColumn
from chartsift.apps.datasets.snapshot import FrozenFact
from chartsift.errors import UserError
from chartsift.text.quantities import parse_number

WITHHELD = "withheld"
MAX_CACHED_CELLS = 2000
TYPES = {Kind.NUMBER.value: pa.float64(), Kind.DATE.value: pa.date32()}
PARTS = {
    "status": (pa.string(), "given, not_stated, not_applicable, unanswered, disputed or withheld"),
    "provenance": (pa.string(), "adjudicated, agreed, one_person or rule; a model's is auto_accepted or suggested"),
    "confidence": (pa.float64(), "The model's, from 0 to 1. Empty for people's values"),
    "hedged": (pa.bool_(), "Whether the text casts doubt on a value that a model found"),
    "code": (pa.string(), "The value's code in the vocabulary"),
}


@dataclass(frozen=True)
class QuestionColumns:
    """A page's question has a list with an entry for each page. A group's has one with an entry for each row."""

    form: Form
    definition: DatasetDefinition
    question: Question
    counts: Counter[str]
    _remembered: dict[tuple[Any, ...], list[Any]] = field(default_factory=dict)

    @cached_property
    def parts(self) -> list[str]:
        by_model = ["confidence", *([] if self.question.has_options else ["hedged"])]
        found = ["value", "status", "provenance", *(by_model if self.definition.has_model_values else [])]
        return [*found, "code"] if self.question.kind == Kind.CODE else found

    def columns(self) -> list[DatasetColumn]:
        question, found = self.question, []
        for part in self.parts:
            name = f"{question.name}, in {question.unit}" if question.unit else question.name
            kind, description = PARTS.get(part, (TYPES.get(question.kind, pa.string()), name))
            is_each_value = part in ("value", "code")
            lists = ["page"] if question.level == Level.PAGE else []
            lists += [f"row of {question.group}"] if is_each_value and question.group else []
            lists += ["value"] if is_each_value and question.takes_many else []
            for _ in lists:
                kind = pa.list_(kind)
            is_free_text = part == "value" and question.kind in FREE_TEXT_KINDS
            name = question.key if part == "value" else f"{question.key}_{part}"
            found.append(DatasetColumn(name, kind, description, is_free_text, question.key, part, lists))
        return found

    def cells(self, view: IdentifiedRow) -> Sequence[Any]:
        if not self._is_of_pages:
            return self._cells(view, view.row.facts)
        by_page: list[list[FrozenFact]] = [[] for _ in range(view.row.page_count or 0)]
        for fact in view.row.facts:
            if fact.page:
                by_page[fact.page - 1].append(fact)
        pages = [self._cells(view, facts) for facts in by_page]
        return [[page[place] for page in pages] for place in range(len(self.parts))]

    def value(self, view: IdentifiedRow, option: int | None, text: str, code: str) -> Any:
        """None if it is withheld."""
        if option:
            return self.form.resolve(option).key
        if self.question.kind == Kind.NUMBER:
            return view.age(float(text), self._year) if self._year else float(text)
        if self.question.kind == Kind.DATE:
            return view.day(dt.date.fromisoformat(text))
        # A value with a code is a vocabulary's own name for it. Any other was typed, or taken from the text.
        if code:
            return text
        return view.imported(self._age_heading, text) if self._age_heading else view.free_text(text)

    def _cells(self, view: IdentifiedRow, nearby: list[FrozenFact]) -> list[Any]:
        question_id = self.question.id
        facts = [fact for fact in nearby if fact.question == question_id]
        if len(facts) > 1 or self._depends_on_row:
            cells = self._worked_out(view, facts, nearby)
        elif not (cells := self._remembered.get(gist := facts[0].gist if facts else (), [])):
            cells = self._worked_out(view, facts, nearby)
            if len(self._remembered) < MAX_CACHED_CELLS:
                self._remembered[gist] = cells
        self.counts[f"status {self.question.key} {cells[1]}"] += 1
        for fact in facts:
            if fact.model:
                self.counts[f"model {fact.model}"] += 1
        return cells

    def _worked_out(self, view: IdentifiedRow, facts: list[FrozenFact], nearby: list[FrozenFact]) -> list[Any]:
        given = [
            (fact.row, self.value(view, fact.option, fact.text, fact.code), fact.code or None)
            for fact in facts
            if fact.status == Status.GIVEN
        ]
        # Sorted as view, so that the order says nothing about what was redacted.
        given.sort(key=lambda found: (found[1] is None, found[1], found[2] or ""))
        found = _status_cells(facts)
        if given and given[0][1] is None:
            found["status"] = WITHHELD
        rows = [fact.row for fact in nearby if fact.question in self._group and fact.status == Status.GIVEN]
        for place, part in ((1, "value"), (2, "code")):
            if not self.question.group:
                found[part] = self._one([value[place] for value in given])
            elif rows:
                found[part] = [self._one([g[place] for g in given if g[0] == row]) for row in range(max(rows) + 1)]
        return [found.get(part) for part in self.parts]

    def _one(self, values: list[Any]) -> Any:
        if len(values) > 1 and not self.question.takes_many:
            raise UserError(f"“{self.question.name}” takes one value, but some rows have several. Let it take many.")
        return (values if self.question.takes_many else values[0]) if values else None

    @cached_property
    def _is_of_pages(self) -> bool:
        return self.question.level == Level.PAGE

    @cached_property
    def _depends_on_row(self) -> bool:
        """Otherwise equal facts give equal cells, which are worked out once."""
        is_plain = self.question.has_options or (self.question.kind == Kind.NUMBER and not self._year)
        return bool(self.question.group) or not is_plain

    @cached_property
    def _group(self) -> set[int]:
        place = (self.question.level, self.question.group)
        return {
            question.pk
            for question in self.definition.get_questions(self.form)
            if (question.level, question.group) == place
        }

    @cached_property
    def _age_heading(self) -> str:
        """Empty unless it says "age". A text field can hold one, and nothing in "94" shows the redactor that it is."""
        names = (self.question, self.form.questions.get(self.question.rollup_of_id or 0))
        return next((f"{q.key} {q.name}" for q in names if q and is_called_age(q)), "")

    @cached_property
    def _year(self) -> float:
        """In the question's unit, or 0 if it is not an age."""
        if self.question.key not in (self.definition.ages or ()):
            return 0
        if self.question.unit:
            with suppress(UserError):
                return float(parse_number("1 y", self.question.unit))
        return units_per_year(self.question.unit, self._age_heading)


def _status_cells(facts: list[FrozenFact]) -> dict[str, Any]:
    """Of several values, the least supported speaks for all."""
    if not facts:
        return {"status": Status.UNANSWERED.value}
    weakest = min(facts, key=lambda fact: STATE_RANKING.index(fact.state) if fact.state in STATE_RANKING else -1)
    if weakest.state == Fact.State.DISPUTED:
        return {"status": weakest.state}
    found: dict[str, Any] = {"status": weakest.status, "provenance": weakest.state}
    if weakest.state in Fact.BY_MODEL:
        found["confidence"] = min((fact.confidence for fact in facts if fact.confidence is not None), default=None)
        found["hedged"] = any(fact.is_uncertain for fact in facts)
    return found
