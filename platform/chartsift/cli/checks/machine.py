"""This machine's settings, folders and programs. None of these needs Django or the database."""

import difflib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from chartsift import configuration
from chartsift.cli.checks import CheckResult, ok, problem, skipped, warning
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.tools import cache_folder, tesseract_command

GB = 10**9
LOW_DISK_GB = 5


def settings() -> Iterator[CheckResult]:
    found = [*map(problem, configuration.configuration_errors()), *_unknown_settings()]
    if 0 < len(os.environ.get("CHARTSIFT_SECRET_KEY", "")) < configuration.MIN_SECRET_KEY_LENGTH:
        found.append(warning("CHARTSIFT_SECRET_KEY is short. Set it to the output of `openssl rand -hex 32`."))
    yield from found
    import_module("chartsift.storage")  # It refuses wrong S3 settings.
    if not found:
        yield ok("All are valid.")


def _unknown_settings() -> Iterator[CheckResult]:
    known = configuration.SETTINGS
    for name in sorted(os.environ.keys() - known.keys()):
        if name.startswith("CHARTSIFT_"):
            yield warning(f"{name} is not a setting. Did you mean {difflib.get_close_matches(name, known, 1, 0)[0]}?")


def folder() -> Iterator[CheckResult]:
    data = data_folder()
    if not os.access(_nearest_existing(data.path), os.W_OK | os.X_OK) or not _nearest_existing(data.path).is_dir():
        yield problem(f"This user cannot write into {data.path}. Change its owner, or set CHARTSIFT_DATA.")
    elif not data.run.is_dir():
        yield skipped(f"{data.path} holds no installation. Run `chartsift up`, or name yours with --data.")
    elif data.path.stat().st_mode & data.files.stat().st_mode & 0o007:
        yield warning(f"Other users of this machine can open its files. Run: chmod o-rwx {data.path}")
    else:
        yield ok(str(data.path))
    for outbound in filter(None, map(str.strip, configuration.setting("CHARTSIFT_OUTBOUND").split(os.pathsep))):
        if not os.access(outbound, os.W_OK | os.X_OK):
            yield warning(f"CHARTSIFT_OUTBOUND names {outbound}, which this user cannot write. Mount or create it.")


def disk() -> Iterator[CheckResult]:
    from chartsift.storage.disk_space import free_bytes, reserved_bytes

    place = _nearest_existing(data_folder().path)
    free = f"{free_bytes(place) / GB:,.1f} GB are free"
    if free_bytes(place) <= reserved_bytes(place):
        yield problem(f"Only {free}, so new files are refused. Make room on the disk of {place}.")
    elif free_bytes(place) < LOW_DISK_GB * GB:
        yield warning(f"Only {free}. Make room on the disk of {place} soon.")
    else:
        yield ok(f"{free}.")


def tesseract() -> Iterator[CheckResult]:
    if not (os.environ.get("CHARTSIFT_TESSERACT") or any(cache_folder().glob("tesseract-*/installed"))):
        yield warning(f"It is not in {cache_folder()} yet. Run `chartsift download tesseract`, with internet.")
        return
    languages = _output(tesseract_command(), "--list-langs").partition(":\n")[2].split()
    if "eng" in languages:
        yield ok(f"{_output(tesseract_command(), '--version').splitlines()[0]}, with {len(languages)} languages.")
    else:
        yield problem(f"{tesseract_command()} does not list eng. Install it, or unset CHARTSIFT_TESSERACT.")


def models() -> Iterator[CheckResult]:
    from chartsift.cli.pretrained_models import models_in_use
    from chartsift.ml.hub import cached_file
    from chartsift.ocr.engines import weights

    if weights.find():
        yield ok("The networks that read scans are here.")
    else:
        yield problem(f"The networks that read scans are missing. Unset {weights.SETTING}, or reinstall rapidocr.")
    for network in models_in_use():
        if Path(network.name).is_dir() or network.name.startswith(("/", ".", "~")):
            is_here = Path(network.name, "model.safetensors").is_file()
            absent = problem(f"{network.name} holds no model.safetensors. Copy it there, or change {network.setting}.")
        else:
            is_here = cached_file(network.name, "model.safetensors") is not None
            absent = warning(f"{network.name} is not here yet. Run `chartsift download models`, with internet.")
        yield ok(network.name) if is_here else absent


def gpu() -> Iterator[CheckResult]:
    cards = re.findall(r"GPU \d+: ([^(]+) \(", _output("nvidia-smi", "-L")) if shutil.which("nvidia-smi") else []
    can_read = any(distributions(name="onnxruntime-gpu"))
    if not cards:
        missing = "onnxruntime-gpu is installed, but nvidia-smi lists no card. Check the driver, and the container's."
        yield warning(missing) if can_read else ok("None. Everything runs on the processor.")
        return
    yield ok(", ".join(cards))
    if not can_read:
        yield warning("Reading does not use it. Install 'onnxruntime-gpu[cuda,cudnn]' in place of onnxruntime.")
    if not find_spec("torch"):
        yield warning("Training does not use it. Install 'chartsift[deep]'.")
        return
    import torch

    if not torch.cuda.is_available():
        yield warning("Training does not use it. Install a build of torch for CUDA that matches the driver.")


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.access(place, os.F_OK))


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=False).stdout
