"""From a decoded page to its text: check the text layer, rotate the page upright, run OCR, and order the words."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image
from rapidfuzz import fuzz

from chartsift.ocr import geometry, images
from chartsift.ocr.engines import Engine
from chartsift.ocr.formats import DecodedPage
from chartsift.ocr.geometry import PageGeometry, Rotation
from chartsift.ocr.layout import in_reading_order
from chartsift.ocr.lines import DOSE_UNIT, Box, Line, bounding_box, mean_confidence, text_of
from chartsift.ocr.pages import ReadPage, WordBox
from chartsift.ocr.struck_words import without_struck
from chartsift.ocr.structure import Structure, find_structure, find_structure_around
from chartsift.ocr.unread_ink import find_unread_ink
from chartsift.text.folding import replace_unstorable

MIN_UPRIGHT_SCORE = 0.5  # a page that reads worse than this may be lying another way
FEW_LETTERS = 100  # about a line of print
SURE_NUMBER = 0.97  # a number whose confidence is lower is marked as doubtful
NOTICEABLE_SKEW = 0.7  # degrees. Less is not worth the sharpness that turning costs.

_VALUE = re.compile(rf"[\d☐☑☒\ufffd]|{DOSE_UNIT}")


def read_page(number: int, decoded: DecodedPage, engine: Engine, *, keep_image: bool) -> ReadPage:
    grey = images.to_grey(decoded.pixels) if decoded.for_ocr is None else decoded.for_ocr
    is_trusted = _matches_pixels(decoded.samples, grey, engine)
    own, overlays = (decoded.embedded_lines, decoded.overlays) if is_trusted else ((), ())
    unread = images.erase_boxes([bounding_box(word.box for word in line) for line in own], grey)
    measured = geometry.measure_page(unread)
    rotation, lines, structure = Rotation(), [], Structure(unread)
    if own and measured.letters < sum(len(text_of(line)) for line in own):
        structure = find_structure_around(own, grey, unread)
        lines = engine.read(structure.print_only, measured.line_height) if measured.letters else []
    elif measured.has_marks:
        rotation, lines, structure = _read_upright(unread, measured, engine)
    own, overlays = (
        [[word._replace(box=rotation.move(word.box, grey.shape)) for word in line] for line in part]
        for part in (own, overlays)
    )
    method = "pdf" if overlays and not lines else engine.name
    lines, struck = without_struck(lines, structure.ruling.page_ink)
    if own:
        # What is left of a letter that stuck out of its box is no word.
        lines = [line for line in lines if mean_confidence([line]) > 0.5]
        method = f"pdf+{engine.name}" if lines else "pdf"
        overlays += [line for line in lines if _is_watermark(line, own)]
        lines = [line for line in lines if line not in overlays] + own
    skew = 0 if own or rotation.skew else measured.skew
    page = _assemble(number, lines, structure, rotation.size(grey.shape), skew, measured, method, overlays)
    page = replace(page, not_read=decoded.not_read + struck + (engine.warnings if method != "pdf" else ()))
    if not keep_image:
        return page
    image, image_type = images.encode(images.straighten(decoded.pixels, rotation))
    return replace(page, image=image, image_type=image_type)


def read_stored_image(image: bytes, engine: Engine) -> ReadPage:
    """The boxes refer to the stored image, even if it had to be rotated for OCR."""
    stored = Image.open(io.BytesIO(image), formats=["PNG", "JPEG"])
    grey = np.asarray(stored.convert("L"))
    measured = geometry.measure_page(grey)
    rotation, lines, structure = Rotation(), list[Line](), Structure(grey)
    if measured.has_marks:
        rotation, lines, structure = _read_upright(grey, replace(measured, skew=0), engine)
    lines, struck = without_struck(lines, structure.ruling.page_ink)
    page = _assemble(1, lines, structure, rotation.size(grey.shape), measured.skew, measured, engine.name)
    words, back = [], Rotation(-rotation.quarters)
    for word in page.words:
        box = back.move(Box(word.left, word.top, word.right, word.bottom), (1, 1))
        words.append(replace(word, **box._asdict()))
    media_type = Image.MIME[str(stored.format)]
    unread_ink = tuple(back.move(Box(*box), (1, 1)) for box in page.unread_ink)
    page = replace(page, words=tuple(words), unread_ink=unread_ink, not_read=struck + engine.warnings)
    return replace(page, width=stored.width, height=stored.height, image_type=media_type)


def _matches_pixels(samples: Sequence[Line], grey: np.ndarray, engine: Engine) -> bool:
    """False if the pixels clearly differ from the file's own text, as with a font that is wrongly mapped."""
    if not samples:
        return True
    height, pitch = 32, 56
    canvas = np.full((pitch * len(samples) + height, 20 * height + 32), 255, np.uint8)
    for row, line in enumerate(samples):
        crop = grey[bounding_box(word.box for word in line).window(1)]
        zoom = height / max(1, len(crop))
        if crop.size:
            crop = geometry.shrink(crop, zoom, zoom)[:height, : 20 * height]
            canvas[pitch * row + 16 : pitch * row + 16 + len(crop), 16 : 16 + crop.shape[1]] = crop
    for line in engine.read(canvas, 0.8 * height, quick=True):
        sample = samples[min(len(samples) - 1, int(line[0].box.top + line[0].box.bottom) // 2 // pitch)]
        seen, claimed = text_of(line).casefold(), text_of(sample).casefold()
        # An engine reads the Latin words of a line in a script that it does not know, and they are there all the same.
        if len(seen) >= 5 and mean_confidence([line]) > 0.85 and fuzz.partial_ratio(seen, claimed) < 45:
            return False
    return True


def _is_watermark(line: Line, own: Sequence[Line]) -> bool:
    """Whether OCR found it in large print across the file's own words, as when a watermark is a picture."""
    box = bounding_box(word.box for word in line)
    return sum(box.contains_centre_of(word.box) and box.height > 2 * word.box.height for one in own for word in one) > 1


def _read_upright(grey: np.ndarray, measured: PageGeometry, engine: Engine) -> tuple[Rotation, list[Line], Structure]:
    rotation = Rotation(int(measured.sideways), measured.skew if abs(measured.skew) >= NOTICEABLE_SKEW else 0)
    structure = find_structure(rotation.apply(grey), measured.line_height)
    lines = engine.read(structure.print_only, measured.line_height)
    for better_rotation in (_rotation_by_patch, _rotation_by_page):
        if quarters := better_rotation(structure.print_only, lines, measured, engine):
            rotation = Rotation(rotation.quarters + quarters, rotation.skew)
            structure = find_structure(rotation.apply(grey), measured.line_height)
            lines = engine.read(structure.print_only, measured.line_height)
    return rotation, lines, structure


def _rotation_by_patch(grey: np.ndarray, lines: list[Line], measured: PageGeometry, engine: Engine) -> int:
    """For a page that reads poorly, only the densest patch of its words is tried in other rotations."""
    words = [word for line in lines for word in line]
    letters = sum(len(word.text) for word in words)
    if not measured.letters or _expected_correct_letters(lines) > MIN_UPRIGHT_SCORE * letters:
        return 0
    patch, reach = Box(0, 0, grey.shape[1], grey.shape[0]), 12 * measured.line_height
    if words:
        centres = np.array([word.box for word in words]).reshape(-1, 2, 2).mean(1)
        tried = centres[:: len(words) // 200 + 1]
        near = (abs(tried[:, None] - centres) < reach).all(2)
        x, y = tried[(near @ [len(word.text) for word in words]).argmax()]
        patch = Box(x - reach, y - reach, x + reach, y + reach)
    inside = [kept for line in lines if (kept := [word for word in line if patch.contains_centre_of(word.box)])]
    level = sum(len(text_of(line)) for line in inside if _is_horizontal(line))
    turns = (2,) if level > 0.7 * sum(len(text_of(line)) for line in inside) else (1, 2, 3)
    return _best_rotation(turns, grey[patch.window(0)], inside, measured.line_height, engine)


def _rotation_by_page(grey: np.ndarray, lines: list[Line], measured: PageGeometry, engine: Engine) -> int:
    """Small print that is turned may give no words at all. Then those found are a stamp, a note or a fax's header."""
    if not _expected_correct_letters(lines) < FEW_LETTERS < measured.letters / 2:
        return 0
    return _best_rotation((1, 2, 3), grey, lines, measured.line_height, engine)


def _best_rotation(turns: Sequence[int], grey: np.ndarray, lines: list[Line], height: float, engine: Engine) -> int:
    """The quarter turns that make `grey` read clearly better than as `lines`, or 0."""
    pixels = cv2.copyMakeBorder(grey, 8, 8, 8, 8, cv2.BORDER_REPLICATE)
    evidence = {
        quarters: _expected_correct_letters(engine.read(Rotation(quarters).apply(pixels), height, quick=True))
        for quarters in turns
    }
    best = max(evidence, key=lambda quarters: evidence[quarters])
    return best if evidence[best] > 1.3 * _expected_correct_letters(lines) + 3 else 0


def _is_horizontal(line: Line) -> bool:
    box = bounding_box(word.box for word in line)
    return box.width >= box.height or len(text_of(line)) < 3


def _expected_correct_letters(lines: Sequence[Line]) -> float:
    """About how many letters were read right, in lines that run across the page."""
    return sum(len(word.text) * word.confidence**2 for line in lines if _is_horizontal(line) for word in line)


def _assemble(
    number: int,
    lines: list[Line],
    structure: Structure,
    size: tuple[int, int],
    skew: float,
    measured: PageGeometry,
    method: str,
    overlays: Sequence[Line] = (),
) -> ReadPage:
    width, height = size
    parts: list[str] = []
    words: list[WordBox] = []
    position = 0
    legible = structure.added_to([line for line in lines if mean_confidence([line]) > 0])
    for gap, word in in_reading_order(legible, skew, overlays, structure.ruling):
        start, position = position + len(gap), position + len(gap) + len(word.text)
        shares = (round(min(1, max(0, float(side) / whole)), 5) for side, whole in zip(word.box, size * 2, strict=True))
        left, top, right, bottom = shares
        if word.text:
            words.append(WordBox(start, position, left, top, right, bottom, round(word.confidence, 3)))
        parts += gap, word.text
    # Specks on bare paper pass for stray letters, but not for words.
    if measured.is_blank and not any(word.confidence > (0.8 if word.end - word.start > 1 else 0.98) for word in words):
        return ReadPage(number, "", width=width, height=height, is_blank=True, method=method)
    text, quality = replace_unstorable("".join(parts)), round(mean_confidence([*lines, *overlays]), 3)
    unsure = (word for word in words if word.confidence < SURE_NUMBER)
    doubtful = tuple((word.start, word.end) for word in unsure if _VALUE.search(text, word.start, word.end))
    page = ReadPage(number, text, tuple(words), width=width, height=height, quality=quality, method=method)
    unread_ink = find_unread_ink(structure.print_only, words, measured.line_height) if measured.has_marks else ()
    return replace(page, doubtful=doubtful, unread_ink=unread_ink)
