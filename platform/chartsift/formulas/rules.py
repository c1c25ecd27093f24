"""Applies a form's conditions, formulas and limits to its values, and withdraws suggestions that contradict others."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import Any

from chartsift.errors import UserError
from chartsift.formulas.compiler import Formula, Trace, compile_formula, load_value
from chartsift.formulas.fields import Field, FieldError, FieldOption, FieldValue, FormValues
from chartsift.formulas.operations import compare

MAX_EVIDENCE = 12
LIKELY = 0.5
MIN_CONFIDENCE = 0.2
"""A calculation that rests on weaker suggestions than this fills nothing in."""
SIDES = frozenset({"left", "right"})

KeyedValue = tuple[str, FieldValue]


@dataclass(frozen=True)
class Calculation:
    value: FieldValue | None
    inputs: tuple[str, ...]
    """The keys of the asked fields that it looked at, also through other calculations."""
    used: tuple[KeyedValue, ...]
    """Their values. The last is the one that decided."""
    is_contradicted: bool = False
    """The field's own value cannot be reconciled with it."""


@dataclass
class ConsistentForm:
    values: dict[str, tuple[FieldValue, ...]] = field(default_factory=dict)
    calculations: dict[str, Calculation] = field(default_factory=dict)
    calculated: set[str] = field(default_factory=set)
    """The fields whose value is their formula's."""
    withdrawn: dict[KeyedValue, str] = field(default_factory=dict)
    """Each suggested value that was left out, and the key of the field that it contradicts."""


class FormRules:
    def __init__(self, fields: Iterable[Field]) -> None:
        """Raises `FieldError` for a formula that is wrong, or depends on itself."""
        self.fields = {one.key: one for one in fields}
        available = {key: one for key, one in self.fields.items() if not one.unavailable}
        self.formulas = {key: self._compile(one) for key, one in available.items() if one.formula}
        needs = {key: [*self._direct_inputs(key), one.depends_on] for key, one in available.items()}
        try:
            self._order = [available[key] for key in TopologicalSorter(needs).static_order() if key in available]
        except CycleError as error:
            cycle = [self.fields[key] for key in reversed(error.args[1])]
            problem = f"It would depend on itself: {' → '.join(one.name for one in cycle)}."
            raise FieldError(cycle[0], "formula", problem) from None

    @cached_property
    def calculated_groups(self) -> set[str]:
        """The repeating groups that a formula reads."""
        return {self.fields[key].group for formula in self.formulas.values() for key in formula.inputs} - {""}

    @cached_property
    def side_question(self) -> Field | None:
        """The question that says which side the form is about, if just one offers Left and Right."""
        asking = [one for one in self._order if SIDES.issubset(option.name.casefold() for option in one.options)]
        return asking[0] if len(asking) == 1 and not asking[0].group and not asking[0].many else None

    def inputs_of(self, key: str) -> list[str]:
        """The fields that its formula reads, also through other formulas."""
        found = self._direct_inputs(key)
        for one in found:
            found.extend([other for other in self._direct_inputs(one) if other not in found])
        return found

    def apply(self, given: FormValues, settled: Collection[str] = ()) -> ConsistentForm:
        """Of two values that contradict each other, the less confident is withdrawn, but a likely stated one stands.

        `settled` names the fields that people have answered, if only with "not stated". They never change.
        """
        withdrawn: dict[KeyedValue, str] = {}
        while True:
            form = ConsistentForm(withdrawn=withdrawn)
            for one in self._order:
                self._fill(form, one, given, is_settled=one.key in settled)
            losers = next((c for c in self._contradictions(form, settled) if c.keys() - withdrawn.keys()), None)
            if losers is None:
                return form
            withdrawn |= losers

    def _compile(self, target: Field) -> Formula:
        try:
            return compile_formula(target, self.fields.values())
        except UserError as error:
            raise FieldError(target, "formula", str(error)) from None

    def _direct_inputs(self, key: str) -> list[str]:
        return self.formulas[key].inputs if key in self.formulas else []

    def _applies(self, form: ConsistentForm, one: Field) -> bool:
        if not one.depends_on:
            return True
        options = (load_value(self.fields[one.depends_on], value) for value in form.values.get(one.depends_on, ()))
        return any(option and set(option.path).intersection(one.depends_on_options) for option in options)

    def _fill(self, form: ConsistentForm, one: Field, given: FormValues, *, is_settled: bool) -> None:
        def kept(values: Iterable[FieldValue | None]) -> tuple[FieldValue, ...]:
            return tuple(value for value in values if value and (one.key, value) not in form.withdrawn)

        if not self._applies(form, one):
            parents = form.values.get(one.depends_on, ()) if one.default else ()
            form.values[one.key] = (_derived(one.default, [*parents]),) if parents else ()
            return
        form.values[one.key] = own = kept(given.get(one.key, ()))
        if one.key in self.formulas:
            form.calculations[one.key] = calculation = self._calculate(form, one, own)
            usable = tuple(value for value in kept([calculation.value]) if _confidence(value) >= MIN_CONFIDENCE)
            if usable and not own and not is_settled:
                form.values[one.key] = usable
                form.calculated.add(one.key)

    def _calculate(self, form: ConsistentForm, target: Field, own: tuple[FieldValue, ...]) -> Calculation:
        trace = Trace(form.values)
        result = self.formulas[target.key].evaluate(trace)
        inputs: list[str] = []
        used: list[KeyedValue] = []
        for key, values in trace.read.items():
            source = self.fields[key]
            if not source.is_asked or key in form.calculated:
                inputs += form.calculations[key].inputs
                used += form.calculations[key].used
            else:
                used += [(key, value) for value in values]
            if source.is_asked:
                inputs += [key] if self._applies(form, source) else [source.depends_on]
        used = list(dict.fromkeys(used))
        text = result.key if isinstance(result, FieldOption) else str(result)
        value = None if result is None else _derived(text, [value for _, value in used])
        differs = bool(value and own) and _contradicts(load_value(target, own[0]), result, trace.outcomes)
        return Calculation(value, tuple(dict.fromkeys(inputs)), tuple(used), differs)

    def _contradictions(self, form: ConsistentForm, settled: Collection[str]) -> Iterator[dict[KeyedValue, str]]:
        """For each, the suggested values to withdraw, with the key of the field that they contradict."""

        def is_suggested(key: str) -> bool:
            return key not in settled and self.fields[key].is_asked

        if self.side_question:
            yield {keyed: self.side_question.key for keyed in self._of_the_other_side(form) if is_suggested(keyed[0])}
        for one in self._order:
            values = form.values[one.key]
            for value in values if is_suggested(one.key) else ():
                limits = (
                    (sign, FieldValue(limit)) for sign, limit in (("<", one.minimum), (">", one.maximum)) if limit
                )
                if any(compare(sign, load_value(one, value), load_value(one, limit)) for sign, limit in limits):
                    yield {(one.key, value): one.key}
            for pair in self._beyond_limit(form, one):
                if suggested := [(key, value) for key, value in pair if is_suggested(key)]:
                    weaker = min(suggested, key=lambda keyed: _confidence(keyed[1]))
                    yield {weaker: one.key if weaker == pair[1] else one.at_most}
        for key, calculation in form.calculations.items():
            if calculation.value and calculation.is_contradicted and is_suggested(key):
                stated, source = form.values[key][0], calculation.used[-1][0] if calculation.used else key
                deciding = [keyed for keyed in calculation.used if keyed[0] == source]
                # A model may have missed a row, so its rows never outweigh a stated value.
                rival = 0 if self.fields[source].group else prod(_confidence(value) for _, value in deciding)
                is_stronger = deciding and is_suggested(source) and _confidence(stated) >= min(rival, LIKELY)
                yield dict.fromkeys(deciding, key) if is_stronger else {(key, stated): source}

    def _of_the_other_side(self, form: ConsistentForm) -> Iterator[KeyedValue]:
        """The values that the text gives only for the side that the form is not about."""
        if not (asking := self.side_question):
            return
        answers = (load_value(asking, value) for value in form.values[asking.key])
        others = SIDES - {option.name.casefold() for option in answers if option}
        for one in self._order if len(others) == 1 else ():
            if one is not asking and not one.group and not one.many:
                yield from ((one.key, value) for value in form.values[one.key] if value.subject.casefold() in others)

    def _beyond_limit(self, form: ConsistentForm, one: Field) -> Iterator[tuple[KeyedValue, KeyedValue]]:
        if other := self.fields.get(one.at_most):
            for value, limit in product(form.values[one.key], form.values.get(other.key, ())):
                is_paired = one.group != other.group or value.row == limit.row
                if is_paired and compare(">", load_value(one, value), load_value(other, limit)):
                    yield (one.key, value), (other.key, limit)


def _confidence(value: FieldValue) -> float:
    return 1.0 if value.confidence is None else value.confidence


def _derived(text: str, inputs: list[FieldValue]) -> FieldValue:
    """It is right only if all of its inputs are, and it has their evidence."""
    confidences = [value.confidence for value in inputs if value.confidence is not None]
    evidence = dict.fromkeys(span for value in reversed(inputs) for span in value.evidence[:1])
    return FieldValue(
        text,
        confidence=prod(confidences) if confidences else None,
        evidence=tuple(evidence)[:MAX_EVIDENCE],
        is_uncertain=any(value.is_uncertain for value in inputs),
        subject=", ".join(dict.fromkeys(value.subject for value in inputs if value.subject)),
        is_doubtful=any(value.is_doubtful for value in inputs),
    )


def _contradicts(stated: Any, calculated: Any, outcomes: Collection[FieldOption]) -> bool:
    """Options are compared only as finely as the table decides. One from size says nothing about T4 or N1mi."""
    if not isinstance(stated, FieldOption):
        return compare("=", stated, calculated) is False
    decided = {key for option in outcomes for key in option.path}
    path = tuple(key for key in stated.path if key in decided or not outcomes)
    return any(own != other for own, other in zip(path, calculated.path, strict=False))
