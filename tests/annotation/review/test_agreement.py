import html
import random
import re

import pytest
from statsmodels.stats.inter_rater import cohens_kappa, to_table

from chartsift.apps.annotation.blinding import show_facts
from chartsift.apps.annotation.labelling import assignments
from chartsift.apps.annotation.models import Assignment
from chartsift.apps.annotation.review.adjudication import adjudicate, return_to_annotator
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.text import ReadingSpan
from testing.factories import add_document, add_question, add_suggestion, answer, entries, set_labelling, subject_of

API = "/api/v1/projects/study/agreement"


@pytest.fixture
def raters(project, join):
    set_labelling(project, overlap_share=1)
    return [join(name, "annotator", "clinician") for name in ("first", "second")]


@pytest.fixture
def rate(project, raters):
    def rate(key, *values, document=None):
        document = document or add_document(project)
        for rater, value in zip(raters, values, strict=True):
            answer(rater, document, **{key: value})
        return document

    return rate


@pytest.fixture
def figures(reviewer, api_as):
    return lambda key, query="": api_as(reviewer).get(f"{API}/{key}/?{query}").json()


def test_kappa_plain_and_weighted_match_statsmodels_and_the_interval_is_a_little_wider(project, rate, figures):
    grades = ["g1", "g2", "g3"]
    add_question(project, "grade", *grades, is_ordered=True)
    draw = random.Random(0)
    table = [(first, first if draw.random() < 0.6 else draw.randrange(3)) for first in draw.choices(range(3), k=24)]
    for first, second in table:
        rate("grade", grades[first], grades[second])
    found, counts = figures("grade"), to_table(table)[0]
    [pair] = found["pairs"]
    assert (pair["name"], pair["items"]) == ("first and second", 24)
    for name, weights in (("kappa", None), ("linear", "linear"), ("quadratic", "quadratic")):
        assert pair["figures"][name]["value"] == pytest.approx(cohens_kappa(counts, wt=weights).kappa)
    usual = cohens_kappa(counts)
    assert usual.kappa_low - 0.1 < pair["figures"]["kappa"]["low"] < usual.kappa_low
    assert [step["items"] for step in found["trend"]] == [12, 24]


def test_it_says_why_a_figure_is_not_defined(project, rate, figures, reviewer, pages_as):
    add_question(project, "kind", "lab", "letter")
    assert "no item" in figures("kind")["team"]["figures"]["fleiss"]["reason"]
    assert b"No document has two" in pages_as(reviewer).get("/p/study/agreement/").content
    rate("kind", "lab", "lab")
    rate("kind", "lab", "lab")
    kappa = figures("kind")["pairs"][0]["figures"]["kappa"]
    assert (kappa["value"], "every answer is the same" in kappa["reason"]) == (None, True)


def test_only_independent_answers_count_and_review_does_not_raise_the_figure(project, raters, rate, figures, reviewer):
    kind = add_question(project, "kind", "lab", "letter")
    peeked = add_document(project)
    add_suggestion(peeked, kind, "lab")
    show_facts(raters[1], [peeked.pk], reveal=True)
    rate("kind", "lab", "lab", document=peeked)
    disputed = subject_of(rate("kind", "lab", "letter"))
    return_to_annotator(reviewer, disputed.pk, username="second", note="It is a lab report.")
    answer(raters[1], disputed.document, kind="lab")
    team = figures("kind")["team"]
    assert (team["items"], team["figures"]["observed"]["value"]) == (1, 0)


def test_an_undone_answer_does_not_count(project, raters, rate, figures):
    add_question(project, "kind", "lab", "letter")
    document = rate("kind", "lab", "letter")
    slip = Assignment.objects.get(user=raters[1].user)
    assignments.undo(raters[1], slip.pk, version=slip.version)
    assert figures("kind")["team"]["items"] == 0
    answer(raters[1], document, kind="lab")
    assert figures("kind")["team"]["figures"]["observed"]["value"] == 1


def test_a_tree_is_measured_at_each_level_and_a_cell_opens_its_documents(project, rate, figures, reviewer, pages_as):
    add_question(project, "kind", "radiology", "radiology/ct", "radiology/mri", "lab")
    near_miss = rate("kind", "ct", "mri")
    rate("kind", "lab", "lab")
    assert [level["figures"]["observed"]["value"] for level in figures("kind")["levels"]] == [1, 0.5]
    assert figures("kind", "depth=1")["pairs"][0]["figures"]["kappa"]["value"] == 1
    browser = pages_as(reviewer)
    link = re.search(r'title="Ct and Mri"><a href="([^"]+)"', browser.get("/p/study/agreement/").content.decode())[1]
    assert browser.get(html.unescape(link)).context["page"].rows == [subject_of(near_miss)]


def test_fields_agree_by_value_and_by_span(project, rate, figures, reviewer, pages_as):
    add_question(project, "drug", kind="text", takes_many=True)
    document = add_document(project, "Given aspirin 81 and heparin.")
    reading = document.pages.get().reading_id
    first = [
        InputValue("aspirin", spans=(ReadingSpan(reading, 6, 13),)),
        InputValue("heparin", spans=(ReadingSpan(reading, 21, 28),)),
    ]
    rate("drug", first, [InputValue("ASPIRIN", spans=(ReadingSpan(reading, 6, 16),))], document=document)
    found = {name: figure["value"] for name, figure in figures("drug")["pairs"][0]["figures"].items()}
    assert found == pytest.approx({"value_f1": 2 / 3, "span_f1": 0, "overlap_f1": 2 / 3})
    assert b"Span F1" in pages_as(reviewer).get("/p/study/agreement/drug/").content


def test_it_shows_how_often_an_accepted_suggestion_turned_out_wrong(project, manager, reviewer, figures):
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "kind", "lab", "letter")
    for given, ruling in (("lab", "letter"), ("lab", "lab"), ("lab", None), ("letter", "lab")):
        document = add_document(project)
        add_suggestion(document, kind, "lab")
        answer(manager, document, kind=given)
        if ruling:
            adjudicate(reviewer, subject_of(document).pk, entries=entries(kind=ruling))
    assert figures("kind")["suggestions"] == [
        {"person": "manager", "shown": 4, "accepted": 3, "reviewed": 2, "wrong": 1}
    ]
