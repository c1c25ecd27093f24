"""Lets idle `read` workers, on any machine, share a long backlog. They load snapshots of the online learners."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from django.db import transaction

from chartsift.apps.models import schedule
from chartsift.apps.models.learners import archived, load_archive
from chartsift.apps.models.models import Snapshot
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, TimeSlice, evict, get_model_cache
from chartsift.apps.models.online.prediction import score_backlog
from chartsift.apps.models.online.revisions import setup_digests
from chartsift.apps.models.scopes import lock_model
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue, enqueue

WORTH_SECONDS = 30
"""A shorter backlog is done before other workers have loaded the models."""
SLICE_SECONDS = 0.8
SLICES = 12
LABELLING_DELAY_SECONDS = 30
"""While people label, other workers help for a third of the time."""


class SnapshotModel(OnlineModel):
    """Predicts as the online learner did when its snapshot was saved, and never trains."""

    revision = 0
    pauses_in_long_texts = False  # A long text fills its worker's memory, which is then replaced and would start over.

    @property
    def is_impaired(self) -> bool:
        """This machine may lack a network that the `learn` worker has."""
        return bool(set(getattr(self.learner, "notices", ())) - set(self.model.notices))

    def load_snapshot(self) -> bool:
        if self.revision != self.model.revision:
            snapshot = Snapshot.objects.filter(model=self.model, revision=self.model.revision).first()
            if not snapshot:
                return False
            self.learner = load_archive(self.scope, io.BytesIO(snapshot.archive))
            self.revision, self.is_ready = snapshot.revision, True
        return self.is_ready

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
        """A failure here leaves the batch to the `learn` worker, which records its own failures."""
        yield


def helper_count(cache: ModelCache) -> int:
    """One `read` worker stays free for new documents. A model that has failed has no snapshot."""
    has_failed = any(online.has_failed for online in cache.online_models)
    return 0 if has_failed else max(workers_by_cluster()["read"] - 1, 0)


def ask_for_help(cache: ModelCache) -> bool:
    """Save the snapshots and queue the jobs. Returns False if more snapshots are left for another slice."""
    helpers, timer = helper_count(cache), TimeSlice()
    if not helpers:
        return True
    saved = set(Snapshot.objects.filter(model__question__project=cache.project_id).values_list("model", "revision"))
    for count, online in enumerate(o for o in cache.online_models if (o.model.pk, o.model.revision) not in saved):
        if count and timer.is_over:
            return False
        _save_snapshot(online)
    kind, delay = schedule.SCORE_SHARE, LABELLING_DELAY_SECONDS * cache.is_labelling
    for number in range(helpers):
        key = f"{kind}:{cache.project_id}:{number}"
        enqueue(kind, project_id=cache.project_id, key=key, priority=schedule.PRIORITIES[kind], delay=delay)
    return True


def score_share(job: Job, project_id: int) -> None:
    """It ends after a few slices, or once a model has changed. The `learn` worker asks again while it needs help."""
    cache, timer = get_model_cache(project_id, SnapshotModel), TimeSlice(SLICE_SECONDS)
    is_current = all(
        setup == online.model.setup_digest and cast(SnapshotModel, online).load_snapshot()
        for online, setup in setup_digests(cache).items()
    )
    if not (is_current and (score_backlog(cache, timer, is_triage=True) or score_backlog(cache, timer))):
        evict(project_id, SnapshotModel)
    elif (slices := job.payload.get("slices", 0) + 1) < SLICES:
        job.checkpoint({"slices": slices})
        raise Continue


def delete_snapshots(project_id: int) -> None:
    Snapshot.objects.filter(model__question__project=project_id).delete()


def _save_snapshot(online: OnlineModel) -> None:
    assert online.learner
    with archived(online.learner) as archive, transaction.atomic():
        if lock_model(online.model.pk).erasures == online.model.erasures:
            Snapshot(model=online.model, revision=online.model.revision, archive=archive.read_bytes()).save()
