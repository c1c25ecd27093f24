import datetime as dt

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.apps.search.query.bounds import Bounds, age_bounds, date_bounds, number_bounds
from chartsift.apps.search.query.parser import parse
from chartsift.apps.search.query.syntax import (
    And,
    Braces,
    Condition,
    Not,
    Or,
    QueryError,
    Range,
    TextTerm,
    format_query,
)


def test_the_example_of_the_manual():
    assert parse('type:radiology age>=65 date:2025-01..2025-06 "pleural effusion" -source:model') == And(
        (
            Condition("type", ("radiology",)),
            Condition("age", (Range("65"),)),
            Condition("date", (Range("2025-01", "2025-06"),)),
            TextTerm("pleural effusion"),
            Not(Condition("source", ("model",))),
        )
    )


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("a AND b or c", "(a b) OR c"),
        ("NOT(a)", "-a"),
        ("  “left lung”\u00a0x\n", '"left lung" x'),
        ("age ≥ 65", "age>=65"),
        ("age:>=65", "age>=65"),
        ("age:65..", "age>=65"),
        ("type = ct, mri", "type:ct,mri"),
        ("type:( ct OR mri )", "type:ct,mri"),
        ("type:ct OR mri", "(type:ct) OR mri"),
        ("size > 2 cm mass", 'size>"2 cm" mass'),
        ("size:*", "has:size"),
        ("type!=ct", "has:type -type:ct"),
        ("H & E", "H E"),
        ("at 10:30", 'at "10:30"'),
        ("follow-up", '"follow-up"'),
    ],
)
def test_a_query_as_people_type_it_means_the_same_as_a_clean_one(typed, clean):
    assert parse(typed) == parse(clean)


@pytest.mark.parametrize(
    ("query", "problem", "start"),
    [
        ("a (b OR c", "never closed", 2),
        ("a {b) c", "never closed", 2),
        ("a) b", "closes nothing", 1),
        ('a "b c', "quotation mark", 2),
        ("a OR", "missing", 4),
        ("a AND OR b", "missing", 6),
        ("()", "missing", 1),
        ("x type:", "needs a value", 2),
        ("type: OR b", "needs a value", 0),
        ("type:(a b)", "comma between", 8),
        ("fever not cough", "capitals", 6),
        (">=65", "needs a field", 0),
        ("?!", "no letter", 0),
        ("a\0", "not text", 1),
        ("(" * 500 + "a" + ")" * 500, "nested", 17),
        ("-" * 1000 + "a", "nested", 17),
        ("a " * 61, "60 conditions", 120),
        ("a" * 1_000_000, "2,000 characters", 2000),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_syntax_error_has_a_message_and_a_position(query, problem, start):
    with pytest.raises(QueryError, match=problem) as raised:
        parse(query)
    assert raised.value.at[0] == start


TEXT = st.text('ab1 .,:-"\\(){}<é“폐', max_size=6).filter(lambda text: any(map(str.isalnum, text))) | st.just("OR")
VALUE = TEXT | st.builds(Range, TEXT, TEXT) | st.builds(Range, high=TEXT)
LEAF = (
    st.builds(TextTerm, TEXT, st.sampled_from(["", "affirmed", "exact"]), st.just((0, 0)))
    | st.builds(Condition, st.sampled_from(["a", "meta.b_c"]), st.lists(VALUE, max_size=3).map(tuple))
    | st.builds(Condition, st.just("n"), st.tuples(st.builds(Range, TEXT, is_strict=st.booleans())))
)


def joined(inner):
    several = st.lists(inner, min_size=2, max_size=3).map(tuple)
    return st.builds(Not, inner) | st.builds(Braces, inner) | st.builds(And, several) | st.builds(Or, several)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.recursive(LEAF, joined, max_leaves=6))
def test_a_tree_is_written_as_text_that_parses_back_to_it(tree):
    assert parse(format_query(tree)) == tree


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from([*'a1 :-"(){}<>=!,*\\.', "..", " OR ", "NOT ", "has:", " cm"]), max_size=12).map("".join)
)
def test_any_text_is_parsed_or_refused_at_a_place_within_it(query):
    try:
        tree = parse(query)
    except QueryError as error:
        start = error.at[0]
    else:
        start = 0
        assert parse(format_query(tree)) == tree
    assert 0 <= start <= len(query)


def test_bounds_cover_whole_periods_and_convert_units():
    today = dt.date(2025, 3, 10)
    assert date_bounds(Range("2024-01", "2024-02"), today) == Bounds(dt.date(2024, 1, 1), dt.date(2024, 2, 29))
    assert date_bounds(Range("2024", is_strict=True), today).lookups() == {"gt": dt.date(2024, 12, 31)}
    assert date_bounds(Range("-1w"), today) == Bounds(dt.date(2025, 3, 3))
    assert number_bounds(Range("1", "2.5cm"), "mm") == Bounds(10, 25)
    assert (age_bounds("65"), age_bounds("6 mo"), age_bounds(Range("", "0"))) == (
        Bounds(780, 791),
        Bounds(6, 6),
        Bounds(None, 11),
    )
