"""Suggestions are updated in bulk, urgent ones first, and only where a change can affect them."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from chartsift.apps.annotation.models import Subject, Suggestion
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.documents import signals
from chartsift.apps.models import schedule
from chartsift.apps.models.backlog import Backlog
from chartsift.apps.models.erasure import erase_from_models
from chartsift.apps.models.models import QuestionModel, Snapshot
from chartsift.apps.models.online import model_cache, parallel_prediction, prediction, updates
from chartsift.apps.models.reports import list_reports
from chartsift.jobs.liveness import dedicated_connection
from chartsift.jobs.models import Job
from testing.factories import add_document, add_question, facts_of, subject_of
from tests.models.factories import (
    add_finding,
    add_reports,
    change_options,
    label,
    pathology,
    report,
    run_jobs,
    step,
    suggested,
)


@pytest.fixture
def scored(monkeypatch):
    """How many items each question's model has been asked about."""
    counts, predict = Counter(), prediction.predict_with_priorities

    def counting(learner, items, **options):
        counts[learner.task.name.lower()] += len(items)
        return predict(learner, items, **options)

    monkeypatch.setattr(prediction, "predict_with_priorities", counting)
    return counts


def backlogs(manager):
    return {one.key: one.backlog for one in list_reports(manager)}


def test_only_what_a_change_can_affect_is_scored_again(project, kind, scored):
    add_finding(project, "effusion")
    first, *_ = add_reports(project, 6)
    run_jobs()

    scored.clear()
    add_finding(project, "nodule")
    run_jobs()
    assert scored == {"nodule": 6}

    for change in (lambda: change_options(kind, lab={"name": "Laboratory"}), lambda: label(kind, {first: "lab"})):
        scored.clear()
        change()
        run_jobs()
        assert set(scored) == {"type"}

    scored.clear()
    model_cache._caches.clear()
    schedule.refresh_all(project.pk)
    run_jobs()
    assert not {"effusion", "nodule"} & set(scored)


def test_a_new_report_is_triaged_before_any_backlog(project, kind, manager):
    add_finding(project, "pneumothorax")
    save_rule(manager, name="Air", query="Pneumothorax:positive", action="urgent")
    older = add_reports(project, 3 * model_cache.MIN_BATCH_SIZE)
    urgent = add_document(project, "IMPRESSION: Tension pneumothorax.")
    Job.objects.exclude(kind=schedule.SCORE_NEW).delete()
    assert step() == schedule.SCORE_NEW
    assert facts_of(urgent) == {"pneumothorax": ("suggested", ["positive"])}
    assert backlogs(manager) == {"type": len(older) + 1, "pneumothorax": len(older) + 1 - model_cache.MIN_BATCH_SIZE}
    run_jobs()
    assert backlogs(manager) == {"type": 0, "pneumothorax": 0}
    assert Suggestion.objects.count() == 2 * (len(older) + 1)


def test_an_urgent_report_passes_the_training_on_imported_labels(project, kind, manager, monkeypatch):
    monkeypatch.setattr(updates, "LONG_FIT_SECONDS", 0)
    add_finding(project, "pneumothorax")
    save_rule(manager, name="Air", query="Pneumothorax:positive", action="urgent")
    reports = add_reports(project, 4)
    run_jobs()
    label(kind, reports)
    urgent = add_document(project, "IMPRESSION: Tension pneumothorax.")
    assert (step(), step()) == (schedule.LEARN, schedule.SCORE_NEW)
    assert facts_of(urgent)["pneumothorax"] == ("suggested", ["positive"])
    assert Job.objects.get(kind=schedule.LEARN, started_at__isnull=False, finished_at=None)


def test_a_report_after_a_quiet_night_needs_no_refit(project, kind, monkeypatch):
    label(kind, add_reports(project, 4))
    run_jobs()
    monkeypatch.setattr(model_cache, "IDLE_SECONDS", 0)
    monkeypatch.setattr(model_cache.OnlineModel, "fit", lambda *_: pytest.fail("It was fitted again."))
    new = add_document(project, report("lab", 9))
    assert step() == schedule.SCORE_NEW
    assert suggested(new, kind) == "lab"


def test_an_urgent_report_passes_a_long_text_that_is_half_scored(project, scored, monkeypatch):
    monkeypatch.setattr(prediction, "LONG_TEXT", 100)
    monkeypatch.setattr(model_cache.TimeSlice, "is_over", True)
    names = ("effusion", "nodule", "pneumothorax")
    for name in names:
        add_finding(project, name)
    run_jobs()
    long = add_document(project, "A nodule. " * 20)
    assert step() == schedule.SCORE_NEW
    assert facts_of(long).keys() == {"effusion"}
    urgent = add_document(project, "Pneumothorax.")
    assert step() == schedule.SCORE_NEW
    assert (facts_of(long).keys(), facts_of(urgent).keys()) == ({"effusion"}, set(names))
    run_jobs()
    assert facts_of(long)["nodule"] == ("suggested", ["positive"])
    assert scored == dict.fromkeys(names, 2)


def test_an_answer_interrupts_a_batch_and_the_batch_is_scored_afterwards(project, kind, scored, monkeypatch):
    add_finding(project, "effusion")
    [first] = add_reports(project, 1)
    run_jobs()
    new, predict = add_document(project, "Large effusion."), prediction.predict_with_priorities

    def answering(*arguments, **options):
        monkeypatch.setattr(prediction, "predict_with_priorities", predict)
        label(kind, {first: "lab"})
        return predict(*arguments, **options)

    monkeypatch.setattr(prediction, "predict_with_priorities", answering)
    scored.clear()
    assert (step(), step()) == (schedule.SCORE_NEW, schedule.LEARN)
    assert scored == {"type": 1}
    run_jobs()
    assert facts_of(new)["effusion"] == ("suggested", ["positive"])


def test_a_batch_is_scored_though_an_answer_comes_during_every_attempt(project, kind, monkeypatch):
    add_finding(project, "effusion")
    run_jobs()
    new, predict = add_document(project, "Large effusion."), prediction.predict_with_priorities

    def answering(*arguments, **options):
        schedule.after_answers(project.pk)
        return predict(*arguments, **options)

    monkeypatch.setattr(prediction, "predict_with_priorities", answering)
    assert [step() for _ in range(3)] == [schedule.SCORE_NEW, schedule.LEARN, schedule.SCORE_NEW]
    assert facts_of(new)["effusion"] == ("suggested", ["positive"])


def test_no_answer_interrupts_triage_by_a_choice(project, kind, manager, monkeypatch):
    save_rule(manager, name="Labs", query="type:lab", action="urgent")
    run_jobs()
    new = add_document(project, report("lab", 1))
    monkeypatch.setattr(schedule, "has_answers_since", lambda job: True)
    assert step() == schedule.SCORE_NEW
    assert Suggestion.objects.filter(subject=subject_of(new)).exists()


def test_slow_learning_reaches_the_last_question_though_answers_and_documents_keep_coming(project, kind, monkeypatch):
    effusion = add_finding(project, "effusion")
    reports = add_reports(project, 2)
    run_jobs()
    monkeypatch.setattr(updates, "LONG_FIT_SECONDS", 0)
    monkeypatch.setattr(updates, "_corrected", lambda *_: [])
    for one in reports:
        label(kind, {one: "lab"})
        label(effusion, {one: "negative"})
        add_document(project, f"Effusion {one.pk}.")
        assert (step(), step()) == (schedule.LEARN, schedule.SCORE_NEW)
    assert QuestionModel.objects.get(question=effusion).answers == 2
    run_jobs()
    assert QuestionModel.objects.get(question=kind).answers == 2


def test_a_batch_takes_as_many_queries_with_many_questions_as_with_few(project, kind, monkeypatch):
    monkeypatch.setattr(schedule, "has_answers_since", lambda job: False)  # It is asked before each model.

    def queries():
        run_jobs()
        add_document(project, "No effusion.")
        with CaptureQueriesContext(connection) as made:
            assert step() == schedule.SCORE_NEW
        return len(made)

    add_reports(project, 4)
    few = queries()
    for name in ("effusion", "nodule", "opacity", "fracture"):
        add_finding(project, name)
    assert queries() == few


def test_a_text_that_changes_while_it_is_scored_is_scored_again(project, monkeypatch):
    question, predict = add_finding(project, "effusion"), prediction.predict_with_priorities
    document = add_document(project, "Large effusion.")

    def rereading(*arguments, **options):
        monkeypatch.setattr(prediction, "predict_with_priorities", predict)
        reading = document.pages.get().reading
        reading.pk, reading.text = None, "No effusion."
        reading.save()
        document.pages.update(reading=reading)
        signals.documents_reread.send(None, project_id=project.pk, document_ids=[document.pk])
        return predict(*arguments, **options)

    monkeypatch.setattr(prediction, "predict_with_priorities", rereading)
    run_jobs()
    assert suggested(document, question) == "negative"


def test_workers_never_claim_the_same_subjects(project, kind):
    add_reports(project, 40)
    backlog = Backlog(project.pk, 1, is_triage=False)
    with backlog.claim(4) as ids, dedicated_connection("another worker") as other:
        assert ids == sorted(Subject.objects.values_list("pk", flat=True), reverse=True)[:4]
        taking = "SELECT pg_try_advisory_xact_lock(21, %s::int)"
        assert not other.execute(taking, [ids[0] // 16]).fetchone()[0]
        assert other.execute("SELECT pg_try_advisory_lock(21, %s::int)", [ids[-1] // 16 - 1]).fetchone()[0]
        with backlog.claim(40) as more:
            assert len(more) == 40 - 16


def test_triage_does_not_wait_for_the_worker_that_scores_a_reports_neighbours(project, kind):
    add_reports(project, 40)
    newest = Subject.objects.latest("pk").pk
    with dedicated_connection("another worker") as other:
        other.execute("SELECT pg_advisory_lock(21, %s::int)", [newest // 16])
        with Backlog(project.pk, 1, is_triage=True).claim(1) as ids:
            assert ids == [newest]


@pytest.fixture
def snapshots(project, kind, monkeypatch):
    """Trained models of each kind, with a job for another worker to score the whole pool."""
    add_finding(project, "effusion")
    size = add_question(project, "size", kind="number", unit="mm")
    label(kind, add_reports(project, 6))
    label(size, {pathology(project, n): str(n) for n in range(11, 17)})
    for number in range(3):
        add_document(project, f"{report('scan', number)}\nTumour size: {number + 20} mm. Small effusion.")
    run_jobs()
    monkeypatch.setattr(parallel_prediction, "workers_by_cluster", lambda: {"read": 2})
    while not parallel_prediction.ask_for_help(model_cache.get_model_cache(project.pk)):
        pass
    Subject.objects.update(scored_revision=0, triage_revision=0)


def test_another_worker_suggests_exactly_what_the_learn_worker_does(project, snapshots, manager):
    def stored():
        columns = ("subject", "question", "status", "values", "confidence", "runners_up")
        undecided = Suggestion.objects.filter(subject__answers=None).order_by("subject", "question")
        return list(undecided.values_list(*columns)), list(undecided.values_list("priority", flat=True))

    rows, priorities = stored()
    Suggestion.objects.all().delete()
    while Job.objects.filter(kind=schedule.SCORE_SHARE, finished_at=None).exists():
        step("read")
    assert stored() == (rows, pytest.approx(priorities, abs=0.005))
    assert len(rows) == 9
    assert set(backlogs(manager).values()) == {0}


def test_long_texts_are_left_to_another_worker(project, snapshots, monkeypatch, manager):
    monkeypatch.setattr(prediction, "LONG_TEXT", 500)
    Job.objects.filter(kind=schedule.SCORE_SHARE).delete()
    long, short = add_document(project, "Small effusion. " * 40), add_document(project, "No effusion.")
    while not Job.objects.filter(kind=schedule.SCORE_SHARE).exists() or not facts_of(short):
        Job.objects.update(run_after=timezone.now())
        step()
    assert not facts_of(long)
    run_jobs()
    assert facts_of(long)["effusion"] == ("suggested", ["positive"])
    assert set(backlogs(manager).values()) == {0}


def test_another_worker_never_uses_a_model_from_before_a_change(project, kind, snapshots, scored):
    change_options(kind, lab={"is_retired": True})
    assert step("read") == schedule.SCORE_SHARE
    assert not scored
    run_jobs()
    assert not Snapshot.objects.exists()


def test_an_erasure_deletes_the_snapshots(project, snapshots):
    assert Snapshot.objects.count() == QuestionModel.objects.count()
    erase_from_models(project.pk, [subject_of(add_document(project)).pk])
    assert not Snapshot.objects.exists()
