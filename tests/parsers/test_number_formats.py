from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.parsers.tables.number_formats import built_in_format, format_number, format_text

NUMBERS = [
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (1.23456789012346e17, "0", "1.23456789012346E+17"),
    (45, '0"%"', "45%"),
    (62.5, r"0.0\%", "62.5%"),
    (0.45, "0%", "45%"),
    (0.4567, "0.0%", "45.67%"),
    (0.07, "0.00%", "7.00%"),
    (8.45, "000.00", "008.45"),
    (250.1, "000.00", "250.10"),
    (1.25, "0", "1.25"),
    (0.5, "#.##", "0.5"),
    (5, "0.##", "5"),
    (12345, "00000000_)", "00012345"),
    (12345, "[$-409]00000000", "00012345"),
    (12345, '"MRN-"000000', "MRN-012345"),
    (1234567, r"000\-00\-0000", "001-23-4567"),
    (845, '000"."00', "008.45"),
    (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
    (2125551234, "[<=9999999]###-####;(###) ###-####", "(212) 555-1234"),
    (1080.25, "#,##0.00", "1080.25"),
    (12.5, r"#,##0.00\ [$€-407]", "12.50 €"),
    (5, '0.0" mg/dL"', "5.0 mg/dL"),
    (5.5, 'General" cm"', "5.5 cm"),
    (250000, '0,"k"', "250k"),
    (4500000, '0.0,," M"', "4.5 M"),
    (-5, "0.0", "-5.0"),
    (-5, "0.0;[Red]0.0", "-5.0"),
    (-5, r"0.0_);\(0.0\)", "-5.0"),
    (-5, "+0;-0;0", "-5"),
    (5, "+0;-0;0", "+5"),
    (-5, '"$"0.00;-"$"0.00', "-$5.00"),
    (-0.5, '0.0;"<"0.0', "<0.5"),
    (0.01, '[<0.1]"<0.1";0.0', "<0.1"),
    (0, '"Yes";;"No"', "No"),
    (0, built_in_format(43), "0.00"),
    (1.5, "# ?/?", "1 1/2"),
    (0.5, "?/12", "6/12"),
    (0.3, "# ?/?", "0.3"),
    (120000, "0.00E+00", "120000"),
    (46084, "d/m/yy", "2026-03-03"),
    (46084, built_in_format(31), "2026-03-03"),
    (46084, '[$-411]ggge"年"m"月"d"日"', "2026-03-03"),
    (46084.5, "yyyy-mm-dd hh:mm", "2026-03-03 12:00:00"),
    (14.5 / 24, "h:mm AM/PM", "14:30"),
    (14.5 / 24, "h:mm:ss", "14:30:00"),
    (1.5, "[h]:mm", "36:00"),
    (1.5 / 24, "[mm]:ss", "90:00"),
    (3, '0" days"', "3 days"),
]


@pytest.mark.parametrize(("number", "code", "shown"), NUMBERS)
def test_a_number_reads_as_shown_but_is_not_rounded(number, code, shown):
    assert format_number(number, code) == shown


def test_the_1904_date_system():
    assert format_number(44622, "d/m/yy", is_1904=True) == "2026-03-03"


@pytest.mark.parametrize(
    ("code", "shown"), [("0.0", "5"), ('@" mg"', "5 mg"), (";;;", ""), (built_in_format(44), "5"), ("d/m/yy;@", "5")]
)
def test_a_format_for_text(code, shown):
    assert format_text("5", code) == shown


@settings(derandomize=True, deadline=None)
@given(st.decimals(-(10**8), 10**8, places=5), st.from_regex(r"(#,#)?#*0*0(\.0*#*)?", fullmatch=True))
def test_digit_placeholders_never_change_the_value(number, code):
    assert Decimal(format_number(float(number), code)) == number


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats(), st.text('0#?.,%/@;"\\_*[]<=1Ee+-hmsd $G', max_size=14))
def test_any_code_gives_text(number, code):
    assert isinstance(format_number(number, code), str)
    assert isinstance(format_text("a", code), str)
