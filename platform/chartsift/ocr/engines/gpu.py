"""Runs PP-OCR's networks on ONNX Runtime, for a machine with a GPU."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from chartsift.ocr.engines.runtime import InferenceFunction

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read once, on import

import onnxruntime

PROVIDERS = {"CUDAExecutionProvider", "MIGraphXExecutionProvider"}


def find_provider(weights: Path) -> str | None:
    """A GPU provider that works. ONNX Runtime lists one even when its driver or card is missing."""
    onnxruntime.preload_dlls()  # CUDA's libraries, which pip puts where the system does not look
    for provider in sorted(PROVIDERS.intersection(onnxruntime.get_available_providers())):
        if provider in _session(weights, provider).get_providers():
            return provider
    return None


def detector(weights: Path, provider: str) -> InferenceFunction:
    session = _session(weights, provider)

    def log_odds(tile: np.ndarray) -> np.ndarray:
        probability = _run(session, tile).clip(1e-6, 1 - 1e-6)
        return np.log(probability / (1 - probability))

    return log_odds


def recogniser(weights: Path, provider: str, classes: Mapping[int, float]) -> InferenceFunction:
    """As `networks.build_recogniser`: lines that share a strip are kept apart, and only `classes` leave the card."""
    import onnx

    model = onnx.load(weights)
    graph, nodes = model.graph, []
    *attention, last = (node for node in graph.node if node.op_type == "Softmax")
    for node in graph.node:
        if node is last or node in attention:
            scores = node.input[0]
            node.input[0] = f"{scores}.changed"
            if node is last:
                nodes.append(onnx.helper.make_node("Gather", [scores, "classes"], ["wanted"], axis=2))
            added = ["wanted", "priors"] if node is last else [scores, "apart"]
            nodes.append(onnx.helper.make_node("Add", added, [node.input[0]]))
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    graph.input.append(onnx.helper.make_tensor_value_info("apart", onnx.TensorProto.FLOAT, ["steps", "steps"]))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(list(classes)), "classes"))
    graph.initializer.append(onnx.numpy_helper.from_array(np.log(list(classes.values()), dtype=np.float32), "priors"))
    graph.output[0].type.tensor_type.shape.dim[2].dim_value = len(classes)
    session = _session(model.SerializeToString(), provider)
    return lambda strip, line_ids: _run(session, strip, apart=(line_ids[:, None] != line_ids) * np.float32(-1e4))


def _session(model: Path | bytes, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # it warns that sizes are worked out on the processor, as they should be
    return onnxruntime.InferenceSession(model, options, providers=[provider])


def _run(session: onnxruntime.InferenceSession, grey: np.ndarray, **more: np.ndarray) -> np.ndarray:
    pixels = grey.repeat(3, axis=1).astype(np.float32) / 127.5 - 1
    return session.run(None, {session.get_inputs()[0].name: pixels, **more})[0]
