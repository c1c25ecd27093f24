"""Checks a formula against a form's fields, and turns it into a function of the form's values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any

from chartsift.errors import UserError, did_you_mean
from chartsift.formulas import operations
from chartsift.formulas.fields import Field, FieldOption, FieldValue, FormValues, find_fields
from chartsift.formulas.syntax import COMPARISONS, Node, error_at, parse
from chartsift.text.field_values import comparison_key
from chartsift.text.quantities import Quantity, sum_of, units_compatible

RESULT_KINDS = ("number", "choice", "date")
FUNCTIONS = ("sum", "max", "min", "count", "any", "stated", "round")
_KINDS = {"finding": "choice", "code": "text"}
_DESCRIPTIONS = {"number": "a number", "choice": "an option", "date": "a date", "text": "text", "truth": "a condition"}


@dataclass
class Trace:
    """One evaluation: the values that it may read, and those that it has read, the latest last."""

    values: FormValues
    row: int = 0
    read: dict[str, list[FieldValue]] = field(default_factory=dict)
    outcomes: Collection[FieldOption] = ()
    """The options that the deciding table can give. It is empty if the result is not written out in a table."""
    aggregates: dict[int, Any] = field(default_factory=dict)
    """By their place in the formula. Each is worked out once, or nested ones would take exponential time."""


@dataclass(frozen=True)
class Reference:
    """Where a formula names a field, or one of its options."""

    node: Node
    field: str
    option: str = ""


@dataclass(frozen=True)
class Formula:
    evaluate: Callable[[Trace], Any]
    references: tuple[Reference, ...]

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(reference.field for reference in self.references if not reference.option))


@dataclass(frozen=True)
class _Type:
    kind: str
    unit: str = ""
    options_of: Field | None = None


@dataclass(frozen=True)
class _Expression:
    type: _Type
    evaluate: Callable[[Trace], Any]
    outcomes: tuple[FieldOption, ...] = ()


_NUMBER, _TRUTH, _TEXT = _Type("number"), _Type("truth"), _Type("text")


def compile_formula(target: Field, fields: Collection[Field]) -> Formula:
    """Raises `UserError`, which says what is wrong and where."""
    if target.kind not in RESULT_KINDS or target.many or target.group:
        raise UserError("A formula gives one number, date or option. It cannot fill a repeating group.")
    compiler = _Compiler(target, fields)
    formula = Formula(compiler.expect(parse(target.formula), _type_of(target)).evaluate, tuple(compiler.references))
    if not formula.inputs:
        raise UserError("It must use another question.")
    return formula


def load_value(field: Field, value: FieldValue) -> Any:
    """The value in the form that `operations` takes."""
    match _type_of(field).kind:
        case "number":
            return Quantity.load(value.text)
        case "date":
            return date.fromisoformat(value.text)
        case "choice":
            return field.option_by_key.get(value.text)
    return frozenset(map(comparison_key, filter(None, (value.text, value.code))))


def _type_of(field: Field) -> _Type:
    return _Type(_KINDS.get(field.kind, field.kind), field.unit, field if field.options else None)


def _if_known(type: _Type, apply: Callable[..., Any], *operands: _Expression) -> _Expression:
    def evaluate(trace: Trace) -> Any:
        values = [operand.evaluate(trace) for operand in operands]
        return None if any(value is None for value in values) else apply(*values)

    return _Expression(type, evaluate)


class _Compiler:
    def __init__(self, target: Field, fields: Collection[Field]) -> None:
        self.target, self.fields = target, fields
        self.references: list[Reference] = []
        self.repeated: list[Field] | None = None
        """Inside a function of several values, the repeating fields that its argument has named so far."""

    def error(self, node: Node, problem: str) -> UserError:
        """In `problem`, THIS stands for the node's text."""
        written = " ".join(self.target.formula[node.start : node.end].split()).strip("\"'“”‘’")
        return error_at(self.target.formula, node, problem.replace("THIS", f"“{written[:60]}”", 1))

    def expect(self, node: Node, wanted: _Type) -> _Expression:
        return self.convert(node, self.compile(node, wanted), wanted)

    def convert(self, node: Node, found: _Expression, wanted: _Type) -> _Expression:
        """Numbers change their unit. Another question's options are matched by name."""
        has, source, target = found.type, found.type.options_of, wanted.options_of
        if has.kind != wanted.kind:
            raise self.error(node, f"THIS is {_DESCRIPTIONS[has.kind]}, but {_DESCRIPTIONS[wanted.kind]} is needed.")
        if has.unit and wanted.unit and has.unit != wanted.unit:
            if not units_compatible(has.unit, wanted.unit):
                raise self.error(node, f"THIS is in {has.unit}, which cannot be converted to {wanted.unit}.")
            return _if_known(wanted, lambda amount: amount.converted(has.unit, wanted.unit), found)
        if source and target and source is not target:
            same = {option.key: target.find_options(option.name) for option in source.options}
            for option in source.options:
                if len(same[option.key]) != 1 and not option.is_retired:
                    raise self.error(node, f"THIS can be “{option.name}”, which is not an option of {target.name}.")
            return _if_known(wanted, lambda option: next(iter(same[option.key]), None), found)
        return replace(found, type=replace(has, unit=has.unit or wanted.unit))

    def alike(self, nodes: Sequence[Node], compile: Callable[[Node, _Type | None], _Expression]) -> list[_Expression]:
        """Compile operands to one type: that of the first which is not a literal."""
        found: dict[int, _Expression] = {}
        common = None
        for place, node in sorted(enumerate(nodes), key=lambda pair: pair[1].type in ("text", "number")):
            found[place] = compile(node, common)
            if common is None or (common == _NUMBER and found[place].type.kind == "number"):
                common = found[place].type
        assert common
        return [self.convert(node, found[place], common) for place, node in enumerate(nodes)]

    def compile(self, node: Node, hint: _Type | None = None) -> _Expression:
        """`hint` says whether words in quotes are an option, a date or text."""
        match node.type, node.parts:
            case "number", _:
                amount = Quantity.of(Decimal(node.text))
                return _Expression(_Type("number", node.unit), lambda _: amount)
            case "text", _:
                return self.literal(node, hint or _TEXT)
            case "name", _:
                return self.name(node, hint)
            case "table", _:
                return self.table(node, hint)
            case "call", _:
                return self.call(node)
            case "not", [operand]:
                return _if_known(_TRUTH, operations.negate, self.expect(operand, _TRUTH))
            case "-", [operand]:
                number = self.expect(operand, _NUMBER)
                return _if_known(number.type, lambda amount: -amount, number)
            case "and" | "or", _:
                join = operations.all_of if node.type == "and" else operations.any_of
                sides = [self.expect(part, _TRUTH) for part in node.parts]
                return _Expression(_TRUTH, lambda trace: join(side.evaluate(trace) for side in sides))
            case "contains", _:
                return _if_known(_TRUTH, operations.contains, *(self.expect(part, _TEXT) for part in node.parts))
            case "where", _:
                raise self.error(node, "In THIS, “where” needs sum, max, min, count or any around it.")
        return self.comparison(node) if node.type in (*COMPARISONS, "in") else self.arithmetic(node)

    def literal(self, node: Node, hint: _Type) -> _Expression:
        if owner := hint.options_of:
            options = owner.find_options(node.text)
            if len(options) > 1:
                raise self.error(node, f"THIS names several options. Use a key: {', '.join(o.key for o in options)}.")
            if not options:
                advice = did_you_mean(node.text, [option.name for option in owner.options])
                raise self.error(node, f"THIS is not an option of {owner.name}. {advice}".strip())
            if owner is self.target and options[0].is_retired:
                raise self.error(node, "Its formula gives THIS, so that option cannot be retired.")
            self.references.append(Reference(node, owner.key, options[0].key))
            return _Expression(hint, lambda _: options[0], (options[0],))
        try:
            value = date.fromisoformat(node.text) if hint.kind == "date" else frozenset([comparison_key(node.text)])
        except ValueError:
            raise self.error(node, 'THIS is not a date such as "2025-12-31".') from None
        return _Expression(hint if hint.kind == "date" else _TEXT, lambda _: value)

    def name(self, node: Node, hint: _Type | None) -> _Expression:
        source = self.find_field(node, hint)
        self.references.append(Reference(node, source.key))
        if source.many or source.group:
            if self.repeated is None:
                raise self.error(node, "THIS has several values. Put it inside sum, max, min, count or any.")
            if any(source != o and (source.many or o.many or source.group != o.group) for o in self.repeated):
                raise self.error(node, f"THIS does not repeat together with {self.repeated[0].name}.")
            self.repeated.append(source)

        def evaluate(trace: Trace) -> Any:
            values = trace.values.get(source.key, ())
            if source.many:
                values = values[trace.row : trace.row + 1]
            elif source.group:
                values = [value for value in values if value.row == trace.row]
            trace.read[source.key] = [*trace.read.pop(source.key, ()), *values]
            return load_value(source, values[0]) if len(values) == 1 else None

        return _Expression(_type_of(source), evaluate)

    def find_field(self, node: Node, hint: _Type | None) -> Field:
        found = find_fields(self.fields, node.text)
        if not found:
            is_option = hint and hint.options_of and hint.options_of.find_options(node.text)
            keys = [other.key for other in self.fields if not other.unavailable and other is not self.target]
            advice = "Put an option in quotes." if is_option else did_you_mean(node.text, keys)
            raise self.error(node, f"No question is called THIS. {advice}".strip())
        if len(found) > 1:
            raise self.error(node, f"THIS names several questions. Use a key: {', '.join(f.key for f in found)}.")
        if found[0].unavailable:
            raise self.error(node, f"Its formula uses THIS, which {found[0].unavailable}.")
        if found[0].level != self.target.level:
            raise self.error(node, f"THIS is about a {found[0].level}, and this question about a {self.target.level}.")
        return found[0]

    def table(self, node: Node, hint: _Type | None) -> _Expression:
        """The first row that holds decides. A row that cannot be decided gives no value, since it might hold."""
        conditions = [self.expect(part, _TRUTH) for part in node.parts[:-1:2]]
        nodes = [*node.parts[1::2], *node.parts[2 * len(conditions) :]]
        results = [self.expect(n, hint) for n in nodes] if hint and hint != _NUMBER else self.alike(nodes, self.compile)
        outcomes = tuple(option for result in results for option in result.outcomes)

        def evaluate(trace: Trace) -> Any:
            for place, result in enumerate(results):
                holds = place == len(conditions) or conditions[place].evaluate(trace)
                if holds:
                    trace.outcomes = outcomes if result.outcomes else ()
                    return result.evaluate(trace)
                if holds is None:
                    break
            return None

        return _Expression(results[0].type, evaluate, outcomes)

    def comparison(self, node: Node) -> _Expression:
        sign, parts = "=" if node.type == "in" else node.type, node.parts
        if parts[0].type == "text" and node.type != "in":
            sign, parts = sign.translate(str.maketrans("<>", "><")), parts[::-1]
        left, *others = self.alike(parts, self.compile)
        if sign not in ("=", "!="):
            self.check_ordered(parts[0], left.type)

        def evaluate(trace: Trace) -> bool | None:
            value = left.evaluate(trace)
            return operations.any_of(operations.compare(sign, value, other.evaluate(trace)) for other in others)

        return _Expression(_TRUTH, evaluate)

    def check_ordered(self, node: Node, type: _Type) -> None:
        if type.kind not in ("number", "date") and not (type.options_of and type.options_of.is_ordered):
            advice = " Mark its options as a scale." if type.options_of else ""
            raise self.error(node, f"THIS has no order.{advice}")

    def arithmetic(self, node: Node) -> _Expression:
        apply = operations.ARITHMETIC[node.type]
        if node.type in "*/":
            # A product has no unit, so that a conversion which is written out is not made twice.
            return _if_known(_NUMBER, apply, *(self.expect(part, _NUMBER) for part in node.parts))
        left, right = self.alike(node.parts, self.compile)
        if (node.type, left.type.kind) == ("-", "date"):
            return _if_known(_Type("number", "day"), apply, left, right)
        return _if_known(left.type, apply, self.convert(node.parts[0], left, _NUMBER), right)

    def call(self, node: Node) -> _Expression:
        match node.text.lower(), node.parts:
            case "stated", [argument]:
                value = self.compile(argument)
                return _Expression(_TRUTH, lambda trace: value.evaluate(trace) is not None)
            case "round", [argument, *rest] if len(rest) < 2:
                places = rest[0] if rest else Node("number", node.end, node.end, "0")
                number = self.expect(argument, _NUMBER)
                return _if_known(number.type, operations.round_to, number, self.expect(places, _NUMBER))
            case "stated" | "round", _:
                raise self.error(node, "THIS has too many arguments.")
            case function, _ if function in FUNCTIONS:
                return self.aggregate(node, function)
        raise error_at(self.target.formula, node, f"“{node.text[:60]}” is no function. Use {', '.join(FUNCTIONS)}.")

    def aggregate(self, node: Node, function: str) -> _Expression:
        """With no rows there is no value. A sum needs every row's value, and the others skip what is not stated."""
        rows: dict[Node, tuple[Callable[[Trace], Sequence[int]], _Expression | None]] = {}

        def argument(part: Node, hint: _Type | None) -> _Expression:
            outer, self.repeated = self.repeated, []
            value = self.compile(part.parts[0] if part.type == "where" else part, hint)
            condition = self.expect(part.parts[1], _TRUTH) if part.type == "where" else None
            source, self.repeated = next(iter(self.repeated), None), outer
            if function == "sum" and source and source.many:
                raise self.error(part, "THIS keeps equal values only once. To add them, use a repeating group.")
            if not source and len(node.parts) == 1:
                raise self.error(part, f"THIS is one value. Give {function} several, or a repeating group's question.")
            rows[part] = self.rows_of(source), condition
            return value

        arguments = self.alike(node.parts, argument)
        type = arguments[0].type
        if function in ("max", "min"):
            self.check_ordered(node.parts[0], type)
        elif function != "count":
            self.convert(node.parts[0], arguments[0], _NUMBER if function == "sum" else _TRUTH)

        def evaluate(trace: Trace) -> Any:
            if node.start not in trace.aggregates:
                trace.aggregates[node.start] = over_rows(trace)
            return trace.aggregates[node.start]

        def over_rows(trace: Trace) -> Any:
            values, has_rows = [], False
            for part, value in zip(node.parts, arguments, strict=True):
                rows_in, condition = rows[part]
                for row in rows_in(trace):
                    has_rows, in_row = True, replace(trace, row=row)
                    holds = condition.evaluate(in_row) if condition else True
                    if holds is None:
                        return None
                    values += [value.evaluate(in_row)] if holds else []
            return _reduce(function, values) if has_rows else None

        return _Expression(_NUMBER if function == "count" else type, evaluate)

    def rows_of(self, source: Field | None) -> Callable[[Trace], Sequence[int]]:
        if source is None:
            return lambda trace: [trace.row]
        group = [other.key for other in self.fields if (other.level, other.group) == (source.level, source.group)]

        def rows(trace: Trace) -> Sequence[int]:
            trace.read.setdefault(source.key, [])
            if source.many:
                return range(len(trace.values.get(source.key, ())))
            return sorted({value.row for key in group for value in trace.values.get(key, ())})

        return rows


def _reduce(function: str, values: list[Any]) -> Any:
    known = [value for value in values if value is not None]
    match function:
        case "sum":
            return sum_of(known) if len(known) == len(values) else None
        case "count":
            return Quantity.of(Decimal(sum(value is not False for value in known)))
        case "any":
            return operations.any_of(values)
    return operations.extreme(known, is_largest=function == "max")
