"""Real django-q2 clusters, under the supervisor, on the tests' database."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.db import connection

from chartsift.jobs.liveness import live_workers, workers_by_cluster
from chartsift.jobs.models import Job
from chartsift.jobs.queue import wake
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.supervisor import Service, supervised
from testing.server import wait_for

pytestmark = pytest.mark.django_db(transaction=True)
CHECKOUT = Path(__file__).parents[2]


@contextmanager
def running(cluster):
    url = urlsplit(data_folder().database_url())._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    environment = {
        "DATABASE_URL": url,
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), str(CHECKOUT / "platform")]),
        "CHARTSIFT_READ_WORKERS": "2",
        "CHARTSIFT_SECRET_KEY": os.urandom(32).hex(),  # Never the one that a job was queued under.
    }
    with supervised([Service(cluster, ["tests.jobs.probe_cluster", cluster], environment)]):
        wait_for(lambda: workers_by_cluster()[cluster] == (2 if cluster == "read" else 1))
        yield
    wait_for(lambda: not live_workers())


def ask(kind, cluster, **payload):
    job = Job.objects.create(kind=kind, cluster=cluster, payload=payload)
    wake(cluster)
    return job


def once(job, **matching):
    return wait_for(Job.objects.filter(pk=job.pk, **matching).first)


def test_the_learning_worker_keeps_its_state_and_outlives_being_killed_while_idle():
    queued_earlier = ask("describe", "learn")
    with running("learn"):
        first = once(queued_earlier, state="done").payload
        second = once(ask("describe", "learn"), state="done").payload
        assert (second["runs"], second["pid"], second["child"]) == (2, first["pid"], 7)
        os.kill(first["pid"], signal.SIGKILL)
        assert once(ask("describe", "learn"), state="done").payload["runs"] == 1


def test_a_job_that_kills_its_worker_fails_alone(tmp_path):
    with running("read"):
        neighbour = once(ask("hold", "read", until=str(tmp_path / "go")), payload__has_key="pid")
        poison = once(ask("crash", "read"), state="failed")
        assert (poison.attempts, "worker stopped" in poison.error) == (3, True)
        assert once(ask("describe", "read"), state="done").payload["niceness"] == min(os.nice(0) + 10, 19)
        (tmp_path / "go").touch()
        assert once(neighbour, state="done").payload == neighbour.payload


def test_a_killed_workers_job_resumes_and_a_stop_costs_it_no_attempt(tmp_path):
    with running("read"):
        job = once(ask("hold", "read", until=str(tmp_path / "never")), payload__has_key="pid")
        os.kill(job.payload["pid"], signal.SIGKILL)
        once(job, state="running", payload__attempts=1)
    job.refresh_from_db()
    assert (job.state, job.attempts) == ("waiting", 0)


def test_a_worker_that_hangs_past_the_limit_is_replaced(tmp_path):
    with running("train"):
        job = once(ask("hang", "train", until=str(tmp_path / "never")), payload__has_key="pid")
        assert once(job, payload__attempts=1).payload["pid"] != job.payload["pid"]
        with pytest.raises(ProcessLookupError):
            os.kill(job.payload["pid"], 0)


def test_no_outside_server_holds_a_worker_that_reads_or_sends_mail():
    named = {"CHARTSIFT_SMTP_URL": "127.0.0.1", "CHARTSIFT_SMTP_FROM": "a@example.org", "CHARTSIFT_OUTBOUND": "/share"}
    code = """import django; django.setup()
from chartsift.jobs import clusters, kinds
print(*(kinds.KINDS[kind].cluster for kind in ("alerts.email", "mail.send", "webhooks.send")))
print(*clusters.with_companions(["read"]))"""
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | named, text=True)
    assert printed.splitlines() == ["email send send", "read send email"]
