"""Builds a scope's learner, and saves and loads it as a version's file. Only workers import this."""

import math
import shutil
import tarfile
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import DatabaseError, transaction

from chartsift.apps.annotation.models import Kind, Question
from chartsift.apps.annotation.vocabularies.storage import imported_terms, withheld_values
from chartsift.apps.documents.models import ReadingSettings
from chartsift.apps.documents.stored_files import local_path, save_file
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.readers import GroupReader
from chartsift.apps.models.scopes import ModelScope, lock_model
from chartsift.apps.models.training_examples import LabelledSubject
from chartsift.apps.models.versions import MODEL_FOLDER, add_version, cache_folder
from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.learner import FieldLearner
from chartsift.ml.extraction.repeating_groups import GroupExample, GroupLearner
from chartsift.ml.protocol import Example, Item, Learner, Prediction, Task, TaskOption
from chartsift.ml.registry import DEFAULT, KIND_FILE, load_learner, make_learner, save_learner
from chartsift.ml.rows import ROWS_TASK, decode_row, rows_prediction
from chartsift.outages import outage_in

T = TypeVar("T")
MENTIONS = "default, from mentions"
MIN_NEW_ANSWERS = 5
GROWTH = 0.1
POOL_SAMPLE_SIZE = 2000
MAX_FIELD_EXAMPLES = 2000
"""Fields and findings keep an analysis of each example in memory, and gain nothing from more."""
FIELD_DROP_STEP = 500


@dataclass(frozen=True)
class LearnerSpec:
    """Everything that a learner is built from. When it changes, the learner is rebuilt."""

    name: str
    tasks: tuple[Task, ...]
    settings: tuple[FieldSettings, ...]
    group: str
    reader: str = field(default="", repr=False)
    keys: tuple[str, ...] = field(default=(), repr=False)

    def build(self, project_id: int) -> Learner:
        if self.reader:
            return RowLearner(GroupReader(self.reader, self.keys, self.tasks, self.settings))
        if self.group:
            by_name = {task.name: one for task, one in zip(self.tasks, self.settings, strict=True)}
            return RowLearner(GroupLearner(self.tasks, by_name))
        if self.name == MENTIONS or self.tasks[0].kind not in ("choice", "finding"):
            return FieldLearner(self.tasks[0], self.settings[0])
        return make_learner(self.name, self.tasks[0], cache=cache_folder(project_id))


def spec_for(scope: ModelScope, name: str = DEFAULT) -> LearnerSpec:
    day_first = ReadingSettings.of(scope.project_id).day_first
    field_settings = tuple(
        FieldSettings(day_first, q.mappings, withheld_values(q.vocabulary_id) if q.vocabulary_id else ())
        for q in scope.questions
    )
    tasks, keys = tuple(_task(scope, q) for q in scope.questions), tuple(q.key for q in scope.questions)
    return LearnerSpec(name, tasks, field_settings, scope.question.group, scope.reader, keys if scope.reader else ())


def default_name(scope: ModelScope, model: QuestionModel) -> str:
    """The default learner, as this question uses it."""
    return MENTIONS if scope.reads_mentions(model) else DEFAULT


def default_spec(scope: ModelScope, model: QuestionModel) -> LearnerSpec:
    return spec_for(scope, default_name(scope, model))


def keeps_all_examples(scope: ModelScope, spec: LearnerSpec) -> bool:
    return scope.is_choice and spec.name == DEFAULT


def kept_examples(scope: ModelScope, spec: LearnerSpec, examples: Sequence[T]) -> Sequence[T]:
    """Those that the online learner would keep."""
    return examples if keeps_all_examples(scope, spec) else examples[-MAX_FIELD_EXAMPLES:]


def task_for(scope: ModelScope) -> Task:
    """The task that the scope's predictions are evaluated as."""
    return _task(scope, scope.question) if scope.has_classes else Task(scope.name, "text", many=True)


def _task(scope: ModelScope, question: Question) -> Task:
    kind: Any = "choice" if scope.is_group and question.has_options else str(question.kind)
    terms = imported_terms(question.vocabulary_id) if question.vocabulary_id else ()
    options = [TaskOption(term.code, term.name, examples=tuple(term.synonyms)) for term in terms]
    if question.has_options:
        options = []
        for option in scope.form.offered(question):
            above = [step.key for step in scope.form.lineage(option.pk)[:-1] if not step.is_retired]
            options.append(TaskOption(option.key, option.name, above[-1] if above else None, tuple(option.examples)))
    names = tuple(question.terms)
    if question.kind == Kind.FINDING:
        names = (*names, *(name for term in terms for name in (term.name, *term.synonyms)))
    task = Task(question.name, kind, question.takes_many, tuple(options), question.unit, names, question.dimensions)
    return replace(task, context=tuple(question.context))


class RowLearner:
    """Adapts a repeating group to the `Learner` protocol. Each row is encoded as one value."""

    def __init__(self, group: GroupLearner | GroupReader) -> None:
        self.task, self.group = ROWS_TASK, group

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        def rows(example: Example) -> tuple[tuple[str | None, ...], ...]:
            return tuple(tuple(cell[0] if cell else None for cell in decode_row(row)) for row in example.values)

        self.group.fit([GroupExample(example.item, rows(example)) for example in examples])

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        # A reader's rows are checked one by one, so a long report is no less sure than a short one.
        combine = min if isinstance(self.group, GroupReader) else math.prod
        return [rows_prediction(rows, combine) for rows in self.group.predict(items)]

    def save(self, folder: Path) -> None:
        self.group.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(GroupLearner.load(folder))


def is_transient(error: Exception) -> bool:
    """Whether the job should be retried, as opposed to reporting a failure of the learner."""
    return isinstance(error, DatabaseError) or bool(outage_in(error))


def needs_new_version(
    last: Version | None, scope: ModelScope, name: str, labelled: Collection[LabelledSubject], *, is_asked: bool = False
) -> bool:
    """Whether to save another version: once a tenth of the answers have changed, or any if a manager asks."""
    if last is None:
        return is_asked or len(labelled) >= MIN_NEW_ANSWERS
    if (last.meaning, last.learner) != (scope.meaning, name):
        return True
    known = set(last.training_set.answer_ids)
    changed = len({pk for subject in labelled for pk in subject.answer_ids} ^ known) / len(scope.questions)
    return changed > 0 if is_asked else changed >= max(MIN_NEW_ANSWERS, GROWTH * last.answers)


def save_version(
    scope: ModelScope, model: QuestionModel, learner: Learner, name: str, labelled: Sequence[LabelledSubject]
) -> None:
    """Store the file, then its row. Pass `model` as read before the examples, so that an erasure is noticed."""
    stored = store_learner(scope, learner)
    with transaction.atomic():
        if lock_model(model.pk).erasures == model.erasures:
            add_version(scope, name, labelled, **stored)
        else:
            default_storage.delete(stored["file"])


@contextmanager
def archived(learner: Learner) -> Iterator[Path]:
    """The learner in a temporary tar file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        folder.mkdir()
        if isinstance(learner, RowLearner):
            learner.save(folder)
        else:
            save_learner(learner, folder)
        yield Path(shutil.make_archive(str(folder), "tar", folder))


def store_learner(scope: ModelScope, learner: Learner) -> dict[str, Any]:
    """Save a learner to the storage, and return its version's columns."""
    with archived(learner) as archive, archive.open("rb") as content:
        file = save_file(scope.project_id, MODEL_FOLDER, File(content), ".tar")
        return {"file": file, "size": archive.stat().st_size, "learned": _learned(scope, learner)}


def load_stored_learner(scope: ModelScope, version: Version) -> Learner:
    """The learner in a version's file."""
    with local_path(version.file) as path, path.open("rb") as archive:
        return load_archive(scope, archive)


def load_archive(scope: ModelScope, archive: IO[bytes]) -> Learner:
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=archive) as tar:
        tar.extractall(scratch, filter="data")
        folder, cache = Path(scratch), cache_folder(scope.project_id)
        if (folder / KIND_FILE).exists():
            learner = load_learner(folder, cache=cache)
        elif scope.reader:
            spec = spec_for(scope)
            return RowLearner(GroupReader(spec.reader, spec.keys, spec.tasks, spec.settings).restored(folder))
        else:
            learner = RowLearner.load(folder) if scope.is_group else load_learner(folder)
    for question, one in _by_question(scope, learner):
        if question.kind == Kind.CODE and isinstance(one, FieldLearner):
            # A code that was removed from the vocabulary would otherwise be stored as the value's text.
            codes = {term.code for term in imported_terms(question.vocabulary_id)} if question.vocabulary_id else set()
            seeded = one.field.seeded
            seeded.update({code: replace(term, key=term.name) for code, term in seeded.items() if code not in codes})
    return learner


def _by_question(scope: ModelScope, learner: Learner) -> list[tuple[Question, Any]]:
    if not isinstance(learner, RowLearner):
        return [(scope.question, learner)]
    return (
        list(zip(scope.questions, learner.group.learners, strict=True))
        if isinstance(learner.group, GroupLearner)
        else []
    )


def _learned(scope: ModelScope, learner: Learner) -> dict[str, Any]:
    summaries = {q.key: one.learned() for q, one in _by_question(scope, learner) if hasattr(one, "learned")}
    return {key: asdict(part) if is_dataclass(part) else part for key, part in summaries.items()}  # type: ignore[arg-type]
