"""Runs PP-OCR's networks as they come, on ONNX Runtime, for a machine with a GPU."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from chartsift.apps.documents.reading.engines.runtime import Network

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read once, on import

import onnxruntime

PROVIDERS = {"CUDAExecutionProvider", "MIGraphXExecutionProvider"}


def find_provider(weights: Path) -> str | None:
    """One that really starts: ONNX Runtime lists a provider even when its driver or card is missing."""
    for provider in sorted(PROVIDERS.intersection(onnxruntime.get_available_providers())):
        if provider in onnxruntime.InferenceSession(weights, providers=[provider]).get_providers():
            return provider
    return None


def detector(weights: Path, provider: str) -> Network:
    run = _session(weights, provider)

    def log_odds(tile: np.ndarray) -> np.ndarray:
        chance = run(tile).clip(1e-6, 1 - 1e-6)
        return np.log(chance / (1 - chance))

    return log_odds


def recogniser(weights: Path, provider: str, classes: Mapping[int, float]) -> Network:
    run = _session(weights, provider)

    def odds(strip: np.ndarray, _: np.ndarray) -> np.ndarray:
        chances = run(strip)[..., list(classes)] * list(classes.values()) + 1e-12
        return chances / chances.sum(axis=2, keepdims=True)

    return odds


def _session(weights: Path, provider: str) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, providers=[provider])
    name = session.get_inputs()[0].name
    return lambda grey: session.run(None, {name: grey.repeat(3, axis=1).astype(np.float32) / 127.5 - 1})[0]
