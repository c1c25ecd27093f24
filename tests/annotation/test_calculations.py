"""Calculated questions in a project: their facts, their suggestions, and what an annotator is shown."""

import pytest

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Exposure, Fact, Question, Suggestion
from chartsift.apps.annotation.questions import files
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.models.scopes import scopes_in
from chartsift.apps.models.training_examples import load_training_set
from chartsift.errors import UserError
from chartsift.parsers.questions import read_question_file
from testing.factories import add_document, add_suggestion, answer, answer_next, facts_of, set_labelling, subject_of
from tests.datasets.helpers import API, DatasetClient

FORM = """
- {name: Nodes, kind: number, group: Specimen, required: no}
- {name: Total, kind: number, formula: sum(nodes)}
- {name: Size, kind: number, unit: mm}
- {name: Category, options: [T1, T2], also_asked: yes, formula: if size <= 2 cm then "T1" else "T2"}
- {name: Large, options: [Yes, No], formula: if category = "T2" then "Yes" else "No"}
"""


def load(member, text):
    files.load_file(member, read_question_file(text.encode()))


def suggest(document, key, value, **options):
    add_suggestion(document, Question.objects.get(key=key), value, **options)


@pytest.fixture
def document(project, manager):
    set_labelling(project, overlap_share=0)
    load(manager, FORM)
    return add_document(project, "A tumour of 25 mm, with 3 nodes and 4 nodes.")


def span(document, words):
    reading = document.pages.get().reading
    return ReadingSpan(reading.pk, reading.text.index(words), reading.text.index(words) + len(words))


def test_a_calculated_value_reaches_search_and_datasets_with_its_inputs_evidence(document, manager, api_as):
    rows = [InputValue(count, row, (span(document, count),)) for row, count in enumerate("34")]
    answer(manager, document, nodes=rows, size="25", category="T2")
    assert (facts_of(document)["total"], subject_of(document).state) == (("one_person", ["7"]), "complete")
    assert {ReadingSpan(**one) for one in Fact.objects.get(question__key="total").spans} == {r.spans[0] for r in rows}
    client = DatasetClient(api_as(manager))
    found = [client.api.post(f"{API}search/", {"q": q}).json()["results"] for q in ("total>6 large:yes", "total>7")]
    assert list(map(len, found)) == [1, 0]
    [row] = client.rows(client())
    assert (row["total"], row["large"].casefold()) == (7, "yes")


def test_a_new_or_changed_formula_applies_to_earlier_answers(document, manager):
    answer(manager, document, size="25", category="T2")
    for factor, wanted in (("2", "50"), ("3", "75")):
        load(manager, f"- {{name: Scaled, kind: number, formula: size * {factor}}}")
        assert (facts_of(document)["scaled"], subject_of(document).state) == (("one_person", [wanted]), "complete")


def test_a_formula_follows_its_options_and_protects_its_inputs(document, manager, api_as):
    answer(manager, document, size="25", category="T2")
    renamed = {"key": "t2", "under": "", "option": {"name": "Big", "key": "big"}}
    assert api_as(manager).put(f"{API}questions/category/options/", renamed).status_code == 200
    assert facts_of(document)["large"] == ("one_person", ["yes"])
    with pytest.raises(UserError, match="formula of Category uses it"):
        load(manager, "- {name: Size, kind: number, unit: mm, retired: yes}")


def test_what_rests_on_a_model_or_a_dispute_says_so(document, project, manager, annotator):
    suggest(document, "size", "25", confidence=0.8, is_accepted=True)
    assert (facts_of(document)["category"], facts_of(document)["large"]) == (
        ("suggested", ["t2"]),
        ("suggested", ["yes"]),
    )
    set_labelling(project, overlap_share=1)
    answer_next(annotator, size="25", category="T2")
    answer(manager, document, size="15", category="T1")
    assert facts_of(document)["large"][0] == "disputed"


def test_a_value_waits_for_an_input_until_a_person_has_seen_that(document, project, manager):
    set_labelling(project, overlap_share=1)
    answer(manager, document, size="25", category="T2")
    load(
        manager,
        """
- {name: Depth, kind: number, unit: mm, required: no}
- {name: Extent, kind: number, unit: mm, formula: "max(size, depth)"}
""",
    )
    assert "extent" not in facts_of(document)
    answer(manager, document, size="25", category="T2")
    assert facts_of(document)["extent"] == ("one_person", ["25"])


def test_neither_side_of_a_contradiction_is_accepted_without_a_person(document):
    suggest(document, "size", "25", confidence=0.95, is_accepted=True)
    suggest(document, "category", "T1", confidence=0.9, is_accepted=True)
    found = facts_of(document)
    assert ("size" in found, found["category"]) == (False, ("suggested", ["t1"]))


def test_a_form_keeps_to_the_side_that_it_is_about(project, manager):
    load(manager, "- {name: Side, options: [Left, Right]}\n- {name: Length, kind: number}")
    document = add_document(project, "Left: a cyst. Right: a mass of 25 mm.")
    suggest(document, "length", "25")
    Suggestion.objects.update(values=[Suggestion.objects.get().values[0] | {"subject": "Right"}])
    suggest(document, "side", "right")
    assert facts_of(document)["length"] == ("suggested", ["25"])
    suggest(document, "side", "left")
    assert "length" not in facts_of(document)


def test_a_blind_annotators_calculations_rest_only_on_their_own_answers(document, project, annotator, api_as):
    suggest(document, "size", "25")
    set_labelling(project, overlap_share=1)
    item = assignments.present_assignment(annotator, queue.next_assignment(annotator))
    assert (item["suggestions"], item["calculations"]["large"]["value"]) == ({}, None)
    body = {"shown": item["shown"], "answers": {"size": "1 cm", "nodes": "half typed"}}
    result = api_as(annotator).post(f"{API}assignments/{item['id']}/calculations/", body).json()
    assert result["calculations"]["large"]["value"]["label"] == "No"
    assert (list(result["suggestions"]), Exposure.objects.exists()) == (["category"], False)


def test_a_model_does_not_learn_an_inputs_words_as_a_spelling_of_the_result(document, manager):
    spans = (span(document, "25 mm"),)
    answer(manager, document, size=InputValue("25", spans=spans), category=InputValue("T2", spans=spans))
    scopes = {scope.name: scope for scope in scopes_in(form_of(manager.project_id))}
    learned = [load_training_set(scopes[name], None)[0].example.spans for name in ("Size", "Category")]
    assert (set(scopes), list(map(len, learned))) == ({"Specimen", "Size", "Category"}, [1, 0])
