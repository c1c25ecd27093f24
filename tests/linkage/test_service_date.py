"""The date of service."""

import datetime as dt

import pytest

from chartsift.linkage.service_date import find_service_date, learn_captions
from chartsift.linkage.training_examples import FilingExample

RECEIVED, DAY = dt.date(2025, 10, 20), dt.date(2025, 3, 14)
APRIL, MARCH = dt.date(2025, 4, 3), dt.date(2025, 3, 4)
FAX_LINE = "10/20/2025 09:15 FAX 555-201-7788\tNORTHSIDE\tP.002/004\n"


def found(*pages, **options):
    return find_service_date(pages, received=RECEIVED, **options)


@pytest.mark.parametrize(
    "written",
    [
        *("03/14/2025", "14.03.25", "2025-03-14", "20250314", "14MAR2025", "March 14th, 2025", "14. März 2025"),
        *("14 de marzo de 2025", "2025년 3월 14일", "O3/l4/2O25", "03/1 4/2025", "03114/2025", "Marc h 14, 2025"),
    ],
)
@pytest.mark.parametrize("time", ["", " 08:34"])
def test_a_date_is_read_in_any_format(written, time):
    page = f"{FAX_LINE}DOB: 1 Jan 1970\tCollected: {written}{time}\tReported: 16 Mar 2025\nPrinted: 19 Oct 2025"
    proposal = found(page)
    assert (proposal.date, page[slice(*proposal.evidence[1:])]) == (DAY, written)


@pytest.mark.parametrize(
    "page",
    [
        "Print date: 10/18/2025\nDate of service: 03/14/2025",
        "Name\tBirth date\tExam date\nAda Quist\t01/22/1970\t03/14/2025",
        "Previous exam: 01/15/2025\nExam: 03/14/2025",
        "Admitted: 02/27/2025\tDischarged: 03/14/2025",
        "20 March 2025\nDear Dr Okoro,\nI saw this patient in clinic on Friday 14 March 2025.",
        "14 March 2025\nDear Dr Okoro,\nShe underwent surgery on 2 June 2019.",
        "검사일: 25.03.14\t출력일: 25.10.19",
    ],
)
def test_the_date_of_service_is_chosen_among_other_dates(page):
    assert found(page).date == DAY


@pytest.mark.parametrize(
    "page",
    [
        FAX_LINE,
        "Date of birth: 03/14/2025",
        "Date printed: 03/14/2025\nNext appointment date: 09/14/2025",
        "FAX COVER SHEET\nTo: Records\tFrom: Northside\nDate: 10/20/2025",
        "Collected: 03/14/2027",
        "Collected: 03/74/2025\tReported: 03/16/2025",
        "Collected: 03/14/2023\tReported: 03/16/2025",
    ],
)
def test_no_date_rather_than_a_wrong_one(page):
    assert found(page).date is None


def test_a_birth_date_without_its_label():
    assert found("Ada Quist\t01/22/1970", birth_date=dt.date(1970, 1, 22)).date is None


@pytest.mark.parametrize(
    ("other", "options", "date"),
    [
        ("", {}, None),
        ("", {"day_first": True}, APRIL),
        ("", {"day_first": False}, MARCH),
        ("DOB: 25/12/1970", {}, APRIL),
        ("DOB: 05/12/1970", {"birth_date": dt.date(1970, 5, 12)}, MARCH),
        ("DOB: 25/12/1970", {"day_first": False}, None),
    ],
)
def test_an_order_is_never_guessed(other, options, date):
    proposal = found(f"{FAX_LINE}Collected: 03/04/2025\n{other}", **options)
    assert (proposal.date, proposal.choices) == (date, () if date else (MARCH, APRIL))


@pytest.mark.parametrize(
    ("filed_under", "proposed"),
    [([14, 14], 14), ([14], 16), ([14, 14, 16], 16), ([1, 1, 1], 16)],
    ids=["twice", "once", "clerks differ", "not on the page"],
)
def test_a_label_is_learned_only_from_corrections_that_agree(filed_under, proposed):
    page = "Abnahme am: 14 Mar 2025\tReported: 16 Mar 2025"
    learned = learn_captions(FilingExample(page, RECEIVED, DAY.replace(day=day)) for day in filed_under)
    assert found(page, learned=learned).date == DAY.replace(day=proposed)


def test_confirming_a_second_best_date_does_not_put_it_above_the_date_of_service():
    pages = ["Reported: 14 Mar 2025", "Collected: 7#.0@.2 25\nReported: 14 Mar 2025"] * 5
    learned = learn_captions(FilingExample(page, RECEIVED, DAY) for page in pages)
    assert found("Reported: 16 Mar 2025\nCollected: 14 Mar 2025", learned=learned).date == DAY


def test_a_cumulative_table_has_the_date_of_its_latest_column():
    texts = (
        "Collected\t2025-01-08 07:30\t2025-03-15 08:00\t2025-02-20\tUnits\nSodium\t139\t136\t132\tmmol/L",
        "Collected\tReported\n2025-01-08\t2025-01-09",
        "Laboratory summary\nTEST\t01/18/25\t03/16/25\tUNITS\nNA\t139\t136\tmmol/L",
    )
    found = [find_service_date([text], received=dt.date(2025, 6, 1)).date for text in texts]
    assert list(map(str, found)) == ["2025-03-15", "2025-01-08", "2025-03-16"]
