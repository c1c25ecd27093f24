"""Whatever happens to a question or a document, it ends with the suggestion of the current model and text."""

import pytest

from chartsift.apps.annotation import subjects
from chartsift.apps.annotation.form import changing_form
from chartsift.apps.annotation.labelling.assignments import undo
from chartsift.apps.annotation.models import Assignment, Question, Subject, Suggestion
from chartsift.apps.annotation.review.subject_states import set_state
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.documents import signals
from chartsift.apps.models import schedule
from chartsift.apps.models.models import QuestionModel
from chartsift.apps.models.online import model_cache, prediction, updates
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, answer, facts_of, subject_of
from tests.models.factories import add_finding, add_reports, label, run_jobs, step, suggested


@pytest.fixture
def large_pool(monkeypatch):
    """The documents lie beyond the head of the queue, which is rescored more often."""
    monkeypatch.setattr(updates, "_head_of_queue", lambda project_id: [])


def set_retired(question, is_retired):
    with changing_form(question.project_id):
        Question.objects.filter(pk=question.pk).update(is_retired=is_retired)
    subjects.after_form_change(question.project_id)
    run_jobs()


def test_a_restored_question_covers_the_documents_that_came_meanwhile(project, large_pool):
    effusion = add_finding(project, "effusion")
    run_jobs()
    add_finding(project, "nodule")
    set_retired(effusion, True)
    document = add_document(project, "Large effusion.")
    run_jobs()
    set_retired(effusion, False)
    assert suggested(document, effusion) == "positive"


def test_a_released_document_catches_up(project, manager):
    document = add_document(project, "Large effusion.")
    set_state(manager, subject_of(document).pk, state=Subject.State.HELD)
    effusion = add_finding(project, "effusion")
    run_jobs()
    set_state(manager, subject_of(document).pk, state=Subject.State.WAITING)
    run_jobs()
    assert suggested(document, effusion) == "positive"


def test_a_first_question_about_pages_reaches_those_of_a_large_project(project, monkeypatch):
    monkeypatch.setattr(subjects, "CHUNK_SIZE", 2)
    monkeypatch.setattr(subjects, "FIRST_CHUNK_SIZE", 1)
    *_, last = (add_document(project, "Large effusion.") for _ in range(3))
    effusion = add_question(project, "effusion", "positive", kind="finding", terms=["effusion"], level="page")
    busy = list(Job.objects.filter(kind="annotation.refresh").values_list("pk", flat=True))
    Job.objects.filter(pk__in=busy).update(cluster="busy")
    run_jobs()
    Job.objects.filter(pk__in=busy).update(cluster="read")
    run_jobs()
    assert suggested(last, effusion, page=1) == "positive"


def test_documents_that_came_while_a_learner_had_failed_are_scored_after_a_restart(project, large_pool, monkeypatch):
    effusion = add_finding(project, "effusion")
    run_jobs()
    with monkeypatch.context() as failing:
        failing.setattr(prediction, "predict_with_priorities", lambda *_, **__: 1 / 0)
        first = add_document(project, "Large effusion.")
        drain()
    second = add_document(project, "No effusion.")
    drain()
    model_cache._caches.clear()
    schedule.refresh_all(project.pk)
    run_jobs()
    assert (suggested(first, effusion), suggested(second, effusion)) == ("positive", "negative")


def test_an_answer_that_is_undone_at_once_leaves_no_trace(project, kind, manager):
    def confidences():
        return dict(Suggestion.objects.values_list("subject", "confidence"))

    label(kind, add_reports(project, 2))
    mistaken, *_ = add_reports(project, 4, seed="unlabelled")
    run_jobs()
    before = confidences()
    answer(manager, mistaken, type="scan")
    while step() != schedule.RESCORE:
        pass
    assert confidences() != before
    assignment = Assignment.objects.get()
    undo(manager, assignment.pk, version=assignment.version)
    run_jobs()
    assert confidences() == pytest.approx(before, abs=0.011)


@pytest.mark.parametrize("query", ["size>5", "has:size", "-size:1..2"])
def test_a_rule_puts_its_question_first_however_it_is_written(project, kind, manager, query):
    size = add_question(project, "size", kind="number", unit="mm")
    save_rule(manager, name="Large", query=query, action="urgent")
    run_jobs()
    assert QuestionModel.objects.get(is_triage=True).pk == size.pk


def test_a_report_is_not_buried_by_the_rest_of_an_import(project, manager, monkeypatch):
    add_finding(project, "pneumothorax")
    save_rule(manager, name="Air", query="pneumothorax:positive", action="urgent")
    run_jobs()
    monkeypatch.setattr(schedule, "FEW_DOCUMENTS", 5)
    urgent = add_document(project, "Tension pneumothorax.")
    with monkeypatch.context() as together:
        together.setattr(signals.documents_ready, "send", lambda *_, **__: None)
        rows = add_reports(project, 2 * model_cache.MIN_BATCH_SIZE)
    signals.documents_ready.send(None, project_id=project.pk, document_ids=[row.pk for row in rows])
    assert step() == schedule.SCORE_NEW
    assert facts_of(urgent) == {"pneumothorax": ("suggested", ["positive"])}
