"""The training loop of every architecture."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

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


@dataclass(frozen=True)
class TrainingResult:
    epochs: tuple[Epoch, ...] = ()
    best_epoch: int = 0
    inverse_temperature: float = 1.0
    device: str = ""

    def to_json(self) -> dict[str, Any]:
        stored = asdict(self)
        stored["sharpness"] = stored.pop("inverse_temperature")
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        epochs = tuple(Epoch(**epoch) for epoch in stored["epochs"])
        return cls(epochs, stored["best_epoch"], stored["sharpness"], stored["device"])


def resolve_schedule(schedule: TrainingSchedule, settings: TrainingSettings, count: int) -> TrainingSchedule:
    size = settings.batch_size or schedule.batch_size
    needed = math.ceil(schedule.min_steps / math.ceil(count / size))
    epochs = settings.epochs or min(max(schedule.epochs, needed), schedule.epochs * _MAX_EPOCH_FACTOR)
    return replace(
        schedule,
        epochs=epochs,
        batch_size=size,
        learning_rate=settings.learning_rate or schedule.learning_rate,
        patience=math.ceil(schedule.patience * max(1, epochs / schedule.epochs)),
    )


class Trainer:
    """Each step is seeded from its number, so a resumed training gives the same result as an uninterrupted one."""

    def __init__(
        self,
        network: NeuralNetwork,
        loss: Loss,
        examples: Sequence[EncodedExample],
        held_out: Sequence[EncodedExample],
        settings: TrainingSettings,
        callbacks: TrainingCallbacks,
    ) -> None:
        self.network, self.loss, self.examples, self.held_out = network, loss, examples, held_out
        self.seed, self.callbacks = settings.seed, callbacks
        self.schedule = resolve_schedule(network.schedule, settings, len(examples))
        self.per_epoch = math.ceil(len(examples) / self.schedule.batch_size)
        self.steps = self.per_epoch * self.schedule.epochs
        groups = network.parameter_groups(self.schedule.learning_rate)
        self.rates = [group["lr"] for group in groups]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=self.schedule.weight_decay, fused=True)
        self.scaler = torch.GradScaler(network.device.type, enabled=precision(network) == torch.float16)
        self.mean_weight = float(np.mean([example.weight for example in examples]))
        frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
        self.trainable = [name for name in network.state_dict() if name not in frozen]
        self.step = 0
        self.epoch_loss = torch.zeros((), device=network.device)
        self.result = TrainingResult(device=device_name(network.device))
        self.best: Tensors = {}
        self._resume()
        self.first_step = self.step
        self.started = self.reported = self.saved = time.monotonic()

    def run(self) -> TrainingResult:
        """Leaves the network with the weights of its best epoch."""
        lengths = np.array([self.network.padded(len(example.tokens)) for example in self.examples])
        while not self._finished():
            epoch, done = divmod(self.step, self.per_epoch)
            random = np.random.default_rng([self.seed, epoch])
            self.network.train()
            for batch in shuffled_batches(lengths, self.schedule.batch_size, random)[done:]:
                self._train_step([self.examples[i] for i in batch])
                if self.step % self.per_epoch == 0:
                    self._end_epoch()
                if self.step % self.per_epoch == 0 or time.monotonic() - self.reported >= self.callbacks.every_seconds:
                    self._report_progress()
        self.network.load_state_dict(self.best, strict=False)
        self.network.release()
        return self.result

    def _finished(self) -> bool:
        is_stalled = len(self.result.epochs) - self.result.best_epoch >= self.schedule.patience
        return is_stalled or self.step >= self.steps

    def _train_step(self, batch: Sequence[EncodedExample]) -> None:
        rising, falling = (self.step + 1) / (_WARM_UP * self.steps), (1 - self.step / self.steps) / (1 - _WARM_UP)
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * min(rising, falling, 1)
        random = np.random.default_rng([self.seed, self.step, 1])
        batch = [replace(example, tokens=self.network.augment(example.tokens, random)) for example in batch]
        self.epoch_loss += retry_on_out_of_memory(self.network, partial(self._backward, batch))
        self.scaler.unscale_(self.optimiser)
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1

    def _backward(self, batch: Sequence[EncodedExample]) -> torch.Tensor:
        """Gradient accumulation: a batch that does not fit in memory is split into micro-batches."""
        network, device = self.network, self.network.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(self.seed * 1_000_003 + self.step)
        self.optimiser.zero_grad()
        self._allocate_optimiser_state()
        total = torch.zeros((), device=device)
        for positions in micro_batches(network, [example.tokens for example in batch]):
            part = [batch[i] for i in positions]
            targets = network.send(np.concatenate([example.targets for example in part]))
            weights = np.repeat([example.weight for example in part], [len(example.targets) for example in part])
            shares = network.send((weights / self.mean_weight / len(batch)).astype(np.float32))
            with autocast(network):
                logits = network([example.tokens for example in part]).logits
            loss = self.loss(logits, targets) @ shares
            self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _allocate_optimiser_state(self) -> None:
        """AdamW would allocate these in its first step, where running out of memory cannot be retried."""
        for group in self.optimiser.param_groups if self.step == 0 else ():
            for weight in group["params"]:
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[weight] = moments | {"step": torch.zeros((), device=weight.device)}

    def _end_epoch(self) -> None:
        loss, result = self.epoch_loss.item() / self.per_epoch, self.result
        if not math.isfinite(loss):
            raise UserError("The training diverged: its loss is no longer a number. Lower the learning rate.")
        inverse_temperature, held_out_loss = 1.0, None
        if self.held_out:
            logits, _ = score(self.network, [one.tokens for one in self.held_out], per_token=self.loss.per_token)
            targets = np.concatenate([example.targets for example in self.held_out])
            # The loss is measured after calibration: the raw loss rises with overconfidence while accuracy still
            # improves.
            inverse_temperature, total = self.loss.calibrate(np.concatenate(logits), targets)
            held_out_loss = total / len(self.held_out)
        epoch = Epoch(len(result.epochs) + 1, loss, held_out_loss)
        earlier = [one.held_out_loss for one in result.epochs if one.held_out_loss is not None]
        self.result = replace(result, epochs=(*result.epochs, epoch))
        if held_out_loss is None or held_out_loss < min(earlier, default=math.inf):
            self.result = replace(self.result, best_epoch=epoch.number, inverse_temperature=inverse_temperature)
            self.best = {name: tensor.to("cpu", copy=True) for name, tensor in self._weights().items()}
        self.epoch_loss.zero_()

    def _report_progress(self) -> None:
        done = self.step % self.per_epoch
        loss = self.epoch_loss.item() / done if done else self.result.epochs[-1].loss
        self.reported = now = time.monotonic()
        left = 0 if self._finished() else self.steps - self.step
        seconds = left * (now - self.started) / (self.step - self.first_step)
        self.callbacks.progress(
            TrainingProgress(1 - left / self.steps, seconds, loss, self.result.epochs, self.result.device)
        )
        cancelled = self.callbacks.cancelled()
        if cancelled or now - self.saved >= self.callbacks.checkpoint_seconds:
            self._save()
        if cancelled:
            raise TrainingCancelledError

    def _weights(self) -> Tensors:
        state = self.network.state_dict()
        return {name: state[name] for name in self.trainable}

    def _save(self) -> None:
        if self.callbacks.checkpoints:
            about = {"step": self.step, "loss": self.epoch_loss.item(), "outcome": self.result.to_json()}
            moments = {str(number): state for number, state in self.optimiser.state_dict()["state"].items()}
            write_checkpoint(
                self.callbacks.checkpoints, about, {"weights": self._weights(), "best": self.best, **moments}
            )
        self.saved = time.monotonic()

    def _resume(self) -> None:
        if not self.callbacks.checkpoints or not (found := read_checkpoint(self.callbacks.checkpoints)):
            return
        about, groups = found
        self.network.load_state_dict(groups.pop("weights"), strict=False)
        self.best = groups.pop("best", {})
        moments = {int(number): state for number, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step = about["step"]
        self.result = replace(TrainingResult.from_json(about["outcome"]), device=self.result.device)
        self.epoch_loss += about["loss"]
