"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self, runtime_checkable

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


@dataclass(frozen=True)
class Task:
    """A question, as a learner sees it."""

    name: str
    kind: TaskKind = "choice"
    many: bool = False
    options: tuple[TaskOption, ...] = ()
    unit: str = ""
    terms: tuple[str, ...] = ()
    """The words or stems that name a finding."""


def task_from_dict(written: Mapping[str, Any]) -> Task:
    """The task that `asdict` and JSON wrote."""
    options = tuple(TaskOption(**option | {"examples": tuple(option["examples"])}) for option in written["options"])
    return replace(Task(**written), options=options, terms=tuple(written["terms"]))


@dataclass(frozen=True)
class Item:
    """One subject. Its `id` changes whenever its text does, so features may be cached under it."""

    id: str
    text: str
    group: str = ""
    """Items of one group, such as a patient's, stay on one side of every split."""
    image: Callable[[], bytes] | None = field(default=None, compare=False)
    """Loads the encoded image of its first page."""
    boxes: Callable[[], Sequence[WordBox]] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Example:
    """A settled answer: option keys, or a field's values. None at all means "not stated"."""

    item: Item
    values: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    weight: float = 1.0


@dataclass(frozen=True)
class Candidate:
    value: str
    confidence: float
    evidence: tuple[Span, ...] = ()
    uncertain: bool = False
    """The text itself hedges, as in "possible lymphoma"."""


@dataclass(frozen=True)
class Prediction:
    chosen: tuple[Candidate, ...]
    confidence: float
    """The chance that `chosen`, as a whole, is right."""
    runners_up: tuple[Candidate, ...] = ()
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """For each option. A parent's includes its descendants'."""


class Learner(Protocol):
    task: Task

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """Learn from these examples alone, reusing earlier work where it can. `pool` is unlabelled."""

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
        """What the manager should know, such as that it is working without its encoder."""

    def prepare(self, items: Sequence[Item]) -> None:
        """Compute these items' slow features ahead of need."""
