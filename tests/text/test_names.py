import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.names import name_orders, name_words, names_agree, ocr_name_key


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("Søren Kjær", "KJAER, SOREN", True),
        ("Anna Müller", "Mueller^Anna^B", True),
        ("Sean O’Brien", "S. OBrien", True),
        ("김민수", "김 민수", True),
        ("Anna Müller", "Anna Miller", False),
        ("Maria Lopez", "Mario Lopez", False),
        ("Alex Test", "TEST, ALEX", True),
        ("Alex J. Test", "Alex Jo Test", True),
        ("Alex Jo Test", "Test Alex", True),
        ("José O'Test", "JOSE OTEST", True),
        ("홍길동", "길동 홍", True),
        ("", "Alex Test", True),
        ("홍길동", "홍길순", False),
        ("홍 길동", "홍 길순", False),
        ("Alex Test", "Alice Test", False),
        ("Alex J Test", "Alex K Test", False),
    ],
)
def test_names_agree(one, other, agree):
    assert names_agree(one, other) == names_agree(other, one) == agree


def test_name_words_drop_case_accents_and_apostrophes():
    assert name_words("O'Brien-Sø, J.") == ["obrien", "so", "j"]


def test_ocr_name_key_ignores_lookalikes():
    assert ocr_name_key("Sirnøn") == ocr_name_key("SIM0N") != ocr_name_key("Simen")


def test_a_particle_is_never_half_of_a_name():
    orders = name_orders("Maria J. de la Cruz")
    assert {("Maria", "Cruz"), ("de", "la", "Cruz", "Maria")} <= orders
    assert ("de", "la") not in orders
    assert name_orders("Maria") == set()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=8), max_size=4), st.randoms(use_true_random=False))
def test_a_name_agrees_with_itself_in_any_order(words, random):
    assert names_agree(" ".join(words), " ".join(random.sample(words, len(words))))
