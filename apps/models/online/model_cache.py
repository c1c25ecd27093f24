"""The learners that the worker keeps warm. All of it can be rebuilt from the database."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from django.db import DatabaseError

from chartsift.apps.annotation.vocabularies.storage import withheld_values
from chartsift.apps.documents.models import ReadingSettings
from chartsift.apps.models.items import Texts
from chartsift.apps.models.learners import MENTIONS, Recipe, load_version, recipe_for
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.topics import Topic, with_models
from chartsift.apps.models.training_examples import Lesson, Mark, load_lessons, training_marks
from chartsift.errors import UserError
from chartsift.ml.protocol import Item, Learner, WarmLearner
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.15
PREPARED_AT_ONCE = 4
TAKEN_AT_ONCE = 25
MOST_FOR_A_FIELD = 2000
"""Fields and findings keep an analysis of each example in memory, and gain nothing from more."""
DROPPED_AT_ONCE = 500
FORGOTTEN_AFTER_SECONDS = 3600


class Slice:
    """A short turn of work."""

    def __init__(self, seconds: float = SLICE_SECONDS) -> None:
        self.started, self.seconds = time.monotonic(), seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def is_over(self) -> bool:
        return self.spent > self.seconds


class OnlineModel:
    """One topic's live learner, and the frozen versions that are in use beside it."""

    def __init__(self, topic: Topic, model: QuestionModel, recipe: Recipe) -> None:
        self.topic, self.model, self.recipe = topic, model, recipe
        self.learner: Learner | None = None
        self.lessons: dict[int, Lesson] = {}
        self.is_ready = False
        """It has caught up at least once, so it may suggest."""
        self.has_news = False
        """It has learned something since the pool's sweep was last asked for."""
        self.pool_size = 0
        """How many subjects its `sample` was drawn from."""
        self.sample: list[int] = []
        self.sample_left: list[int] = []
        self._marks: dict[int, Mark] = {}
        self._waiting: dict[int, Mark] = {}
        self._is_fitted = False
        self._failed_on: dict[int, Mark] | None = None
        self._loaded: dict[int, Learner] = {}

    @property
    def has_failed(self) -> bool:
        return self._failed_on is not None

    def catch_up(self, turn: Slice) -> bool:
        """Learn what has changed, and say whether that is all. A long way behind, it takes several turns."""
        if not self._waiting:
            self._find_changes()
        if self.has_failed or (self._is_fitted and not self._waiting):
            return True
        with self.failing_safely():
            learner = self.learner = self.learner or self.recipe.build(self.topic.lead.project_id)
            if isinstance(learner, WarmLearner):
                while self._waiting:
                    learner.prepare([lesson.example.item for lesson in self._take(PREPARED_AT_ONCE)])
                    if self._waiting and turn.is_over:
                        return False
            else:
                self._take(TAKEN_AT_ONCE)
            self.fit()
        return not self._waiting

    def fit(self, pool: Sequence[Item] = ()) -> None:
        assert self.learner
        self.learner.fit([lesson.example for lesson in self.lessons.values()], pool)
        self._is_fitted = self.has_news = True
        if not self._waiting:
            self.is_ready = True
            self._note(answers=len(self.lessons), notices=list(getattr(self.learner, "notices", [])), error="")

    def thawed(self, version: Version) -> Learner:
        if version.pk not in self._loaded:
            self._loaded = dict(list(self._loaded.items())[-1:])  # one suggests, and one accepts
            self._loaded[version.pk] = load_version(self.topic, version)
        return self._loaded[version.pk]

    @contextmanager
    def failing_safely(self) -> Iterator[None]:
        """A learner's fault stops neither the other questions nor the saved versions. The next answer tries again."""
        try:
            yield
        except DatabaseError:
            raise
        except Exception as error:
            if outage_in(error):
                raise
            self._failed_on = self._wanted()
            self.learner, self.lessons, self._marks, self._waiting = None, {}, {}, {}
            self.is_ready, self._is_fitted, self.pool_size, self.sample_left = False, False, 0, []
            self.note_fault(error)

    def note_fault(self, error: Exception) -> None:
        logger.error("The learner of question %s failed.", self.model.pk, exc_info=error)
        unexpected = f"Learning met an unexpected {type(error).__name__}. The server's log says where."
        self._note(error=str(error) if isinstance(error, UserError) else unexpected)

    def _wanted(self) -> dict[int, Mark]:
        marks = training_marks(self.topic, self.model.learns_from_id)
        if self.topic.is_choice and self.recipe.name == DEFAULT:
            return marks
        # In steps, so that an answer seldom makes it unlearn another.
        dropped = max(len(marks) - MOST_FOR_A_FIELD, 0) // DROPPED_AT_ONCE * DROPPED_AT_ONCE
        return dict(islice(marks.items(), dropped, None))

    def _find_changes(self) -> None:
        marks = self._wanted()
        if marks == self._failed_on:
            return
        self._failed_on = None
        for pk in self._marks.keys() - marks.keys():
            del self._marks[pk]
            self.lessons.pop(pk, None)
            self._is_fitted = False
        self._waiting = {pk: mark for pk, mark in marks.items() if self._marks.get(pk) != mark}

    def _take(self, count: int) -> list[Lesson]:
        marks = dict(islice(self._waiting.items(), count))
        lessons = load_lessons(self.topic, marks, self.model.learns_from_id) if marks else []
        for pk in marks.keys() - {lesson.subject_id for lesson in lessons}:
            self.lessons.pop(pk, None)
        self.lessons.update((lesson.subject_id, lesson) for lesson in lessons)
        self._marks.update((pk, self._waiting.pop(pk)) for pk in marks)
        self._is_fitted = False
        return lessons

    def _note(self, **state: object) -> None:
        if any(getattr(self.model, name) != value for name, value in state.items()):
            QuestionModel.objects.filter(pk=self.model.pk).update(**state)
            vars(self.model).update(state)


@dataclass
class ModelCache:
    """One project's students."""

    project_id: int
    students: list[OnlineModel] = field(default_factory=list)
    used_at: float = 0
    reading: tuple[object, ...] = ()
    """The settings that decide how dates and sections are read."""
    pace: int = PREPARED_AT_ONCE
    """How many subjects can be scored in a slice."""
    sweep_seconds: float = 0
    """What the last sweep cost."""

    def warm_up(self, turn: Slice) -> bool:
        """Background work can do with learners that are an answer behind."""
        return all(student.is_ready or student.catch_up(turn) for student in self.students)

    def prepare(self, texts: Texts, subject_ids: Sequence[int], turn: Slice) -> int:
        """Compute slow features for as many of these subjects as the turn allows, and return how many."""
        warm = [(s, s.learner) for s in self.students if isinstance(s.learner, WarmLearner)]
        for start in range(0, len(subject_ids), PREPARED_AT_ONCE):
            if start and turn.is_over:
                return start
            for student, learner in warm:
                excerpts = texts.excerpts(student.topic.section)
                some = subject_ids[start : start + PREPARED_AT_ONCE]
                with student.failing_safely():
                    learner.prepare([excerpts[pk].item for pk in some if pk in excerpts])
        return len(subject_ids)


_classrooms: dict[int, ModelCache] = {}


def classroom_of(project_id: int) -> ModelCache:
    """With a student for each topic of today's form."""
    now = time.monotonic()
    for idle in [pk for pk, room in _classrooms.items() if now - room.used_at > FORGOTTEN_AFTER_SECONDS]:
        del _classrooms[idle]
    room = _classrooms.setdefault(project_id, ModelCache(project_id))
    settings = ReadingSettings.of(project_id)
    reading = (settings.day_first, settings.headings)
    known = {student.model.pk: student for student in room.students if reading == room.reading}
    room.students = [_enrol(topic, model, known.get(model.pk)) for topic, model in with_models(project_id)]
    room.used_at, room.reading = now, reading
    return room


def dismiss(project_id: int) -> None:
    _classrooms.pop(project_id, None)


def _enrol(topic: Topic, model: QuestionModel, known: OnlineModel | None) -> OnlineModel:
    name = MENTIONS if topic.reads_mentions(model) else DEFAULT
    is_same = known and (known.recipe.name, known.model.learns_from_id) == (name, model.learns_from_id)
    if not known or not is_same or known.model.erasures != model.erasures or _blocks_a_restored_term(known):
        return OnlineModel(topic, model, recipe_for(topic, name))
    if known.topic.form.version != topic.form.version:
        recipe = recipe_for(topic, name)
        if recipe != known.recipe or topic.meaning != known.topic.meaning or model.learns_from_id:
            return OnlineModel(topic, model, recipe)
    else:
        topic = known.topic
    known.topic, known.model = topic, model
    return known


def _blocks_a_restored_term(student: OnlineModel) -> bool:
    """A term that was turned down is offered again once someone gives it, and that is no change of form."""
    return any(
        set(settings.blocked).difference(withheld_values(question.vocabulary_id))
        for question, settings in zip(student.topic.questions, student.recipe.settings, strict=True)
        if settings.blocked and question.vocabulary_id
    )
