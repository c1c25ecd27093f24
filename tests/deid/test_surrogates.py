"""Realistic stand-ins. Every name and number here is synthetic."""

import datetime as dt
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.deid.replacements import OLD_AGE, Span, replace
from chartsift.deid.surrogates import Surrogates

SHIFT = dt.timedelta(-40)
surrogate = Surrogates(b"one patient", SHIFT, earliest=dt.date(1940, 6, 1))


@pytest.mark.parametrize(
    ("written", "shifted"),
    [
        ("March 5th, 2021", "January 24th, 2021"),
        ("1st of JANUARY 2023", "22nd of NOVEMBER 2022"),
        ("Friday, May 3, 2019", "Sunday, March 24, 2019"),
        ("2021-03-05", "2021-01-24"),
        ("20210305", "20210124"),
        ("3/25/21", "02/13/21"),
        ("25.03.2021", "13.02.2021"),
        ("05-Mar-21", "24-Jan-21"),
        ("Sept. 30 '19", "Aug. 21 '19"),
        ("2019년 3월 5일", "2019년 1월 24일"),
        ("3월 5일", "1월 24일"),
        ("January 2020", "December 2019"),
        ("June 2", "April 23"),
        ("12/31", "11/21"),
    ],
)
def test_a_date_is_shifted_in_its_own_format(written, shifted):
    assert surrogate("date", written) == shifted


@pytest.mark.parametrize(
    "written",
    [
        "3/4/21",
        "Christmas",
        "May 3-5",
        "Mar-21",
        "2/30/2021",
        "5th",
        "3/14/1935",
        "3/14/35",
        "1940",
        "1975",
        "Fri, May 3",
    ],
)
def test_a_date_that_is_unclear_too_early_or_unchanged_gets_its_label(written):
    assert surrogate("date", written) == "[DATE]"


def test_the_order_settles_an_ambiguous_date_and_no_shift_means_a_label():
    assert Surrogates(b"", SHIFT, day_first=True)("date", "3/4/21") == "22/02/21"
    assert Surrogates(b"", SHIFT, day_first=False)("date", "3/4/21") == "01/23/21"
    assert Surrogates(b"", None)("date", "2021-03-05") == "[DATE]"


def test_a_name_is_the_same_in_every_form_and_differs_between_patients():
    given_name, family = surrogate("name", "José Okafor").split()
    assert {given_name, family}.isdisjoint({"José", "Jose", "Okafor"})
    assert surrogate("name", "OKAFOR, JOSE") == f"{family}, {given_name}".upper()
    assert re.fullmatch(rf"[A-Z]\. {family}", surrogate("name", "J. Okafor"))
    assert len({Surrogates(bytes([key]), None)("name", "Okafor") for key in range(20)}) > 15


def test_a_korean_name_stays_korean_and_agrees_with_the_given_name_alone():
    assert re.fullmatch("[가-힣]{3}", full := surrogate("name", "김민수"))
    assert full != "김민수"
    assert surrogate("name", "민수") == full[1:]


def test_numbers_and_places_keep_their_layout():
    assert re.fullmatch(r"\(\d{3}\) \d{3}-\d{4}", phone := surrogate("phone", "(404) 555-0199"))
    assert surrogate("phone", "4045550199") == re.sub(r"\D", "", phone) != "4045550199"
    assert re.fullmatch(r"[A-Z]\d\d-\d{4}", surrogate("id", "S19-4412"))
    place = surrogate("place", "12 Larkspur Street, Decatur, GA 30030")
    assert re.fullmatch(r"\d\d [A-Za-z]+ Street, [A-Za-z]+, [A-Z]{2} \d{5}", place)
    assert not re.search("Larkspur|Decatur|30030", place)
    assert surrogate("place", "General Hospital") == "[PLACE]"
    assert surrogate("email", "okafor@clinic.test").endswith("@example.org")
    assert (surrogate(OLD_AGE, "94"), surrogate("redacted", "the mill")) == ("90+", "[REDACTED]")


def test_offsets_follow_surrogates_of_another_length():
    text = "Li had a 3 cm mass."
    redacted = replace(text, [Span(0, 2, "name")], surrogate)
    assert redacted.text[slice(*redacted.move(9, 13))] == "3 cm"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["name", "place", "id", "phone", "email", "url", "date"]),
    st.lists(
        st.sampled_from(["3", "12", "2021", "9999", "/", " ", "May", "th", "김", "İß\ud800", "²"]) | st.text(max_size=2)
    ),
)
def test_the_original_never_comes_back(kind, pieces):
    assert surrogate(kind, "".join(pieces)) != "".join(pieces)
