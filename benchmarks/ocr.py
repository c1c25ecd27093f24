"""Word F1 and processor time of `chartsift read`, beside the paper's pipeline, OCRmyPDF and RapidOCR.

    python -m benchmarks.ocr --data ../shared/data --ocrmypdf /tmp/peers/bin/ocrmypdf

Each reader is a process of its own, with one thread, and its start counts. The peers keep their defaults otherwise.
The paper's pipeline and OCRmyPDF need a `tesseract` on PATH, and get small scans enlarged, which helps them.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from chartsift.ocr.pages import PROFILES

ONE_THREAD = {"OMP_THREAD_LIMIT": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
LETTER_AT_200_DPI = 2200


def paper(files: list[Path], _: argparse.Namespace) -> Iterator[str]:
    """Grey, a fifth more contrast, one erosion, and pytesseract."""
    import cv2
    import numpy as np
    import pytesseract

    for file in files:
        grey = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        zoom = max(1, LETTER_AT_200_DPI / max(grey.shape))
        larger = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        yield pytesseract.image_to_string(cv2.erode(cv2.convertScaleAbs(larger, alpha=1.2), np.ones((2, 2), np.uint8)))


def rapidocr(files: list[Path], _: argparse.Namespace) -> Iterator[str]:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})
    for file in files:
        yield "\n".join(engine(file).txts or ())


def ocrmypdf(files: list[Path], options: argparse.Namespace) -> Iterator[str]:
    """All the pages go in as one file, so that it starts once, and it writes no PDF."""
    from PIL import Image

    first, *rest = (Image.open(file).convert("L") for file in files)
    with tempfile.TemporaryDirectory() as folder:
        scans, text = Path(folder, "scans.tif"), Path(folder, "text")
        dpi = max(100, max(first.size) // 11)  # it refuses 96 and less
        first.save(scans, save_all=True, append_images=rest, dpi=(dpi, dpi))
        flags = ["-q", "--jobs", "1", "--oversample", "200", "--output-type", "none", "--sidecar", text]
        subprocess.run([options.ocrmypdf, *flags, scans, "-"], check=True, stdout=subprocess.DEVNULL)
        yield from text.read_text().split("\f")[: len(files)]


PEERS = {peer.__name__: peer for peer in (paper, ocrmypdf, rapidocr)}


def measure(reader: str, files: list[Path], options: argparse.Namespace) -> tuple[list[str], float]:
    if reader in PEERS:
        command = ["benchmarks.ocr", "--ocrmypdf", options.ocrmypdf, "--as-peer", reader]
    else:
        command = ["chartsift", "read", "--jobs", "1", "--profile", reader]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | ONE_THREAD | {"ORT_DISABLE_TELEMETRY": "1"}
    printed = subprocess.check_output([sys.executable, "-m", *command, *files], env=environment)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return [json.loads(line)["text"] for line in printed.splitlines()], seconds


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def f1(found: list[str], wanted: list[str], units: Callable[[str], object]) -> float:
    counts = [(Counter(units(ours)), Counter(units(true))) for ours, true in zip(found, wanted, strict=True)]
    return round(2 * sum((a & b).total() for a, b in counts) / sum(a.total() + b.total() for a, b in counts), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", default="forms,pages")
    parser.add_argument("--readers", default=",".join([*PROFILES, *PEERS]))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only each Nth page")
    parser.add_argument("--ocrmypdf", default="ocrmypdf", help="the program")
    parser.add_argument("--as-peer", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        name, *files = options.as_peer
        for text in PEERS[name]([Path(file) for file in files], options):
            print(json.dumps({"text": text}))
        return
    for name in options.sets.split(","):
        folder = options.data / "ocr" / name
        truth = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()][:: options.every]
        files, wanted = [folder / row["file"] for row in truth], [row["text"] for row in truth]
        for reader in options.readers.split(","):
            if reader in PROFILES:
                measure(reader, files[:1], options)  # the very first start prepares the networks
            found, seconds = measure(reader, files, options)
            scores = {"words": f1(found, wanted, words), "pairs": f1(found, wanted, lambda text: pairwise(words(text)))}
            cost = {"seconds_a_page": round(seconds / len(files), 3), "load": round(os.getloadavg()[0], 1)}
            print(json.dumps({"set": name, "pages": len(files), "reader": reader, **scores, **cost}), flush=True)


if __name__ == "__main__":
    main()
