"""During an outage a job waits, shows the cause, and then resumes."""

import errno
import os
import resource
from datetime import timedelta

import psycopg
import pytest
from django.core.files.base import ContentFile
from django.db import OperationalError
from django.utils import timezone

from chartsift.errors import UserError
from chartsift.jobs import leases, worker
from chartsift.jobs.kinds import KINDS, job_kind
from chartsift.jobs.models import Job
from chartsift.jobs.queue import enqueue
from chartsift.outages import DATABASE_FULL, DATABASE_UNREACHABLE, DISK_FULL, OutageError, outage_in
from chartsift.storage.disk_space import free_bytes
from chartsift.storage.folder import FolderStorage

NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.fixture
def troubles(project):
    """The errors that the next tries of a job meet."""
    left = []

    def handle(job):
        if left:
            raise left.pop()

    job_kind("test", cluster="read", label="Testing")(handle)
    enqueue("test", project_id=project.pk)
    yield left
    del KINDS["test"]


@pytest.mark.parametrize(
    ("error", "outage"),
    [
        (caused(UserError("The Excel file is damaged."), NO_SPACE), DISK_FULL),
        (caused(OperationalError(), psycopg.errors.DiskFull()), DATABASE_FULL),
        (caused(OperationalError(), psycopg.errors.AdminShutdown()), DATABASE_UNREACHABLE),
        (psycopg.OperationalError("server closed the connection"), DATABASE_UNREACHABLE),
        (caused(OperationalError(), psycopg.errors.DeadlockDetected()), ""),
        (psycopg.errors.ProgramLimitExceeded(), ""),
        (FileNotFoundError(errno.ENOENT, "No such file"), ""),
    ],
)
def test_an_outage_is_told_from_other_errors(error, outage):
    assert outage_in(error) == outage


def test_a_job_waits_out_a_full_disk_and_its_manager_sees_why(troubles, manager, pages_as):
    troubles += [caused(UserError("The Excel file is damaged."), NO_SPACE)] * 20
    worker.run_job(worker.claim("one", ["read"]))
    assert "disk is full. Jobs wait" in pages_as(manager).get("/p/study/jobs/").text
    assert worker.drain(raise_errors=False) == 20
    assert Job.objects.values_list("state", "error").get() == ("done", "")
    assert "disk is full" not in pages_as(manager).get("/p/study/jobs/").text


def test_a_job_fails_visibly_if_the_outage_lasts(troubles, monkeypatch):
    monkeypatch.setattr(leases, "MAX_OUTAGES", 5)
    troubles += [NO_SPACE] * 20
    assert worker.drain(raise_errors=False) == 5
    assert Job.objects.values_list("state", "error").get() == ("failed", DISK_FULL)


@pytest.mark.parametrize(("held_for", "tries"), [(timedelta(0), 3), (timedelta(days=10_000), 10)])
def test_a_restart_of_the_database_is_not_held_against_a_job_as_a_dead_worker_is(troubles, held_for, tries):
    for _ in range(tries):
        assert worker.claim("gone", ["read"], ahead=timedelta(days=1))
        Job.objects.update(claimed_at=timezone.now() - held_for)
        leases.recover_abandoned("read")
    assert Job.objects.values_list("state", "error").get() == (
        "failed",
        DATABASE_UNREACHABLE if held_for else leases.WORKER_DIED,
    )


def test_files_leave_room_for_the_database(tmp_path, monkeypatch):
    store = FolderStorage(tmp_path)
    monkeypatch.setenv("CHARTSIFT_KEEP_FREE_MB", str(2 * free_bytes(tmp_path) // 10**6))
    with pytest.raises(OutageError, match="disk is full"):
        store.save("scan", ContentFile(b"x"))
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_was_cut_short_is_not_left(tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        with pytest.raises(OutageError, match="disk is full"):
            FolderStorage(tmp_path).save("scan", ContentFile(bytes(200_000)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(tmp_path.iterdir()) == []


def test_a_file_and_every_folder_that_leads_to_it_are_flushed(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr("os.fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    FolderStorage(tmp_path).save("one/two/scan", ContentFile(b"x"))
    assert flushed == [(tmp_path / name).stat().st_ino for name in ("one/two/scan", "one/two", "one", "")]
