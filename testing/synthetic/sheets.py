"""Synthetic tables and tick-box forms in random layouts, each with what it says, as scans and faxes."""

import math
import random
import re
from itertools import accumulate, pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont


def _listed(names):
    return re.split(r",|\n +", names.strip())


WIDTH, HEIGHT, MARGIN = 2550, 2100, 170  # at 300 dpi
FONTS = _listed("""
    LiberationSans-Regular,LiberationSerif-Regular,LiberationMono-Regular,LiberationSansNarrow-Regular
    LiberationSans-Bold,DejaVuSans,DejaVuSerif,DejaVuSansMono,DejaVuSansCondensed
""")
MODES = {"scan": (200, 200), "coarse scan": (120, 120), "fine fax": (204, 196), "standard fax": (204, 98)}
TESTS = _listed("""
    Sodium,Potassium,Chloride,Urea,Creatinine,Glucose,Albumin,Ferritin,Lactate,Platelets,Haemoglobin,Magnesium
    Estimated glomerular filtration rate,Alanine aminotransferase in serum,Mean corpuscular volume
""")
DRUGS = _listed("""
    Metoprolol succinate extended release,Lisinopril,Warfarin sodium,Insulin glargine pen injector,Atorvastatin
    Amoxicillin and clavulanate tablets,Furosemide,Fluticasone propionate nasal spray,Digoxin,Prednisone
""")
DIRECTIONS = (
    "Take one tablet by mouth every morning with food",
    "Twice daily",
    "At bedtime as needed for pain or cramps",
    "Use as directed by the clinic",
)
CONDITIONS = _listed("""
    Asthma,Diabetes,Stroke,Gout,Epilepsy,Heart failure,Kidney disease,Osteoporosis,Depression,Bronchitis,Migraine
    Hepatitis,COPD,DVT,Obesity,Neuropathy,Eczema,HIV
""")
SENTENCE = "This synthetic page describes no real person. Call us with any question."


class Sheet:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.em = round(self.rng.uniform(9, 12) * 300 / 72)
        self.font = ImageFont.truetype(f"{self.rng.choice(FONTS)}.ttf", self.em)
        self.image = Image.new("L", (WIDTH, HEIGHT), 255)
        self.pen = ImageDraw.Draw(self.image)

    def write(self, x, y, text, anchor="lm"):
        """Returns where the text ends."""
        self.pen.text((x, y), text, 0, self.font, anchor)
        return x + self.font.getlength(text)

    def wrapped(self, text, width):
        lines = [""]
        for word in text.split():
            if lines[-1] and self.font.getlength(f"{lines[-1]} {word}") > width:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".strip()
        return lines

    def by_hand(self, points):
        """An unsteady line."""
        shaky = [
            np.add(a, np.subtract(b, a) * step / 3) + [self.rng.gauss(0, 0.7) for _ in "xy"]
            for a, b in pairwise(points)
            for step in range(4)
        ]
        shade, width = self.rng.choice((0, 40, 80)), self.rng.randint(3, 5)
        self.pen.line([tuple(point) for point in shaky], shade, width, "curve")

    def ring(self, x, y, across, down):
        start, turn = self.rng.uniform(0, 7), self.rng.uniform(0.97, 1.15) * 2 * math.pi
        steps = ((start + turn * step / 24, 1 + 0.08 * step / 24) for step in range(25))
        self.by_hand([(x + across * far * math.cos(at), y + down * far * math.sin(at)) for at, far in steps])

    def mark(self, x, y, size, kind):
        if kind in ("dot", "fill"):
            half = size * (0.25 if kind == "dot" else 0.5)
            self.pen.ellipse((x - half, y - half, x + half, y + half), 0)
        elif kind == "ring":
            self.ring(x, y, 0.85 * size, 0.85 * size)
        elif kind == "typed":
            self.pen.text((x, y), "X", 0, self.font.font_variant(size=0.85 * size), "mm")
        else:
            strokes = {
                "cross": [[(-1, -1), (1, 1)], [(1, -1), (-1, 1)]],
                "tick": [[(-0.7, 0), (-0.2, 0.6), (1.1, -1.2)]],
                "slash": [[(-0.9, 0.9), (0.9, -0.9)]],
                "scribble": [[(0.8 * (-1) ** step, step / 4 - 0.8) for step in range(8)]],
            }
            half = size / 2 * self.rng.uniform(0.8, 1.05 if kind == "scribble" else 1.5)
            x, y = (place + self.rng.gauss(0, 0.06 * size) for place in (x, y))
            for stroke in strokes[kind]:
                self.by_hand([(x + half * across, y + half * down) for across, down in stroke])

    def scanned(self, mode):
        """The image, and its dots an inch."""
        rng, density = np.random.default_rng(self.rng.getrandbits(32)), MODES[mode]
        page = self.image.rotate(self.rng.uniform(-1.5, 1.5), Image.Resampling.BILINEAR, fillcolor=255)
        size = round(WIDTH * density[0] / 300), round(HEIGHT * density[1] / 300)
        pixels = np.asarray(page.filter(ImageFilter.BoxBlur(0.5)).resize(size, Image.Resampling.BOX), float)
        if "scan" in mode:
            pixels = np.clip(20 + 0.86 * pixels + rng.normal(0, 4, pixels.shape), 0, 255)
            return Image.fromarray(pixels.astype(np.uint8)), density
        is_paper = pixels + rng.normal(0, 14, pixels.shape) > self.rng.uniform(140, 185)
        return Image.fromarray(is_paper & (rng.random(pixels.shape) > 1e-4)), density


def _cells(rng):
    def number():
        return f"{rng.uniform(1, 180):.{rng.randint(0, 2)}f}"

    def sometimes(text, empty=0.25):
        return text if rng.random() > empty else rng.choice(("", "", "-"))

    count, kind = rng.randint(4, 9), rng.choice(("results", "cumulative", "medications", "grid"))
    if kind == "results":
        body = [
            [test, number(), rng.choice(("", "", "H", "L")), sometimes("mmol/L"), sometimes(f"{number()} - 200")]
            for test in rng.sample(TESTS, count)
        ]
        return [["Test", "Result", "Flag", "Units", "Reference range"], *body]
    if kind == "cumulative":
        dates = [f"{month:02}/{rng.randint(10, 28)}/24" for month in range(1, rng.randint(3, 6))]
        body = [[test, *(sometimes(number(), 0.35) for _ in dates), "mg/dL"] for test in rng.sample(TESTS, count)]
        return [[rng.choice(("", "Test")), *dates, "Units"], *body]
    if kind == "medications":
        body = [
            [drug, sometimes(f"{rng.randint(2, 80)} mg", 0.15), rng.choice(DIRECTIONS), sometimes("Active")]
            for drug in rng.sample(DRUGS, count)
        ]
        return [["Medication", "Dose", "Directions", "Status"], *body]
    return [["Condition", "Yes", "No"], *([name, *rng.sample(["X", ""], 2)] for name in rng.sample(CONDITIONS, count))]


def table_sheet(seed):
    """A page with one table among other text, the table's cells, and how it is ruled."""
    sheet = Sheet(seed)
    rng, em, cells = sheet.rng, sheet.em, _cells(sheet.rng)
    ruling = rng.choice(("grid", "grid", "rows", "header", "none", "none"))
    padding = em * rng.uniform(0.3 if ruling == "grid" else 0.8, 1.6)
    widest = min(em * rng.uniform(9, 22), (WIDTH - 2 * MARGIN) / 3.6)
    lines = [[sheet.wrapped(cell, widest) for cell in row] for row in cells]
    columns = zip(*lines, strict=True)
    widths = [max(sheet.font.getlength(line) for cell in column for line in cell) + 2 * padding for column in columns]
    if sum(widths) > WIDTH - 1.5 * MARGIN:
        return table_sheet(seed + 10**6)
    edges = list(accumulate(widths, initial=MARGIN))
    anchors = ["l", *(rng.choice("llmr") if width - 2 * padding < 7 * em else "l" for width in widths[1:])]
    leading, spacing, lowered = 1.2 * em, em * rng.uniform(0.3 if ruling != "none" else 0, 0.8), rng.choice((0, 0, 0.5))
    sheet.write(MARGIN, 100, "Name: Doe, Jan (synthetic)")
    sheet.write(rng.uniform(1200, 1600), 100, "Record: 5512087")
    tops = [100 + em * rng.uniform(1.5, 3)]
    is_by_hand = rng.random() < 0.5
    for row in lines:
        most = max(map(len, row))
        for cell, (left, right), anchor in zip(row, pairwise(edges), anchors, strict=True):
            x = {"l": left + padding, "m": (left + right) / 2, "r": right - padding}[anchor]
            for number, line in enumerate(cell):
                y = tops[-1] + spacing / 2 + leading * (number + 0.5 + lowered * (most - len(cell)))
                if line == "X" and is_by_hand:
                    sheet.mark((left + right) / 2, y, 0.7 * em, rng.choice(("tick", "cross")))
                else:
                    sheet.write(x, y, line, anchor + "m")
        tops.append(tops[-1] + spacing + leading * most)
    thickness = rng.randint(2, 4)
    for y in {"none": [], "header": [*tops[:2], tops[-1]]}.get(ruling, tops):
        sheet.pen.line((edges[0], y, edges[-1], y), 0, thickness)
    for x in edges if ruling == "grid" else ():
        sheet.pen.line((x, tops[0], x, tops[-1]), 0, thickness)
    sheet.write(MARGIN, tops[-1] + em * rng.uniform(1.5, 3), SENTENCE)
    return sheet, cells, ruling


def form_sheet(seed):
    """A page of options, whether each is chosen, and the kind of form. An answer's name is like "Gout Yes"."""
    sheet = Sheet(seed)
    rng, em = sheet.rng, sheet.em
    shape = rng.choice(("square", "square", "square", "rounded", "circle", "circle", "word"))
    size, thickness, gap = em * rng.uniform(0.7, 1.2), rng.randint(2, 4), em * rng.uniform(0.25, 0.8)
    kinds = ("dot", "fill", "cross", "tick") if shape == "circle" else ("cross", "tick", "slash", "scribble", "typed")
    kind = rng.choice(("cross", "tick", *kinds, "ring"))
    pitch = max(em, size) * (rng.uniform(1.9, 2.3) if kind == "ring" or shape == "word" else rng.uniform(1.3, 2))
    follows = rng.random() < 0.15

    def option(x, y, label, is_chosen):
        if shape == "word":
            end = sheet.write(x, y, label)
            if is_chosen:
                sheet.ring((x + end) / 2, y, 0.55 * (end - x) + 0.4 * em, 0.8 * em)
            return end
        left = sheet.write(x, y, label) + gap if follows else x
        radius = {"square": 0, "rounded": 0.18, "circle": 0.5}[shape] * size
        sheet.pen.rounded_rectangle((left, y - size / 2, left + size, y + size / 2), radius, None, 0, thickness)
        if is_chosen:
            sheet.mark(left + size / 2, y, size, kind)
        return left + size if follows else sheet.write(left + size + gap, y, label)

    sheet.write(MARGIN, 100, SENTENCE)
    sheet.write(MARGIN, 100 + 2 * em, f"{'Circle' if shape == 'word' else 'Mark'} all that apply:")
    names, chosen, y = rng.sample(CONDITIONS, 16), {}, 100 + 4 * em
    columns = rng.choice((1, 2, 3) if pitch < 90 else (2, 3))
    for number, name in enumerate(names[:12]):
        chosen[name] = rng.random() < 0.35
        option(MARGIN + 720 * (number % columns), y + pitch * (number // columns), name, chosen[name])
    y, aligned, apart = y + pitch * (12 // columns + 1), rng.random() < 0.5, em * rng.uniform(1, 3)
    for number, name in enumerate(names[12:]):
        x = sheet.write(MARGIN, y + pitch * number, f"{name}?") + em
        x, is_yes = MARGIN + 11 * em if aligned else x, rng.random() < 0.5
        for answer, is_chosen in (("Yes", is_yes), ("No", not is_yes)):
            chosen[f"{name} {answer}"] = is_chosen
            x = option(x, y + pitch * number, answer, is_chosen) + apart
    return sheet, chosen, "circled word" if shape == "word" else f"{shape}, {kind}"
