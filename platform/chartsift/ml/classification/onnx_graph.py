"""Pretrained networks without torch: read their weights, and run them as a graph on onnxruntime."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from chartsift.ml.hub import MissingWeightsError, find_files


def read_weights(name: str) -> dict[str, np.ndarray]:
    try:
        return load_file(*find_files(name, ["model.safetensors"]))
    except (SafetensorError, TypeError) as error:
        raise MissingWeightsError("its model.safetensors is damaged, or holds an unusual type of number") from error


class OnnxGraph:
    """Builds an ONNX graph from one float input. Arrays given as a node's inputs become its constants."""

    INPUT = "input"

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        domain, _, kind = operator.rpartition(".")
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def start(self, shape: Sequence[int | str], outputs: Sequence[str]) -> Any:
        """An onnxruntime session, on one thread and with its telemetry off."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        graph = helper.make_graph(
            self._nodes,
            "network",
            [helper.make_tensor_value_info(self.INPUT, TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs],
            self._constants,
        )
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=8)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # The fused operator is several times slower than an addition and a layer norm.
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers={"SkipLayerNormFusion"}
        )
