"""What happens to people's work when the form, a ruling or a document changes around it."""

import pytest

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer, Fact
from chartsift.apps.annotation.questions.files import load_file, write_file
from chartsift.apps.annotation.questions.options import merge_option
from chartsift.apps.annotation.questions.relabelling import affected_subjects, send_back
from chartsift.apps.annotation.review.adjudication import adjudicate, return_to_annotator
from chartsift.apps.annotation.review.disputes import dispute
from chartsift.apps.annotation.review.subject_states import set_state
from chartsift.apps.annotation.review.suggestion_reliance import reliance_by_person
from chartsift.apps.annotation.team.batches import batches, create_batch
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.apps.annotation.workbench.assignment_tabs import assignments_in_tab
from chartsift.apps.annotation.workbench.empty_queue import why_empty
from chartsift.apps.documents import signals
from chartsift.apps.documents.models import Document, Patient
from chartsift.errors import ConflictError, UserError
from chartsift.parsers.questions import read_question_file
from testing.factories import (
    add_document,
    add_question,
    add_suggestion,
    answer_next,
    entries,
    facts_of,
    set_labelling,
    subject_of,
)


@pytest.fixture(autouse=True)
def _single_raters(project):
    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)


@pytest.fixture
def kind(project):
    return add_question(project, "kind", "radiology", "lab")


def asked_next(member):
    return assignments.present_assignment(member, queue.next_assignment(member))["questions"]


def batch_for(manager, *people):
    names = [person.user.username for person in people]
    return create_batch(manager, name="Theirs", query="", people=names, documents=Document.objects.all())


def test_an_undone_answer_is_asked_again_though_a_model_has_since_accepted_a_value(project, kind, annotator):
    add_question(project, "urgent", "yes", "no")
    document = add_document(project)
    mine = answer_next(annotator, kind="lab", urgent="no")
    add_suggestion(document, kind, "radiology", is_accepted=True)
    assignments.undo(annotator, mine.pk, version=mine.version)
    assert asked_next(annotator) == ["kind", "urgent"]


def test_a_question_that_an_adjudication_closed_is_not_asked_again(project, kind, annotator, reviewer):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"))
    add_question(project, "urgent", "yes", "no")
    subject = subject_of(add_document(project))
    mine = answer_next(annotator, kind="lab", urgent="no")
    adjudicate(reviewer, subject.pk, entries=entries(kind="lab"))
    assert assignments.present_assignment(annotator, mine)["questions"] == ["urgent"]


def test_a_group_is_asked_whole_so_that_its_rows_stay_paired(project, kind, annotator, reviewer, manager):
    add_question(project, "side", "left", "right", group="Specimen")
    size = add_question(project, "size", kind="number", group="Specimen")
    subject = subject_of(add_document(project))
    answer_next(
        annotator,
        kind="lab",
        side=[InputValue("right"), InputValue("left", 1)],
        size=[InputValue("4"), InputValue("9", 1)],
    )
    send_back(manager, size, [subject.pk])
    assert asked_next(reviewer) == ["side", "size"]


@pytest.mark.parametrize("first", [{"kind": "lab"}, {"kind": "radiology", "contrast": "yes"}])
def test_an_adjudication_ends_a_dispute_to_a_question_that_it_closes(
    project, kind, annotator, reviewer, clinician, first
):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"), default="no")
    document = add_document(project)
    answer_next(annotator, **first)
    dispute(clinician, subject_of(document).pk, question="contrast")
    subject = adjudicate(reviewer, subject_of(document).pk, entries=entries(kind="lab"))
    assert (facts_of(document)["contrast"], subject.state) == (("rule", ["no"]), "complete")
    assert not subject.flags.filter(resolved_at=None).exists()


def test_a_dispute_stands_where_its_question_still_applies(project, kind, annotator, reviewer, clinician):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"))
    subject = subject_of(add_document(project))
    answer_next(annotator, kind="radiology", contrast="yes")
    dispute(clinician, subject.pk, question="contrast")
    assert adjudicate(reviewer, subject.pk, entries=entries(kind="radiology")).state == "disputed"


def test_lowering_a_limit_alone_meets_the_check_across_fields(project, annotator, reviewer):
    add_question(project, "positive", kind="number", at_most=add_question(project, "examined", kind="number"))
    document = add_document(project)
    mine = answer_next(annotator, examined="12", positive="9")
    with pytest.raises(UserError, match="give a reason"):
        assignments.submit(annotator, mine.pk, version=mine.version, entries=entries(examined="2"))
    with pytest.raises(UserError, match="give a reason"):
        adjudicate(reviewer, mine.subject_id, entries=entries(examined="2"))
    adjudicate(
        reviewer,
        mine.subject_id,
        entries=entries(examined=AnswerInput([InputValue("2")], override_reason="It says so.")),
    )
    assert facts_of(document)["examined"] == ("adjudicated", ["2"])


def test_a_new_question_leaves_old_work_under_done_and_returnable(project, kind, annotator, reviewer):
    subject = subject_of(add_document(project))
    mine = answer_next(annotator, kind="lab")
    add_question(project, "urgent", "yes", "no")
    assert list(assignments_in_tab(annotator, "done")) == [mine]
    answer_next(reviewer, urgent="no")
    return_to_annotator(reviewer, subject.pk, username="annotator", note="See the header.")
    assert list(assignments_in_tab(annotator, "returned")) == [mine]


def test_an_acceptance_that_was_undone_is_not_held_against_its_author(project, kind, annotator, reviewer):
    document = add_document(project)
    add_suggestion(document, kind, "radiology")
    mine = answer_next(annotator, kind="radiology")
    assignments.undo(annotator, mine.pk, version=mine.version)
    answer_next(annotator, kind="lab")
    adjudicate(reviewer, mine.subject_id, entries=entries(kind="lab"))
    assert [(row.shown, row.accepted, row.wrong) for row in reliance_by_person(reviewer, kind)] == [(1, 0, 0)]


def test_overlap_in_one_persons_batch_gets_its_second_rater(project, kind, manager, annotator, reviewer):
    set_labelling(project, overlap_share=1)
    document = add_document(project)
    batch_for(manager, annotator)
    assert queue.next_assignment(reviewer) is None
    add_document(project)
    answer_next(annotator, kind="lab")
    answer_next(reviewer, kind="lab")
    assert facts_of(document) == {"kind": ("agreed", ["lab"])}


def test_what_a_batchs_people_have_all_skipped_goes_to_others(project, kind, manager, annotator, reviewer):
    document = add_document(project)
    batch_for(manager, annotator)
    assignments.skip(annotator, queue.next_assignment(annotator).pk)
    assert queue.next_assignment(reviewer).subject.document == document


def test_with_page_questions_alone_the_work_and_a_batch_come_to_an_end(project, manager, annotator):
    add_question(project, "cover", "yes", "no", level="page")
    add_document(project)
    batch_for(manager)
    answer_next(annotator, cover="no")
    assert [(batch.size, batch.waiting) for batch in batches(manager)] == [(1, 0)]
    assert why_empty(annotator)["reason"] == "finished"


def test_a_new_page_question_leaves_an_excluded_document_out(project, kind, manager, annotator):
    subject = subject_of(add_document(project, "one", "two"))
    set_state(manager, subject.pk, state="excluded", reason="Another clinic's")
    add_question(project, "cover", "yes", "no", level="page")
    assert queue.next_assignment(annotator) is None
    set_state(manager, subject.pk, state="waiting")
    assert set(subject.document.subjects.values_list("state", "open_slots")) == {("waiting", 1)}


def test_a_replaced_document_ends_its_lease(project, kind, annotator):
    document = add_document(project)
    queue.next_assignment(annotator)
    signals.documents_superseded.send(None, project_id=project.pk, document_ids=[document.pk])
    assert queue.next_assignment(annotator) is None


def test_what_is_sent_back_goes_to_a_person_though_a_model_accepts_a_value(project, kind, manager, annotator):
    document = add_document(project)
    answer_next(annotator, kind="lab")
    add_suggestion(document, kind, "radiology", is_accepted=True)
    send_back(manager, kind, [subject_of(document).pk])
    add_suggestion(document, kind, "radiology", 0.95, is_accepted=True)
    assert (facts_of(document), asked_next(annotator)) == ({}, ["kind"])


def test_patients_are_sent_back_by_words_in_their_charts(project, manager, annotator):
    smoker = add_question(project, "smoker", "yes", "no", level="patient")
    for number, text in enumerate(["Uses a vape.", "Never smoked."]):
        add_document(project, text, patient=Patient.objects.create(project=project, record_number=str(number)))
    answered = {
        mine.subject.patient.record_number: mine for mine in (answer_next(annotator, smoker="no") for _ in "ab")
    }
    assert affected_subjects(manager, smoker, containing="VAPE") == [answered["0"].subject_id]


def test_a_default_that_was_merged_is_saved_as_what_it_became(project, manager, outsider):
    add_question(project, "pneumonia", "yes", "no", "none", stems=["pneumoni"], default="none")
    merge_option(manager, "pneumonia", "none", into="no")
    load_file(outsider, read_question_file(write_file(manager).encode()))
    assert form_of(outsider.project_id).question("pneumonia").default == "no"


def test_a_new_overlap_applies_to_items_that_people_hold(project, kind, annotator, manager, api_as):
    for _ in range(2):
        add_suggestion(add_document(project), kind, "lab")
    shown = assignments.present_assignment(annotator, held := queue.next_assignment(annotator))["shown"]
    api_as(annotator).post("/api/v1/projects/study/queue/prefetch/", {"holding": [held.pk]})
    set_labelling(project, overlap_share=1)
    with pytest.raises(ConflictError, match="blind"):
        assignments.submit(annotator, held.pk, version=0, entries=entries(kind="lab"), shown=shown)
    for rater in (annotator, annotator, manager, manager):
        answer_next(rater, kind="lab")
    mine = Answer.objects.filter(source__name="annotator").order_by("pk")
    assert list(mine.values_list("suggestion_shown", "is_independent")) == [(None, False), (None, True)]
    assert list(Fact.objects.values_list("state", flat=True)) == ["agreed", "agreed"]


def test_a_project_opens_at_review_for_a_reviewer(reviewer, annotator, pages_as):
    assert [pages_as(one).get("/p/study/").url for one in (reviewer, annotator)] == [
        "/p/study/review/",
        "/p/study/label/",
    ]
