"""The jobs that follow an answer: refit, rescore what people are about to see, and queue the slower work."""

import time
from datetime import timedelta

from django.db.models import QuerySet

from chartsift.apps.annotation.models import Answer, Assignment, Batch, Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.learners import is_transient, needs_new_version, save_version
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, TimeSlice, get_model_cache, warm_up
from chartsift.apps.models.online.prediction import BatchScorer
from chartsift.apps.models.online.revisions import publish_changes
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT

CANDIDATES = 300
CANDIDATE_SECONDS = 1.0
SCORE_ALL_DELAY_SECONDS = 3
SAVE_DELAY_SECONDS = 8
LONG_FIT_SECONDS = 1.0
"""Longer than a form's models take to learn one answer."""
LATEST_ANSWERS = 500
ANSWER_TIME = timedelta(seconds=1)
"""How long before its job an answer may have been written."""


def learn(job: Job, project_id: int) -> None:
    schedule.wait_for_reply(job)
    schedule.boost_overdue_job()
    cache, timer = get_model_cache(project_id), TimeSlice()
    # A long form takes a while to refit, and a suggestion that was accepted is the least likely to change.
    if "done" not in job.payload and (corrected := _corrected(cache, job)):
        _catch_up(job, corrected, timer)
        _rescore_held(cache, corrected)
    _catch_up(job, cache.online_models, timer)
    if changed := [online for online in cache.online_models if online.has_changed]:
        _rescore_held(cache, cache.online_models)
        for online in changed:
            online.has_changed = False
        schedule.enqueue_job(schedule.RESCORE, project_id)
        schedule.enqueue_job(schedule.SCORE_ALL, project_id, delay=SCORE_ALL_DELAY_SECONDS)
    elif cache.online_models:
        # An item that was held, excluded or disputed has missed the passes since.
        schedule.enqueue_job(schedule.SCORE_ALL, project_id, backlog_only=True)
    if cache.online_models:
        schedule.enqueue_job(schedule.SAVE_VERSIONS, project_id, delay=SAVE_DELAY_SECONDS)


def rescore(job: Job, project_id: int) -> None:
    """Rescore the subjects in the payload, or else the head of the queue for up to `CANDIDATE_SECONDS`."""
    cache, timer = get_model_cache(project_id), TimeSlice(background_job=job)
    warm_up(cache.online_models, timer)
    publish_changes(cache)
    if left := job.payload.get("subjects"):
        forced = [online for online in cache.online_models if job.payload.get("model") in (None, online.model.pk)]
        scorer = BatchScorer(cache, left[: cache.batch_size], forced=forced)
    else:
        left = job.payload.get("candidates") or _head_of_queue(project_id)
        forced = _unpublished(cache.online_models)
        scorer = BatchScorer(cache, left[: cache.batch_size], forced=forced, skips_long_texts=True)
    left = left[scorer.run(timer) :]
    spent = job.payload.get("spent", 0) + timer.spent
    if left and "subjects" in job.payload:
        job.checkpoint({"subjects": left})
    elif left and spent < CANDIDATE_SECONDS:
        job.checkpoint({"candidates": left, "spent": spent})
    else:
        return
    raise Continue


def save_versions(job: Job, project_id: int) -> None:
    """Save a version of each learner that has changed enough, one in a slice. The payload may force one."""
    cache, timer = get_model_cache(project_id), TimeSlice()
    done = job.payload.get("done", [])
    for online in cache.online_models:
        if online.model.pk in done:
            continue
        if not online.catch_up(timer):
            raise Continue
        done = [*done, online.model.pk]
        if online.learner and _is_due(online, is_asked=job.payload.get("model") == online.model.pk):
            try:
                save_version(
                    online.scope, online.model, online.learner, online.spec.name, list(online.labelled.values())
                )
            except Exception as error:
                if is_transient(error):
                    raise
                # The other questions' versions must still be saved, and the goals checked.
                online.record_failure(error)
            job.checkpoint({"done": done})
            raise Continue
    if any(online.has_changed for online in cache.online_models):
        schedule.enqueue_job(schedule.LEARN, project_id)
    if any(online.model.last_number for online in cache.online_models):
        delay = 0 if "model" in job.payload else schedule.evaluation_delay(project_id)
        schedule.enqueue_job(schedule.EVALUATE, project_id, delay=delay)


def _catch_up(job: Job, models: list[OnlineModel], timer: TimeSlice) -> None:
    """After a restart, an import of labels or a long text there is much to learn, so new documents go in between.

    The job goes on with the models that are left, or it might never reach the last. Later answers have their own job.
    """
    done = set(job.payload.get("done", []))
    for online in models:
        if not online.is_ready or online.model.pk not in done:
            if is_current := online.catch_up(timer):
                done.add(online.model.pk)
            if not is_current or (online.is_ready and timer.spent > LONG_FIT_SECONDS and schedule.has_new_documents()):
                job.checkpoint({"done": sorted(done)})
                raise Continue


def _corrected(cache: ModelCache, job: Job) -> list[OnlineModel]:
    """The models whose suggestion was just turned down, if that is worth a step of its own."""
    latest = Answer.objects.order_by("-pk").values("pk")[:LATEST_ANSWERS]
    answers = Answer.objects.filter(pk__in=latest, created_at__gt=job.created_at - ANSWER_TIME, took_suggestion=False)
    unsure_and_unstated = {"values": [], "suggestion_shown__isnull": False, "suggestion_shown__values": []}
    questions = set(answers.exclude(**unsure_and_unstated).values_list("question", flat=True))
    models = cache.online_models
    corrected = [online for online in models if any(one.pk in questions for one in online.scope.questions)]
    return corrected if 2 * len(corrected) <= len(models) and all(online.is_ready for online in models) else []


def _rescore_held(cache: ModelCache, models: list[OnlineModel]) -> None:
    publish_changes(cache)
    # Looked up after learning, since whoever answered has taken their next item by then.
    leases = Assignment.objects.filter(project=cache.project_id, state=Assignment.State.LEASED, subject__is_audit=False)
    if held := list(leases.values_list("subject", flat=True)):
        cache.answered_at = time.monotonic()
        BatchScorer(cache, held, forced=_unpublished(models), skips_long_texts=True).run()


def _unpublished(models: list[OnlineModel]) -> list[OnlineModel]:
    """The models that have learned more since their revision."""
    return [online for online in models if online.training_digest != online.model.training_digest]


def _is_due(online: OnlineModel, *, is_asked: bool) -> bool:
    last = online.model.versions.filter(learner__startswith=DEFAULT).defer("evaluation").order_by("number").last()
    return needs_new_version(last, online.scope, online.spec.name, online.labelled.values(), is_asked=is_asked)


def _head_of_queue(project_id: int) -> list[int]:
    """Each batch has a head of its own."""
    subjects: QuerySet[Subject] = Subject.objects.filter(project=project_id, is_audit=False, open_slots__gt=0)
    subjects = subjects.order_by("batch", "-is_started", "-priority", "pk")
    batches = [*Batch.objects.filter(project=project_id).values_list("pk", flat=True), None]
    each = CANDIDATES // len(batches) + 1
    return [pk for batch in batches for pk in subjects.filter(batch=batch).values_list("pk", flat=True)[:each]]
