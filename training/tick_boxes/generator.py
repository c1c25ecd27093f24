"""Draws tick boxes and their lookalikes among print, as scanners and fax machines reproduce them."""

import math
import string
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from chartsift.ocr.lines import Box
from chartsift.ocr.tick_box_network import CLASSES, patch_around

WIDTH, HEIGHT, EM = 280, 168, 44
X, Y = WIDTH / 2, HEIGHT / 2
LOOKALIKES = "OOOODDD000QQoooBBCGEHMNURK8869emnuadpbqXx@©®#&%"
SQUARE_CHARACTERS = "口日田国回四因図目曰皿囚固困圈团图园同间中品ㅁㅇ모미마므음몸믐무이오으응"
EAST_ASIAN = SQUARE_CHARACTERS + "患者检查结果血压正常医院환자검사결과혈압정상병원"
STROKES = {
    "cross": [[(-1, -1), (1, 1)], [(1, -1), (-1, 1)]],
    "tick": [[(-0.7, 0), (-0.2, 0.6), (0.9, -0.9)]],
    "long tick": [[(-0.6, -0.1), (-0.2, 0.5), (0.4, -0.5), (1.6, -1.5)]],
    "left-handed tick": [[(0.6, 0), (0.2, 0.6), (-1, -1)]],
    "slash": [[(-0.9, 0.9), (0.9, -0.9)]],
    "backslash": [[(-0.9, -0.9), (0.9, 0.9)]],
    "scribble": [[(0.7 * (-1) ** step, step / 5 - 0.7) for step in range(8)]],
}


@cache
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


class Drawing:
    def __init__(self, rng: Random, font: Path, is_east_asian: bool) -> None:
        self.rng, self.path, self.font, self.is_east_asian = rng, font, _font(font, EM), is_east_asian
        self.image = Image.new("L", (WIDTH, HEIGHT), 255)
        self.pen = ImageDraw.Draw(self.image)
        self.case = rng.choice((str.lower, str.lower, str.title, str.title, str.upper, str.upper, None))

    def word(self, length: int = 5) -> str:
        alphabet = string.ascii_lowercase + "aeiooonnmdt" if self.case else string.digits + "000.,-/"
        letters = "".join(self.rng.choices(EAST_ASIAN if self.is_east_asian else alphabet + "  ", k=length))
        return (self.case or str)(letters)

    def write(self, x: float, y: float, text: str, anchor: str) -> None:
        self.pen.text((x, y), text, 0, self.font, anchor)

    def by_hand(self, points: list[tuple[float, float]], shade: int, width: int) -> None:
        shaky = [
            (x + (next_x - x) * step / 2 + self.rng.gauss(0, 0.6), y + (next_y - y) * step / 2 + self.rng.gauss(0, 0.6))
            for (x, y), (next_x, next_y) in pairwise(points)
            for step in range(3)
        ]
        self.pen.line(shaky, shade, width)

    def mark(self, x: float, y: float, size: float, is_round: bool) -> None:
        rng = self.rng
        shade, width = rng.choice((0, 0, 0, 50, 110)), rng.randint(2, 6)
        kind = rng.choice(
            [*STROKES, *["cross", "tick"] * 2, "ring", "ring", "typed", "solid", *["solid"] * 4 * is_round]
        )
        if kind == "solid":
            half = size * rng.uniform(0.17, 0.5)
            shape = self.pen.ellipse if is_round or rng.random() < 0.4 else self.pen.rectangle
            shape((x - half, y - half, x + half, y + half), shade)
        elif kind == "ring":
            across, down, start = size * rng.uniform(0.7, 1.2), size * rng.uniform(0.7, 0.95), rng.uniform(0, 7)
            angles = start + np.linspace(0, rng.uniform(0.93, 1.2) * 2 * math.pi, 20)
            far = zip(angles, np.linspace(1, rng.uniform(0.9, 1.15), 20), strict=True)
            self.by_hand([(x + across * r * math.cos(at), y + down * r * math.sin(at)) for at, r in far], shade, width)
        elif kind == "typed":
            font, letter = _font(self.path, round(size * rng.uniform(0.7, 1.4))), rng.choice("XXx")
            left, top, right, bottom = font.getbbox(letter)
            x, y = x + rng.gauss(0, 0.07 * size), y + rng.gauss(0, 0.07 * size)
            self.pen.text((x - (left + right) / 2, y - (top + bottom) / 2), letter, 0, font)
        else:
            is_printed = rng.random() < 0.35
            half = size / 2 * (rng.choice((0.95, rng.uniform(0.5, 1))) if is_printed else rng.uniform(0.7, 1.7))
            middle = complex(x, y) + complex(rng.gauss(0, 0.1), rng.gauss(0, 0.1)) * size * (not is_printed)
            for stroke in STROKES[kind]:
                turn = half * np.exp(1j * rng.gauss(0, 0.01 if is_printed else 0.15))
                points = [((at := middle + turn * complex(*point)).real, at.imag) for point in stroke]
                (self.pen.line if is_printed else self.by_hand)(points, shade, width)

    def other_lines(self, pitch: float, baseline: float) -> None:
        for y in (baseline - pitch, baseline + pitch):
            if self.rng.random() < 0.45:
                self.write(self.rng.choice((0, X - 15, X + 40)), y, self.word(8), "ls")

    def rules(self, size: float) -> None:
        for side in (-1, 1):
            if self.rng.random() < 0.15:
                y = Y + side * size * self.rng.uniform(0.5, 1)
                self.pen.line((0, y, WIDTH, y), 0, self.rng.randint(1, 4))
            if self.rng.random() < 0.08:
                x = X + side * size * self.rng.uniform(0.7, 1.6)
                self.pen.line((x, 0, x, HEIGHT), 0, self.rng.randint(1, 4))

    def tick_box(self, holds_character: bool) -> tuple[Box, str]:
        rng = self.rng
        is_round, is_marked = rng.random() < 0.35, rng.random() < 0.5 and not holds_character
        size = EM * rng.choice((rng.uniform(0.55, 1), rng.uniform(0.8, 1.5)))
        half = size / 2 * (1 if is_round or rng.random() < 0.7 else rng.uniform(0.85, 1.5))
        radius = size / 2 if is_round else rng.choice((0, 0, 0, rng.uniform(0.05, 0.22) * size))
        stroke, shade = rng.choice([(2, 0), (2, 0), (3, 0), (3, 0), (3, 100), (4, 0), (5, 0)])
        shadow = rng.random() < 0.1
        pitch, has_column = max(size, 0.8 * EM) * rng.uniform(1.15, 2), rng.random() < 0.5
        places = [(X, Y), *([(X, Y - pitch), (X, Y + pitch)] if has_column else [])]
        baseline, has_label = Y + rng.uniform(0.2, 0.45) * EM, rng.random() < 0.8
        gap = EM * rng.choice((rng.uniform(0.22 if is_round else 0.12, 0.4), rng.uniform(0.25, 1)))
        if not has_label and rng.random() < 0.3:
            places.append((X + half * rng.uniform(2.5, 4), Y))
        for x, y in places:
            corners = x - half, y - size / 2, x + half, y + size / 2
            if shadow:
                self.pen.rounded_rectangle([side + 0.09 * size for side in corners], radius, shade)
            self.pen.rounded_rectangle(corners, radius, 255 if shadow else None, shade, stroke)
            if has_label:
                self.write(x + half + gap, baseline + y - Y, self.word(4).strip(), "ls")
        if rng.random() < 0.35:
            self.write(X - half - EM * rng.uniform(0.2, 1), baseline, self.word(4).strip(), "rs")
        for number, (x, y) in enumerate(places):
            if is_marked if number == 0 else rng.random() < 0.3 and pitch > 1.45 * size:
                self.mark(x, y, size, is_round)
        if not has_column:
            self.other_lines(max(1.1 * EM, size + 0.3 * EM) * rng.uniform(1, 1.4), baseline)
        self.rules(size)
        box = Box(X - half, Y - size / 2, X + half, Y + size / 2)
        if not holds_character and rng.random() < 0.1:
            # What lies between a box and its neighbours is none.
            right, down = rng.choice([(0, pitch / 2), (0, -pitch / 2), (2 * half, 0), (-2 * half, 0)])
            if len(places) == 1 or has_column:
                return Box(box.left + right, box.top + down, box.right + right, box.bottom + down), "other"
        if holds_character:
            character = rng.choice(string.digits * 2 + "YNYNABCRLFMH?")
            self.pen.text((X, Y), character, 0, _font(self.path, round(size * rng.uniform(0.7, 1))), "mm")
            return box, "other"
        return box, f"{'marked' if is_marked else 'empty'} {'circle' if is_round else 'square'}"

    def letters(self) -> tuple[Box, str]:
        rng = self.rng
        middle = rng.choice(SQUARE_CHARACTERS if self.is_east_asian else LOOKALIKES)
        if rng.random() < 0.3 and not self.is_east_asian:
            middle = self.word(rng.choice((1, 2))).strip() or middle
        left, top, right, bottom = self.font.getbbox(middle, anchor="ls")
        x, baseline = X - (left + right) / 2, Y - (top + bottom) / 2
        before, after = (self.word().strip() for _ in "ab")
        # A lone O cannot be told from a radio button, nor some characters from a box.
        before = rng.choice((before, before, "", "", before + " "))
        is_ambiguous = (middle in "OoQ©®@" or self.is_east_asian) and (not before or before[-1] == " ")
        after = after if is_ambiguous else rng.choice((after, after, after, "", " " + after, ": " + after))
        # A typewriter leaves more room between its letters.
        spacing = rng.choice((0, 0, rng.uniform(-0.04, 0.2) * EM))
        self.write(x, baseline, middle, "ls")
        for number, letter in enumerate(before[:-4:-1], 1):
            self.write(x - self.font.getlength(before[-number:]) - number * spacing, baseline, letter, "ls")
        for number, letter in enumerate(after[:3]):
            self.write(
                x + self.font.getlength(middle + after[:number]) + (number + 1) * spacing, baseline, letter, "ls"
            )
        self.other_lines(EM * rng.uniform(1, 1.5), baseline)
        self.rules(max(EM, bottom - top))
        across, down = max(right - left, 0.8 * (bottom - top), 12) / 2, max(bottom - top, 14) / 2
        if rng.random() < 0.3:
            # A letterhead's wide capitals are squarer than those of any of the fonts.
            wider = rng.uniform(1, 1.7)
            self.image = self.image.resize(
                (WIDTH, HEIGHT), Image.Resampling.BILINEAR, (X - X / wider, 0, X + X / wider, HEIGHT)
            )
            across = max(0.8 * down, wider * (right - left) / 2)
        grown = rng.choice((1, 1, 1, rng.uniform(0.6, 1.7)))
        x, y = (place + rng.choice((0, 0, rng.gauss(0, 0.25 * EM))) for place in (X, Y))
        if rng.random() < 0.15 and (before.strip() or after.strip()):
            self.image = self.image.rotate(rng.choice((90, 270)), fillcolor=255)
        return Box(x - across * grown, y - down * grown, x + across * grown, y + down * grown), "other"

    def clutter(self) -> tuple[Box, str]:
        """The cells of a grid, handwriting, a bar code, or the grain of a picture."""
        rng, size = self.rng, EM * self.rng.uniform(0.6, 1.4)
        kind, width = rng.choice(("grid", "grid", "scrawl", "scrawl", "bars", "grain")), rng.randint(2, 5)
        if kind == "grid":
            columns, rows = rng.choice([(-3, 1), (0, 4), (-3, 4)]), rng.choice([(0, 1), (-2, 1), (-2, 3), (0, 3)])
            for column in range(*columns):
                for row in range(*rows):
                    x, y = X + (column - 0.5) * size, Y + (row - 0.5) * size
                    self.pen.rectangle((x - width / 2, y - width / 2, x + size + 1, y + size + 1), None, 0, width)
            if rng.random() < 0.4:
                self.write(X, Y, rng.choice("XX" + string.digits), "mm")
        elif kind == "scrawl":
            angles = np.cumsum([rng.gauss(0.25, 0.5) for _ in range(70)])
            path = np.cumsum(np.exp(1j * angles) * size / 5 + 1.5)
            self.pen.line([(at.real, at.imag) for at in path - path[30:40].mean() + complex(X, Y)], 0, width)
        elif kind == "bars":
            for left in np.cumsum([rng.uniform(4, 18) for _ in range(40)]):
                self.pen.line((left, Y - size / 2, left, Y + size / 2), 0, rng.randint(2, 7))
            self.image = self.image.rotate(rng.choice((0, 90)), fillcolor=255)
        else:
            noise = np.random.default_rng(rng.getrandbits(32)).normal(size=(rng.randint(8, 40), rng.randint(14, 60)))
            is_light = cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) > rng.uniform(-1, 0.6)
            self.image = Image.fromarray(is_light.astype(np.uint8) * 255)
        return Box(X - size / 2, Y - size / 2, X + size / 2, Y + size / 2), "other"

    def reproduced(self, box: Box) -> np.ndarray:
        """A patch round the box as it would be proposed, which is not quite where it is."""
        rng, noise = self.rng, np.random.default_rng(self.rng.getrandbits(32))
        turn = cv2.getRotationMatrix2D((X, Y), rng.gauss(0, 0.8), 1)
        page = cv2.warpAffine(np.asarray(self.image), turn, (WIDTH, HEIGHT), borderValue=255)
        page = cv2.erode(page, np.ones((2, 2))) if rng.random() < 0.3 else page
        kind = rng.choice(("scan", "scan", "fine", "standard", "standard", "shrunk fax"))
        zoom = max(rng.uniform(0.2, 0.8), 7 / box.height) if kind == "scan" else rng.uniform(0.5, 0.85)
        size = round(WIDTH * zoom), round(HEIGHT * zoom)
        page = cv2.GaussianBlur(page, (0, 0), rng.uniform(0.3, 1.3)).astype(np.float32)
        if kind == "scan":
            page = cv2.resize(page, size, interpolation=cv2.INTER_AREA) * rng.uniform(0.5, 0.9) + rng.uniform(0, 25)
            page += noise.normal(0, rng.uniform(0, 6), page.shape)
        else:
            page = cv2.resize(page, (size[0], size[1] // (1 + (kind == "standard"))), interpolation=cv2.INTER_AREA)
            is_paper = page + noise.normal(0, rng.uniform(0, 25), page.shape) > rng.uniform(135, 215)
            is_paper &= noise.random(page.shape) > rng.choice((0, 0, 0.001, 0.004, 0.02))
            page = cv2.resize(is_paper * np.float32(255), size)
            if kind == "shrunk fax":
                zoom = min(zoom, max(zoom * rng.uniform(0.35, 0.7), 7 / box.height))
                page = cv2.resize(page, (round(WIDTH * zoom), round(HEIGHT * zoom)), interpolation=cv2.INTER_AREA)
        grey = cv2.imdecode(cv2.imencode(".jpg", page.clip(0, 255).astype(np.uint8), [1, rng.randint(50, 98)])[1], 0)
        inset = rng.uniform(-0.09, 0.09) * box.height
        sides = (
            side + inset * sign + rng.gauss(0, 0.045 * box.height)
            for side, sign in zip(box, (1, 1, -1, -1), strict=True)
        )
        return patch_around(Box(*sides).scaled(zoom), grey)


def example(rng: Random, fonts: list[Path], east_asian_font: Path) -> tuple[np.ndarray, int]:
    is_east_asian = rng.random() < 0.06
    drawing = Drawing(rng, east_asian_font if is_east_asian else rng.choice(fonts), is_east_asian)
    share = rng.random()
    box, name = (
        drawing.tick_box(share < 0.035) if share < 0.45 else drawing.letters() if share < 0.93 else drawing.clutter()
    )
    patch = drawing.reproduced(box)
    # Where the outline has faded away, a person would see no box either.
    return (
        (patch, CLASSES.index(name))
        if name == "other" or patch[6:26, 18:38].mean() > 0.07
        else example(rng, fonts, east_asian_font)
    )
