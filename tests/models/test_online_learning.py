"""Answers train the model, and suggestions follow automatically."""

import pytest

from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import Subject
from chartsift.apps.annotation.review.subject_states import set_state
from chartsift.apps.documents import signals
from chartsift.apps.models import schedule
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.online import model_cache
from chartsift.jobs.models import Job
from chartsift.ml.findings.learner import FindingLearner
from chartsift.sql import fetch_column
from testing.factories import add_document, add_question, add_suggestion, answer, facts_of, set_labelling, subject_of
from tests.models.factories import (
    add_finding,
    add_reports,
    change_options,
    label,
    report,
    run_jobs,
    step,
    suggested,
    suggestion,
)


def test_answers_become_suggestions_with_evidence(project, kind):
    label(kind, add_reports(project, 10))
    pool = add_reports(project, 6, seed="pool")
    run_jobs()
    assert {document: suggested(document, kind) for document in pool} == pool
    document = next(iter(pool))
    found, text = suggestion(document, kind), document.pages.get().reading.text
    assert facts_of(document) == {"type": ("suggested", ["lab"])}
    assert [runner_up["option"] for runner_up in found.runners_up] == [kind.options.get(key="scan").pk]
    marked = " ".join(text[span["start"] : span["end"]] for span in found.values[0]["spans"])
    assert set(marked.split()) & set(text.split()[:4])


def test_the_queue_serves_uncertain_items_first(project, kind, annotator):
    label(kind, add_reports(project, 20))
    add_reports(project, 8, seed="pool")
    strange = add_document(project, report("letter", 1))
    run_jobs()
    assert queue.next_assignment(annotator).subject.document == strange


def test_options_examples_give_a_start(project, kind):
    change_options(kind, lab={"examples": ["glucose sodium potassium"]}, scan={"examples": ["contrast axial nodule"]})
    pool = add_reports(project, 4)
    run_jobs()
    assert {document: suggested(document, kind) for document in pool} == pool


def test_only_peoples_settled_facts_are_trained_on(project, kind, manager):
    good = add_reports(project, 6)
    label(kind, good)
    evaluated = add_reports(project, 2, is_audit=True)
    disputed, excluded, superseded, accepted = others = add_reports(project, 4, seed="others")
    label(kind, evaluated | {document: others[document] for document in (disputed, excluded, superseded)})
    label(kind, {disputed: "scan"}, rater="second")
    set_state(manager, subject_of(excluded).pk, state="excluded", reason="Wrong patient")
    signals.documents_superseded.send(None, project_id=project.pk, document_ids=[superseded.pk])
    add_suggestion(accepted, kind, "lab", is_accepted=True)
    run_jobs()
    learned = Version.objects.get().training_set
    assert set(learned.subject_ids) == {subject_of(document).pk for document in good}
    assert set(learned.answer_ids) == {subject_of(document).answers.get().pk for document in good}


def test_a_corrected_or_excluded_answer_is_unlearned(project, kind, manager):
    train = add_reports(project, 8)
    label(kind, train)
    [document] = add_reports(project, 1, seed="pool")
    run_jobs()
    assert suggested(document, kind) == "lab"
    label(kind, {one: "scan" if value == "lab" else "lab" for one, value in train.items()})
    set_state(manager, subject_of(next(iter(train))).pk, state="excluded", reason="Wrong patient")
    run_jobs()
    assert (suggested(document, kind), QuestionModel.objects.get().answers) == ("scan", 7)


def test_merged_and_retired_options_are_never_suggested(project):
    set_labelling(project, overlap_share=0)
    question = add_question(project, "type", "lab", "scan", "letter", "other")
    label(question, add_reports(project, 9, kinds=("lab", "scan", "letter")))
    lab, _, letter = add_reports(project, 3, kinds=("lab", "scan", "letter"), seed="pool")
    run_jobs()
    other = question.options.get(key="other")
    change_options(question, lab={"merged_into": other, "is_retired": True}, letter={"is_retired": True})
    run_jobs()
    assert suggestion(lab, question).values[0]["option"] == other.pk
    assert suggested(letter, question) != "letter"
    assert QuestionModel.objects.get().answers == 6


def test_a_restarted_worker_and_a_second_project_just_work(project, kind, outsider):
    label(kind, add_reports(project, 6))
    theirs = add_question(outsider.project, "type", "lab", "scan")
    label(theirs, {d: "scan" if v == "lab" else "lab" for d, v in add_reports(outsider.project, 6).items()})
    run_jobs()
    model_cache._caches.clear()
    ours_new, theirs_new = (add_document(one, report("lab", "new")) for one in (project, outsider.project))
    run_jobs()
    assert (suggested(ours_new, kind), suggested(theirs_new, theirs)) == ("lab", "scan")


def test_a_leased_item_changes_in_the_first_slice_after_an_answer(project, kind, manager, annotator):
    first, second = (add_document(project, report("letter", n)) for n in range(2))
    add_reports(project, 4)
    run_jobs()
    queue.take(manager, document_id=second.pk)
    value = "scan" if suggested(second, kind) == "lab" else "lab"
    schedule.enqueue_job(schedule.SCORE_ALL, project.pk)
    answer(manager, first, type=value)
    assert step() == schedule.LEARN
    assert suggested(second, kind) == value


def test_a_corrected_question_changes_before_the_accepted_ones_are_refitted(project, kind, manager, monkeypatch):
    add_finding(project, "effusion")
    first, second = (add_document(project, f"{report('letter', n)} No effusion.") for n in range(2))
    run_jobs()
    queue.take(manager, document_id=second.pk)
    value, seen = "scan" if suggested(second, kind) == "lab" else "lab", []
    monkeypatch.setattr(FindingLearner, "fit", lambda *_: seen.append(suggested(second, kind)))
    answer(manager, first, type=value, effusion="negative")
    assert step() == schedule.LEARN
    assert seen == [value]


def test_a_stream_of_answers_does_not_starve_pool_scoring(project, kind, manager):
    documents = iter(add_reports(project, 4).items())
    run_jobs()
    schedule.enqueue_job(schedule.SCORE_ALL, project.pk, delay=-10)
    kinds = []
    for document, value in documents:
        answer(manager, document, type=value)
        kinds.append(step())
    assert kinds[:3] == [schedule.LEARN, schedule.SCORE_ALL, schedule.LEARN]


def test_pool_scoring_rewrites_nothing_that_is_unchanged(project, kind):
    label(kind, add_reports(project, 6))
    add_reports(project, 5, seed="pool")
    run_jobs()
    places = "SELECT ctid::text FROM annotation_suggestion UNION ALL SELECT ctid::text FROM annotation_fact"
    before = sorted(fetch_column(places))
    Subject.objects.update(scored_revision=0)
    schedule.enqueue_job(schedule.SCORE_ALL, project.pk)
    run_jobs()
    assert Subject.objects.filter(scored_revision__gt=0).count() >= 5
    assert sorted(fetch_column(places)) == before


def test_an_answer_costs_its_transaction_one_statement(project, kind, django_assert_num_queries):
    schedule.after_answers(project.pk)
    with django_assert_num_queries(1):
        schedule.after_answers(project.pk)
    assert Job.objects.filter(kind=schedule.LEARN).count() == 1


def test_the_evaluation_sample_keeps_its_random_order(project, kind):
    add_reports(project, 4, is_audit=True)
    before = dict(Subject.objects.values_list("pk", "priority"))
    label(kind, add_reports(project, 6))
    run_jobs()
    assert dict(Subject.objects.filter(is_audit=True).values_list("pk", "priority")) == before


@pytest.mark.parametrize("text", [None, "", "  \n"])
def test_a_document_without_text_gets_no_suggestion(project, kind, text):
    empty = add_document(project, text)
    label(kind, add_reports(project, 4) | {add_document(project, text): "lab"})
    run_jobs()
    assert suggestion(empty, kind) is None
