"""The interface of every learner, and the types of its inputs and predictions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self, runtime_checkable
from zipfile import BadZipFile

from chartsift.errors import UserError
from chartsift.text.folding import normalise_text

MAX_RUNNERS_UP = 3

TaskKind = Literal["choice", "finding", "text", "number", "date", "code"]
Span = tuple[int, int]
"""Start and end in an item's text, in code points."""
WordBox = tuple[int, int, int, float, float, float, float]
"""A word's start and end in an item's text, its page, then left, top, right and bottom as shares of the page."""


@dataclass(frozen=True)
class TaskOption:
    key: str
    name: str
    parent: str | None = None
    examples: tuple[str, ...] = ()
    guideline: str = field(default="", repr=False)


@dataclass(frozen=True)
class Task:
    """A question, as a learner sees it."""

    name: str
    kind: TaskKind = "choice"
    many: bool = False
    options: tuple[TaskOption, ...] = ()
    unit: str = ""
    terms: tuple[str, ...] = ()
    """The words or stems that name a finding, or a field's other names."""
    dimensions: str = ""
    """Which number of "2 x 3 cm" is the value. If empty, the largest."""
    context: tuple[str, ...] = ()
    """Words or parts of words that name what a field is about. If there are any, a value needs one."""
    guideline: str = field(default="", repr=False)
    """Only a language model reads it."""

    @property
    def has_classes(self) -> bool:
        return self.kind in ("choice", "finding")


def task_from_dict(data: Mapping[str, Any]) -> Task:
    """The inverse of `asdict` and a round trip through JSON."""
    options = tuple(TaskOption(**option | {"examples": tuple(option["examples"])}) for option in data["options"])
    return replace(Task(**data), options=options, terms=tuple(data["terms"]), context=tuple(data.get("context", ())))


@dataclass(frozen=True)
class Item:
    """A document or page. Its `id` changes whenever its text does, so features may be cached under it."""

    id: str
    text: str
    group: str = ""
    """Items of one group, such as a patient's, stay on one side of every split."""
    image: Callable[[], bytes] | None = field(default=None, compare=False)
    """Loads the encoded image of its first page."""
    boxes: Callable[[], Sequence[WordBox]] | None = field(default=None, compare=False)
    headings: tuple[tuple[int, str], ...] = field(default=(), compare=False)
    """In a patient's chart, where each document starts, and its date."""


@dataclass(frozen=True)
class Example:
    """A labelled item. `values` are option keys or a field's values, and are empty for "not stated"."""

    item: Item
    values: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    weight: float = 1.0


DOUBTFUL_CONFIDENCE = 0.5  # at most, for a value that may have been misread


@dataclass(frozen=True)
class Candidate:
    value: str
    confidence: float
    evidence: tuple[Span, ...] = ()
    uncertain: bool = False
    """The text itself hedges, as in "possible lymphoma", or gives another value for another subject."""
    change: str = ""
    """Of a finding: new, worse, unchanged, better or resolved, where the text says so."""
    subject: str = ""
    """Its side, specimen or date, where the text gives different values for several."""
    doubtful: bool = False
    """The learner's own checks say that it may be misread."""
    sent: bool = False
    """It comes from a field of a message, and was not read from text."""


@dataclass(frozen=True)
class Prediction:
    chosen: tuple[Candidate, ...]
    confidence: float
    """The probability that `chosen` is an exact match."""
    runners_up: tuple[Candidate, ...] = ()
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """For each option. A parent's includes its descendants'."""
    parts_disagree: bool = field(default=False, kw_only=True)
    """The default learner and a language model gave different answers."""
    is_provisional: bool = field(default=False, kw_only=True)
    """It stands in until a network or the language model has predicted, and so is never accepted."""

    @property
    def values(self) -> list[str]:
        return [candidate.value for candidate in self.chosen]


class Learner(Protocol):
    task: Task

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """Train on exactly these examples, reusing cached work where possible. `pool` is unlabelled."""

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]: ...

    def save(self, folder: Path) -> None:
        """Write data files only: loading them must run no code."""

    @classmethod
    def load(cls, folder: Path) -> Self: ...


@runtime_checkable
class CachingLearner(Learner, Protocol):
    """A learner with slow features, which it keeps between calls."""

    @property
    def notices(self) -> list[str]:
        """Warnings for the manager, such as that the encoder is missing."""

    def prepare(self, items: Sequence[Item]) -> None:
        """Compute and cache these items' slow features in advance."""


def option_paths(task: Task, others: Iterable[str] = ()) -> dict[str, list[str]]:
    """Each option's path of keys from the root of the tree. Keys in `others` that the task lacks become roots."""
    parents = {option.key: option.parent for option in task.options}
    return {key: path_from_root(key, parents) for key in (*parents, *sorted(others))}


def path_from_root(key: str, parents: Mapping[str, str | None]) -> list[str]:
    path = [key]
    while (parent := parents.get(path[0])) is not None and parent not in path:
        path.insert(0, parent)
    return path


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spacing or typography."""
    return normalise_text(label).casefold()


def is_exact_match(task: Task, values: Iterable[str], prediction: Prediction) -> bool:
    """Whether exactly these values were predicted. A field's values are compared by `label_key`."""
    key = str if task.has_classes else label_key
    return set(map(key, values)) == set(map(key, prediction.values))


@contextmanager
def reading_model(folder: Path, *library_errors: type[Exception]) -> Iterator[None]:
    """Report a saved model's missing or malformed files as a UserError."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile)
    try:
        yield
    except errors + library_errors as error:
        raise UserError(f"The model in {folder} is damaged. Train it again.") from error
