"""Quantises a network's convolutions to 8-bit integers, which run up to four times as fast.

Each channel's range is calibrated on synthetic text, and folded into the weights.
"""

from collections.abc import Sequence

import numpy as np

from chartsift.ocr.engines.runtime import compile_model, ov

ops = ov.opset13
HEADROOM = 1.1
MIN_SPAN = 0.05  # of the widest channel's range
PER_CHANNEL_WEIGHT = 0.7  # how far a channel's range follows its own samples, against the widest channel's


def quantise(model: ov.Model, samples: Sequence[Sequence[np.ndarray]], convolutions: list[ov.Node]) -> ov.Model:
    probe = ov.Model([node.input_value(0) for node in convolutions], model.get_parameters())
    request = compile_model(probe, INFERENCE_PRECISION_HINT="f32").create_infer_request()
    measured = [
        [(values.min((0, 2, 3)), values.max((0, 2, 3)), values.mean((0, 2, 3))) for values in outputs.to_tuple()]
        for outputs in (request.infer(sample, share_outputs=True) for sample in samples)
    ]
    del probe, request
    weight_levels = 63 if _sums_overflow() else 127
    for node, ranges in zip(convolutions, zip(*measured, strict=True), strict=True):
        lows, highs, means = (np.array(values) for values in zip(*ranges, strict=True))
        _replace(node, lows.min(0), highs.max(0), means.mean(0), weight_levels)
    model.validate_nodes_and_infer_types()
    return model


def _sums_overflow() -> bool:
    """A processor without VNNI adds products in 16 bits, which leaves the weights only seven."""
    ones = np.ones((1, 64, 8, 8), np.float32)
    source = ops.parameter(ones.shape, np.float32)
    weights = ops.constant(np.full((64, 64, 1, 1), 1 / 64, np.float32))
    convolution = ops.convolution(source, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    model = ov.Model([convolution], [source])
    _replace(convolution, np.zeros(64), np.ones(64), np.zeros(64), 127)
    return bool(compile_model(model)(ones)[0].min() < 0.9)


def _replace(node: ov.Node, low: np.ndarray, high: np.ndarray, mean: np.ndarray, weight_levels: int) -> None:
    weights = node.input_value(1).get_node().get_data()
    # What follows a ReLU starts at 0, and what follows a GELU at -0.17. Anything else has no floor, and is centred.
    has_floor = low.min() > -0.2
    if has_floor:
        low = np.full_like(low, low.min())
    span = (high - low) * HEADROOM
    # A channel that the samples barely activate may have a wider range on real pages.
    span = np.maximum(span, MIN_SPAN * span.max()) ** PER_CHANNEL_WEIGHT * span.max() ** (1 - PER_CHANNEL_WEIGHT)
    if not has_floor:
        low = (low + high - span) / 2
    step = span / 255

    folded = weights * _channels(step)
    scale = np.abs(folded).max((1, 2, 3), keepdims=True) / weight_levels + 1e-20
    integers = np.round(folded / scale)
    # Bias correction: subtract the mean error that rounding adds.
    bias = (weights * _channels(mean) - integers * scale * _channels((mean - low) / step)).sum((1, 2, 3))

    bounds = _channels(low), _channels(low + span), np.float32(0), np.float32(255)
    levels = ops.fake_quantize(node.input_value(0), *map(ops.constant, bounds), 256)
    kernel = ops.multiply(ops.convert(ops.constant(integers.astype(np.int8)), "f32"), scale.astype(np.float32))
    targets = node.output(0).get_target_inputs()
    node.input(0).replace_source_output(levels.output(0))
    node.input(1).replace_source_output(kernel.output(0))
    corrected = ops.add(node, _channels(bias))
    for target in targets:
        target.replace_source_output(corrected.output(0))


def _channels(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).reshape(1, -1, 1, 1)
