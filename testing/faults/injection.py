"""Injects faults into a real `chartsift up` while a simulated team works on it. It must recover by itself."""

import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from testing.faults.consistency_checks import UNFINISHED, query
from testing.faults.disks import MOST_SLACK
from testing.faults.workload import TIMEOUT_SECONDS, SimulatedTeam
from testing.processes import health, processes_of
from testing.server import CHARTSIFT, clean_environment, running_server, wait_for

# Each is a method of the team, and the start of the names of its jobs.
WORK = {
    "importing": "documents.open",
    "scanning": "documents.read",
    "labelling": "models.",
    "training": "models.study",
    "exporting": "dataset.",
    "filing": "mail.send",
    "deep_training": "models.train",
}
# The request that a fault should interrupt. Otherwise it would always hit the one before.
WATCHED = {"labelling": "/answers/", "filing": "/file/"}
CLUSTERS = {"models.": "learn", "models.study": "train", "models.train": "train"}
LIGHT = {
    **dict.fromkeys(("CHARTSIFT_ENCODER", "CHARTSIFT_PAGE_NETWORK", "CHARTSIFT_REDACTION_MODEL"), "off"),
    **dict.fromkeys(("CHARTSIFT_READ_WORKERS", "CHARTSIFT_WEB_WORKERS"), "2"),
    "CHARTSIFT_KEEP_FREE_MB": "0",  # So that a disk really fills.
}
BUSY = "SELECT id, worker FROM jobs_job WHERE state = 'running' AND starts_with(kind, %s) ORDER BY id"
IDLE = """
    SELECT application_name FROM pg_stat_activity WHERE starts_with(application_name, 'chartsift worker')
    AND application_name NOT IN (SELECT worker FROM jobs_job) ORDER BY 1
"""
# Leaves out jobs that were put off on purpose, and have not been tried.
OVERDUE = """
    SELECT id FROM jobs_job
    WHERE finished_at IS NULL AND created_at <= %s AND (started_at IS NOT NULL OR run_after <= now())
"""


def process_of(worker):
    return psutil.Process(int(worker.split()[-1]))


def kill(*processes):
    assert processes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def busy_worker(server, kind, otherwise=lambda: None, of=None):
    """A worker in the middle of such a job. It is suspended, so that the fault cannot come too late."""

    def catch():
        for job, worker in database.execute(BUSY, [kind]).fetchall():
            with suppress(psutil.NoSuchProcess):
                process = process_of(worker)
                if of and of.pid not in [parent.pid for parent in process.parents()]:
                    continue
                process.suspend()
                if (job, worker) in database.execute(BUSY, [kind]).fetchall():
                    return process
                process.resume()
        otherwise()
        return None

    with psycopg.connect(server.database_url, autocommit=True) as database:
        process = wait_for(catch, TIMEOUT_SECONDS, pause=0.01)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


@contextmanager
def machine(server, data, settings, *clusters):
    """Another machine's workers, which write into the server's log."""
    command = [*CHARTSIFT, "worker", *clusters, "--data", data]
    settings = settings | {"DATABASE_URL": server.database_url, "CHARTSIFT_READ_WORKERS": "1"}
    with (
        server.log.open("a") as log,
        subprocess.Popen(command, env=clean_environment(**settings), stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def frozen(supervisor):
    """Its kernel still answers, so no connection closes."""
    processes = [psutil.Process(supervisor.pid), *psutil.Process(supervisor.pid).children(recursive=True)]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


class FaultTrial:
    def __init__(self, server, settings, seed, *, disks=None, seaweed=None):
        self.server, self.settings, self.disks, self.seaweed = server, settings, disks, seaweed
        self.rng = random.Random(seed)
        self.team = SimulatedTeam(server, random.Random(f"team {seed}"), Path(settings["CHARTSIFT_OUTBOUND"]))

    def warm_up(self):
        self.team.finish(self.team.upload(self.team.table()))
        for _ in range(8):
            self.team.labelling()

    def inject(self, fault, work):
        """Returns the seconds from the fault's end until everything that it held up is finished."""
        enough, self.team.watched = threading.Event(), WATCHED.get(work, "")

        def keep_working():
            getattr(self.team, work)()
            while not enough.wait(0.3):
                getattr(self.team, work)()

        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(keep_working)
            try:
                FAULTS[fault](self, WORK[work])
                ended = time.monotonic()
                wait_for(lambda: health(self.server) == 200, TIMEOUT_SECONDS, pause=0.3)
            finally:
                enough.set()
                working.result()
        ((now,),) = wait_for(lambda: self.try_query("SELECT now()"), TIMEOUT_SECONDS, pause=0.3)
        wait_for(lambda: self.try_query(OVERDUE, now) == [] and health(self.server) == 200, TIMEOUT_SECONDS, pause=0.3)
        return time.monotonic() - ended

    def wait_until_idle(self):
        wait_for(lambda: self.try_query(UNFINISHED) == [], TIMEOUT_SECONDS, pause=0.3)

    def try_query(self, statement, *values):
        with suppress(psycopg.OperationalError):
            return query(self.server, statement, *values)
        return None

    @contextmanager
    def during_a_write(self, kind=None):
        delay = self.rng.uniform(0, 0.05)
        assert self.team.is_writing.wait(TIMEOUT_SECONDS)
        time.sleep(delay)
        yield

    def during_a_job(self, kind):
        time.sleep(self.rng.uniform(0, 15 if kind == "models.train" else 0.7))  # It takes seconds to load torch.
        return busy_worker(self.server, kind)

    def during_either(self, kind):
        return self.rng.choice([self.during_a_write, self.during_a_job])(kind)

    def kill_busy_worker(self, kind):
        with self.during_a_job(kind) as worker:
            kill(worker)

    def kill_idle_worker(self, kind):
        with self.during_a_write():
            idle = wait_for(lambda: query(self.server, IDLE))
            kill(process_of(idle[int(self.rng.random() * len(idle))][0]))

    def kill_cluster(self, kind):
        with self.during_a_job(kind) as worker:
            os.killpg(os.getpgid(worker.pid), signal.SIGKILL)

    def kill_web_processes(self, kind):
        workers = [child for child in self.web_server().children() if child.name() != "sh"]
        with self.during_a_write():
            kill(*workers)

    def kill_web_server(self, kind):
        group = self.web_server().pid
        with self.during_a_write():
            os.killpg(group, signal.SIGKILL)

    def web_server(self):
        return next(
            child for child in psutil.Process(self.server.process.pid).children() if "gunicorn" in child.cmdline()
        )

    def kill_database(self, kind):
        server = psutil.Process(int((self.server.data / "postgres/postmaster.pid").read_text().split()[0]))
        victims = [server, *server.children()] if self.rng.random() < 0.5 else [server]
        with self.during_either(kind):
            kill(*victims)

    def kill_database_process(self, kind):
        """The server then ends the others, and recovers."""
        victim = self.rng.choice(["walwriter", "checkpointer"])
        ((pid,),) = query(self.server, "SELECT pid FROM pg_stat_activity WHERE backend_type = %s", victim)
        with self.during_either(kind):
            kill(psutil.Process(pid))

    def freeze_machine(self, kind):
        """A second machine joins, freezes during a job, and resumes once another worker has taken the job."""
        with tempfile.TemporaryDirectory() as data:
            Path(data, "files").symlink_to(self.server.data / "files")
            with (
                machine(self.server, data, self.settings, CLUSTERS.get(kind, "read")) as joining,
                busy_worker(self.server, kind, of=joining) as worker,
            ):
                held = "SELECT FROM jobs_job WHERE split_part(worker, ' ', -1) = %s"
                with frozen(joining):
                    wait_for(lambda: self.try_query(held, str(worker.pid)) == [], TIMEOUT_SECONDS, pause=0.3)
                    time.sleep(self.rng.uniform(0, 8))
                time.sleep(2)

    def stop_s3(self, kind):
        with self.during_either(kind):
            self.seaweed.kill()
        time.sleep(self.rng.uniform(2, 6))
        self.seaweed.start()

    def fill(self, disk, kind):
        slack, seconds, is_log_due = self.rng.randrange(MOST_SLACK), self.rng.uniform(2, 4), self.rng.random() < 0.5
        with ExitStack() as fault:
            with self.during_either(kind):
                fault.enter_context(self.disks.full(disk, slack))
            if disk == "database" and is_log_due:
                with suppress(psycopg.Error):  # With no room for its log's next file, PostgreSQL stops.
                    query(self.server, "SELECT pg_switch_wal()")
            time.sleep(seconds)


FAULTS = {
    "busy worker": FaultTrial.kill_busy_worker,
    "idle worker": FaultTrial.kill_idle_worker,
    "cluster": FaultTrial.kill_cluster,
    "web processes": FaultTrial.kill_web_processes,
    "web server": FaultTrial.kill_web_server,
    "database": FaultTrial.kill_database,
    "database process": FaultTrial.kill_database_process,
    "files' disk": lambda trial, kind: trial.fill("files", kind),
    "database's disk": lambda trial, kind: trial.fill("database", kind),
    "frozen machine": FaultTrial.freeze_machine,
    "S3 server": FaultTrial.stop_s3,
}


@contextmanager
def fault_trial(data, disks, seed, seaweed=None):
    """Afterwards, no process and no temporary file may be left."""
    with disks(data) as mounted, tempfile.TemporaryDirectory() as outbound:
        settings = LIGHT | {"CHARTSIFT_OUTBOUND": outbound} | (seaweed.settings if seaweed else {})
        with running_server(data, env=settings) as server:
            (trial := FaultTrial(server, settings, seed, disks=mounted, seaweed=seaweed)).warm_up()
            yield trial
        wait_for(lambda: not processes_of(data))
        assert list((data / "cache/scratch").iterdir()) == []
