"""The training loop of every architecture."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import torch

from chartsift.errors import UserError
from chartsift.ml.neural.batches import micro_batches, score, shuffled_batches
from chartsift.ml.neural.checkpoints import Tensors, read_checkpoint, write_checkpoint
from chartsift.ml.neural.devices import autocast, device_name, precision, retry_on_out_of_memory
from chartsift.ml.neural.losses import EncodedExample, Loss
from chartsift.ml.neural.network import NeuralNetwork, TrainingSchedule
from chartsift.ml.neural.settings import (
    Epoch,
    TrainingCallbacks,
    TrainingCancelledError,
    TrainingProgress,
    TrainingSettings,
)

_WARM_UP = 0.08
_MAX_EPOCH_FACTOR = 5
# Padding costs a CPU as much as text does, so there a batch goes in smaller parts of closer lengths.
_CPU_TOKEN_BUDGET = 2048


@dataclass(frozen=True)
class TrainingResult:
    epochs: tuple[Epoch, ...] = ()
    best_epoch: int = 0
    sharpness: float = 1.0
    """Calibrates the logits."""
    device: str = ""


def resolve_schedule(schedule: TrainingSchedule, settings: TrainingSettings, count: int) -> TrainingSchedule:
    size = settings.batch_size or schedule.batch_size
    needed = math.ceil(schedule.fewest_steps / math.ceil(count / size))
    epochs = settings.epochs or min(max(schedule.epochs, needed), schedule.epochs * _MAX_EPOCH_FACTOR)
    return replace(
        schedule,
        epochs=epochs,
        batch_size=size,
        learning_rate=settings.learning_rate or schedule.learning_rate,
        patience=math.ceil(schedule.patience * max(1, epochs / schedule.epochs)),
    )


class Trainer:
    """Each step's randomness comes from the seed and its number, so a resumed training ends as an unbroken one."""

    def __init__(
        self,
        network: NeuralNetwork,
        loss: Loss,
        lessons: Sequence[EncodedExample],
        held_out: Sequence[EncodedExample],
        settings: TrainingSettings,
        watch: TrainingCallbacks,
    ) -> None:
        self.network, self.loss, self.lessons, self.held_out = network, loss, lessons, held_out
        self.seed, self.watch = settings.seed, watch
        self.schedule = resolve_schedule(network.schedule, settings, len(lessons))
        self.per_epoch = math.ceil(len(lessons) / self.schedule.batch_size)
        self.steps = self.per_epoch * self.schedule.epochs
        groups = network.parameter_groups(self.schedule.learning_rate)
        self.rates = [group["lr"] for group in groups]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=self.schedule.weight_decay, fused=True)
        self.scaler = torch.GradScaler(network.device.type, enabled=precision(network) == torch.float16)
        self.mean_weight = float(np.mean([lesson.weight for lesson in lessons]))
        frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
        self.learned = [name for name in network.state_dict() if name not in frozen]
        self.step = 0
        self.epoch_loss = torch.zeros((), device=network.device)
        self.outcome = TrainingResult(device=device_name(network.device))
        self.best: Tensors = {}
        self._resume()
        self.first_step = self.step
        self.started = self.told = self.saved = time.monotonic()

    def run(self) -> TrainingResult:
        """Leaves the network with the weights of its best epoch."""
        lengths = np.array([self.network.padded(len(lesson.tokens)) for lesson in self.lessons])
        while not self._finished():
            epoch, done = divmod(self.step, self.per_epoch)
            random = np.random.default_rng([self.seed, epoch])
            self.network.train()
            for batch in shuffled_batches(lengths, self.schedule.batch_size, random)[done:]:
                self._learn([self.lessons[at] for at in batch])
                if self.step % self.per_epoch == 0:
                    self._close_epoch()
                if self.step % self.per_epoch == 0 or time.monotonic() - self.told >= self.watch.every_seconds:
                    self._check_in()
        self.network.load_state_dict(self.best, strict=False)
        self.network.release()
        return self.outcome

    def _finished(self) -> bool:
        stale = len(self.outcome.epochs) - self.outcome.best_epoch >= self.schedule.patience
        return stale or self.step >= self.steps

    def _learn(self, batch: Sequence[EncodedExample]) -> None:
        rising, falling = (self.step + 1) / (_WARM_UP * self.steps), (1 - self.step / self.steps) / (1 - _WARM_UP)
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * min(rising, falling, 1)
        random = np.random.default_rng([self.seed, self.step, 1])
        batch = [replace(lesson, tokens=self.network.vary(lesson.tokens, random)) for lesson in batch]
        self.epoch_loss += retry_on_out_of_memory(self.network, partial(self._find_gradients, batch))
        self.scaler.unscale_(self.optimiser)
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1

    def _find_gradients(self, batch: Sequence[EncodedExample]) -> torch.Tensor:
        """A batch that does not fit goes in parts, whose gradients add up to the same step."""
        network, device = self.network, self.network.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(self.seed * 1_000_003 + self.step)
        self.optimiser.zero_grad()
        self._make_room_for_moments()
        total = torch.zeros((), device=device)
        room = network.room if device.type == "cuda" else min(network.room, _CPU_TOKEN_BUDGET)
        for positions in micro_batches(room, network, [lesson.tokens for lesson in batch]):
            part = [batch[at] for at in positions]
            targets = network.send(np.concatenate([lesson.targets for lesson in part]))
            weights = np.repeat([lesson.weight for lesson in part], [len(lesson.targets) for lesson in part])
            shares = network.send((weights / self.mean_weight / len(batch)).astype(np.float32))
            with autocast(network):
                logits = network([lesson.tokens for lesson in part]).logits
            loss = self.loss(logits, targets) @ shares
            self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _make_room_for_moments(self) -> None:
        """AdamW would allocate these in its first step, where running out of memory cannot be retried."""
        for group in self.optimiser.param_groups if self.step == 0 else ():
            for weight in group["params"]:
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[weight] = moments | {"step": torch.zeros((), device=weight.device)}

    def _close_epoch(self) -> None:
        loss, outcome = self.epoch_loss.item() / self.per_epoch, self.outcome
        if not math.isfinite(loss):
            raise UserError("The training diverged: its loss is no longer a number. Lower the learning rate.")
        sharpness, held_out_loss = 1.0, None
        if self.held_out:
            logits, _ = score(self.network, [one.tokens for one in self.held_out], per_token=self.loss.per_token)
            targets = np.concatenate([lesson.targets for lesson in self.held_out])
            # Judged after calibration: the raw loss rises with overconfidence while accuracy still improves.
            sharpness, total = self.loss.calibrate(np.concatenate(logits), targets)
            held_out_loss = total / len(self.held_out)
        epoch = Epoch(len(outcome.epochs) + 1, loss, held_out_loss)
        earlier = [one.held_out_loss for one in outcome.epochs if one.held_out_loss is not None]
        self.outcome = replace(outcome, epochs=(*outcome.epochs, epoch))
        if held_out_loss is None or held_out_loss < min(earlier, default=math.inf):
            self.outcome = replace(self.outcome, best_epoch=epoch.number, sharpness=sharpness)
            self.best = {name: tensor.to("cpu", copy=True) for name, tensor in self._weights().items()}
        self.epoch_loss.zero_()

    def _check_in(self) -> None:
        done = self.step % self.per_epoch
        loss = self.epoch_loss.item() / done if done else self.outcome.epochs[-1].loss
        self.told = now = time.monotonic()
        left = 0 if self._finished() else self.steps - self.step
        seconds = left * (now - self.started) / (self.step - self.first_step)
        self.watch.progress(
            TrainingProgress(1 - left / self.steps, seconds, loss, self.outcome.epochs, self.outcome.device)
        )
        cancelled = self.watch.cancelled()
        if cancelled or now - self.saved >= self.watch.checkpoint_seconds:
            self._save()
        if cancelled:
            raise TrainingCancelledError

    def _weights(self) -> Tensors:
        state = self.network.state_dict()
        return {name: state[name] for name in self.learned}

    def _save(self) -> None:
        if self.watch.checkpoints:
            about = {"step": self.step, "loss": self.epoch_loss.item(), "outcome": asdict(self.outcome)}
            moments = {str(number): state for number, state in self.optimiser.state_dict()["state"].items()}
            write_checkpoint(self.watch.checkpoints, about, {"weights": self._weights(), "best": self.best, **moments})
        self.saved = time.monotonic()

    def _resume(self) -> None:
        if not self.watch.checkpoints or not (found := read_checkpoint(self.watch.checkpoints)):
            return
        about, groups = found
        self.network.load_state_dict(groups.pop("weights"), strict=False)
        self.best = groups.pop("best", {})
        moments = {int(number): state for number, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step, self.outcome = about["step"], replace(result_from_dict(about["outcome"]), device=self.outcome.device)
        self.epoch_loss += about["loss"]


def result_from_dict(written: dict) -> TrainingResult:
    return replace(TrainingResult(**written), epochs=tuple(Epoch(**epoch) for epoch in written["epochs"]))
