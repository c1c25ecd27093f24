"""What is drawn on a page besides print: tick boxes, rings round words, and ruled lines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from chartsift.ocr.circled_words import erase_rings, find_rings, with_circled_options
from chartsift.ocr.lines import Box, Line, RecognisedWord
from chartsift.ocr.ruled_lines import UNRULED, Ruling, find_outlines, find_vertical_rules, ink_mask
from chartsift.ocr.tick_box_labels import BOXES, MARKS, with_boxes
from chartsift.ocr.tick_boxes import erase_tick_boxes, find_tick_boxes


@dataclass(frozen=True)
class Structure:
    """`print_only` is the page without its boxes, rings and vertical rules, which OCR would read as letters."""

    print_only: np.ndarray
    ruling: Ruling = UNRULED
    boxes: Sequence[RecognisedWord] = ()
    rings: Sequence[Box] = ()

    def added_to(self, lines: Sequence[Line]) -> list[Line]:
        """A box that has no print on its level is a part of some picture."""
        levels = np.array([word.box[1::2] for line in lines for word in line if word.confidence]).reshape(-1, 2)
        boxes = [one for one in self.boxes if ((levels[:, 0] < one.box.bottom) & (levels[:, 1] > one.box.top)).any()]
        return with_circled_options(with_boxes(lines, boxes), self.rings, self.ruling.page_ink)


def find_structure_around(own: Sequence[Line], grey: np.ndarray, unread: np.ndarray) -> Structure:
    """For a page of a PDF, which holds its `own` text. `unread` is the page without that text."""
    words = [word for line in own for word in line]
    # A pen may have ticked a box that is a character.
    if unread.min() > 200 and not any("☐" in word.text for word in words):
        return Structure(unread)
    found = find_structure(grey, 0.8 * float(np.median([word.box.height for word in words])), own)
    return replace(found, print_only=np.where(found.print_only == grey, unread, found.print_only))


def find_structure(grey: np.ndarray, line_height: float, own: Sequence[Line] = ()) -> Structure:
    ink = ink_mask(grey)
    outlines = find_outlines(ink, line_height)
    letters = [word.box for line in own for word in line if word.text not in MARKS and BOXES.isdisjoint(word.text)]
    boxes = find_tick_boxes(grey, ink, outlines)
    boxes = [one for one in boxes if not any(word.contains_centre_of(one.box) for word in letters)]
    rings = find_rings(ink, outlines)
    # A box is chosen too by a ring round it and its label.
    is_ringed = (any(_encloses(ring.box, one.box) for ring in rings) for one in boxes)
    boxes = [one._replace(is_marked=True) if ringed else one for one, ringed in zip(boxes, is_ringed, strict=True)]
    rings = [ring for ring in rings if not any(one.box.contains_centre_of(ring.box) for one in boxes)]
    grey = grey.copy()
    erase_tick_boxes(boxes, grey, ink)
    erase_rings(rings, grey, ink, line_height)
    rules = find_vertical_rules(ink, line_height)
    paper = float(np.median(grey[::16, ::16])) if rules else 255
    for top, bottom, thickness in rules:
        ends = [(round(end.real), round(end.imag)) for end in (top, bottom)]
        for image, shade in ((grey, paper), (ink, 0)):
            cv2.line(image, ends[0], ends[1], (shade,), round(thickness) + 2)
    return Structure(grey, Ruling(ink, rules), [one.word for one in boxes], [ring.box for ring in rings])


def _encloses(ring: Box, box: Box) -> bool:
    """A round box is an oval itself, and a ring that takes in several rows chooses none."""
    return ring.contains_centre_of(box) and ring.width > 2 * box.width and ring.height < 2.6 * box.height
