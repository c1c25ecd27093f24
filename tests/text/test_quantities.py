import operator
from decimal import Decimal
from itertools import product

import pytest

from chartsift.text.quantities import Quantity, largest_of, mean_of, smallest_of, sum_of

STORED = ["1", "2", "3", "<2", "<=2", ">2", ">=2", "<1", ">3", "1 to 2", "2 to 3", "1 to 3"]
QUANTITIES = [Quantity.load(stored) for stored in STORED]
OPERATORS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}


def holds(quantity, value):
    return quantity.low < value < quantity.high if quantity.is_strict else quantity.low <= value <= quantity.high


def true_values(quantity):
    return [value for value in (Decimal(n) / 4 for n in range(17)) if holds(quantity, value)]


@pytest.mark.parametrize("sign", OPERATORS)
def test_a_comparison_is_decided_exactly_when_all_true_values_agree(sign):
    for one, other in product(QUANTITIES, repeat=2):
        outcomes = {OPERATORS[sign](*pair) for pair in product(true_values(one), true_values(other))}
        assert one.compare(sign, other) == (outcomes.pop() if len(outcomes) == 1 else None), (one, other)


@pytest.mark.parametrize(
    ("combine", "exactly"), [(sum_of, sum), (largest_of, max), (smallest_of, min), (mean_of, lambda v: sum(v) / 2)]
)
def test_a_combination_holds_every_true_result(combine, exactly):
    for pair in product(QUANTITIES, repeat=2):
        if result := combine(pair):
            assert Quantity.load(str(result)) == result
            assert all(holds(result, exactly(values)) for values in product(*map(true_values, pair))), pair


@pytest.mark.parametrize(
    ("combine", "stored", "result"),
    [
        (largest_of, ["<0.01", "0.4"], "0.4"),
        (largest_of, ["<5", "2"], "2 to 5"),
        (largest_of, [">50", "12"], ">50"),
        (smallest_of, ["<1", "3"], "<1"),
        (sum_of, ["<1", "2 to 3"], "<4"),
        (sum_of, ["<1", ">2"], "None"),
    ],
)
def test_a_combination_says_as_much_as_is_known(combine, stored, result):
    assert str(combine([Quantity.load(one) for one in stored])) == result
