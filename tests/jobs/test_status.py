from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from chartsift.jobs.liveness import WorkerConnection
from chartsift.jobs.models import Job
from chartsift.outages import DISK_FULL

GUARD = {"Authorization": "Bearer only-for-prometheus"}


@pytest.fixture(autouse=True)
def _work(outsider, monkeypatch):
    monkeypatch.setenv("CHARTSIFT_METRICS_TOKEN", "only-for-prometheus")
    now, theirs = timezone.now(), {"project": outsider.project, "kind": "documents.open", "cluster": "read"}
    Job.objects.create(**theirs, run_after=now - timedelta(minutes=10))
    Job.objects.create(**theirs, run_after=now + timedelta(minutes=1), outages=2, error=DISK_FULL)
    Job.objects.create(**theirs, run_after=now - timedelta(hours=5), state="running")
    Job.objects.create(**theirs, state="failed", finished_at=now, error="Roe.pdf is damaged.", group="upload:7")
    Job.objects.create(**theirs, state="done", finished_at=now)
    worker = WorkerConnection("learn", "test")
    yield
    worker.dedicated.close()


def scraped(client):
    families = text_string_to_metric_families(client.get("/metrics", headers=GUARD).text)
    return {
        (one.name.removeprefix("chartsift_"), *one.labels.values()): one.value for f in families for one in f.samples
    }


def test_only_an_administrator_sees_the_status_and_it_names_nothing(manager, pages_as, api_as):
    assert pages_as(manager).get("/status/").status_code == api_as(manager).get("/api/v1/status/").status_code == 404
    manager.user.is_superuser = True
    manager.user.save()
    page, reply = pages_as(manager).get("/status/").text, api_as(manager).get("/api/v1/status/")
    assert "No worker is running for read jobs" in page
    assert "No worker is running for learn jobs" not in page
    assert "disk is full. Jobs wait" in page
    wait = pytest.approx(600, abs=60)
    read = {"cluster": "read", "workers": 0, "running": 1, "waiting": 2, "held_up": 1, "oldest_wait_seconds": wait}
    assert reply.json()["queues"][0] == read
    assert [(one["name"], one["count"]) for one in reply.json()["failures"]] == [("Importing uploads", 1)]
    assert not [word for word in ("Roe", "Other", "upload:7") if word in page + reply.text]


def test_metrics_give_the_same_figures(client):
    found = scraped(client)
    assert [found[f"jobs_{state}", "read"] for state in ("running", "waiting", "held_up")] == [1, 2, 1]
    assert (found["workers", "learn"], found["workers", "read"], found["database_up",]) == (1, 0, 1)
    assert (found["jobs_failed", "documents.open"], found["jobs_failed", "documents.read"]) == (1, 0)
    assert found["oldest_wait_seconds", "read"] == pytest.approx(600, abs=60)
    assert 0 < found["disk_free_bytes", "files"] <= found["disk_size_bytes", "files"]
    assert "Roe" not in client.get("/metrics", headers=GUARD).text


def test_metrics_need_their_token(client, monkeypatch):
    assert client.get("/metrics").status_code == 404
    assert client.get("/metrics", headers={"Authorization": "Bearer only-for-prométhée"}).status_code == 404
    monkeypatch.setenv("CHARTSIFT_METRICS_TOKEN", "")
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404


def test_metrics_still_show_the_disks_while_the_database_is_away(client, monkeypatch):
    def away():
        raise OperationalError

    monkeypatch.setattr("chartsift.jobs.metrics.status", away)
    found = scraped(client)
    assert found["database_up",] == 0
    assert found["disk_free_bytes", "data"] > 0


def test_a_web_server_alone_is_healthy_only_if_asked_about_itself(client):
    assert (client.get("/healthz").status_code, client.get("/healthz?only=web").status_code) == (503, 200)
