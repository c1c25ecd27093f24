"""What the job queue costs: `python -m benchmarks.jobs [--backlog N]`. Needs the test extra."""

import argparse
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import django
import psutil

from benchmarks import harness
from chartsift.jobs.clusters import CLUSTERS
from chartsift.launcher.environment import migrate, use_data_folder
from chartsift.launcher.postgres import private_postgres
from chartsift.launcher.supervisor import Service, supervised
from testing.server import wait_for

IDLE_SECONDS = 10


def declare_kinds() -> None:
    from chartsift.jobs.kinds import job_kind

    job_kind("stamp", cluster="learn", label="")(lambda job: job.checkpoint({"began": time.time()}))
    job_kind("nothing", cluster="read", label="")(lambda job: None)

    @job_kind("die", cluster="learn", label="")
    def die_once(job: Any) -> None:
        if not job.attempts:
            job.checkpoint({"died": time.time()})
            os.kill(os.getpid(), signal.SIGKILL)
        job.checkpoint({"began": time.time()})


def measure_idle() -> None:
    processes = [process for process in psutil.Process().children(recursive=True) if process.status() != "zombie"]

    def seconds_used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = seconds_used()
    time.sleep(IDLE_SECONDS)
    memory = sum(process.memory_full_info().pss for process in processes)
    harness.report(idle_percent_of_a_core=100 * (seconds_used() - before) / IDLE_SECONDS, idle_mib=memory / 2**20)


def measure_work(backlog: int) -> None:
    from django.db import transaction

    from chartsift.jobs.models import Job
    from chartsift.jobs.queue import enqueue, enqueue_many

    def run(kind: str) -> tuple[float, float, dict[str, float]]:
        asked = time.time()
        with transaction.atomic():
            job = enqueue(kind, project_id=None, key=kind)
        committed = time.time()
        return asked, committed, wait_for(Job.objects.filter(pk=job.pk, state="done").first).payload

    runs = [run("stamp") for _ in range(100)]
    waits = [1000 * (payload["began"] - asked) for asked, _, payload in runs]
    harness.report(
        enqueue_ms=statistics.median(1000 * (committed - asked) for asked, committed, _ in runs),
        ask_to_start_ms=statistics.median(waits),
        ask_to_start_p95_ms=statistics.quantiles(waits, n=20)[-1],
    )
    payload = run("die")[2]
    harness.report(death_to_next_try_seconds=payload["began"] - payload["died"])

    began = time.time()
    enqueue_many("nothing", project_id=None, payloads=({"n": number} for number in range(backlog)))
    queued = time.time()
    time.sleep(5)
    done = Job.objects.filter(kind="nothing", state="done").count()
    harness.report(
        backlog=backlog, enqueue_many_seconds=queued - began, empty_jobs_a_second=done / (time.time() - queued)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=100_000)
    parser.add_argument("--cluster", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cluster:
        os.environ["Q_CLUSTER_NAME"] = options.cluster
        django.setup()
        from chartsift.jobs.sentinel import run_cluster

        declare_kinds()
        run_cluster(options.cluster)
    os.environ.pop("DATABASE_URL", None)
    with tempfile.TemporaryDirectory() as data, private_postgres(use_data_folder(data)):
        django.setup()
        from chartsift.jobs.liveness import workers_by_cluster

        migrate()
        declare_kinds()
        path = {"PYTHONPATH": str(Path(__file__).parents[1])}
        services = [Service(name, ["benchmarks.jobs", "--cluster", name], path) for name in CLUSTERS]
        with supervised(services):
            wait_for(lambda: all(workers_by_cluster().values()))
            time.sleep(3)
            measure_idle()
            measure_work(options.backlog)


if __name__ == "__main__":
    main()
