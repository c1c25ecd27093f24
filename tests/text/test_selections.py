import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.text import ReadingSpan
from chartsift.text.field_values import normalise
from chartsift.text.quantities import UnclearValueError
from chartsift.text.selections import quantity_at, trim
from testing.factories import add_document, add_question, answer, facts_of


def stored(marked, unit):
    """The selection lies between ‹ and ›."""
    start, text = marked.index("‹"), marked.replace("‹", "").replace("›", "")
    return normalise("number", quantity_at(text, start, marked.index("›") - 1, unit)[2], unit=unit)


@pytest.mark.parametrize(
    ("marked", "unit", "value"),
    [
        ("‹2› x 2 x 1.1 cm", "mm", "20"),
        ("2×‹2,5›×1.1cm", "mm", "25"),
        ("‹2› mm by 3 cm", "mm", "2"),
        ("nodes of ‹3›, 4 and 5 cm", "mm", "30"),
        ("measuring ‹2›\ncm across", "mm", "20"),
        ("‹2 m›m", "mm", "2"),
        ("1‹2›.5 cm", "mm", "125"),
        ("a ‹two›-cm mass", "mm", "20"),
        ("Size (cm): 3 x ‹2›", "mm", "20"),
        ("‹2› in greatest dimension", "mm", "2"),
        ("‹2› in. long", "mm", "50.8"),
        ("Size: ‹2›\nM: 0", "mm", "2"),
        ("Age ‹45› M", "years", "45"),
        ("an ‹18›-month-old", "years", "1.5"),
        ("‹120› mm Hg", "mmHg", "120"),
        ("‹1.2› g/dL", "g/L", "12"),
        ("T-score: -‹2.5›", "", "-2.5"),
        ("Sizes\n-‹2› cm", "mm", "20"),
        ("1 -‹2› cm", "mm", "10 to 20"),
        ("margin <‹1› mm", "mm", "<1"),
        ("at least ‹2 cm›", "mm", ">=20"),
        ("‹5› cm or more", "mm", ">=50"),
        ("‹2 x 3› x 4 cm", "mm", "30"),
        ("BE –‹7›·2", "", "-7.2"),
        ("‹1› 000 mg", "g", "1"),
        ("‹3› cm of bowel", "", "3"),
    ],
)
def test_a_selected_number_takes_its_sign_and_unit_from_the_text(marked, unit, value):
    assert stored(marked, unit) == value


@pytest.mark.parametrize("marked", ["weighs ‹45› g", "‹5 mm›/h"])
def test_another_kind_of_unit_is_refused(marked):
    with pytest.raises(UnclearValueError):
        stored(marked, "mm")


@pytest.mark.parametrize(
    ("selected", "kept"),
    [
        (": Kidney, ", "Kidney"),
        ("(8.0 cm).", "8.0 cm"),
        ("left)", "left"),
        ("“clear cell”;", "clear cell"),
        ("Kidney (left).", "Kidney (left)"),
        ("(a) and (b)", "(a) and (b)"),
        ("HER2-,", "HER2-"),
        ("b.i.d.,", "b.i.d."),
        (".5 cm", ".5 cm"),
        ("?cyst", "?cyst"),
    ],
)
def test_only_the_sentences_punctuation_is_trimmed(selected, kept):
    assert selected[slice(*trim(selected))] == kept


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('12.,x cm()"<-\n', min_size=1, max_size=20), st.data())
def test_a_selection_stays_a_span_of_its_text(text, data):
    start, end = trim(text)
    assert 0 <= start < end <= len(text)
    start = data.draw(st.integers(0, len(text) - 1))
    start, end, _ = quantity_at(text, start, data.draw(st.integers(start + 1, len(text))), "mm")
    assert 0 <= start < end <= len(text)


@pytest.mark.parametrize(("value", "raw", "size"), [("2", "", "20"), ("2", "2 cm", "2"), ("7", "", "7")])
def test_a_submit_reads_selected_words_and_leaves_a_typed_value_alone(project, manager, value, raw, size):
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "site", kind="text")
    document = add_document(project, "Kidney. 2 x 1.1 cm")
    reading = document.pages.get().reading_id
    site = InputValue("Kidney.", spans=(ReadingSpan(reading, 0, 7),))
    answer(manager, document, site=site, size=InputValue(value, spans=(ReadingSpan(reading, 8, 9),), raw=raw))
    assert facts_of(document) == {"site": ("one_person", ["Kidney"]), "size": ("one_person", [size])}


def test_the_text_of_a_document_that_was_not_given_is_not_read(project, annotator, api_as):
    add_question(project, "size", kind="number", unit="mm")
    span = {"reading": add_document(project, "2 cm").pages.get().reading_id, "start": 0, "end": 1}
    reply = api_as(annotator).post("/api/v1/projects/study/questions/size/selection/", {"value": "2", "spans": [span]})
    assert reply.json()["value"] == "2"
