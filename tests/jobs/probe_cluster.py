"""A real cluster that knows a few kinds of job for tests: `python -m tests.jobs.probe_cluster CLUSTER`."""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import django

RUNS = []


def describe(job):
    child = multiprocessing.get_context("fork").Process(target=os._exit, args=[7])
    child.start()
    child.join()
    RUNS.append(job.pk)
    job.checkpoint({"runs": len(RUNS), "pid": os.getpid(), "niceness": os.nice(0), "child": child.exitcode})


def hold(job):
    job.checkpoint({"pid": os.getpid(), "attempts": job.attempts})
    while not Path(job.payload["until"]).exists():
        time.sleep(0.02)


def crash(job):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(job):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM, signal.SIGTERM])  # As a library's own loop would.
    hold(job)


if __name__ == "__main__":
    from chartsift.jobs.clusters import CLUSTERS

    cluster = os.environ["Q_CLUSTER_NAME"] = sys.argv[1]
    CLUSTERS["train"]["timeout"] = 1
    django.setup()
    from chartsift.jobs import kinds, leases, sentinel

    leases.FIRST_BACKOFF /= 100
    for handler in (describe, hold, crash, hang):
        kinds.job_kind(handler.__name__, cluster=cluster, label="")(handler)
    sentinel.run_cluster(cluster)
