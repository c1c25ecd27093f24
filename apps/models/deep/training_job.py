"""The job that trains a network, and saves two versions: the network alone, and its ensemble with the default."""

import math
import time
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.functions import Now

from chartsift.apps.annotation.facts import INACTIVE_STATES
from chartsift.apps.models import schedule
from chartsift.apps.models.deep.batch_prediction import scope_of, store_predictions
from chartsift.apps.models.deep.checkpoints import CheckpointStore
from chartsift.apps.models.deep.job_runner import DeepJobTimer
from chartsift.apps.models.deep.trainings import drop_checkpoints
from chartsift.apps.models.items import load_items
from chartsift.apps.models.learners import (
    MAX_FIELD_EXAMPLES,
    MENTIONS,
    POOL_SAMPLE_SIZE,
    LearnerSpec,
    spec_for,
    store_learner,
)
from chartsift.apps.models.models import QuestionModel, Training
from chartsift.apps.models.scopes import ModelScope, lock_model
from chartsift.apps.models.training_examples import LabelledSubject, evaluation_subjects, load_training_set
from chartsift.apps.models.versions import add_version
from chartsift.configuration import setting
from chartsift.errors import UserError
from chartsift.jobs.models import Cancelled, Job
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
    if training.model.trainings.filter(number__gt=training.number).exists():
        raise UserError("A newer training has taken its place.")
    scope, model = scope_of(training)
    timer, labelled = DeepJobTimer(job), _training_snapshot(job, scope, model, training)
    pool = _pool(scope, POOL_SAMPLE_SIZE if training.architecture == TRANSFORMER else POOL_FOR_VECTORS)
    spec = spec_for(scope, MENTIONS if scope.reads_mentions(model) else DEFAULT)
    # Vector files have paths relative to this folder, so that a checkpoint is recognised on any machine.
    with TemporaryDirectory() as folder, chdir(folder):
        deep = _fit(timer, training, CheckpointStore(job, training, Path(folder)), spec, labelled, pool)
    base, weights = _fit_base_learner(
        scope, spec, deep, [subject.example for subject in labelled], pool[:POOL_SAMPLE_SIZE]
    )
    _save(job, scope, training, {"": deep, f"+{DEFAULT}": base}, weights, labelled)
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
    examples = examples if scope.is_choice and spec.name == DEFAULT else examples[-MAX_FIELD_EXAMPLES:]
    base = spec.build(scope.project_id)
    weights = fit_weights_on_held_out(base, deep, examples, pool)
    base.fit(examples, pool)
    return base, weights


def _save(
    job: Job,
    scope: ModelScope,
    training: Training,
    parts: dict[str, Learner],
    weights: EnsembleWeights,
    labelled: Sequence[LabelledSubject],
) -> None:
    stored = {suffix: store_learner(scope, learner) for suffix, learner in parts.items()}
    try:
        with transaction.atomic():
            lock_model(training.model_id)
            # An erasure cancels the job under the same lock.
            job.report()
            for suffix, columns in stored.items():
                add_version(scope, training.architecture + suffix, labelled, training=training, **columns)
            this = Training.objects.filter(pk=training.pk)
            this.update(trained_at=Now(), ensemble_weights=weights.to_json())
            drop_checkpoints(this)
            # In case this process dies before it has predicted the evaluation sample.
            schedule.enqueue_job(schedule.EVALUATE, scope.project_id)
    except Cancelled:
        for columns in stored.values():
            default_storage.delete(columns["file"])
        raise


def _training_snapshot(job: Job, scope: ModelScope, model: QuestionModel, training: Training) -> list[LabelledSubject]:
    """The examples as of the training's start, so that a corrected answer does not invalidate a checkpoint.

    If the question or a text has changed, a new snapshot is taken.
    """
    if training.snapshot and training.meaning == scope.meaning:
        ids = [row["subject_id"] for row in training.snapshot]
        items = {item.id: item for item in load_items(scope.project_id, ids, scope.section)}
        if all(row["item"] in items for row in training.snapshot):
            return [_from_row(row, items[row["item"]]) for row in training.snapshot]
    labelled = load_training_set(scope, model.learns_from_id)
    with transaction.atomic():
        job.report()
        columns = {"snapshot": list(map(_to_row, labelled)), "answers": len(labelled), "meaning": scope.meaning}
        Training.objects.filter(pk=training.pk).update(**columns, progress={})
    return labelled


def _to_row(subject: LabelledSubject) -> dict[str, Any]:
    example = subject.example
    return vars(subject) | {
        "example": (example.values, example.spans, example.weight),
        "item": example.item.id,
        "group": example.item.group,
    }


def _from_row(row: dict[str, Any], item: Item) -> LabelledSubject:
    values, spans, weight = row["example"]
    example = Example(replace(item, group=row["group"]), tuple(values), tuple(map(tuple, spans)), weight)
    return LabelledSubject(row["subject_id"], example, tuple(row["answer_ids"]), row["fact_id"], row["is_borrowed"])


def _pool(scope: ModelScope, count: int) -> list[Item]:
    subjects = scope.subjects().filter(is_audit=False).exclude(state__in=INACTIVE_STATES).order_by("overlap_draw")
    return load_items(scope.project_id, subjects.values_list("pk", flat=True)[:count], scope.section)
