"""Fits each classifier's feature space on a stable random sample of the pool."""

from django.db.models import QuerySet

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.items import TextLoader, load_items
from chartsift.apps.models.learners import POOL_SAMPLE_SIZE
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, TimeSlice, prepare_features
from chartsift.apps.models.online.revisions import publish_changes
from chartsift.jobs.queue import Continue
from chartsift.ml.protocol import CachingLearner

SAMPLE_GROWTH = 1.5
LOAD_SIZE = 100


def fit_on_pool_sample(cache: ModelCache, timer: TimeSlice) -> None:
    """Does one slice of the work and raises `Continue`, or returns if none is left."""
    for online in filter(_needs_pool, cache.online_models):
        if not online.sample_left:
            # Meanwhile, those who are labelling already get suggestions.
            schedule.enqueue_job(schedule.RESCORE, cache.project_id)
            pool = _pool(online)
            online.sample = list(pool.order_by("overlap_draw").values_list("pk", flat=True)[:POOL_SAMPLE_SIZE])
            online.sample_left, online.pool_size = list(online.sample), pool.count()
        some = online.sample_left[:LOAD_SIZE]
        del online.sample_left[: prepare_features([online], TextLoader(cache.project_id, some), some, timer)]
        if not online.sample_left and online.learner:
            items = load_items(cache.project_id, online.sample, online.scope.section)
            with online.catching_errors():
                online.fit(items)
            online.has_changed = False
            publish_changes(cache, retrained=[online])
            schedule.enqueue_job(schedule.RESCORE, cache.project_id)
        raise Continue


def _pool(online: OnlineModel) -> QuerySet[Subject]:
    subjects = online.scope.subjects().filter(is_audit=False)
    return subjects.exclude(state__in=[Subject.State.EXCLUDED, Subject.State.SUPERSEDED])


def _needs_pool(online: OnlineModel) -> bool:
    if not isinstance(online.learner, CachingLearner):
        return False
    return bool(online.sample_left) or _pool(online).count() > SAMPLE_GROWTH * online.pool_size
