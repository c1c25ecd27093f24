import pytest

from chartsift.text.term_matcher import VocabularyEntry
from chartsift.text.value_search import find_date, find_named_clauses, find_number, find_term, nearest_to_names


def words(text, spans):
    return [text[start:end] for start, end in sorted(set(spans))]


def test_a_number_is_found_in_any_unit_and_as_the_largest_dimension():
    text = "Aged 25. Block #25 mm. A mass of 2.5 x 1 cm, or 25mm, in 125 mm of tissue."
    assert words(text, find_number(text, "25", "mm")) == ["2.5 x 1", "25"]


def test_a_date_is_found_in_any_spelling():
    text = "Taken 3 March 2025, read 03/03/2025 and signed 04/03/2025."
    assert words(text, find_date(text, "2025-03-03")) == ["3 March 2025", "03/03/2025"]


@pytest.mark.parametrize(("name", "wanted"), [("T2", ["T 2"]), ("N0", ["NO"]), ("T1", []), ("MX", ["Mx"])])
def test_a_code_is_found_among_others_and_not_in_a_word(name, wanted):
    text = "NO invasion at T12. pT 2NO pMx"
    assert words(text, find_term(text, VocabularyEntry(name, name))) == wanted


def test_a_name_is_found_in_another_order_and_form():
    text = "Duct ectasia. A carcinoma of ducts."
    assert words(text, find_term(text, VocabularyEntry("d", "Ductal carcinoma"))) == ["carcinoma of ducts"]


def test_another_options_longer_name_wins():
    positive, negative = VocabularyEntry("p", "Involved"), VocabularyEntry("n", "Not involved")
    assert list(find_term("Not involved. Involved.", positive, [negative])) == [(14, 22)]


def test_the_place_after_the_questions_name_comes_first():
    text = "ER: positive. PR: positive. HER2: positive, 3.5 copies. Signed."
    places = list(find_term(text, VocabularyEntry("p", "Positive")))
    assert [nearest_to_names(text, places, [name])[0] for name in ("ER", "PR", "HER2")] == places
    assert words(text, find_named_clauses(text, ["HER2"])) == ["HER2: positive, 3.5 copies"]
