"""Trains a network, and saves it as two versions: alone, and joined to the default."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.functions import Now

from chartsift.apps.annotation.facts import INACTIVE_STATES
from chartsift.apps.annotation.models import Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.deep.batch_prediction import scope_of, store_predictions
from chartsift.apps.models.deep.checkpoints import CheckpointStore
from chartsift.apps.models.deep.job_runner import TimeSlice
from chartsift.apps.models.deep.trainings import drop_checkpoints
from chartsift.apps.models.items import SubjectText, TextLoader
from chartsift.apps.models.learners import MENTIONS, LearnerSpec, spec_for, store_learner
from chartsift.apps.models.models import QuestionModel, Training
from chartsift.apps.models.online.batch_prediction import POOL_SAMPLE_SIZE
from chartsift.apps.models.online.model_cache import MAX_FIELD_EXAMPLES
from chartsift.apps.models.scopes import ModelScope, lock_model
from chartsift.apps.models.training_examples import (
    LOAD_BATCH_SIZE,
    LabelledSubject,
    evaluation_subjects,
    load_labelled,
    training_subjects,
)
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
"""A turn lasts at least this many times what it took to get going."""


def train(job: Job) -> None:
    training = Training.objects.get(pk=job.payload["training"])
    if training.trained_at:
        return
    if training.model.trainings.filter(number__gt=training.number).exists():
        raise UserError("A newer training has taken its place.")
    scope, model = scope_of(training)
    turn, lessons = TimeSlice(job), _training_snapshot(job, scope, model, training)
    pool = _pool(scope, POOL_SAMPLE_SIZE if training.architecture == TRANSFORMER else POOL_FOR_VECTORS)
    recipe = spec_for(scope, MENTIONS if scope.reads_mentions(model) else DEFAULT)
    # Files of vectors are named relative to it, so that a checkpoint is known again on any machine.
    with TemporaryDirectory() as folder, chdir(folder):
        deep = _fit(turn, training, CheckpointStore(job, training, Path(folder)), recipe, lessons, pool)
    base, weights = _fit_base_learner(
        scope, recipe, deep, [lesson.example for lesson in lessons], pool[:POOL_SAMPLE_SIZE]
    )
    _save(job, scope, training, {"": deep, f"+{DEFAULT}": base}, weights, lessons)
    store_predictions(job, scope, training, deep, list(evaluation_subjects(scope)))
    schedule.enqueue_job(schedule.EVALUATE, scope.question.project_id)


def _fit(
    turn: TimeSlice,
    training: Training,
    mirror: CheckpointStore,
    recipe: LearnerSpec,
    lessons: Sequence[LabelledSubject],
    pool: Sequence[Item],
) -> DeepLearner:
    start_seconds: list[float] = []

    def show(progress: TrainingProgress) -> None:
        start_seconds[:] = start_seconds or [time.monotonic() - turn.started]
        turn.job.report(done=int(STEPS * progress.share), total=STEPS)
        Training.objects.filter(pk=training.pk).update(progress=_progress_json(progress))
        mirror.store()

    def show_stage(stage: str, share: float) -> None:
        turn.job.report()
        Training.objects.filter(pk=training.pk).update(progress={"stage": describe_stage(stage, share)})

    callbacks = TrainingCallbacks(
        progress=show,
        preparing=show_stage,
        cancelled=lambda: turn.is_over(MIN_RUN_TO_STARTUP_RATIO * sum(start_seconds)),
        checkpoints=mirror.checkpoints,
        checkpoint_seconds=setting("CHARTSIFT_CHECKPOINT_SECONDS"),
    )
    mirror.fetch()
    deep: Any = make_learner(
        training.architecture, recipe.tasks[0], settings=TrainingSettings(**training.settings), callbacks=callbacks
    )
    if deep.per_token:
        deep.field = recipe.settings[0]
    try:
        deep.fit([lesson.example for lesson in lessons], pool)
    except TrainingCancelledError:
        mirror.store(is_last=True)
        raise Continue from None
    if not deep.network:
        raise UserError("None of the answers can teach a network. A field's value has to stand in the text.")
    return cast(DeepLearner, deep)


def _progress_json(progress: TrainingProgress) -> dict[str, Any]:
    """JSON has no NaN, which a loss may be for a moment before the training is stopped for it."""
    return asdict(progress) | {"loss": progress.loss if math.isfinite(progress.loss) else None}


def _fit_base_learner(
    scope: ModelScope, recipe: LearnerSpec, deep: DeepLearner, examples: Sequence[Example], pool: Sequence[Item]
) -> tuple[Learner, EnsembleWeights]:
    """The default learner as the `learn` worker would fit it on these answers, and its weight beside the network."""
    examples = examples if scope.is_choice and recipe.name == DEFAULT else examples[-MAX_FIELD_EXAMPLES:]
    base = recipe.build(scope.question.project_id)
    weights = fit_weights_on_held_out(base, deep, examples, pool)
    base.fit(examples, pool)
    return base, weights


def _save(
    job: Job,
    scope: ModelScope,
    training: Training,
    parts: dict[str, Learner],
    weights: EnsembleWeights,
    lessons: Sequence[LabelledSubject],
) -> None:
    stored = {ending: store_learner(scope, learner) for ending, learner in parts.items()}
    try:
        with transaction.atomic():
            lock_model(training.model_id)
            # An erasure cancels the job under the same lock.
            job.report()
            for ending, columns in stored.items():
                add_version(scope, training.architecture + ending, lessons, training=training, **columns)
            this = Training.objects.filter(pk=training.pk)
            this.update(trained_at=Now(), blend=weights.to_json())
            drop_checkpoints(this)
            # In case this process ends before it has read the audit sample.
            schedule.enqueue_job(schedule.EVALUATE, scope.question.project_id)
    except Cancelled:
        for columns in stored.values():
            default_storage.delete(columns["file"])
        raise


def _training_snapshot(job: Job, scope: ModelScope, model: QuestionModel, training: Training) -> list[LabelledSubject]:
    """The answers as they stood at its start, so that a checkpoint outlives a correction.

    If the question or a text has changed, it starts again from today's.
    """
    if training.lessons and training.meaning == scope.meaning:
        ids = [row["subject_id"] for row in training.lessons]
        items = {excerpt.item.id: excerpt.item for excerpt in _excerpts(scope, ids)}
        if all(row["item"] in items for row in training.lessons):
            return [_from_row(row, items[row["item"]]) for row in training.lessons]
    lessons = load_labelled(scope, training_subjects(scope, model.learns_from_id), model.learns_from_id)
    with transaction.atomic():
        job.report()
        frozen = {"lessons": list(map(_to_row, lessons)), "answers": len(lessons), "meaning": scope.meaning}
        Training.objects.filter(pk=training.pk).update(**frozen, progress={})
    return lessons


def _to_row(lesson: LabelledSubject) -> dict[str, Any]:
    example = lesson.example
    return vars(lesson) | {
        "example": (example.values, example.spans, example.weight),
        "item": example.item.id,
        "group": example.item.group,
    }


def _from_row(row: dict[str, Any], item: Item) -> LabelledSubject:
    values, spans, weight = row["example"]
    example = Example(replace(item, group=row["group"]), tuple(values), tuple(map(tuple, spans)), weight)
    return LabelledSubject(row["subject_id"], example, tuple(row["answer_ids"]), row["fact_id"], row["is_borrowed"])


def _pool(scope: ModelScope, count: int) -> list[Item]:
    subjects = Subject.objects.filter(project=scope.question.project_id, level=scope.question.level, is_audit=False)
    ids = subjects.exclude(state__in=INACTIVE_STATES).order_by("overlap_draw").values_list("pk", flat=True)[:count]
    return [excerpt.item for excerpt in _excerpts(scope, list(ids))]


def _excerpts(scope: ModelScope, ids: Sequence[int]) -> Iterator[SubjectText]:
    for start in range(0, len(ids), LOAD_BATCH_SIZE):
        yield from (
            TextLoader(scope.question.project_id, ids[start : start + LOAD_BATCH_SIZE]).excerpts(scope.section).values()
        )
