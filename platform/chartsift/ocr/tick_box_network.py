"""A small convolutional network that tells tick boxes from letters, and marked ones from empty ones.

It sees a candidate with its surroundings. `training/tick_boxes/` made its weights from synthetic drawings.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chartsift.ocr.lines import Box

WEIGHTS = Path(__file__).with_suffix(".npz")
CLASSES = "other", "empty square", "marked square", "empty circle", "marked circle"
SIDE, PATCH_HEIGHT, PATCH_WIDTH = 16, 32, 56  # pixels, of the candidate and of the patch round it
STRIDES = 2, 2, 1, 2  # of the convolutions, which two dense layers follow


def patch_around(box: Box, grey: np.ndarray) -> np.ndarray:
    """From 0 for the paper to 1 for the darkest ink. It is sampled twice as finely at first, to keep thin lines."""
    step = (box.width + box.height) / (4 * SIDE)
    left, top = (box.left + box.right - 1) / 2, (box.top + box.bottom - 1) / 2
    matrix = np.array([[step, 0, left - (PATCH_WIDTH - 0.5) * step], [0, step, top - (PATCH_HEIGHT - 0.5) * step]])
    flags, size = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, (PATCH_WIDTH, PATCH_HEIGHT)
    fine = cv2.warpAffine(grey, matrix, (2 * size[0], 2 * size[1]), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    patch = cv2.resize(fine, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    shades = np.sort(patch, axis=None)
    black, paper = shades[10], shades[-len(shades) // 4]
    return np.clip((paper - patch) / max(50, paper - black), 0, 1)


def probabilities(patches: np.ndarray) -> np.ndarray:
    """For each patch, that of each of `CLASSES`."""
    layers, values = _layers(), patches[..., None]
    for (weights, bias), stride in zip(layers, STRIDES, strict=False):
        size, margin = len(weights), (len(weights) // 2,) * 2
        windows = sliding_window_view(np.pad(values, ((0, 0), margin, margin, (0, 0))), (size, size), (1, 2))
        values = np.maximum(0, np.tensordot(windows[:, ::stride, ::stride], weights, ((4, 5, 3), (0, 1, 2))) + bias)
    (hidden, hidden_bias), (output, output_bias) = layers[-2:]
    logits = np.maximum(0, values.reshape(len(patches), -1) @ hidden + hidden_bias) @ output + output_bias
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    with np.load(WEIGHTS) as stored:
        arrays = [stored[name].astype(np.float32) for name in stored.files]
    return list(zip(arrays[::2], arrays[1::2], strict=True))
