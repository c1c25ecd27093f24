import pytest

from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.questions.relabelling import affected_subjects, send_back
from chartsift.apps.annotation.review.adjudication import adjudicate
from chartsift.apps.annotation.team.progress import team_progress
from chartsift.apps.annotation.workbench.assignment_tabs import tab_counts
from chartsift.errors import ConflictError
from testing.factories import add_document, add_question, add_suggestion, answer_next, entries, facts_of, set_labelling


@pytest.fixture
def result(project):
    set_labelling(project, overlap_share=0, check_turns=0)
    return add_question(project, "result", "positive", "negative")


def test_an_option_sends_back_the_documents_that_have_it_now(project, result, annotator, reviewer, manager, pages_as):
    subjects = []
    for given, ruled in (("positive", None), ("positive", "negative"), ("negative", "positive")):
        add_document(project)
        subjects.append(answer_next(annotator, result=given).subject_id)
        if ruled:
            adjudicate(reviewer, subjects[-1], entries=entries(result=ruled))
    assert affected_subjects(manager, result, options=["positive"]) == [subjects[0], subjects[2]]
    outdated = pages_as(manager).post("/p/study/questions/result/send-back/?options=positive", {"count": 1})
    assert "nothing was sent back" in outdated.text
    assert len(affected_subjects(manager, result)) == 3


def test_the_annotator_is_told_and_starts_from_their_own_answer(project, result, annotator, manager, pages_as):
    document = add_document(project)
    add_suggestion(document, result, "negative")
    mine = answer_next(annotator, result="positive")
    send_back(manager, result, [mine.subject_id], note="Atelectasis no longer counts.")
    assert facts_of(document) == {}
    assert "1 returned" in pages_as(annotator).get("/p/study/label/").text
    with pytest.raises(ConflictError):
        assignments.submit(annotator, mine.pk, version=mine.version, entries=entries(result="positive"))
    item = assignments.present_assignment(annotator, queue.next_assignment(annotator))
    assert item["note"] == "“Result” was sent back for relabelling. Atelectasis no longer counts."
    assert (item["suggestions"], item["draft"]["result"]["values"][0]["value"]) == ({}, "positive")


@pytest.mark.parametrize("has_other_answers", [False, True])
def test_their_lists_agree_with_progress(project, result, annotator, reviewer, manager, has_other_answers):
    others = {add_question(project, "side", "left", "right").key: "left"} if has_other_answers else {}
    add_document(project)

    def counts():
        [person] = [one for one in team_progress(manager).people if one.username == "annotator"]
        sizes = tab_counts(annotator)
        return person.done, sizes["done"], sizes["returned"]

    send_back(manager, result, [answer_next(annotator, result="positive", **others).subject_id])
    assert counts() == (0, 0, 1)
    answer_next(reviewer, result="negative")
    assert counts() == (has_other_answers, has_other_answers, 0)


def test_a_second_send_back_keeps_the_first_ones_note(project, result, annotator, manager):
    side = add_question(project, "side", "left", "right")
    add_document(project)
    mine = answer_next(annotator, result="positive", side="left")
    send_back(manager, result, [mine.subject_id], note="Atelectasis no longer counts.")
    send_back(manager, side, [mine.subject_id])
    note = assignments.present_assignment(annotator, queue.next_assignment(annotator))["note"]
    assert note.endswith("Atelectasis no longer counts. “Side” was sent back for relabelling.")
