"""Runs a network on the processor, with OpenVINO.

It works in 8-bit integers on x86, with or without VNNI, and in floating point on Arm.
"""

import hashlib
import io
import json
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from chartsift.launcher.locks import locked
from chartsift.launcher.tools import cache_folder

# OpenVINO's model converter reports each import to Intel. This makes it unimportable, which OpenVINO allows for.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

# What it returns is overwritten by its next call.
InferenceFunction = Callable[..., np.ndarray]

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
SETTINGS: dict[str, object] = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
if not IS_X86:
    SETTINGS["INFERENCE_PRECISION_HINT"] = "f32"  # Arm's default is 16 bits, whose narrow range can overflow
BUILDERS = ("networks.py", "quantisation.py", "calibration_samples.py")

core = ov.Core()


def compile_model(model: ov.Model, **settings: str) -> ov.CompiledModel:
    return core.compile_model(model, "CPU", {**SETTINGS, **settings})


def load_on_cpu(weights: Path, build: Callable[..., ov.Model], *arguments: object) -> InferenceFunction:
    """The network that `build(model, *arguments)` makes of the weights."""
    recipe = (
        (build.__name__, arguments, ov.get_version()),
        [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")],
        [Path(__file__).with_name(name).read_bytes() for name in BUILDERS],
    )
    blob = _disk_cached(
        weights, recipe, lambda: compile_model(build(core.read_model(weights), *arguments)).export_model().getvalue()
    )
    try:
        compiled = core.import_model(io.BytesIO(blob), "CPU", SETTINGS)
    except RuntimeError:  # virtual machines give one name to processors with different instructions
        compiled = compile_model(build(core.read_model(weights), *arguments))
    request = compiled.create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def alphabet_of(recogniser: Path) -> list[str]:
    """What each of a recogniser's classes stands for: nothing first, and a space last."""

    def read() -> bytes:
        letters = core.read_model(recogniser).get_rt_info(["framework", "character"]).astype(str)
        return json.dumps(["", *letters.removesuffix("\n").split("\n"), " "]).encode()

    return list(json.loads(_disk_cached(recogniser, "alphabet", read)))


def _disk_cached(weights: Path, recipe: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, made once and kept behind its checksum. Without a cache, each start takes seconds more."""
    status = weights.stat()
    name = hashlib.sha256(repr((weights.name, status.st_size, status.st_mtime_ns, recipe)).encode()).hexdigest()[:24]
    file, made = cache_folder() / "networks" / name, None
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file.parent):
            kept = file.read_bytes() if file.exists() else b""
            if kept[:32] == hashlib.sha256(kept[32:]).digest():
                return kept[32:]
            made = make()
            file.write_bytes(hashlib.sha256(made).digest() + made)
    except OSError:
        pass
    return made or make()
