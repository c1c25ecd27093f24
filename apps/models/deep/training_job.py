"""The job that trains a network, and saves two versions: the network alone, and its ensemble with the default."""

import math
import time
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from chartsift.apps.annotation.facts import INACTIVE_STATES
from chartsift.apps.models import schedule
from chartsift.apps.models.deep.batch_prediction import scope_of, store_predictions
from chartsift.apps.models.deep.checkpoints import CheckpointStore
from chartsift.apps.models.deep.job_runner import DeepJobTimer
from chartsift.apps.models.deep.training_steps import save_training, training_snapshot
from chartsift.apps.models.deep.trainings import trainings_of
from chartsift.apps.models.items import load_items
from chartsift.apps.models.learners import (
    POOL_SAMPLE_SIZE,
    LearnerSpec,
    default_spec,
    kept_examples,
)
from chartsift.apps.models.models import Training
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.training_examples import LabelledSubject, evaluation_subjects
from chartsift.configuration import setting
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.neural.ensemble import EnsembleWeights
from chartsift.ml.neural.ensemble_learner import fit_weights_on_held_out
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.neural.settings import (
    TrainingCallbacks,
    TrainingCancelledError,
    TrainingProgress,
    TrainingSettings,
    describe_stage,
)
from chartsift.ml.protocol import Example, Item, Learner
from chartsift.ml.registry import DEFAULT, TRANSFORMER, make_learner

POOL_FOR_VECTORS = 20_000
STEPS = 1000
MIN_RUN_TO_STARTUP_RATIO = 5
"""A time slice lasts at least this many times its start-up time."""


def train(job: Job) -> None:
    training = Training.objects.get(pk=job.payload["training"])
    if training.trained_at:
        return
    if trainings_of(training.model).filter(number__gt=training.number).exists():
        raise UserError("A newer training has taken its place.")
    scope, model = scope_of(training)
    timer, labelled = DeepJobTimer(job), training_snapshot(job, scope, model, training)
    pool = _pool(scope, POOL_SAMPLE_SIZE if training.architecture == TRANSFORMER else POOL_FOR_VECTORS)
    spec = default_spec(scope, model)
    # Vector files have paths relative to this folder, so that a checkpoint is recognised on any machine.
    with TemporaryDirectory() as folder, chdir(folder):
        deep = _fit(timer, training, CheckpointStore(job, training, Path(folder)), spec, labelled, pool)
    base, weights = _fit_base_learner(
        scope, spec, deep, [subject.example for subject in labelled], pool[:POOL_SAMPLE_SIZE]
    )
    save_training(job, scope, training, {"": deep, f"+{DEFAULT}": base}, weights, labelled)
    store_predictions(job, scope, training, deep, list(evaluation_subjects(scope)))
    schedule.enqueue_job(schedule.EVALUATE, scope.project_id)


def _fit(
    timer: DeepJobTimer,
    training: Training,
    store: CheckpointStore,
    spec: LearnerSpec,
    labelled: Sequence[LabelledSubject],
    pool: Sequence[Item],
) -> DeepLearner:
    start_seconds: list[float] = []

    def show(progress: TrainingProgress) -> None:
        start_seconds[:] = start_seconds or [time.monotonic() - timer.started]
        timer.job.report(done=int(STEPS * progress.share), total=STEPS)
        Training.objects.filter(pk=training.pk).update(progress=_progress_json(progress))
        store.store()

    def show_stage(stage: str, share: float) -> None:
        timer.job.report()
        Training.objects.filter(pk=training.pk).update(progress={"stage": describe_stage(stage, share)})

    callbacks = TrainingCallbacks(
        progress=show,
        preparing=show_stage,
        cancelled=lambda: timer.is_over(MIN_RUN_TO_STARTUP_RATIO * sum(start_seconds)),
        checkpoints=store.checkpoints,
        checkpoint_seconds=setting("CHARTSIFT_CHECKPOINT_SECONDS"),
    )
    store.fetch()
    deep: Any = make_learner(
        training.architecture, spec.tasks[0], settings=TrainingSettings(**training.settings), callbacks=callbacks
    )
    if deep.per_token:
        deep.field = spec.settings[0]
    try:
        deep.fit([subject.example for subject in labelled], pool)
    except TrainingCancelledError:
        store.store(is_last=True)
        raise Continue from None
    if not deep.network:
        raise UserError("None of the answers can train a network. A field's value must appear in the text.")
    return cast(DeepLearner, deep)


def _progress_json(progress: TrainingProgress) -> dict[str, Any]:
    """JSON has no NaN, which a loss may be for a moment before the training is stopped for it."""
    return asdict(progress) | {"loss": progress.loss if math.isfinite(progress.loss) else None}


def _fit_base_learner(
    scope: ModelScope, spec: LearnerSpec, deep: DeepLearner, examples: Sequence[Example], pool: Sequence[Item]
) -> tuple[Learner, EnsembleWeights]:
    """The default learner, fitted as the `learn` worker would on these examples, and the ensemble's weights."""
    examples = kept_examples(scope, spec, examples)
    base = spec.build(scope.project_id)
    weights = fit_weights_on_held_out(base, deep, examples, pool)
    base.fit(examples, pool)
    return base, weights


def _pool(scope: ModelScope, count: int) -> list[Item]:
    subjects = scope.subjects().filter(is_audit=False).exclude(state__in=INACTIVE_STATES).order_by("overlap_draw")
    return load_items(scope.project_id, subjects.values_list("pk", flat=True)[:count], scope.section)
