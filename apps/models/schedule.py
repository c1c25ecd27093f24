"""Queues the models' jobs. A job that is already waiting is not queued again, so requests are debounced."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Least, Now
from django.utils import timezone

from chartsift.apps.annotation.facts import lock_subjects
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject
from chartsift.apps.documents.signals import FEW_DOCUMENTS
from chartsift.compiled_queries import compiled
from chartsift.jobs.models import Job, State
from chartsift.jobs.queue import Priority, enqueue

# These names are stored in jobs, and shown by the API.
LEARN, RESCORE, SCORE_NEW, SCORE_ALL, SAVE_VERSIONS = (
    f"models.{name}" for name in ("learn", "rescore", "greet", "sweep", "freeze")
)
EVALUATE, COMPARE, WITHDRAW = (f"models.{name}" for name in ("study", "compare", "withdraw"))
TRAIN, PREDICT = (f"models.{name}" for name in ("train", "forecast"))
LLM_JOBS = LLM_TRY, LLM_FIT, LLM_PREDICT = "models.llm_try", "models.llm_fit", "models.llm_predict"
SCORE_SHARE = "models.score_share"
PRIORITIES = {
    LEARN: Priority.URGENT,
    RESCORE: Priority.HIGH,
    SCORE_NEW: Priority.URGENT,
    SCORE_ALL: Priority.LOW,
    SCORE_SHARE: Priority.LOW,
    SAVE_VERSIONS: Priority.NORMAL,
    EVALUATE: Priority.HIGH,
    COMPARE: Priority.NORMAL,
    WITHDRAW: Priority.URGENT,
    TRAIN: Priority.LOW,
    PREDICT: Priority.NORMAL,
    LLM_TRY: Priority.HIGH,
    LLM_FIT: Priority.NORMAL,
    LLM_PREDICT: Priority.LOW,
}
REPLY_SECONDS = 0.06
MAX_WAIT = timedelta(seconds=5)
MAX_EVALUATION_DELAY = timedelta(minutes=5)


def enqueue_job(kind: str, project_id: int, *, delay: float = 0, **payload: Any) -> Job | None:
    key = f"{kind}:{project_id}"
    if kind in LLM_JOBS:  # Calls may go on for days, so one question's do not hold up another's.
        key += f":{payload['model' if kind == LLM_TRY else 'training']}"
    return enqueue(kind, project_id=project_id, key=key, payload=payload, priority=PRIORITIES[kind], delay=delay)


def after_answers(project_id: int, **_: Any) -> None:
    """One statement in the answer's transaction. The worker finds out for itself what changed."""
    enqueue_job(LEARN, project_id)


def after_new_subjects(project_id: int, document_ids: Sequence[int], **_: Any) -> None:
    if form_of(project_id).live():
        if len(document_ids) <= FEW_DOCUMENTS:
            unscored = Subject.objects.filter(document__in=document_ids, scored_revision=0, triage_revision=0)
            unscored.update(scored_revision=-1, triage_revision=-1)  # first in the backlog
        enqueue_job(SCORE_NEW, project_id)


def after_new_text(project_id: int, document_ids: Sequence[int], **_: Any) -> None:
    # Always a new number, so that a worker that has scored the old text notices, and discards its result.
    unscored = {column: Least(column, 0) - 1 for column in ("scored_revision", "triage_revision")}
    locked = lock_subjects(Subject.objects.filter(document__in=document_ids).values_list("pk", flat=True))
    Subject.objects.filter(pk__in=[subject.pk for subject in locked]).update(**unscored)
    if form_of(project_id).live():
        enqueue_job(SCORE_NEW, project_id)
        enqueue_job(LEARN, project_id)


def refresh_all(project_id: int, **_: Any) -> None:
    """Refit, and rescore the pool with the models that have changed."""
    if form_of(project_id).live():
        enqueue_job(LEARN, project_id)
        enqueue_job(SCORE_ALL, project_id, delay=1)


def evaluation_delay(project_id: int) -> float:
    """Seconds until the next evaluation, so that evaluating takes a quarter of a core at most while people label."""
    last = Job.objects.filter(project=project_id, kind=EVALUATE, started_at__isnull=False).order_by("started_at").last()
    if not last or not last.started_at:
        return 0
    now = timezone.now()
    ended = last.finished_at or now
    return max((ended + min(3 * (ended - last.started_at), MAX_EVALUATION_DELAY) - now).total_seconds(), 0)


def is_updating(project_id: int) -> bool:
    """Whether answers have yet to reach the stored counts, versions and evaluations."""
    jobs = Job.objects.filter(project=project_id, kind__in=[LEARN, SAVE_VERSIONS, EVALUATE])
    # Where documents keep arriving, an evaluation for them is always waiting.
    jobs = jobs.exclude(payload__has_key="for_new_documents")
    return jobs.filter(state__in=[State.WAITING, State.RUNNING]).exists()


def wait_for_reply(job: Job) -> None:
    """The request that queued the job is still preparing the next item. On a small server, learning would slow it."""
    age = (timezone.now() - job.created_at).total_seconds()
    if 0 <= age < REPLY_SECONDS:
        time.sleep(REPLY_SECONDS - age)


def has_answers_since(job: Job) -> bool:
    """Whether learning was queued after this job was claimed. One that waited before could not be claimed."""
    return bool(_learning_queued_since(job.claimed_at))


@compiled
def _learning_queued_since(moment: datetime | None) -> QuerySet[Job, int]:
    waiting = Job.objects.filter(cluster="learn", state=State.WAITING, priority=PRIORITIES[LEARN], kind=LEARN)
    return waiting.filter(created_at__gt=moment).values_list("pk", flat=True)[:1]


def has_new_documents() -> bool:
    """Whether any project's new documents wait for their first suggestions."""
    return Job.objects.filter(cluster="learn", state=State.WAITING, kind=SCORE_NEW).exists()


def boost_overdue_job() -> None:
    """The background job that has waited longest gets a slice before the next answer, so that none is starved.

    Only one, since several slices in a row would keep that answer waiting for over a second.
    """
    waiting = Job.objects.filter(cluster="learn", state=State.WAITING, kind__in=PRIORITIES)
    overdue = waiting.filter(priority__lt=Priority.URGENT, run_after__lt=Now() - MAX_WAIT)
    Job.objects.filter(pk__in=overdue.order_by("run_after").values("pk")[:1]).update(priority=Priority.URGENT)


def reset_priority(job: Job) -> None:
    """Undo `boost_overdue_job`."""
    if job.priority != PRIORITIES[job.kind]:
        Job.objects.filter(pk=job.pk).update(priority=PRIORITIES[job.kind])
