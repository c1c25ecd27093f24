"""Scores the whole pool, in short slices that resume from a checkpoint."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from chartsift.apps.annotation.models import Subject, Suggestion
from chartsift.apps.models import schedule
from chartsift.apps.models.items import TextLoader, load_items
from chartsift.apps.models.learners import POOL_SAMPLE_SIZE
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, TimeSlice, get_model_cache
from chartsift.apps.models.online.prediction import MAX_BATCH_SIZE, score_batch
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.protocol import CachingLearner

SAMPLE_GROWTH = 1.5
WINDOW = 2000
EVALUATION_DELAY_SECONDS = 300
"""Time for the rest of an upload to arrive, so that a goal's test is not spent on its first few documents."""


def score_pool(job: Job, project_id: int) -> None:
    """Score every undecided subject. A `SCORE_NEW` job scores only those without a suggestion."""
    cache, timer = get_model_cache(project_id), TimeSlice()
    if not cache.online_models:
        return
    if not cache.warm_up(timer):
        raise Continue
    is_full_pass = job.kind == schedule.SCORE_ALL
    if "after" not in job.payload:
        _fit_on_pool_sample(cache, timer)
        job.report(total=_subjects(cache).count())
        job.checkpoint({"after": 0, "spent": 0})

    # A window of ids bounds the query, however few of them need scoring.
    ahead = _subjects(cache).filter(pk__gt=job.payload["after"]).order_by("pk")
    window = list(ahead.values_list("pk", flat=True)[:WINDOW])
    if not window:
        if is_full_pass:
            cache.full_pass_seconds = job.payload["spent"]
        elif any(online.model.last_number for online in cache.online_models):
            # Nobody may be labelling any more, yet new documents can drift, or give a goal something to accept.
            schedule.enqueue_job(schedule.EVALUATE, project_id, delay=EVALUATION_DELAY_SECONDS, for_new_documents=True)
        return
    wanted = _needing_scores(ahead.filter(pk__lte=window[-1]), is_full_pass)
    ids = list(wanted.values_list("pk", flat=True)[: MAX_BATCH_SIZE + 1])
    count = score_batch(cache, ids, timer) if ids else 0
    reached = ids[count - 1] if count < len(ids) else window[-1]
    job.checkpoint({"after": reached, "spent": job.payload["spent"] + timer.spent})
    job.report(done=job.done + window.index(reached) + 1)
    raise Continue


def _subjects(cache: ModelCache) -> QuerySet[Subject]:
    return Subject.objects.filter(
        project=cache.project_id, level__in={s.scope.question.level for s in cache.online_models}
    )


def _needing_scores(subjects: QuerySet[Subject], is_full_pass: bool) -> QuerySet[Subject]:
    suggested = Suggestion.objects.filter(subject=OuterRef("pk"))
    if not is_full_pass:
        return subjects.filter(~Exists(suggested), state=Subject.State.WAITING)
    accepted = Q(Exists(suggested.filter(is_accepted=True)), state=Subject.State.COMPLETE)
    return subjects.filter(Q(state=Subject.State.WAITING) | accepted)


def _pool(online: OnlineModel) -> QuerySet[Subject]:
    subjects = online.scope.subjects().filter(is_audit=False)
    return subjects.exclude(state__in=[Subject.State.EXCLUDED, Subject.State.SUPERSEDED])


def _needs_pool(online: OnlineModel) -> bool:
    if not isinstance(online.learner, CachingLearner):
        return False
    return bool(online.sample_left) or _pool(online).count() > SAMPLE_GROWTH * online.pool_size


def _fit_on_pool_sample(cache: ModelCache, timer: TimeSlice) -> None:
    """Fit each learner's feature space on a stable random sample, after computing its embeddings."""
    for online in cache.online_models:
        if not _needs_pool(online):
            continue
        if not online.sample_left:
            # Meanwhile, those who are labelling already get suggestions.
            schedule.enqueue_job(schedule.RESCORE, cache.project_id)
            pool = _pool(online)
            online.sample = list(pool.order_by("overlap_draw").values_list("pk", flat=True)[:POOL_SAMPLE_SIZE])
            online.sample_left, online.pool_size = list(online.sample), pool.count()
        some = online.sample_left[: MAX_BATCH_SIZE // 2]
        del online.sample_left[: cache.prepare(TextLoader(cache.project_id, some), some, timer)]
        if not online.sample_left and online.learner:
            items = load_items(cache.project_id, online.sample, online.scope.section)
            with online.catching_errors():
                online.fit(items)
            online.has_changed = False
            schedule.enqueue_job(schedule.RESCORE, cache.project_id)
            schedule.enqueue_job(schedule.SCORE_ALL, cache.project_id)
        raise Continue
