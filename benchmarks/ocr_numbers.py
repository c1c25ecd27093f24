"""How many numbers OCR gets wrong, and how many of those it marks as doubtful, on synthetic scans and faxes.

    python -m benchmarks.ocr_numbers --pages 12

It needs the Liberation and DejaVu fonts. A number is right if the words in its place hold it, digit for digit.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from chartsift.ocr import images
from chartsift.ocr.engines import choose_engine
from chartsift.ocr.formats import DecodedPage
from chartsift.ocr.pages import PROFILES, ReadOptions, ReadPage, WordBox, is_doubtful
from chartsift.ocr.pipeline import read_page
from chartsift.text.labs.vocabulary import lab_tests
from chartsift.text.medications.vocabulary import drugs

FONTS = [
    "LiberationSans-Regular",
    "LiberationSerif-Regular",
    "LiberationMono-Regular",
    "LiberationSansNarrow-Regular",
    "DejaVuSans",
    "DejaVuSerifCondensed",
]
MODES = {"scan": (150, 150), "fine": (204, 196), "standard": (204, 98)}  # dots an inch
DPI, WIDTH, HEIGHT = 300, 2550, 1500
NUMBER = re.compile(r"[<>]?\d+(?:[./]\d+)*")

Placed = tuple[str, float, float, float]  # a number, and its left, right and middle in shares of the page


def random_number(rng: random.Random) -> str:
    digits = rng.choice([2, 2, 3, 3, 4])
    return (
        rng.choice([""] * 12 + ["<", ">"])
        + f"{rng.randrange(10**digits) / 10 ** (places := rng.randrange(3)):.{places}f}"
    )


def random_row(rng: random.Random) -> list[tuple[int, str]]:
    """Cells, each with its left edge."""
    date = f"{rng.randint(1, 12):02}/{rng.randint(1, 28):02}/{rng.randint(2015, 2026)}"
    if rng.random() < 0.3:
        dose = rng.choice(["0.5", "1", "2.5", "5", "10", "12.5", "25", "50", "81", "100", "150", "500", "1000"])
        return [(150, f"{rng.choice(drugs()).name[:22]} {dose} mg by mouth since {date} for {rng.randint(1, 90)} days")]
    name, unit = rng.choice(lab_tests()).name[:22], rng.choice(["mg/dL", "mmol/L", "U/L", "%"])
    return [(150, name), (1000, random_number(rng)), (1300, random_number(rng)), (1600, unit), (1950, date)]


def sheet(seed: int, mode: str) -> tuple[Image.Image, list[Placed]]:
    rng = random.Random(seed)
    size = rng.uniform(8, 11) * DPI / 72
    font = ImageFont.truetype(f"{FONTS[seed % len(FONTS)]}.ttf", size)
    image, numbers = Image.new("L", (WIDTH, HEIGHT), 255), []
    for y in range(100, HEIGHT - 100, round(size * 1.5)):
        for x, cell in random_row(rng):
            ImageDraw.Draw(image).text((x, y), cell, 0, font, "lm")
            for word in re.finditer(r"\S+", cell):
                if NUMBER.fullmatch(word[0]):
                    left, right = ((x + font.getlength(cell[:side])) / WIDTH for side in word.span())
                    numbers.append((word[0], left, right, y / HEIGHT))
    across, down = MODES[mode]
    slanted = np.asarray(image.rotate(rng.uniform(-0.3, 0.3), Image.Resampling.BILINEAR, fillcolor=255))
    blurred = cv2.GaussianBlur(slanted, (0, 0), rng.uniform(0.6, 1.2))
    pixels = cv2.resize(blurred, None, fx=across / DPI, fy=down / DPI, interpolation=cv2.INTER_AREA)
    noisy = pixels + np.random.default_rng(seed).normal(0, rng.uniform(8, 20), pixels.shape)
    if mode != "scan":
        noisy = (noisy > rng.uniform(130, 175)) * 255
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), numbers


def outcomes(page: ReadPage, numbers: list[Placed]) -> Iterator[tuple[str, str, list[WordBox]]]:
    """For each number: what it is, what was read in its place, and those words."""
    for number, left, right, middle in numbers:
        level = (word for word in page.words if word.top < middle < word.bottom)
        words = [
            w for w in level if min(w.right, right) - max(w.left, left) > 0.4 * min(w.right - w.left, right - left)
        ]
        yield number, " ".join(page.text[word.start : word.end] for word in words), words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=12, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--modes", default=",".join(MODES))
    parser.add_argument("--profile", choices=PROFILES, default="fast")
    options = parser.parse_args()
    engine = choose_engine(ReadOptions(options.profile))
    for mode in options.modes.split(","):
        counts: Counter[str] = Counter()
        seconds = 0.0
        for seed in range(options.seed, options.seed + options.pages):
            image, numbers = sheet(seed, mode)
            start = time.process_time()
            page = read_page(1, DecodedPage(images.decode(image, MODES[mode])), engine, keep_image=False)
            seconds += time.process_time() - start
            for number, read, words in outcomes(page, numbers):
                outcome = "right" if NUMBER.findall(read) == [number] else "wrong" if words else "missed"
                is_marked = any(is_doubtful(page.doubtful, word.start, word.end) for word in words)
                counts[f"{outcome}, marked" if is_marked else outcome] += 1
        shares = {outcome: round(count / counts.total(), 4) for outcome, count in sorted(counts.items())}
        print(json.dumps({"mode": mode, "numbers": counts.total(), **shares, "seconds": round(seconds, 1)}), flush=True)


if __name__ == "__main__":
    main()
