"""Image features of a page: ResNet-18's, pooled over its top, middle and bottom."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from chartsift.ml.classification.onnx_graph import OnnxGraph, read_weights
from chartsift.ml.hub import MissingWeightsError

PAGE_NETWORK = "timm/resnet18.a1_in1k"

_WIDTH, _HEIGHT = 128, 160
_BANDS = 3
_MEAN_GREY, _GREY_STD = 0.449, 0.226  # of ImageNet


def load_page_network(name: str) -> Callable[[bytes], np.ndarray]:
    try:
        session = _build(read_weights(name))
    except KeyError as error:
        raise MissingWeightsError("its weights are not those of a ResNet-18") from error

    def embed(encoded: bytes) -> np.ndarray:
        with Image.open(BytesIO(encoded)) as page:
            page.draft("L", (_WIDTH, _HEIGHT))
            grey = np.asarray(page.convert("L").resize((_WIDTH, _HEIGHT), Image.Resampling.BOX), np.float32) / 255
        ((maps,),) = session.run(None, {OnnxGraph.INPUT: ((grey - _MEAN_GREY) / _GREY_STD)[None, None]})
        bands = [band.mean(axis=(1, 2)) for band in np.array_split(maps, _BANDS, axis=1)]
        return np.sqrt(np.concatenate(bands))[None]

    return embed


def _build(weights: dict[str, np.ndarray]) -> Any:
    graph = OnnxGraph()
    # A grey page has the same value in all three colours.
    weights["conv1.weight"] = weights["conv1.weight"].sum(axis=1, keepdims=True)

    def convolve(given: str, name: str, norm: str, stride: int = 1) -> str:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        shift = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        return graph.add("Conv", given, kernel, shift, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4)

    state = graph.add("Relu", convolve(OnnxGraph.INPUT, "conv1", "bn1", 2))
    state = graph.add("MaxPool", state, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in (1, 2, 3, 4) for number in (0, 1)):
        downsamples = f"{block}.downsample.0.weight" in weights
        change = graph.add("Relu", convolve(state, f"{block}.conv1", f"{block}.bn1", 1 + downsamples))
        change = convolve(change, f"{block}.conv2", f"{block}.bn2")
        if downsamples:
            state = convolve(state, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        state = graph.add("Relu", graph.add("Add", state, change))
    return graph.start([1, 1, _HEIGHT, _WIDTH], [state])
