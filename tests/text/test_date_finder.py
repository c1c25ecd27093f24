import datetime as dt

import pytest

from chartsift.text.date_finder import damaged_dates_at, find_dates, possible_past_dates
from chartsift.text.dates import MONTHS, parse_date


@pytest.mark.parametrize(
    "written", ["2024-03-14", "14/03/24", "14 de marzo de 2024", "March 14th, 2024", "2024년 3월 14일", "14 Marcn 2024"]
)
def test_a_date_is_found_in_a_sentence(written):
    text = f"Seen on {written} (ward 4)."
    [found] = find_dates(text)
    assert text[found.start : found.end] == written
    assert possible_past_dates(found.spelling) == {dt.date(2024, 3, 14)}


def test_measurements_are_not_dates():
    assert not list(find_dates("3/12 nodes, 1.2.3.44, 10 mg 2024"))


def test_a_damaged_date_is_read_where_one_is_expected():
    assert [found.spelling for found in damaged_dates_at("DOB 14(03 1950", 4)] == ["14/03/1950"]


@pytest.mark.parametrize("month", [*MONTHS, "Dezember", "decembre", "de diciembre de"])
def test_every_month_is_found_after_the_day(month):
    (match,) = find_dates(f"Seen 2 {month} 2017.")
    assert parse_date(match.spelling) == dt.date(2017, MONTHS.index(month) + 1 if month in MONTHS else 12, 2)
