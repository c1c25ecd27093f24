"""Repeating groups: a row's values stay together, in whatever order people list the rows."""

import random

import pytest

from chartsift.apps.annotation.labelling import assignments
from chartsift.apps.annotation.models import Answer, Fact, Question
from chartsift.apps.annotation.questions.relabelling import send_back
from chartsift.apps.annotation.review.adjudication import adjudicate
from chartsift.apps.annotation.review.agreement import compute_agreement
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.errors import UserError
from testing.factories import add_document, add_question, answer_next, entries, set_labelling, subject_of

KIDNEY, LIVER = ("kidney", "nephrectomy"), ("liver", "biopsy")


@pytest.fixture
def document(project):
    set_labelling(project, overlap_share=0)
    for key in ("site", "procedure"):
        add_question(project, key, kind="text", group="Specimen")
    return add_document(project)


@pytest.fixture
def raters(project, document, join):
    set_labelling(project, overlap_share=1)
    return join("first", "annotator"), join("second", "annotator")


def form(*rows):
    columns = zip(("site", "procedure"), zip(*rows, strict=True), strict=True)
    return {key: [InputValue(value, row) for row, value in enumerate(values) if value] for key, values in columns}


def rows_of(document):
    facts = Fact.objects.filter(document=document).order_by("question__position")
    return {tuple(fact.text for fact in facts if fact.row == row) for row in {fact.row for fact in facts}}


def f1(reviewer, key):
    return compute_agreement(reviewer, Question.objects.get(key=key)).team.figures["value_f1"].value


@pytest.mark.parametrize("seed", range(3))
def test_the_same_rows_in_any_order_agree(document, raters, reviewer, seed):
    chance = random.Random(seed)
    rows = [(chance.choice("abc"), chance.choice("xyz")) for _ in range(7)]
    for rater in raters:
        answer_next(rater, **form(*chance.sample(rows, len(rows))))
    assert (subject_of(document).state, rows_of(document)) == ("complete", set(rows))
    assert (f1(reviewer, "site"), f1(reviewer, "procedure")) == (1, 1)


def test_the_same_values_paired_otherwise_are_disputed(document, raters):
    answer_next(raters[0], **form(KIDNEY, LIVER))
    answer_next(raters[1], **form(("kidney", "biopsy"), ("liver", "nephrectomy")))
    assert subject_of(document).state == "disputed"


def test_an_adjudication_stays_paired_when_raters_reorder_their_rows(document, raters, reviewer):
    first = answer_next(raters[0], **form(KIDNEY, LIVER))
    answer_next(raters[1], **form(("liver", "resection"), KIDNEY))
    assert f1(reviewer, "procedure") == 0.5
    pick = Answer.objects.get(source__name="second", question__key="procedure")
    adjudicate(reviewer, subject_of(document).pk, picks=[pick.pk])
    assert rows_of(document) == {KIDNEY, ("liver", "resection")}
    assignments.submit(raters[0], first.pk, version=1, entries=entries(**form(LIVER, KIDNEY)))
    assert rows_of(document) == {KIDNEY, ("liver", "resection")}


def test_sending_back_one_question_takes_its_whole_group(document, annotator, reviewer, manager):
    answer_next(annotator, **form(KIDNEY, LIVER))
    send_back(manager, Question.objects.get(key="procedure"), [subject_of(document).pk])
    assert rows_of(document) == set()
    answer_next(reviewer, **form(LIVER, KIDNEY))
    assert rows_of(document) == {KIDNEY, LIVER}


def test_a_question_added_to_a_group_is_paired_by_the_other_values(project, document, annotator, reviewer):
    answer_next(annotator, **form(KIDNEY, LIVER))
    add_question(project, "size", kind="number", group="Specimen")
    answer_next(reviewer, **form(LIVER, KIDNEY), size=[InputValue("2"), InputValue("80", 1)])
    assert rows_of(document) == {(*KIDNEY, "80"), (*LIVER, "2")}


def test_a_required_cell_needs_a_value_or_not_stated(document, annotator):
    with pytest.raises(UserError, match=r"Procedure: .* for Specimen 2"):
        answer_next(annotator, **form(KIDNEY, ("liver", "")))
    procedure = AnswerInput([InputValue("nephrectomy")], not_stated_rows=[1])
    mine = answer_next(annotator, site=form(KIDNEY, LIVER)["site"], procedure=procedure)
    assert rows_of(document) == {KIDNEY, ("liver",)}
    assert assignments.present_assignment(annotator, mine)["answers"]["procedure"]["not_stated_rows"] == [1]
