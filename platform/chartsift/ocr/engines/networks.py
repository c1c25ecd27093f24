"""PP-OCR's two networks, reshaped to take grey bytes of one fixed size and to do no needless work."""

from collections.abc import Mapping

import numpy as np

from chartsift.ocr.engines.calibration_samples import synthetic_text_image
from chartsift.ocr.engines.quantisation import ops, quantise
from chartsift.ocr.engines.recogniser import STEP
from chartsift.ocr.engines.runtime import ov


def build_detector(model: ov.Model, height: int, width: int, integers: bool) -> ov.Model:
    """Maps a tile to each pixel's logit of lying in the core of a line."""
    tile = _use_grey_input(model, height, width)
    model = ov.Model([_pointwise_head(model)], [tile])
    model.validate_nodes_and_infer_types()
    if not integers:
        return model
    samples = [
        [synthetic_text_image(seed, height, width, (12, 16, 24)[seed % 3], 0.72)[None, None]] for seed in range(8)
    ]
    return quantise(model, samples, _quantisable_convolutions(model)[:-2])


def build_recogniser(
    model: ov.Model, height: int, width: int, classes: Mapping[int, float], integers: bool
) -> ov.Model:
    """Maps a strip of lines, and the line number at each step, to each step's probabilities over `classes`."""
    strip = _use_grey_input(model, height, width)
    pool = _nodes(model, "AvgPool")[-1]
    for name in ("kernel", "strides"):
        pool.set_attribute(name, [-(-height // 16), 2])

    last = _nodes(model, "MatMul")[-1]
    (addition,) = last.output(0).get_target_inputs()
    bias = _constant(addition.get_node().input_value(1 - addition.get_index()))
    priors = np.log(np.array(list(classes.values()), np.float32))
    weights = np.ascontiguousarray(_constant(last.input_value(1))[:, list(classes)])
    logits = ops.add(ops.matmul(last.input_value(0), weights, False, False), bias.reshape(-1)[list(classes)] + priors)

    # Lines share a strip only to save time, so attention must not reach from one into another.
    line_ids = ops.parameter([width // STEP], np.float32)
    same_line = ops.convert(ops.equal(ops.unsqueeze(line_ids, 0), ops.unsqueeze(line_ids, 1)), "f32")
    attention_mask = ops.multiply(ops.subtract(same_line, np.float32(1)), np.float32(1e4))
    for softmax in _nodes(model, "Softmax")[:-1]:
        softmax.input(0).replace_source_output(ops.add(softmax.input_value(0), attention_mask).output(0))
    model = ov.Model([ops.softmax(logits, 2)], [strip, line_ids])
    model.validate_nodes_and_infer_types()
    if not integers:
        return model
    one_line = np.zeros(width // STEP, np.float32)
    samples = [[synthetic_text_image(seed, height, width, height, 1)[None, None], one_line] for seed in range(32)]
    return quantise(model, samples, _quantisable_convolutions(model))


def _pointwise_head(detector: ov.Model) -> ov.Node:
    """Its last two layers each make four pixels of one. Channels do the same in a tenth of the time."""
    first, second = _nodes(detector, "ConvolutionBackpropData")
    (weights, bias), (last_weights, last_bias) = (
        (_constant(node.input_value(1)), _constant(_consumer(node).input_value(1)).ravel()) for node in (first, second)
    )
    # The channels are ordered by the first layer's row and column, and then those of the 4 by 4 pixels by row.
    widen = weights.transpose(2, 3, 1, 0).reshape(-1, len(weights))
    narrow = np.einsum("ay,bx,cij->aibjyxc", np.eye(2), np.eye(2), last_weights[:, 0]).reshape(16, -1)
    hidden = ops.relu(_pointwise(first.input_value(0), widen, np.tile(bias, 4)))
    return ops.depth_to_space(_pointwise(hidden.output(0), narrow, last_bias), "blocks_first", 4)


def _pointwise(source: ov.Output, weights: np.ndarray, bias: np.ndarray) -> ov.Node:
    kernel = ops.constant(np.ascontiguousarray(weights[:, :, None, None], np.float32))
    return ops.add(ops.convolution(source, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), bias.reshape(1, -1, 1, 1))


def _consumer(node: ov.Node) -> ov.Node:
    (target,) = node.output(0).get_target_inputs()
    following = target.get_node()
    return _consumer(following) if following.get_type_name() == "Identity" else following


def _nodes(model: ov.Model, kind: str) -> list[ov.Node]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def _constant(output: ov.Output) -> np.ndarray:
    node = output.get_node()
    return node.get_data() if node.get_type_name() == "Constant" else _constant(node.input_value(0))


def _use_grey_input(model: ov.Model, height: int, width: int) -> ov.Node:
    first = _nodes(model, "Convolution")[0]
    pixels = ops.parameter([1, 1, height, width], np.uint8)
    centred = ops.subtract(ops.multiply(ops.convert(pixels, "f32"), np.float32(2 / 255)), np.float32(1))
    summed = ops.constant(_constant(first.input_value(1)).sum(axis=1, keepdims=True))
    first.input(0).replace_source_output(centred.output(0))
    first.input(1).replace_source_output(summed.output(0))
    return pixels


def _quantisable_convolutions(model: ov.Model) -> list[ov.Node]:
    """All but the first and those after global pooling, which cost little and suffer from rounding."""
    return [node for node in _nodes(model, "Convolution")[1:] if node.get_output_shape(0)[3] > 1]
