"""After an answer: learn, rescore what people are about to see, and ask for the slower work."""

from django.db import DatabaseError
from django.db.models import QuerySet

from chartsift.apps.annotation.models import Assignment, Batch, Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.learners import needs_new_version, save_version
from chartsift.apps.models.online.model_cache import OnlineModel, TimeSlice, get_model_cache
from chartsift.apps.models.online.prediction import BatchScorer, score_batch
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

CANDIDATES = 300
CANDIDATE_SECONDS = 1.0
SCORE_ALL_DELAY_SECONDS = 3
SCORE_ALL_INTERVAL_FACTOR = 3
"""While answers keep coming, sweeps take at most a third of the worker's time."""
SAVE_DELAY_SECONDS = 8
EVALUATED_PER_SECOND = 200
"""A study reads every training text, so a large project is studied less often."""


def learn(job: Job, project_id: int) -> None:
    schedule.boost_overdue_job()
    cache, turn = get_model_cache(project_id), TimeSlice()
    leases = Assignment.objects.filter(project=project_id, state=Assignment.State.LEASED, subject__is_audit=False)
    for online in cache.online_models:
        if not online.catch_up(turn):
            # Much to learn, as after a restart: other projects' answers get their turns meanwhile.
            raise Continue
    if any(online.has_news for online in cache.online_models):
        # Looked up after learning, since whoever answered has taken their next item by then.
        scoring = BatchScorer(project_id, list(leases.values_list("subject", flat=True)))
        for online in cache.online_models:
            scoring.score(online)
            online.has_news = False
        scoring.finish()
        schedule.enqueue_job(schedule.RESCORE, project_id)
        schedule.enqueue_job(
            schedule.SCORE_ALL,
            project_id,
            delay=max(SCORE_ALL_DELAY_SECONDS, SCORE_ALL_INTERVAL_FACTOR * cache.sweep_seconds),
        )
    if cache.online_models:
        schedule.enqueue_job(schedule.SAVE_VERSIONS, project_id, delay=SAVE_DELAY_SECONDS)


def rescore(job: Job, project_id: int) -> None:
    """The subjects named, or else the head of the queue for as long as is worth it."""
    cache, turn = get_model_cache(project_id), TimeSlice()
    if not cache.warm_up(turn):
        raise Continue
    left = job.payload.get("subjects") or job.payload.get("candidates") or _head_of_queue(project_id)
    left = left[score_batch(cache, left, turn) :]
    spent = job.payload.get("spent", 0) + turn.spent
    if left and "subjects" in job.payload:
        job.checkpoint({"subjects": left})
    elif left and spent < CANDIDATE_SECONDS:
        job.checkpoint({"candidates": left, "spent": spent})
    else:
        return
    raise Continue


def save_versions(job: Job, project_id: int) -> None:
    """Save a version of each learner that has moved on, one in a slice. The payload may name one to save at once."""
    cache, turn = get_model_cache(project_id), TimeSlice()
    done = job.payload.get("done", [])
    for online in cache.online_models:
        if online.model.pk in done:
            continue
        if not online.catch_up(turn):
            raise Continue
        done = [*done, online.model.pk]
        if online.learner and _is_due(online, is_asked=job.payload.get("model") == online.model.pk):
            try:
                save_version(
                    online.scope, online.model, online.learner, online.recipe.name, list(online.lessons.values())
                )
            except DatabaseError:
                raise
            except Exception as error:
                if outage_in(error):
                    raise
                # The other questions' versions, and the study that checks every goal, must still follow.
                online.note_fault(error)
            job.checkpoint({"done": done})
            raise Continue
    if any(online.has_news for online in cache.online_models):
        schedule.enqueue_job(schedule.LEARN, project_id)
    if any(online.model.last_number for online in cache.online_models):
        answers = max(len(online.lessons) for online in cache.online_models)
        schedule.enqueue_job(
            schedule.EVALUATE, project_id, delay=0 if "model" in job.payload else answers / EVALUATED_PER_SECOND
        )


def _is_due(online: OnlineModel, *, is_asked: bool) -> bool:
    last = online.model.versions.filter(learner__startswith=DEFAULT).defer("evaluation").order_by("number").last()
    return needs_new_version(last, online.scope, online.recipe.name, online.lessons.values(), is_asked=is_asked)


def _head_of_queue(project_id: int) -> list[int]:
    """Each batch has a head of its own."""
    seats: QuerySet[Subject] = Subject.objects.filter(project=project_id, is_audit=False, open_slots__gt=0)
    seats = seats.order_by("batch", "-is_started", "-priority", "pk")
    batches = [*Batch.objects.filter(project=project_id).values_list("pk", flat=True), None]
    each = CANDIDATES // len(batches) + 1
    return [pk for batch in batches for pk in seats.filter(batch=batch).values_list("pk", flat=True)[:each]]
