"""Runs a network on the processor, with OpenVINO.

It works in 8-bit integers on x86, with or without VNNI, and in floating point on Arm.
"""

import hashlib
import io
import json
import os
import platform
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from chartsift.launcher.tools import cache_folder

# OpenVINO's model converter reports each import to Intel. This makes it unimportable, which OpenVINO allows for.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

# Its result is overwritten by the next call.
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
    key = (
        (build.__name__, arguments, ov.get_version()),
        # Virtual machines give one name to processors with different instruction sets.
        [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")],
        np.show_config("dicts")["SIMD Extensions"],
        [Path(__file__).with_name(name).read_bytes() for name in BUILDERS],
    )
    blob = disk_cached(
        weights, key, lambda: compile_model(build(core.read_model(weights), *arguments)).export_model().getvalue()
    )
    request = core.import_model(io.BytesIO(blob), "CPU", SETTINGS).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def alphabet_of(recogniser: Path) -> list[str]:
    """The character of each class: the CTC blank first, and a space last."""

    def read() -> bytes:
        letters = core.read_model(recogniser).get_rt_info(["framework", "character"]).astype(str)
        return json.dumps(["", *letters.removesuffix("\n").split("\n"), " "]).encode()

    return list(json.loads(disk_cached(recogniser, "alphabet", read)))


def disk_cached(source: Path, key: object, make: Callable[[], bytes]) -> bytes:
    """The result of `make`, which takes seconds. The cache may be read-only or full, and is then only read."""
    status = source.stat()
    name = hashlib.sha256(repr((source.name, status.st_size, status.st_mtime_ns, key)).encode()).hexdigest()[:32]
    file = cache_folder() / "networks" / name
    if file.exists():
        return file.read_bytes()
    content, draft = make(), file.with_suffix(f".{os.urandom(4).hex()}")
    with suppress(OSError), ExitStack() as cleanup:
        file.parent.mkdir(parents=True, exist_ok=True)
        cleanup.callback(draft.unlink, missing_ok=True)
        with draft.open("wb") as out:
            out.write(content)
            out.flush()
            os.fsync(out.fileno())
        draft.rename(file)
    return content
