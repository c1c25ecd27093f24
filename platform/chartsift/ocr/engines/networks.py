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
    model = ov.Model([_nodes(model, "Sigmoid")[-1].input_value(0)], [tile])
    model.validate_nodes_and_infer_types()
    if not integers:
        return model
    samples = [
        [synthetic_text_image(seed, height, width, (12, 16, 24)[seed % 3], 0.72)[None, None]] for seed in range(8)
    ]
    return quantise(model, samples, _quantisable_convolutions(model))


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
    return quantise(model, samples, _quantisable_convolutions(model)[:-2])


def _nodes(model: ov.Model, kind: str) -> list[ov.Node]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def _constant(output: ov.Output) -> np.ndarray:
    return output.get_node().get_data()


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
