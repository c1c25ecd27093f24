"""What a formula's operators and functions do. None is an unknown value, and logic is three-valued."""

import operator
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from chartsift.formulas.fields import FieldOption
from chartsift.text.quantities import MAX_DIGITS, Quantity, largest_of, smallest_of, sum_of

_ORDER = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# With no traps, a division by zero or an overflow gives a number that is not finite.
_ARITHMETIC = Context(prec=12, rounding=ROUND_HALF_UP, Emax=MAX_DIGITS - 1, Emin=-8, traps=[])


def compare(sign: str, left: Any, right: Any) -> bool | None:
    """An option equals one above it: T1c is T1. Whether T1 is T1c is unknown."""
    if sign == "!=":
        return negate(compare("=", left, right))
    if left is None or right is None:
        return None
    if isinstance(left, Quantity):
        return left.compare(sign, right)
    if isinstance(left, FieldOption):
        if right.key in left.path:
            return "=" in sign
        return None if left.key in right.path else bool(_ORDER[sign](left.position, right.position))
    if isinstance(left, frozenset):  # a text's spellings
        return not left.isdisjoint(right)
    return bool(_ORDER[sign](left, right))


def contains(left: frozenset[str], right: frozenset[str]) -> bool:
    return any(part in whole for whole in left for part in right)


def negate(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def any_of(truths: Iterable[bool | None]) -> bool | None:
    """It stops at the first true one, so that later inputs do not count as evidence."""
    result: bool | None = False
    for truth in truths:
        if truth:
            return True
        result = None if truth is None else result
    return result


def all_of(truths: Iterable[bool | None]) -> bool | None:
    return negate(any_of(map(negate, truths)))


def _exactly(apply: Callable[[Decimal, Decimal], Decimal]) -> Callable[[Quantity, Quantity], Quantity | None]:
    def operation(left: Quantity, right: Quantity) -> Quantity | None:
        if left.exact is None or right.exact is None:
            return None
        result = apply(left.exact, right.exact)
        return Quantity.of(result) if result.is_finite() else None

    return operation


def _subtract(left: Any, right: Any) -> Quantity | None:
    return Quantity.of(Decimal((left - right).days)) if isinstance(left, date) else sum_of([left, -right])


ARITHMETIC: dict[str, Callable[[Any, Any], Quantity | None]] = {
    "+": lambda left, right: sum_of([left, right]),
    "-": _subtract,
    "*": _exactly(_ARITHMETIC.multiply),
    "/": _exactly(_ARITHMETIC.divide),
}
round_to = _exactly(lambda amount, places: _ARITHMETIC.quantize(amount, _ARITHMETIC.scaleb(1, -places)))


def extreme(values: Sequence[Any], *, is_largest: bool) -> Any:
    if not values:
        return None
    if isinstance(values[0], Quantity):
        return largest_of(values) if is_largest else smallest_of(values)
    return (max if is_largest else min)(values, key=lambda value: getattr(value, "position", value))
