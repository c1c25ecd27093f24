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
from chartsift.apps.models.deep.batch_prediction import forecast_some, topic_of
from chartsift.apps.models.deep.checkpoints import Mirror
from chartsift.apps.models.deep.sandbox import Turn
from chartsift.apps.models.deep.trainings import drop_checkpoints
from chartsift.apps.models.items import Excerpt, Texts
from chartsift.apps.models.learners import MENTIONS, Recipe, recipe_for, store
from chartsift.apps.models.models import QuestionModel, Training
from chartsift.apps.models.online.batch_prediction import SAMPLE
from chartsift.apps.models.online.model_cache import MOST_FOR_A_FIELD
from chartsift.apps.models.topics import Topic, locked
from chartsift.apps.models.training_examples import LOADED_AT_ONCE, Lesson, audit_marks, load_lessons, training_marks
from chartsift.apps.models.versions import add_version
from chartsift.configuration import setting
from chartsift.errors import UserError
from chartsift.jobs.models import Cancelled, Job
from chartsift.jobs.queue import Continue
from chartsift.ml.neural.ensemble_learner import weigh
from chartsift.ml.neural.ensembling import Blend
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.neural.settings import Progress, Settings, TrainingCancelledError, Watch, stage_in_words
from chartsift.ml.protocol import Example, Item, Learner
from chartsift.ml.registry import DEFAULT, TRANSFORMER, make_learner

POOL_FOR_VECTORS = 20_000
STEPS = 1000
WORK_PER_START = 5
"""A turn lasts at least this many times what it took to get going."""


def train(job: Job) -> None:
    training = Training.objects.get(pk=job.payload["training"])
    if training.trained_at:
        return
    if training.model.trainings.filter(number__gt=training.number).exists():
        raise UserError("A newer training has taken its place.")
    topic, model = topic_of(training)
    turn, lessons = Turn(job), _lessons(job, topic, model, training)
    pool = _pool(topic, SAMPLE if training.architecture == TRANSFORMER else POOL_FOR_VECTORS)
    recipe = recipe_for(topic, MENTIONS if topic.reads_mentions(model) else DEFAULT)
    # Files of vectors are named relative to it, so that a checkpoint is known again on any machine.
    with TemporaryDirectory() as folder, chdir(folder):
        deep = _fit(turn, training, Mirror(job, training, Path(folder)), recipe, lessons, pool)
    quick, blend = _companion(topic, recipe, deep, [lesson.example for lesson in lessons], pool[:SAMPLE])
    _save(job, topic, training, {"": deep, f"+{DEFAULT}": quick}, blend, lessons)
    forecast_some(job, topic, training, deep, list(audit_marks(topic)))
    schedule.ask(schedule.STUDY, topic.lead.project_id)


def _fit(
    turn: Turn, training: Training, mirror: Mirror, recipe: Recipe, lessons: Sequence[Lesson], pool: Sequence[Item]
) -> DeepLearner:
    start_seconds: list[float] = []

    def show(progress: Progress) -> None:
        start_seconds[:] = start_seconds or [time.monotonic() - turn.started]
        turn.job.report(done=int(STEPS * progress.share), total=STEPS)
        Training.objects.filter(pk=training.pk).update(progress=_shown(progress))
        mirror.store()

    def show_stage(stage: str, share: float) -> None:
        turn.job.report()
        Training.objects.filter(pk=training.pk).update(progress={"stage": stage_in_words(stage, share)})

    watch = Watch(
        progress=show,
        preparing=show_stage,
        cancelled=lambda: turn.is_over(WORK_PER_START * sum(start_seconds)),
        checkpoints=mirror.checkpoints,
        checkpoint_seconds=setting("CHARTSIFT_CHECKPOINT_SECONDS"),
    )
    mirror.fetch()
    deep: Any = make_learner(
        training.architecture, recipe.tasks[0], settings=Settings(**training.settings), watch=watch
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


def _shown(progress: Progress) -> dict[str, Any]:
    """JSON has no NaN, which a loss may be for a moment before the training is stopped for it."""
    return asdict(progress) | {"loss": progress.loss if math.isfinite(progress.loss) else None}


def _companion(
    topic: Topic, recipe: Recipe, deep: DeepLearner, examples: Sequence[Example], pool: Sequence[Item]
) -> tuple[Learner, Blend]:
    """The default learner as the `learn` worker would fit it on these answers, and its weight beside the network."""
    examples = examples if topic.is_choice and recipe.name == DEFAULT else examples[-MOST_FOR_A_FIELD:]
    quick = recipe.build(topic.lead.project_id)
    blend = weigh(quick, deep, examples, pool)
    quick.fit(examples, pool)
    return quick, blend


def _save(
    job: Job, topic: Topic, training: Training, parts: dict[str, Learner], blend: Blend, lessons: Sequence[Lesson]
) -> None:
    stored = {ending: store(topic, learner) for ending, learner in parts.items()}
    try:
        with transaction.atomic():
            locked(training.model_id)
            # An erasure cancels the job under the same lock.
            job.report()
            for ending, columns in stored.items():
                add_version(topic, training.architecture + ending, lessons, training=training, **columns)
            this = Training.objects.filter(pk=training.pk)
            this.update(trained_at=Now(), blend=asdict(blend))
            drop_checkpoints(this)
            # In case this process ends before it has read the audit sample.
            schedule.ask(schedule.STUDY, topic.lead.project_id)
    except Cancelled:
        for columns in stored.values():
            default_storage.delete(columns["file"])
        raise


def _lessons(job: Job, topic: Topic, model: QuestionModel, training: Training) -> list[Lesson]:
    """The answers as they stood at its start, so that a checkpoint outlives a correction.

    If the question or a text has changed, it starts again from today's.
    """
    if training.lessons and training.meaning == topic.meaning:
        ids = [row["subject_id"] for row in training.lessons]
        items = {excerpt.item.id: excerpt.item for excerpt in _excerpts(topic, ids)}
        if all(row["item"] in items for row in training.lessons):
            return [_lesson(row, items[row["item"]]) for row in training.lessons]
    lessons = load_lessons(topic, training_marks(topic, model.learns_from_id), model.learns_from_id)
    with transaction.atomic():
        job.report()
        frozen = {"lessons": list(map(_row, lessons)), "answers": len(lessons), "meaning": topic.meaning}
        Training.objects.filter(pk=training.pk).update(**frozen, progress={})
    return lessons


def _row(lesson: Lesson) -> dict[str, Any]:
    example = lesson.example
    return vars(lesson) | {
        "example": (example.values, example.spans, example.weight),
        "item": example.item.id,
        "group": example.item.group,
    }


def _lesson(row: dict[str, Any], item: Item) -> Lesson:
    values, spans, weight = row["example"]
    example = Example(replace(item, group=row["group"]), tuple(values), tuple(map(tuple, spans)), weight)
    return Lesson(row["subject_id"], example, tuple(row["answer_ids"]), row["fact_id"], row["is_borrowed"])


def _pool(topic: Topic, count: int) -> list[Item]:
    subjects = Subject.objects.filter(project=topic.lead.project_id, level=topic.lead.level, is_audit=False)
    ids = subjects.exclude(state__in=INACTIVE_STATES).order_by("overlap_draw").values_list("pk", flat=True)[:count]
    return [excerpt.item for excerpt in _excerpts(topic, list(ids))]


def _excerpts(topic: Topic, ids: Sequence[int]) -> Iterator[Excerpt]:
    for start in range(0, len(ids), LOADED_AT_ONCE):
        yield from Texts(topic.lead.project_id, ids[start : start + LOADED_AT_ONCE]).excerpts(topic.section).values()
