"""After an erasure, no model holds the patient's words."""

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django_q.signals import pre_execute

from chartsift.apps.annotation.models import Subject
from chartsift.apps.documents.models import Page, Reading
from chartsift.apps.erasure import caches
from chartsift.apps.models import erasure, goals, learners
from chartsift.apps.models.deep import job_runner, trainings
from chartsift.apps.models.models import DeepPrediction, Goal, Training, TrainingFile, Version
from chartsift.apps.models.online import model_cache
from chartsift.apps.models.reports import get_report
from chartsift.apps.models.versions import cache_folder
from chartsift.jobs import worker
from chartsift.ml.classification import embedding_cache
from testing.factories import add_document, subject_of
from tests.models.factories import add_reports, label, run_jobs

NAME = "zebedee"


def files_with_the_name():
    return [path for path in settings.DATA.files.rglob("*") if path.is_file() and NAME.encode() in path.read_bytes()]


def erase(document):
    """As an erasure does: models first, and then the text."""
    removed = erasure.erase_from_models(document.project_id, list(document.subjects.values_list("pk", flat=True)))
    Page.objects.filter(document=document).update(reading=None)
    Reading.objects.filter(page__document=document).delete()
    return removed


def test_models_that_only_read_the_text_are_replaced(
    project, kind, manager, in_this_process, monkeypatch, django_capture_on_commit_callbacks
):
    label(kind, add_reports(project, 40) | add_reports(project, 30, is_audit=True))
    run_jobs()
    older = Version.objects.get()
    unlabelled = add_document(project, f"glucose {NAME} sodium " * 9)
    label(kind, add_reports(project, 6, seed="more"))
    add_reports(project, 4, seed="pool")
    goals.set_goal(manager, "type", target=0.6)
    small = {"architecture": "cnn", "epochs": 2, "words": "word2vec"}
    trainings.start_training(manager, "type", **small)
    run_jobs()
    trainings.start_training(manager, "type", **small)
    with monkeypatch.context() as patch:
        patch.setattr(job_runner.DeepJobTimer, "is_over", lambda *_: True)
        worker.run_job(worker.claim("drain", ["train"]))
    default_storage.save(f"projects/{project.pk}/models/ab/stray.tar", ContentFile(NAME))
    assert len(files_with_the_name()) >= 3
    assert Goal.objects.get().version.number > older.number
    [online] = model_cache.get_model_cache(project.pk).online_models

    with django_capture_on_commit_callbacks(execute=True):
        assert erase(unlabelled) == 3
    assert list(Version.objects.all()) == [older]
    assert DeepPrediction.objects.count() == TrainingFile.objects.count() == 0
    assert Goal.objects.get().version is None
    # A worker that had not heard of it yet.
    learners.save_version(online.scope, online.model, online.learner, "default", [])
    assert Version.objects.count() == 1
    assert not files_with_the_name()

    run_jobs()
    assert model_cache.get_model_cache(project.pk).online_models[0] is not online
    assert [one.state for one in Training.objects.order_by("number")] == ["trained", "cancelled", "trained"]
    assert {version.answers for version in get_report(manager, "type").versions[1:]} == {46}
    assert not files_with_the_name()


def test_each_worker_clears_its_own_memory_and_cache(project, kind, monkeypatch):
    label(kind, add_reports(project, 4))
    gone, kept = (subject_of(document).pk for document in add_reports(project, 2, seed="pool"))
    run_jobs()
    cache = cache_folder(project.pk)
    embedding_cache.EmbeddingCache(cache).put("encoder", {f"{gone}-a": b"1", f"{kept}-a": b"2"})
    erasure.erase_from_models(project.pk, [gone])
    Subject.objects.filter(pk=gone).delete()

    monkeypatch.setattr(caches, "_checked_at", 0)
    pre_execute.send(sender="django_q")
    assert embedding_cache.cached_items(cache) == [f"{kept}-a"]
    assert project.pk not in {pk for pk, _ in model_cache._caches}
