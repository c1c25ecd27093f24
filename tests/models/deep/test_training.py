"""Starting a training, and all that can stop one."""

from functools import partialmethod

from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from chartsift.apps.models import schedule
from chartsift.apps.models.deep import job_runner, trainings
from chartsift.apps.models.models import Training
from chartsift.apps.models.pages import deep as page
from chartsift.jobs import worker
from chartsift.jobs.models import Job
from chartsift.ml.neural.settings import TrainingCallbacks
from chartsift.ml.neural.training_loop import Trainer
from chartsift.ml.neural.word_vectors import sources
from tests.models.deep.factories import API, PAGE, label_notes
from tests.models.factories import label, run_jobs


def state(api, number=1):
    found = api.get(f"{API}trainings/{number}/").json()
    return found["state"], found["verdict"]


def test_a_manager_may_load_only_what_the_administrator_allows(order, manager, api_as, pages_as, monkeypatch):
    api = api_as(manager)

    def refused(**given):
        response = api.post(f"{API}trainings/", {"architecture": "transformer", **given}, format="multipart")
        assert response.status_code == 400
        return response.text

    for name in ("/srv/encoder", "someone/model"):
        assert "CHARTSIFT_ALLOWED_ENCODERS" in refused(encoder=name)
    assert "needs 40" in refused(encoder="emilyalsentzer/Bio_ClinicalBERT")
    monkeypatch.setenv("CHARTSIFT_ALLOWED_ENCODERS", "hub")
    assert "needs 40" in refused(encoder="someone/model")
    for name in ("/srv/encoder", "../files", "~/encoder", "a/../b"):
        assert "CHARTSIFT_ALLOWED_ENCODERS" in refused(encoder=name)
    assert "between 1 and 1,000" in refused(epochs=0)
    assert "Only the transformer" in refused(architecture="cnn", encoder="someone/model")
    assert "its encoder" in refused(vectors=SimpleUploadedFile("words.vec", b"a 1"))
    assert "between 0 and" in pages_as(manager).post(PAGE, {"architecture": "cnn", "seed": -1}).text
    assert not Training.objects.exists()


def test_without_the_extra_it_waits_for_a_worker_that_has_it(order, manager, tiny, api_as, pages_as, monkeypatch):
    for module in (job_runner, page):
        monkeypatch.setattr(module, "deep_installed", lambda: False)
    assert "chartsift[deep]" in pages_as(manager).get(PAGE).text
    label_notes(order, 40, 0)
    run_jobs()
    trainings.start_training(manager, "order", **tiny)
    here, there = (f"chartsift worker train {name} 1" for name in ("here", "there"))
    monkeypatch.setattr(job_runner, "live_workers", lambda: {here, there})
    monkeypatch.setattr(job_runner, "HANDOVER_SECONDS", 0)
    worker.run_job(worker.claim(here, ["train"]))
    assert state(api_as(manager))[0] == "waiting"
    worker.run_job(worker.claim(there, ["train"]))
    how, why = state(api_as(manager))
    assert (how, "chartsift[deep]" in why) == ("failed", True)


def test_running_out_of_memory_says_so_and_can_be_resumed(order, manager, tiny, api_as, in_this_process, monkeypatch):
    label_notes(order, 40, 0)
    api = api_as(manager)
    api.post(f"{API}trainings/", tiny | {"epochs": 1})

    def exhaust(*_):
        raise MemoryError

    for place, name, failure in ((job_runner, "_run", lambda job: ("killed", "")), (Trainer, "_backward", exhaust)):
        with monkeypatch.context() as short:
            short.setattr(place, name, failure)
            run_jobs()
        how, why = state(api)
        assert (how, "ran out of memory" in why) == ("failed", True)
        assert api.post(f"{API}trainings/1/resume/").json()["state"] == "waiting"
    run_jobs()
    assert state(api)[0] == "trained"
    assert api.post(f"{API}trainings/1/resume/").status_code == api.post(f"{API}trainings/1/cancel/").status_code == 409


def test_a_paused_training_ends_as_an_uninterrupted_one(order, manager, tiny, in_this_process, monkeypatch):
    train = label_notes(order, 40, 0)
    trainings.start_training(manager, "order", **tiny, epochs=3)
    run_jobs()
    broken = trainings.start_training(manager, "order", **tiny, epochs=3)
    with monkeypatch.context() as patch:
        patch.setattr(job_runner.DeepJobTimer, "is_over", lambda *_: True)
        worker.run_job(worker.claim("drain", ["train"]))
    broken.refresh_from_db()
    assert (broken.state, len(broken.progress["epochs"])) == ("waiting", 1)
    assert all(default_storage.exists(row.file) for row in broken.files.all())
    label(order, {next(iter(train)): "after"})
    steps, learn = [], Trainer._train_step
    monkeypatch.setattr(Trainer, "_train_step", lambda loop, batch: (steps.append(loop.step), learn(loop, batch)))
    run_jobs()
    first, second = Training.objects.order_by("number")
    assert steps[0] > 0
    assert first.progress["epochs"] == second.progress["epochs"]


def test_a_time_slice_ends_only_for_more_urgent_work(project, monkeypatch):
    turn = job_runner.DeepJobTimer(schedule.enqueue_job(schedule.TRAIN, project.pk, training=1))
    schedule.enqueue_job(schedule.EVALUATE, project.pk)
    assert not turn.is_over()
    monkeypatch.setattr(job_runner, "SLICE_SECONDS", 0)
    assert turn.is_over()
    Job.objects.filter(kind=schedule.EVALUATE).delete()
    assert not turn.is_over()


def test_the_work_before_the_first_epoch_shows_and_can_be_cancelled(
    order, manager, api_as, in_this_process, monkeypatch
):
    label_notes(order, 40, 0)
    api, seen, train = api_as(manager), [], sources.train_vectors

    def watched(*given, on_stage, **options):
        def look(stage, share):
            on_stage(stage, share)
            seen.append(state(api)[1])
            if share >= 0.02:
                api.post(f"{API}trainings/1/cancel/")

        return train(*given, on_stage=look, **options)

    monkeypatch.setattr(sources, "train_vectors", watched)
    monkeypatch.setattr(TrainingCallbacks, "__init__", partialmethod(TrainingCallbacks.__init__, every_seconds=0))
    api.post(f"{API}trainings/", {"architecture": "bilstm-attention"})
    run_jobs()
    assert seen[-3:] == ["Training word vectors.", "Training word vectors: 1%.", "Training word vectors: 2%."]
    assert state(api) == ("cancelled", "It was cancelled.")
