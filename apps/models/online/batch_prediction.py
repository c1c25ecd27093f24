"""Works through the backlog of suggestions in short slices. The questions that triage rules depend on go first."""

import time

from chartsift.apps.models import schedule
from chartsift.apps.models.backlog import Backlog
from chartsift.apps.models.online import parallel_prediction
from chartsift.apps.models.online.model_cache import SLICE_SECONDS, ModelCache, TimeSlice, get_model_cache, warm_up
from chartsift.apps.models.online.pool_sample import fit_on_pool_sample
from chartsift.apps.models.online.prediction import score_backlog
from chartsift.apps.models.online.revisions import publish_changes, triage_models
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue

QUIET_SLICE_SECONDS = 0.8
"""While nobody labels in the project, few answers interrupt a slice, so a longer one wastes little."""
RECOUNT_SECONDS = 3
BACK_OFF_FACTOR, BACK_OFF_SECONDS = 2, 20
"""While answers keep coming, passes over the pool take about a third of the time."""
EVALUATION_DELAY_SECONDS = 300
"""Time for the rest of an upload to arrive, so that a goal's test is not spent on its first few documents."""


def score_new(job: Job, project_id: int) -> None:
    """One slice for the newest documents, ahead of all other work. The rest is left to `score_pool`."""
    cache = get_model_cache(project_id)
    if not cache.online_models:
        return
    timer = _time_slice(cache, job)
    if not _score_for_triage(cache, timer):
        warm_up(cache.online_models, timer)
        publish_changes(cache)
        _score(cache, timer)
    schedule.enqueue_job(schedule.SCORE_ALL, project_id, backlog_only=True)
    if any(online.model.last_number for online in cache.online_models):
        # Nobody may be labelling any more, yet new documents can drift, or give a goal something to accept.
        schedule.enqueue_job(schedule.EVALUATE, project_id, delay=EVALUATION_DELAY_SECONDS, for_new_documents=True)


def score_pool(job: Job, project_id: int) -> None:
    """Score the backlog. Unless the payload says `backlog_only`, first add to it the models that were retrained."""
    cache = get_model_cache(project_id)
    if not cache.online_models:
        return
    timer = _time_slice(cache, job)
    if _score_for_triage(cache, timer):
        raise Continue
    warm_up(cache.online_models, timer)
    if "started" not in job.payload:
        fit_on_pool_sample(cache, timer)
        is_full_pass = not job.payload.get("backlog_only") and not _backs_off(cache)
        publish_changes(cache, retrained=cache.online_models if is_full_pass else ())
        job.checkpoint({"started": time.time(), "counted": 0, "backlog_only": not is_full_pass})
        raise Continue
    publish_changes(cache)
    scored = _score(cache, timer)
    backlog = Backlog.of(project_id, (online.model for online in cache.online_models)).subjects()
    if not backlog.exists():
        cache.delegated.clear()
        parallel_prediction.delete_snapshots(project_id)
        if not job.payload["backlog_only"]:
            cache.next_pass_at = time.time() + BACK_OFF_FACTOR * (time.time() - job.payload["started"])
        return
    if (scored or cache.delegated) and time.time() - job.payload["counted"] > RECOUNT_SECONDS:
        left = backlog.count()
        total = max(job.total, job.done + left)
        job.report(done=total - left, total=total)
        still_delegated = backlog.filter(pk__in=cache.delegated).values_list("pk", flat=True)
        cache.delegated = {pk: cache.delegated[pk] for pk in still_delegated}
        is_short = not cache.delegated and left * timer.spent < parallel_prediction.WORTH_SECONDS * max(scored, 1)
        if is_short or parallel_prediction.ask_for_help(cache):
            job.checkpoint({"counted": time.time()})
    # With nothing scored, what is left is locked by people or by other workers.
    raise Continue(after=0 if scored else SLICE_SECONDS)


def _score(cache: ModelCache, timer: TimeSlice) -> int:
    """A long text would hold up urgent reports and answers for seconds, so other workers take it."""
    return score_backlog(cache, timer, delegates=parallel_prediction.helper_count(cache) > 0)


def _backs_off(cache: ModelCache) -> bool:
    """Postpones the pass while people label and the last one is recent."""
    is_early = cache.is_labelling and cache.next_pass_at - time.time() > BACK_OFF_SECONDS
    if is_early:
        schedule.enqueue_job(schedule.SCORE_ALL, cache.project_id, delay=BACK_OFF_SECONDS)
    return is_early


def _time_slice(cache: ModelCache, job: Job) -> TimeSlice:
    return TimeSlice(SLICE_SECONDS if cache.is_labelling else QUIET_SLICE_SECONDS, job)


def _score_for_triage(cache: ModelCache, timer: TimeSlice) -> int:
    """This waits neither for the other models nor for the pool's sample."""
    if not (models := triage_models(cache)):
        return 0
    warm_up(models, timer)
    publish_changes(cache)
    return score_backlog(cache, timer, is_triage=True)
