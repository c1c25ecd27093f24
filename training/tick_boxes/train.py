"""Trains the network that recognises tick boxes, on drawings alone, in about a quarter of an hour on one core.

    python -m training.tick_boxes.train --east-asian-font wqy-microhei.ttc FONT...

The shipped weights used the text fonts in Debian's fonts-dejavu, fonts-liberation, fonts-urw-base35,
fonts-crosextra-carlito and fonts-comic-neue, and fonts-wqy-microhei.
"""

import argparse
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from chartsift.ocr.tick_box_network import CLASSES, PATCH_HEIGHT, PATCH_WIDTH, STRIDES, WEIGHTS
from training.tick_boxes.generator import example

CHANNELS, KERNELS, HIDDEN = (1, 16, 24, 32, 40), (5, 3, 3, 3), 48
BATCH, HELD_OUT = 128, 4000


def build() -> nn.Sequential:
    layers: list[nn.Module] = []
    for (inputs, outputs), kernel, stride in zip(pairwise(CHANNELS), KERNELS, STRIDES, strict=True):
        layers += nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.BatchNorm2d(outputs), nn.ReLU()
    features = CHANNELS[-1] * PATCH_HEIGHT * PATCH_WIDTH // int(np.prod(STRIDES)) ** 2
    dense = nn.Flatten(), nn.Dropout(0.15), nn.Linear(features, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(CLASSES))
    return nn.Sequential(*layers, *dense).to(memory_format=torch.channels_last)


def fit(network: nn.Sequential, patches: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    optimiser, count = torch.optim.AdamW(network.parameters(), weight_decay=0.05), len(labels) - HELD_OUT
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=epochs * -(-count // BATCH))
    for epoch in range(epochs):
        network.train()
        for batch in (torch.randperm(count) + HELD_OUT).split(BATCH):
            # A page may be upside down, and a label may stand on either side of its box.
            shown = patches[batch].flip([axis for axis in (2, 3) if torch.rand(1) < 0.25]) / 255
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(shown), labels[batch], label_smoothing=0.005).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            found = network.eval()(patches[:HELD_OUT] / 255).argmax(1)
        print(f"epoch {epoch + 1}: {(found == labels[:HELD_OUT]).float().mean():.4f} right", flush=True)


def save(network: nn.Sequential) -> None:
    """With the channels last, as NumPy multiplies them."""
    arrays = []
    for start in range(0, 3 * len(STRIDES), 3):
        fused = fuse_conv_bn_eval(network[start], network[start + 1])
        arrays += fused.weight.permute(2, 3, 1, 0), fused.bias
    hidden, output = network[-3], network[-1]
    arrays += hidden.weight.reshape(HIDDEN, CHANNELS[-1], -1).permute(2, 1, 0).reshape(-1, HIDDEN), hidden.bias
    np.savez_compressed(WEIGHTS, *(one.detach().half().numpy() for one in (*arrays, output.weight.T, output.bias)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", nargs="+", type=Path)
    parser.add_argument("--east-asian-font", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=200_000)
    parser.add_argument("--epochs", type=int, default=7)
    options, rng = parser.parse_args(), Random(0)
    torch.manual_seed(0)
    patches = torch.empty((options.examples, 1, PATCH_HEIGHT, PATCH_WIDTH), dtype=torch.uint8)
    labels = torch.empty(options.examples, dtype=torch.long)
    for index in range(options.examples):
        patch, labels[index] = example(rng, options.fonts, options.east_asian_font)
        patches[index, 0] = torch.from_numpy(patch * 255)
    network = build()
    fit(network, patches, labels, options.epochs)
    save(network)


if __name__ == "__main__":
    main()
