import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from chartsift.errors import UserError
from chartsift.jobs import worker
from chartsift.jobs.kinds import KINDS, Continue, job_kind
from chartsift.jobs.leases import recover_abandoned, release
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Priority, cancel, enqueue, enqueue_many, retry
from chartsift.jobs.worker import drain

pytestmark = pytest.mark.django_db
committed = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def handle():
    """`handle(function)` makes it the handler of the kind `test`."""

    def handle(function, **hooks):
        job_kind("test", cluster="read", label="Testing", **hooks)(function)

    handle(lambda job: None)
    yield handle
    del KINDS["test"]


def ask(**options):
    return enqueue("test", project_id=None, **options)


def claim(name="one"):
    return worker.claim(name, ["read"])


def elsewhere(function):
    """Run on another connection, which fails rather than wait for a lock."""

    def run():
        try:
            connection.cursor().execute("SET lock_timeout = '5s'")
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def test_the_most_urgent_job_runs_first_then_the_oldest(handle):
    order = []
    handle(lambda job: order.append(job.payload["name"]))
    ask(payload={"name": "late"}, priority=Priority.URGENT, delay=600)
    for name, priority in [("low", Priority.LOW), ("a", Priority.NORMAL), ("b", Priority.NORMAL), ("high", 10)]:
        ask(payload={"name": name}, priority=priority)
    assert drain() == 5
    assert order == ["high", "a", "b", "low", "late"]


def test_a_job_is_rolled_back_with_the_transaction_that_enqueued_it():
    with rolled_back():
        ask()
    assert drain() == 0


def test_a_key_debounces_and_keeps_the_earliest_time_and_highest_priority():
    assert ask(key="k", delay=600, priority=Priority.LOW)
    assert claim() is None
    assert ask(key="k", priority=Priority.HIGH) is None
    assert ask(key="k", delay=600) is None
    assert claim().priority == Priority.HIGH
    assert Job.objects.count() == 1


def test_a_key_never_drops_a_different_payload():
    ask(key="k", payload={"id": 1})
    ask(key="k", payload={"id": 2})
    assert drain() == 2


def test_a_key_is_held_from_the_first_slice_to_the_last():
    first = ask(key="k")
    held = claim()
    second = ask(key="k", priority=Priority.URGENT)
    assert claim("two") is None
    release(held, "waiting")
    held = claim()
    assert held == first
    cancel(Job.objects.filter(pk=held.pk))
    assert claim("two") is None
    release(held, "waiting")
    assert claim("two") == second


@committed
def test_a_job_does_not_start_before_a_merged_duplicate_commits():
    job = ask(key="k")
    with transaction.atomic():
        assert ask(key="k") is None
        assert elsewhere(claim) is None
    assert claim() == job


@committed
def test_work_asked_for_during_a_job_gets_a_run_of_its_own():
    with transaction.atomic():
        mine = ask(key="k")
        elsewhere(lambda: (ask(key="k"), drain()))
    assert claim() == mine


@committed
def test_fifty_open_transactions_ask_for_one_key_without_waiting_and_one_run_serves_them():
    ask(key="a"), ask(key="b")
    everyone_has_asked = threading.Barrier(50, timeout=60)

    @transaction.atomic
    def answer(keys):
        for key in keys:
            ask(key=key)
        everyone_has_asked.wait()

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda keys: elsewhere(lambda: answer(keys)), ["ab", "ba"] * 25))
    assert drain() == 2


@committed
def test_racing_workers_run_each_job_once_and_one_of_a_key_at_a_time(handle):
    runs, keys = [], {name: threading.Lock() for name in "abc"}

    def exclusive(job):
        assert keys[job.key].acquire(blocking=False)
        job.report(done=1)
        runs.append(job.payload["n"])
        keys[job.key].release()

    handle(exclusive)
    for number in range(60):
        ask(key="abc"[number % 3], payload={"n": number})
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(elsewhere, [drain] * 6))
    assert sorted(runs) == list(range(60))


def test_a_job_goes_on_from_its_checkpoint_after_more_urgent_work(handle):
    seen = []

    def slices(job):
        seen.append(at := job.payload["at"])
        if at == 0:
            ask(payload={"at": 99}, priority=Priority.HIGH)
        if at < 5:
            job.checkpoint({"at": at + 1})
            raise Continue

    handle(slices)
    job = ask(payload={"upload": 7, "at": 0})
    drain()
    job.refresh_from_db()
    assert seen == [0, 99, 1, 2, 3, 4, 5]
    assert (job.state, job.payload) == ("done", {"upload": 7, "at": 5})


def test_a_checkpoint_is_rolled_back_with_the_work_it_marks(handle):
    def stumbles(job):
        with rolled_back():
            job.checkpoint({"at": 1})
        raise UserError("No.")

    handle(stumbles)
    ask()
    drain()
    assert Job.objects.get().payload == {}


def test_a_users_error_fails_the_job_at_once_with_its_message(handle):
    told = []

    def refuses(job):
        raise UserError("The file is locked.")

    handle(refuses, on_failure=lambda job: told.append((job.state, job.error)))
    ask()
    assert drain() == 1
    assert told == [("failed", "The file is locked.")]


def test_another_error_is_tried_three_times_and_its_text_is_kept_nowhere(handle, caplog, settings):
    from chartsift.web.logs import PrivateFormatter

    def breaks(job):
        raise ValueError(" ".join(["Jane", "Roe"]))

    caplog.handler.setFormatter(PrivateFormatter())
    handle(breaks, on_failure=breaks)
    ask()
    assert drain(raise_errors=False) == 3
    job = Job.objects.get()
    assert (job.state, job.attempts) == ("failed", 3)
    assert "ValueError" in job.error
    assert "in breaks" in caplog.text
    assert "Jane Roe" not in job.error + caplog.text


def test_a_cancelled_job_stops_at_its_next_report_and_a_retry_resumes_it(handle):
    pages, events = [], []

    def reads(job):
        for page in range(job.payload.get("next", 0), 4):
            job.report(done=page, total=4)
            pages.append(page)
            job.checkpoint({"next": page + 1})
            if page == 1:
                cancel(Job.objects.filter(group="upload:1"))

    handle(reads, on_cancel=lambda job: events.append(job.state), on_retry=lambda job: events.append(job.state))
    ask(group="upload:1")
    drain()
    assert (pages, Job.objects.get().state) == ([0, 1], "cancelled")
    assert retry(Job.objects.filter(group="upload:1")) == 1
    drain()
    assert (pages, Job.objects.get().done, events) == ([0, 1, 2, 3], 4, ["cancelled", "waiting"])


def test_a_retry_straight_after_a_cancel_does_not_run_the_job_twice_at_once():
    ask()
    held = claim()
    cancel(Job.objects.filter(pk=held.pk)), retry(Job.objects.filter(pk=held.pk))
    assert claim("two") is None
    worker.run_job(held)
    assert Job.objects.get().state == "done"


def test_a_group_is_cancelled_alone_and_in_few_queries(django_assert_max_num_queries):
    other = ask(group="upload:2")
    with django_assert_max_num_queries(10):
        assert enqueue_many("test", project_id=None, payloads=({"n": n} for n in range(2500)), group="upload:1") == 2500
        assert cancel(Job.objects.filter(group="upload:1")) == 2500
    assert claim() == other


def test_a_worker_presumed_dead_cannot_overwrite_its_successor(handle):
    handle(lambda job: job.checkpoint({"by": job.worker}))
    ask()
    stale = claim("gone")
    recover_abandoned("read")
    successor = worker.claim("next", ["read"], ahead=timedelta(hours=1))
    worker.run_job(stale)
    assert Job.objects.values_list("state", "payload", "attempts").get() == ("running", {}, 1)
    worker.run_job(successor)
    assert Job.objects.values_list("state", "payload").get() == ("done", {"by": "next"})


def test_only_old_jobs_that_succeeded_are_deleted():
    for state, days in [("done", 8), ("done", 6), ("failed", 8)]:
        Job.objects.filter(pk=ask().pk).update(state=state, finished_at=timezone.now() - timedelta(days=days))
    worker.delete_old_jobs()
    assert sorted(Job.objects.values_list("state", flat=True)) == ["done", "failed"]


def test_one_job_is_claimed_even_if_the_planner_takes_the_table_for_empty():
    enqueue_many("test", project_id=None, payloads=[{}] * 200)
    Job.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE jobs_job")
    enqueue_many("test", project_id=None, payloads=[{}] * 3)
    assert drain() == 3


def test_a_job_that_waits_for_something_is_not_claimed_meanwhile(handle):
    def wait(job):
        raise Continue(after=60)

    handle(wait)
    job = ask()
    worker.run_job(claim())
    job.refresh_from_db()
    assert (job.state, claim()) == ("waiting", None)
    assert timedelta(seconds=55) < job.run_after - timezone.now() <= timedelta(seconds=60)
