"""Take out of the image what ChartSift never loads. Run it with the image's Python, once all downloads are done."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from chartsift.launcher.tools import tesseract_command
from chartsift.ocr.pages import LANGUAGES

DISTRIBUTIONS = (
    # Installers
    "pip",
    "py-rattler",
    "setuptools",
    # Only rapidocr's code needs these, and ChartSift takes only its weights.
    "colorlog",
    "omegaconf",
    "pyclipper",
    "shapely",
    # Models come over plain HTTPS, and nothing reports to Intel.
    "hf-xet",
    "openvino-telemetry",
)
FILES = (
    # For a library's own developers
    "**/tests",
    *(f"**/*.{kind}" for kind in ("cc", "h", "hpp", "map", "pxd", "pyi", "pyx")),
    "onnx/backend",
    "pydicom/data/*_files",
    # Django's translation is off.
    "**/LC_MESSAGES",
    # OpenVINO reads ONNX files, and runs them on the processor.
    "openvino/libs/cache.json",
    "openvino/libs/*_intel_[gn]pu_plugin.so",
    *(f"openvino/libs/*_{kind}*_frontend.so*" for kind in ("gguf", "jax", "paddle", "pytorch", "tensorflow")),
    *(f"openvino/frontend/{kind}" for kind in ("jax", "paddle", "pytorch", "tensorflow")),
    # Arrow opens no remote store and serves nobody.
    *(f"pyarrow/*_{part}*.so*" for part in ("azure", "flight", "gcs", "s3")),
    # Second copies
    "onnxruntime/capi/libonnxruntime.so*",
    "pyarrow/libarrow_python.so",
    "pyarrow/libarrow_python.so.*.0.0",
    # Tools that convert models
    *(f"onnxruntime/{tool}" for tool in ("quantization", "tools", "transformers")),
    "openvino/tools",
    # Of rapidocr, ChartSift needs the name and two networks.
    "rapidocr/models/*cls*",
    "rapidocr/inference_engine",
)
AMAZON_SERVICES = ("s3", "signin", "sso", "sso-oidc", "sts")
WORTH_STRIPPING = 2**20


def unneeded_in_python(packages: Path) -> Iterator[Path]:
    for pattern in FILES:
        yield from packages.glob(pattern)
    yield from (one for one in packages.glob("botocore/data/*/") if one.name not in AMAZON_SERVICES)


def unneeded_in_tesseract(program: Path) -> set[Path]:
    """All of its folder but the program, the libraries that it loads, and the languages on offer."""
    folder = program.parents[1]
    kept = {program, folder / "installed", *(folder / f"share/tessdata/{code}.traineddata" for code in LANGUAGES)}
    for library in libraries_of(program):
        kept |= {library.parent.resolve() / library.name, library.resolve()}
    return {one for one in folder.rglob("*") if one.is_symlink() or one.is_file()} - kept


def libraries_of(binary: Path) -> list[Path]:
    """What the system's loader finds for it. Ends the build if the loader fails."""
    done = subprocess.run(["ldd", binary], capture_output=True, text=True, check=False)
    if done.returncode or "not found" in done.stdout:
        sys.exit(f"{binary} cannot be loaded:\n{done.stdout}{done.stderr}")
    return [Path(path) for path in re.findall(r"=> (/\S+)", done.stdout)]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def strip(library: Path) -> None:
    # The libraries in a wheel's `.libs` were rewritten by patchelf, and `strip` can misalign them.
    if library.stat().st_size > WORTH_STRIPPING and not library.is_symlink() and library.parent.suffix != ".libs":
        subprocess.run(["strip", "--strip-unneeded", library], check=True)


if __name__ == "__main__":
    if sys.argv[1:] != ["--yes"]:
        sys.exit("This deletes parts of the running Python and of its Tesseract. To go on, add --yes.")
    packages, tesseract = Path(sysconfig.get_path("platlib")), Path(tesseract_command())
    subprocess.run([sys.executable, "-m", "pip", "uninstall", "--quiet", "--yes", *DISTRIBUTIONS], check=True)
    for path in [*unneeded_in_python(packages), *unneeded_in_tesseract(tesseract)]:
        remove(path)
    for library in [*packages.rglob("*.so*"), *tesseract.parents[1].rglob("*.so*")]:
        strip(library)
    for binary in [tesseract, *packages.rglob("*.cpython-*.so"), *packages.rglob("*.abi3.so")]:
        libraries_of(binary)
