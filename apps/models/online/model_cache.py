"""The worker's in-memory models. They can all be rebuilt from the database."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from chartsift.apps.annotation.vocabularies.storage import withheld_values
from chartsift.apps.documents.models import ReadingSettings
from chartsift.apps.models import schedule
from chartsift.apps.models.items import TextLoader
from chartsift.apps.models.learners import (
    FIELD_DROP_STEP,
    MAX_FIELD_EXAMPLES,
    LearnerSpec,
    default_name,
    is_transient,
    keeps_all_examples,
    spec_for,
)
from chartsift.apps.models.llm.weak_labels import load_weak_labels, weak_fingerprints
from chartsift.apps.models.loading import load_version
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.scopes import ModelScope, digest, project_models
from chartsift.apps.models.training_examples import Fingerprint, LabelledSubject, load_labelled, training_subjects
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.protocol import CachingLearner, Example, Item, Learner
from chartsift.ml.registry import DEFAULT
from chartsift.sql import async_commit

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.15
PREPARE_BATCH_SIZE = 4
MIN_BATCH_SIZE = 8
FIT_BATCH_SIZE = 25
COST_MEMORY = 30_000  # characters
IDLE_SECONDS = 3600
LABELLING_SECONDS = 120


@dataclass(frozen=True)
class TimeSlice:
    """The time budget of one step of a job."""

    seconds: float = SLICE_SECONDS
    background_job: Job | None = None
    """A job that gives way to learning from a new answer."""
    started: float = field(default_factory=time.monotonic, init=False)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def is_over(self) -> bool:
        return self.spent > self.seconds

    def yield_to_answers(self) -> None:
        """Raises `Continue`, so what the step has not yet saved is done again later."""
        if self.background_job and schedule.has_answers_since(self.background_job):
            raise Continue


class OnlineModel:
    """One scope's online learner, and the saved versions that are in use beside it."""

    pauses_in_long_texts = True

    def __init__(self, scope: ModelScope, model: QuestionModel, spec: LearnerSpec) -> None:
        self.scope, self.model, self.spec = scope, model, spec
        self.learner: Learner | None = None
        self.labelled: dict[int, LabelledSubject] = {}
        self._weak: dict[int, Example] = {}
        self.is_ready = False
        """It has caught up at least once, so it may suggest."""
        self.has_changed = False
        """It has been refitted since the items that people hold were last rescored."""
        self.seconds_a_character = 2e-6
        """What scoring has cost lately, which decides how much fits in a slice."""
        self.spec_digest = digest(repr(spec))
        self._fitted_digest = ""
        self.pool_size = 0
        """How many subjects its `sample` was drawn from."""
        self.sample: list[int] = []
        self.sample_left: list[int] = []
        self._fingerprints: dict[int, Fingerprint] = {}
        self._waiting: dict[int, Fingerprint] = {}
        self._is_fitted = False
        self._failed_on: dict[int, Fingerprint] | None = None
        self._loaded: dict[int, Learner] = {}

    @property
    def has_failed(self) -> bool:
        return self._failed_on is not None

    @property
    def is_impaired(self) -> bool:
        """Whether its predictions in this process must not be stored."""
        return False

    @property
    def training_digest(self) -> str:
        """What the learner was fitted on, or nothing if a saved version suggests in its place."""
        return "" if self.has_failed or self.serving_version() else self._fitted_digest

    def serving_version(self) -> Version | None:
        """After a failure, the last version that worked suggests."""
        version = self.model.frozen
        if not version and self.has_failed:
            saved = self.model.versions.filter(learner__startswith=DEFAULT)
            version = self.model.best or saved.order_by("number").last()
        return version if version and version.layout == self.scope.layout else None

    def catch_up(self, timer: TimeSlice) -> bool:
        """Train on what has changed. Returns False if more is left for another time slice."""
        if not self._waiting:
            self._find_changes()
        if self.has_failed or (self._is_fitted and not self._waiting):
            return True
        with self.catching_errors():
            learner = self.learner = self.learner or self.spec.build(self.scope.project_id)
            if isinstance(learner, CachingLearner):
                while self._waiting:
                    learner.prepare([subject.example.item for subject in self._take(PREPARE_BATCH_SIZE)])
                    if self._waiting and timer.is_over:
                        return False
            else:
                self._take(FIT_BATCH_SIZE)
            self.fit()
        return not self._waiting

    def fit(self, pool: Sequence[Item] = ()) -> None:
        assert self.learner
        self.learner.fit([*self._weak.values(), *(subject.example for subject in self.labelled.values())], pool)
        self._is_fitted = self.has_changed = True
        # Hashes of integers, unlike that of None, are the same after a restart.
        examples = sum(hash((pk, *(part or 0 for part in mark))) for pk, mark in self._fingerprints.items())
        self._fitted_digest = digest([examples, [] if self.sample_left else self.sample])
        if not self._waiting:
            self.is_ready = True
            self.save_state(answers=len(self.labelled), notices=list(getattr(self.learner, "notices", [])), error="")

    def record_cost(self, seconds: float, characters: int) -> None:
        # Small batches count for less, since their time is mostly overhead.
        self.seconds_a_character = (self.seconds_a_character * COST_MEMORY + seconds) / (COST_MEMORY + characters)

    def load(self, version: Version) -> Learner:
        if version.pk not in self._loaded:
            self._loaded = dict(list(self._loaded.items())[-1:])  # one suggests, and one accepts
            self._loaded[version.pk] = load_version(self.scope, version)
        return self._loaded[version.pk]

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Keep a learner's failure from affecting other questions or saved versions. The next answer retries."""
        try:
            yield
        except Exception as error:
            if is_transient(error):
                raise
            if not self.has_failed:
                self.save_state(setup_digest="")  # What is scored without it is scored again, even after a restart.
            self._failed_on = self._current_fingerprints()
            self.learner, self.labelled, self._fingerprints, self._waiting = None, {}, {}, {}
            self._weak = {}
            self.is_ready, self._is_fitted, self.pool_size, self.sample, self.sample_left = False, False, 0, [], []
            self.record_failure(error)

    def record_failure(self, error: Exception) -> None:
        logger.error("The learner of question %s failed.", self.model.pk, exc_info=error)
        unexpected = f"Learning met an unexpected {type(error).__name__}. The server's log says where."
        self.save_state(error=str(error) if isinstance(error, UserError) else unexpected)

    def _current_fingerprints(self) -> dict[int, Fingerprint]:
        fingerprints = training_subjects(self.scope, self.model.learns_from_id)
        if self.model.teacher_id:
            fingerprints = weak_fingerprints(self.scope, self.model.teacher_id, len(fingerprints)) | fingerprints
        if keeps_all_examples(self.scope, self.spec):
            return fingerprints
        # Drop old examples in steps, so that few answers force the learner to forget one.
        dropped = max(len(fingerprints) - MAX_FIELD_EXAMPLES, 0) // FIELD_DROP_STEP * FIELD_DROP_STEP
        return dict(islice(fingerprints.items(), dropped, None))

    def _find_changes(self) -> None:
        fingerprints = self._current_fingerprints()
        if fingerprints == self._failed_on:
            return
        self._failed_on = None
        for pk in self._fingerprints.keys() - fingerprints.keys():
            del self._fingerprints[pk]
            self.labelled.pop(pk, None)
            self._weak.pop(pk, None)
            self._is_fitted = False
            # An undo can lead back to the published digest, though some items were scored with the undone answer.
            self.save_state(training_digest="outdated")
        self._waiting = {pk: mark for pk, mark in fingerprints.items() if self._fingerprints.get(pk) != mark}

    def _take(self, count: int) -> list[LabelledSubject]:
        fingerprints = dict(islice(self._waiting.items(), count))
        labelled = load_labelled(self.scope, fingerprints, self.model.learns_from_id) if fingerprints else []
        if self.model.teacher_id or self._weak:
            kept = {pk: example for pk, example in self._weak.items() if pk not in fingerprints}
            self._weak = kept | load_weak_labels(self.scope, fingerprints)
        for pk in fingerprints.keys() - {subject.subject_id for subject in labelled}:
            self.labelled.pop(pk, None)
        self.labelled.update((subject.subject_id, subject) for subject in labelled)
        self._fingerprints.update((pk, self._waiting.pop(pk)) for pk in fingerprints)
        self._is_fitted = False
        return labelled

    def save_state(self, **state: object) -> None:
        if any(getattr(self.model, name) != value for name, value in state.items()):
            with async_commit():  # After an answer, every model would wait for the disk in turn.
                QuestionModel.objects.filter(pk=self.model.pk).update(**state)
            vars(self.model).update(state)


@dataclass
class ModelCache:
    """One project's online models."""

    project_id: int
    online_models: list[OnlineModel] = field(default_factory=list)
    used_at: float = 0
    reading: tuple[object, ...] = ()
    """The settings that decide how dates and sections are read."""
    batch_size: int = MIN_BATCH_SIZE
    """How many subjects to load for a slice."""
    next_pass_at: float = 0
    """While people label, new answers do not start a pass over the pool before this time."""
    partly_scored: set[tuple[int, ...]] = field(default_factory=set)
    """Which models have scored a long text so far, with the revisions of both."""
    unfinished: set[int] = field(default_factory=set)
    """The first subject of each batch that was begun and has not been saved."""
    delegated: dict[int, float] = field(default_factory=dict)
    """The long texts that were left to other workers, and since when."""
    source_ids: dict[str, int] = field(default_factory=dict)
    answered_at: float = -math.inf
    """When the last answer was learned, on the monotonic clock."""

    @property
    def is_labelling(self) -> bool:
        return time.monotonic() - self.answered_at < LABELLING_SECONDS


def warm_up(models: Iterable[OnlineModel], timer: TimeSlice) -> None:
    """Fit the models that have never been fitted, or raise `Continue` once time is up.

    Background work tolerates a model that is an answer behind.
    """
    for count, online in enumerate(one for one in models if not one.is_ready and not one.has_failed):
        if (count and timer.is_over) or not online.catch_up(timer):
            raise Continue


def prepare_features(models: Iterable[OnlineModel], texts: TextLoader, ids: Sequence[int], timer: TimeSlice) -> int:
    """Compute slow features for as many of these subjects as time allows, and return how many."""
    caching = [(online, online.learner) for online in models if isinstance(online.learner, CachingLearner)]
    for start in range(0, len(ids), MIN_BATCH_SIZE):
        if start and timer.is_over:
            return start
        for online, learner in caching:
            timer.yield_to_answers()
            excerpts = texts.excerpts(online.scope.section)
            with online.catching_errors():
                learner.prepare([excerpts[pk].item for pk in ids[start : start + MIN_BATCH_SIZE] if pk in excerpts])
    return len(ids)


_caches: dict[tuple[int, type[OnlineModel]], ModelCache] = {}


def get_model_cache(project_id: int, kind: type[OnlineModel] = OnlineModel) -> ModelCache:
    """The project's cache, with a model for each scope of the current form."""
    cache = _caches.setdefault((project_id, kind), ModelCache(project_id))
    cache.used_at = time.monotonic()  # First, so that an urgent report after a quiet night waits for no refit.
    for idle in [key for key, other in _caches.items() if cache.used_at - other.used_at > IDLE_SECONDS]:
        del _caches[idle]
    settings = ReadingSettings.of(project_id)
    reading = (settings.day_first, settings.headings)
    known = {online.model.pk: online for online in cache.online_models if reading == cache.reading}
    cache.online_models = [
        _reuse_or_create(kind, scope, model, known.get(model.pk)) for scope, model in project_models(project_id)
    ]
    cache.reading = reading
    return cache


def evict(project_id: int, kind: type[OnlineModel] | None = None) -> None:
    for key in [key for key in _caches if key[0] == project_id and kind in (None, key[1])]:
        del _caches[key]


def _reuse_or_create(
    kind: type[OnlineModel], scope: ModelScope, model: QuestionModel, known: OnlineModel | None
) -> OnlineModel:
    name = default_name(scope, model)
    is_same = known and (known.spec.name, known.model.learns_from_id) == (name, model.learns_from_id)
    if not known or not is_same or known.model.erasures != model.erasures or _blocks_a_restored_term(known):
        return kind(scope, model, spec_for(scope, name))
    if known.scope.form.version != scope.form.version:
        spec = spec_for(scope, name)
        if spec != known.spec or scope.meaning != known.scope.meaning or model.learns_from_id:
            return kind(scope, model, spec)
    else:
        scope = known.scope
    known.scope, known.model = scope, model
    return known


def _blocks_a_restored_term(online: OnlineModel) -> bool:
    """A rejected term is offered again once someone gives it, which does not change the form's version."""
    return any(
        set(settings.blocked).difference(withheld_values(question.vocabulary_id))
        for question, settings in zip(online.scope.questions, online.spec.settings, strict=True)
        if settings.blocked and question.vocabulary_id
    )
