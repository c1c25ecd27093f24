from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.quantities import Quantity, UnclearValueError
from chartsift.text.quantity_parser import find_quantities, parse_number, parse_quantity

WRITTEN = [
    ("<0.01 ng/mL", "ng/mL", "<0.01"),
    ("< .5 cm", "mm", "<5"),
    ("≤1 mm", "cm", "<=0.1"),
    ("＞５０", "", ">50"),
    (">= 2", "", ">=2"),
    (">/=2", "", ">=2"),
    ("< or = 2", "", "<=2"),
    ("less than 20%", "%", "<20"),
    ("Greater than or equal to 3", "", ">=3"),
    ("equal to or less than 3", "", "<=3"),
    ("no more than 4", "", "<=4"),
    ("not less than 4", "", ">=4"),
    ("at least 2 cm", "mm", ">=20"),
    ("over 90 years", "years", ">90"),
    ("within 1 mm", "mm", "<=1"),
    ("5 cm or more", "mm", ">=50"),
    ("2 or fewer", "", "<=2"),
    ("50+ years", "years", ">=50"),
    ("<-2.5", "", "<-2.5"),
    ("<1-2 mm", "mm", "<=2"),
    ("–7.2 mmol/L", "mmol/L", "-7.2"),
    ("−.5", "", "-0.5"),
    ("minus 3", "", "-3"),
    ("+3.1", "", "3.1"),
    ("6·8", "", "6.8"),
    ("1·250", "", "1.25"),
    ("1 000 mg", "g", "1"),
    ("250 000", "", "250000"),
    ("1 200 000", "", "1200000"),
    ("1\u202f250,5", "", "1250.5"),
    ("1’250", "", "1250"),
    ("2½ mg", "mg", "2.5"),
    ("2 ½", "", "2.5"),
    ("¾", "", "0.75"),
    ("1/2 mg", "mg", "0.5"),
    ("1 1/2 cm", "mm", "15"),
    ("1-1/2 inches", "in", "1.5"),
    ("1.2 x 10^5 copies/mL", "copies/mL", "120000"),
    ("3×10⁻³", "", "0.003"),
    ("10⁵", "", "100000"),
    ("1.5E+03", "", "1500"),
    ("5.2 x10^9/L", "10*3/uL", "5.2"),
    ("5.2 ×10⁹/L", "/µL", "5200"),
    ("58 mL/min/1.73 m2", "mL/min/1.73m2", "58"),
    ("2l", "ml", "2000"),
    ("5 ft 10 in", "cm", "177.8"),
    ("7 lb 8 oz", "lb", "7.5"),
    ("3-5", "", "3 to 5"),
    ("10 – 15 mm", "cm", "1 to 1.5"),
    ("55%-60%", "%", "55 to 60"),
    ("5 mm to 1 cm", "mm", "5 to 10"),
    ("between 2 and 3 cm", "mm", "20 to 30"),
    ("-3 to -1", "", "-3 to -1"),
    ("-2-2", "", "-2 to 2"),
    ("two to three", "", "2 to 3"),
    ("II-III", "", "2 to 3"),
    ("1.9 x 2.3 cm", "mm", "23"),
    ("8mmx1.2cm", "mm", "12"),
    ("2×3,5×1 cm", "cm", "3.5"),
    ("2 cm (AP) by 3 cm", "cm", "3"),
    ("1 x 0.5 x <0.1 cm", "mm", "10"),
    ("1-2 x 0.5 cm", "mm", "10 to 20"),
    ("XIV", "", "14"),
    ("Twenty-one", "", "21"),
    ("two thousand one hundred and five", "", "2105"),
    ("two and a half cm", "mm", "25"),
    ("two point zero five cm", "mm", "20.5"),
    ("a hundred and ten", "", "110"),
    ("three-quarters", "", "0.75"),
    ("1.2 million", "", "1200000"),
    ("4.5 million/uL", "10^12/L", "4.5"),
    ("250 K/uL", "/uL", "250000"),
    ("1,50,000", "", "150000"),
    ("ⅩⅩⅡ", "", "22"),
    ("− 7.2", "", "-7.2"),
    ("3 − 5", "", "3 to 5"),
    ("-2 to +2", "", "-2 to 2"),
    ("no closer than 5 mm", "mm", ">=5"),
    ("less than or equal 1", "", "<=1"),
    ("&lt;0.01", "", "<0.01"),
]


def found(text, unit=""):
    """With ? after an ambiguous reading and R after a reference range."""
    return [f"{m.value(unit)}{'?' * m.is_ambiguous}{'R' * m.is_reference}" for m in find_quantities(text, unit)]


@pytest.mark.parametrize(("written", "unit", "value"), WRITTEN)
def test_a_quantity_is_read_whole_whether_typed_or_in_a_text(written, unit, value):
    assert str(parse_quantity(written, unit)) == value
    assert found(f"Result: {written}, as before.", unit) == [value]


@pytest.mark.parametrize(
    ("rule", "value"),
    [("largest", "23"), ("smallest", "6"), ("mean", "16"), ("first", "19"), ("second", "23"), ("third", "6")],
)
def test_the_rule_chooses_among_dimensions(rule, value):
    assert str(parse_quantity("1.9 x 2.3 x 0.6 cm", "mm", rule)) == value


@pytest.mark.parametrize(
    "written", ["5-3", "II/XXII", "X", "3+", "2 x 500 mg", "2 x 500", "5 ± 2", "1, 2", "<", ">1 <2", "1e99", "mix"]
)
def test_what_is_not_one_quantity_is_refused(written):
    with pytest.raises(UnclearValueError):
        parse_quantity(written, "mg")


@pytest.mark.parametrize("written", ["<5", "3-5", "2 x 3"])
def test_only_an_exact_number_will_do_for_a_limit(written):
    with pytest.raises(UnclearValueError, match="one exact number"):
        parse_number(written)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("3/12 nodes, 1/2 sentinel", ["3", "12", "1", "2"]),
        ("BP 120 over 80, 120/80 mmHg", ["120", "80", "120", "80"]),
        ("on 2021-03-15 at 10:30-11:45", ["2021", "3", "15", "10", "30", "11", "45"]),
        ("Ki-67 - 80%", ["67", "80"]),
        ("Ki-67 100%", ["67", "100"]),
        ("grew from 3 to 5 cm", ["3", "5"]),
        ("ranging from 3 to 5 cm", ["3 to 5"]),
        ("creatinine 1.2 -> 1.9 => 2", ["1.2", "1.9", "2"]),
        ("measuring up to 2.3 cm", ["2.3"]),
        ("Size - 2 cm", ["2"]),
        ("Gleason 3+4=7, HER2 3+", ["3", "4", "7", "2", "3"]),
        ("take 2 x 500 mg", ["2", "500"]),
        ("Sodium 140 135 138", ["140", "135", "138"]),
        ("I gave 5 mg IV. Chest X ray", ["5"]),
        ("Grade I/III, stage iv", ["1", "3", "4"]),
        ("nodes II/XXII, X/XL, (0/V), I of X, ii/xxii", ["2", "22", "10", "40", "0", "5", "1", "10", "2", "22"]),
        ("Toprol XL i/v, LV/RV, 5/L, stage X", ["5"]),
        ("Potassium: 4.l mmol/L", ["4.1"]),
        ("count 1,234", ["1234?", "1.234?"]),
        ("dose 2 500 mg", ["2500?", "2?", "500?"]),
        ("Sizes\n-2 cm", ["2?", "-2?"]),
    ],
)
def test_neighbours_are_not_joined_and_doubt_is_marked(text, values):
    assert found(text) == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Sodium (135-145): 128 mmol/L", ["135 to 145R", "128"]),
        ("Sodium [135 - 145 mmol/L] 128", ["135 to 145R", "128"]),
        ("Sodium 128 L mmol/L (135-145)", ["128", "135 to 145R"]),
        ("Sodium\t128\t135-145\tmmol/L", ["128", "135 to 145R"]),
        ("Sodium\t135-145\t128", ["135 to 145R", "128"]),
        ("CRP <1 mg/L <5", ["<1", "<5R"]),
        ("CRP pending (normal <5)", ["<5R"]),
        ("CRP 12 mg/L, normal <5", ["12", "<5R"]),
        ("Reference range: 0.4 to 4.0", ["0.4 to 4R"]),
        ("ALT 80 (ULN 40)", ["80", "40R"]),
        ("Base excess\t-7.2\t(-2 to +2)", ["-7.2", "-2 to 2R"]),
        ("TSH 5.2 (RR 0.4-4.0), HR 80, RR 12-16", ["5.2", "0.4 to 4R", "80", "12 to 16"]),
        ("Sodium 128\n(135-145)", ["128", "135 to 145R"]),
        ("Glucose: 70-99 (reference), result 182", ["70 to 99R", "182"]),
        ("CRP\t12\t<1", ["12", "<1"]),
        ("Ejection fraction is normal (55-60%)", ["55 to 60"]),
        ("Proportion score 5 (67-100%)", ["5", "67 to 100"]),
        ("Ki-67 (10-20%)", ["67", "10 to 20"]),
        ("5 nodes (0.5-1.2 cm)", ["5", "0.5 to 1.2"]),
    ],
)
def test_a_reference_range_is_told_from_a_result(text, values):
    assert found(text) == values


@pytest.mark.parametrize(
    ("text", "values"),
    [("Size (cm): 3 x 2", ["30"]), ("of 3, 4 and 5 cm", ["30", "40", "50"]), ("2 crn", ["20"]), ("45 g", ["None"])],
)
def test_the_unit_comes_from_the_text_around(text, values):
    assert found(text, "mm") == values


amounts = st.decimals(-(10**6), 10**6, places=3)
quantities = st.builds(Quantity.of, amounts, st.sampled_from(["", "<", "<=", ">", ">="])) | st.builds(
    lambda ends: Quantity(*sorted(ends)), st.tuples(amounts, amounts)
)
pieces = st.sampled_from([*"0125.,·-–<>=≤x×/½⁄²^e+ \n()IVlO%'İ٣", "000", "10", " to ", "cm", " ft ", "one", " or more"])


@settings(derandomize=True, deadline=None)
@given(quantities)
def test_the_stored_text_reads_back_the_same_in_any_unit(quantity):
    assert Quantity.load(str(quantity)) == parse_quantity(str(quantity)) == quantity
    in_mm = Quantity(quantity.low * 10, quantity.high * 10, quantity.is_strict)
    assert parse_quantity(f"{quantity} cm", "mm") == in_mm
    assert found(f"Change: {quantity} cm.", "mm") == [str(in_mm)]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([("", ""), ("<", "<"), ("≥ ", ">="), ("less than ", "<"), ("at most ", "<="), ("＞", ">")]),
    st.sampled_from(["", "-", "–", "−"]),
    st.integers(1, 10**7),
    st.sampled_from(["", "\u2009", "\u202f", "'"]),
    st.sampled_from([("", ""), (".25", ".25"), (",25", ".25"), ("·25", ".25")]),
    st.sampled_from(["Result: {} mg", "({}mg)", "was {} mg.", "Level\t{}\tmg"]),
)
def test_no_spelling_loses_a_comparator_a_sign_or_a_digit(comparator, sign, whole, group, decimals, sentence):
    written = comparator[0] + sign + f"{whole:,}".replace(",", group) + decimals[0]
    value = f"{comparator[1]}{sign and '-'}{whole}{decimals[1]}"
    assert [str(parse_quantity(written))] == found(sentence.format(written), "mg") == [value]


def test_every_roman_count_is_read():
    def roman(number):
        written = "I" * number
        for long, short in [
            ("IIIII", "V"),
            ("VV", "X"),
            ("XXXXX", "L"),
            ("XXXX", "XL"),
            ("VIIII", "IX"),
            ("IIII", "IV"),
        ]:
            written = written.replace(long, short)
        return written

    for total in set(range(1, 90)) - {50}:  # /L is a unit
        assert found(f"Nodes ({roman(total // 2) or 0}/{roman(total)}).") == [str(total // 2), str(total)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(pieces, max_size=12).map("".join))
def test_any_text_gives_spans_within_it_and_sound_quantities(text):
    for mention in find_quantities(text, "mm"):
        assert 0 <= mention.start < mention.end <= mention.parts[-1].unit_end <= len(text)
        assert all(part.amount.low <= part.amount.high for part in mention.parts)
    try:
        typed = parse_quantity(text, "mm")
    except UnclearValueError:
        return
    assert isinstance(typed.midpoint, Decimal)
    assert Quantity.load(str(typed)) == typed
