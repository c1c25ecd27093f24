"""A training's settings and callbacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from chartsift.errors import UserError

DEVICES = ("auto", "cpu", "cuda")
_RANGES = {"epochs": (1, 1000), "batch_size": (1, 4096), "learning_rate": (1e-8, 1), "seed": (0, 2**31 - 1)}


@dataclass(frozen=True)
class TrainingSettings:
    """None leaves the choice to the architecture."""

    encoder: str = ""
    """For the transformer: a hub name or a folder."""
    vectors: str = ""
    """For the small networks: a file of word vectors."""
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    device: str = "auto"
    switches: Mapping[str, str] = field(default_factory=dict)
    """Options that only some architectures take."""

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UserError(f"The {name.replace('_', ' ')} must be between {least:,} and {most:,}.", field=name)
        if self.device not in DEVICES:
            raise UserError(f"The device must be one of {', '.join(DEVICES)}.")


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    held_out_loss: float | None
    """None if there were too few answers to hold any out."""


@dataclass(frozen=True)
class TrainingProgress:
    share: float
    """Of the maximum number of steps. Early stopping may end the training sooner."""
    seconds_left: float
    loss: float
    """The mean of this epoch so far."""
    epochs: tuple[Epoch, ...]
    """The finished epochs, including those before a resume."""
    device: str


StageCallback = Callable[[str, float], None]
"""Takes a stage of the work before the first epoch, and the share of it that is done."""


def ignore_stage(stage: str, share: float) -> None:
    pass


def describe_stage(stage: str, share: float) -> str:
    return f"{stage}: {share:.0%}." if share else f"{stage}."


class TrainingCancelledError(Exception):
    """Raised by `fit`, once the checkpoint is written."""


@dataclass(frozen=True)
class TrainingCallbacks:
    progress: Callable[[TrainingProgress], None] = lambda progress: None
    cancelled: Callable[[], bool] = lambda: False
    preparing: StageCallback = ignore_stage
    every_seconds: float = 1.0
    """The interval between calls of the three callbacks. The first two are also called after each epoch."""
    checkpoints: Path | None = None
    """A folder for this training alone. The same answers and settings resume from it. It holds patients' words."""
    checkpoint_seconds: float = 60.0
