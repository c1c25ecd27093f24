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
from chartsift.apps.models.items import TextLoader
from chartsift.apps.models.learners import MENTIONS, LearnerSpec, load_version, spec_for
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.scopes import ModelScope, project_models
from chartsift.apps.models.training_examples import Fingerprint, LabelledSubject, load_labelled, training_subjects
from chartsift.errors import UserError
from chartsift.ml.protocol import CachingLearner, Item, Learner
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.15
PREPARE_BATCH_SIZE = 4
FIT_BATCH_SIZE = 25
MAX_FIELD_EXAMPLES = 2000
"""Fields and findings keep an analysis of each example in memory, and gain nothing from more."""
FIELD_DROP_STEP = 500
IDLE_SECONDS = 3600


class TimeSlice:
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

    def __init__(self, scope: ModelScope, model: QuestionModel, recipe: LearnerSpec) -> None:
        self.scope, self.model, self.recipe = scope, model, recipe
        self.learner: Learner | None = None
        self.lessons: dict[int, LabelledSubject] = {}
        self.is_ready = False
        """It has caught up at least once, so it may suggest."""
        self.has_news = False
        """It has learned something since the pool's sweep was last asked for."""
        self.pool_size = 0
        """How many subjects its `sample` was drawn from."""
        self.sample: list[int] = []
        self.sample_left: list[int] = []
        self._marks: dict[int, Fingerprint] = {}
        self._waiting: dict[int, Fingerprint] = {}
        self._is_fitted = False
        self._failed_on: dict[int, Fingerprint] | None = None
        self._loaded: dict[int, Learner] = {}

    @property
    def has_failed(self) -> bool:
        return self._failed_on is not None

    def catch_up(self, turn: TimeSlice) -> bool:
        """Learn what has changed, and say whether that is all. A long way behind, it takes several turns."""
        if not self._waiting:
            self._find_changes()
        if self.has_failed or (self._is_fitted and not self._waiting):
            return True
        with self.catching_errors():
            learner = self.learner = self.learner or self.recipe.build(self.scope.question.project_id)
            if isinstance(learner, CachingLearner):
                while self._waiting:
                    learner.prepare([lesson.example.item for lesson in self._take(PREPARE_BATCH_SIZE)])
                    if self._waiting and turn.is_over:
                        return False
            else:
                self._take(FIT_BATCH_SIZE)
            self.fit()
        return not self._waiting

    def fit(self, pool: Sequence[Item] = ()) -> None:
        assert self.learner
        self.learner.fit([lesson.example for lesson in self.lessons.values()], pool)
        self._is_fitted = self.has_news = True
        if not self._waiting:
            self.is_ready = True
            self._note(answers=len(self.lessons), notices=list(getattr(self.learner, "notices", [])), error="")

    def load(self, version: Version) -> Learner:
        if version.pk not in self._loaded:
            self._loaded = dict(list(self._loaded.items())[-1:])  # one suggests, and one accepts
            self._loaded[version.pk] = load_version(self.scope, version)
        return self._loaded[version.pk]

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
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

    def _wanted(self) -> dict[int, Fingerprint]:
        marks = training_subjects(self.scope, self.model.learns_from_id)
        if self.scope.is_choice and self.recipe.name == DEFAULT:
            return marks
        # In steps, so that an answer seldom makes it unlearn another.
        dropped = max(len(marks) - MAX_FIELD_EXAMPLES, 0) // FIELD_DROP_STEP * FIELD_DROP_STEP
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

    def _take(self, count: int) -> list[LabelledSubject]:
        marks = dict(islice(self._waiting.items(), count))
        lessons = load_labelled(self.scope, marks, self.model.learns_from_id) if marks else []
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
    online_models: list[OnlineModel] = field(default_factory=list)
    used_at: float = 0
    reading: tuple[object, ...] = ()
    """The settings that decide how dates and sections are read."""
    pace: int = PREPARE_BATCH_SIZE
    """How many subjects can be scored in a slice."""
    sweep_seconds: float = 0
    """What the last sweep cost."""

    def warm_up(self, turn: TimeSlice) -> bool:
        """Background work can do with learners that are an answer behind."""
        return all(online.is_ready or online.catch_up(turn) for online in self.online_models)

    def prepare(self, texts: TextLoader, subject_ids: Sequence[int], turn: TimeSlice) -> int:
        """Compute slow features for as many of these subjects as the turn allows, and return how many."""
        warm = [(s, s.learner) for s in self.online_models if isinstance(s.learner, CachingLearner)]
        for start in range(0, len(subject_ids), PREPARE_BATCH_SIZE):
            if start and turn.is_over:
                return start
            for online, learner in warm:
                excerpts = texts.excerpts(online.scope.section)
                some = subject_ids[start : start + PREPARE_BATCH_SIZE]
                with online.catching_errors():
                    learner.prepare([excerpts[pk].item for pk in some if pk in excerpts])
        return len(subject_ids)


_caches: dict[int, ModelCache] = {}


def get_model_cache(project_id: int) -> ModelCache:
    """With a student for each topic of today's form."""
    now = time.monotonic()
    for idle in [pk for pk, cache in _caches.items() if now - cache.used_at > IDLE_SECONDS]:
        del _caches[idle]
    cache = _caches.setdefault(project_id, ModelCache(project_id))
    settings = ReadingSettings.of(project_id)
    reading = (settings.day_first, settings.headings)
    known = {online.model.pk: online for online in cache.online_models if reading == cache.reading}
    cache.online_models = [
        _reuse_or_create(scope, model, known.get(model.pk)) for scope, model in project_models(project_id)
    ]
    cache.used_at, cache.reading = now, reading
    return cache


def evict(project_id: int) -> None:
    _caches.pop(project_id, None)


def _reuse_or_create(scope: ModelScope, model: QuestionModel, known: OnlineModel | None) -> OnlineModel:
    name = MENTIONS if scope.reads_mentions(model) else DEFAULT
    is_same = known and (known.recipe.name, known.model.learns_from_id) == (name, model.learns_from_id)
    if not known or not is_same or known.model.erasures != model.erasures or _blocks_a_restored_term(known):
        return OnlineModel(scope, model, spec_for(scope, name))
    if known.scope.form.version != scope.form.version:
        recipe = spec_for(scope, name)
        if recipe != known.recipe or scope.meaning != known.scope.meaning or model.learns_from_id:
            return OnlineModel(scope, model, recipe)
    else:
        scope = known.scope
    known.scope, known.model = scope, model
    return known


def _blocks_a_restored_term(online: OnlineModel) -> bool:
    """A term that was turned down is offered again once someone gives it, and that is no change of form."""
    return any(
        set(settings.blocked).difference(withheld_values(question.vocabulary_id))
        for question, settings in zip(online.scope.questions, online.recipe.settings, strict=True)
        if settings.blocked and question.vocabulary_id
    )
