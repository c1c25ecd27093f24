"""A real `train` cluster, whose worker is killed half way through a training."""

import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from django.db import connection
from playwright.sync_api import expect

from chartsift.apps.models.deep import trainings
from chartsift.apps.models.models import DeepPrediction, Training, TrainingFile
from chartsift.jobs import worker
from chartsift.jobs.liveness import live_workers
from chartsift.jobs.models import Job
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.supervisor import Service, supervised
from testing.factories import subject_of
from testing.server import wait_for
from tests.browser_helpers import accessibility_violations
from tests.models.deep.factories import add_notes, label_notes
from tests.models.factories import run_jobs, suggested

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(not Path("/proc/self").exists(), reason="It watches processes through /proc."),
]


@pytest.fixture
def train_cluster():
    url = urlsplit(data_folder().database_url())._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    environment = {"DATABASE_URL": url, "CHARTSIFT_CHECKPOINT_SECONDS": "0", "OMP_NUM_THREADS": "1"}
    service = Service("train", ["chartsift.launcher.cluster", "train"], environment)
    with supervised([service]):
        yield
    wait_for(lambda: not live_workers())


def learn_until(condition):
    """This process stands in for the `learn` worker."""

    def step():
        while job := worker.claim("test", ["learn"]):
            assert worker.run_job(job) is None
        assert not Job.objects.filter(state="failed").values_list("error")
        return condition()

    return wait_for(step, seconds=280)


def processes_of(training):
    """Its worker's id and its own, once it runs."""
    if name := Job.objects.get(pk=training.job_id).worker:
        parent = int(name.rpartition(" ")[2])
        return next(((parent, child.pid) for child in psutil.Process(parent).children() if is_running(child.pid)), None)
    return None


def is_running(pid, argument="deep.job_process"):
    try:
        return argument.encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def test_cancel_kill_resume_win_and_highlight(project, order, manager, annotator, tiny, visit, request):
    label_notes(order)
    [(document, answer)] = add_notes(project, 1, "backlog").items()
    run_jobs()
    request.getfixturevalue("train_cluster")
    training = trainings.start_training(manager, "order", **tiny, epochs=40)
    row = Training.objects.filter(pk=training.pk)

    _, process = learn_until(lambda: processes_of(training))
    trainings.cancel_training(manager, "order", 1)
    wait_for(lambda: not is_running(process))
    trainings.resume_training(manager, "order", 1)

    learn_until(TrainingFile.objects.filter(path__endswith="checkpoint.safetensors").exists)
    parent, process = processes_of(training)
    assert os.getpriority(os.PRIO_PROCESS, process) == 19
    assert "libtorch" not in Path(f"/proc/{parent}/maps").read_text()
    os.kill(parent, signal.SIGKILL)
    wait_for(lambda: not is_running(process))
    assert not row.get().trained_at
    started = TrainingFile.objects.get(path__endswith="weights.safetensors").file
    before = row.get().progress
    learn_until(lambda: row.get().progress != before)
    # A training that began afresh would have stored its first weights again.
    learn_until(lambda: row.get().progress["share"] > before["share"] + 0.1)
    assert TrainingFile.objects.get(path__endswith="weights.safetensors").file == started

    learn_until(DeepPrediction.objects.filter(subject=subject_of(document)).exists)
    learn_until(lambda: not Job.objects.filter(kind__in=["models.forecast", "models.rescore"], finished_at=None))
    assert suggested(document, order) == answer
    tab = visit(manager, "models/order/deep/")
    expect(tab.get_by_text("It won on the evaluation sample")).to_be_visible()
    expect(tab.get_by_role("group", name="Loss")).to_be_visible()
    assert not accessibility_violations(tab)

    [chosen] = DeepPrediction.objects.get(subject=subject_of(document)).prediction["chosen"]
    text = document.pages.get().reading.text
    attended = [text[start:end] for start, end in sorted(chosen[2])]
    assert attended
    expect(visit(annotator, "label/").locator("mark.by-model")).to_have_text(attended)
