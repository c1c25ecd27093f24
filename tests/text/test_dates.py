import datetime as dt

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.dates import AmbiguousDateError, DateError, infer_order, parse_date, parse_in_order

TODAY = dt.date(2026, 6, 1)
SPELLINGS = """2025-03-04|2025/3/4|2025. 3. 4.|2025-03-04T23:30:00-05:00|2025-03-04 01:02:03.5Z|20250304|202503041230
|20250304123059.1+0900|4 Mar 25|04-MAR-2025|04MAR2025:10:30:00|4th of March, 2025|March 4, 2025 at 3:05 PM|Mar. 4 '25
|Tuesday, 4 March 2025|Tue Mar  4 10:00:00 2025|2025년 3월 4일|2025년 03월 04일 (화) 오후 3시 5분
|２０２５－０３－０４"""


@pytest.mark.parametrize("text", SPELLINGS.split("|"))
@pytest.mark.parametrize("order", [None, "day_first", "month_first"])
def test_spellings_that_need_no_order(text, order):
    assert parse_in_order(text, order, today=TODAY) == dt.date(2025, 3, 4)


@pytest.mark.parametrize(
    "text",
    ["March 2025", "2025-03", "2025", "4 March", "3/4", "3 Mar 10:30:15", "45720", "2025-02-30", "4 Foo 25", "1" * 999],
)
def test_nothing_is_invented(text):
    with pytest.raises(DateError):
        parse_date(text, True)


def test_blank_is_no_date():
    assert [parse_date(text) for text in ("", " ", "NA", "null")] == [None] * 4


def test_an_order_is_neither_guessed_nor_overruled():
    with pytest.raises(AmbiguousDateError, match="2025-04-03 or 2025-03-04"):
        parse_date("03/04/2025")
    with pytest.raises(DateError, match="month first"):
        parse_date("13/04/2025", False)
    assert parse_date("13/04/2025") == dt.date(2025, 4, 13)


def test_nobody_is_born_in_the_future():
    years = [parse_in_order(text, None, birth=True, today=TODAY).year for text in ("1 May 26", "1 Jul 26", "1 May 62")]
    assert years == [2026, 1926, 1962]
    assert parse_in_order("1 May 28", None, today=TODAY).year == 2028


@pytest.mark.parametrize(
    ("texts", "order", "problem"),
    [
        (["03/04/2025", "junk", "99/99/2025", "13/04/2025"], "day_first", ""),
        (["03/04/2025", "04/13/2025"], "month_first", ""),
        (["62.03.04"], "year_first", ""),
        (["2025-03-04", "04/04/2025", ""], None, ""),
        (["03/04/2025"], None, "day or the month"),
        (["25.03.04", "24.11.20"], None, "day or the year"),
        (["13/04/2025", "04/13/2025"], None, "mix"),
    ],
)
def test_a_column_has_one_order(texts, order, problem):
    found = infer_order(texts, today=TODAY)
    assert (found.order, bool(found.problem), found.mixed) == (order, bool(problem), problem == "mix")
    assert problem in found.problem


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.dates(dt.date(1900, 1, 1), TODAY), max_size=5), st.sampled_from(["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
)
def test_a_column_is_read_right_or_asked_about(dates, spelling):
    texts = [date.strftime(spelling) for date in dates]
    found = infer_order(texts)
    if found.problem:
        assert all(date.day <= 12 for date in dates)
    else:
        assert [parse_date(text, found.day_first) for text in texts] == dates
