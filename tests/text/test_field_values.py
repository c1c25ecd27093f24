from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.field_values import comparison_key, normalise
from chartsift.text.quantities import UnclearValueError


@pytest.mark.parametrize(
    ("raw", "unit", "wanted"),
    [
        ("2,5 cm", "mm", "25"),
        ("25 mm", "cm", "2.5"),
        ("25MM.", "mm", "25"),
        ("２５ ㎜", "mm", "25"),
        ("25", "mm", "25"),
        ("1 inch", "cm", "2.54"),
        ("10 mm", "in", "0.393700787402"),
        ("500 µg", "mg", "0.5"),
        ("1.2 g/dL", "mg/L", "12000"),
        ("18 months", "years", "1.5"),
        ("60-year-old", "years", "60"),
        ("120 mmHg", "mmHg", "120"),
        ("$8.20", "$", "8.2"),
        ("40 %", "%", "40"),
        ("1,234.50", "", "1234.5"),
        ("1.234,50", "", "1234.5"),
        ("1 234", "", "1234"),
        ("1,234,567", "", "1234567"),
        ("0,125", "", "0.125"),
        (".5", "", "0.5"),
        ("−3", "", "-3"),
        ("-0.0", "", "0"),
        ("100", "", "100"),
        ("Twenty-one", "", "21"),
    ],
)
def test_a_number_is_given_in_the_questions_unit(raw, unit, wanted):
    assert normalise("number", raw, unit=unit) == wanted


@pytest.mark.parametrize(
    ("raw", "unit", "cause"),
    [
        ("1,234", "", "1234 or 1.234"),
        ("3+", "", "not one number"),
        ("3/4", "", "not one number"),
        ("12 34", "", "not one number"),
        ("1.2.3", "", "not one number"),
        ("5 g", "mm", "is in mm"),
        ("5 ms", "m", "is in m"),
        ("5 cm", "", "no unit"),
        ("3 months", "days", "is in days"),
        ("NaN", "", "not a number"),
        ("9" * 40, "", "digits"),
        ("1 " * 5000, "", "at most"),
        (" ", "", "empty"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unclear_number_is_refused_with_its_cause(raw, unit, cause):
    with pytest.raises(UnclearValueError, match=cause):
        normalise("number", raw, unit=unit)


def test_a_date_is_read_only_when_its_order_is_known():
    assert normalise("date", "3 Mar 25") == "2025-03-03"
    assert normalise("date", "03/04/2025", day_first=True) == "2025-04-03"
    assert normalise("date", "03/04/2025", day_first=False) == "2025-03-04"
    with pytest.raises(UnclearValueError):
        normalise("date", "03/04/2025")


def test_mappings_apply_to_every_spelling():
    mappings = {"HER2/neu": "HER2"}
    written = ["her-2/neu", "Her 2", " HER2+ "]
    assert [normalise("code", raw, mappings=mappings) for raw in written] == ["HER2", "HER2", "HER2+"]
    assert normalise("number", "None", mappings={"none": "0"}) == "0"


@pytest.mark.parametrize(
    ("one", "other"),
    [("HER-2", "her2"), ("Non–small cell.", "non small  cell"), ("1,5 cm", "1.5cm"), ("HER2 (-)", "her2-")],
)
def test_spellings_of_one_value_share_a_key(one, other):
    assert comparison_key(one) == comparison_key(other)


def test_different_values_have_different_keys():
    values = ["HER2", "HER2+", "HER2-", "1.5", "15", "1-5", "1 5", "-15", ".15", "<15", "15%", "N0 (i-)", "N0 (i+)"]
    values += ["ER- PR+", "ER+ PR-", "ER PR+", "10²", "102", "1,234", "1.234", "폐렴", "폐암", "-", "."]
    assert len({comparison_key(value) for value in values}) == len(values)


@settings(derandomize=True, deadline=None)
@given(st.decimals(-(10**9), 10**9, places=4))
def test_a_number_survives_a_change_of_unit(amount):
    assert Decimal(normalise("number", f"{amount:f} cm", unit="mm")) == amount * 10


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["text", "number"]), st.text() | st.text("0123456789.,- cm"))
def test_a_normal_value_stays_as_it_is(kind, raw):
    try:
        value = normalise(kind, raw, unit="mm")
    except UnclearValueError:
        return
    assert normalise(kind, value, unit="mm") == value
