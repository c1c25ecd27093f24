"""Text detection: finds the lines on a page."""

import cmath
import math

import cv2
import numpy as np

from chartsift.ocr.engines.regions import Region, join_overlapping
from chartsift.ocr.engines.runtime import InferenceFunction
from chartsift.ocr.geometry import shrink

TILE_HEIGHT, TILE_WIDTH = 256, 768
PADDING = 8  # pixels of context above and below a tile, and of paper kept around ink
SIDE_PADDING = 16
MAX_AREA = 2200 * 1700
MAX_ZOOM = 2.5
HORIZONTAL_SCALE = 0.8  # lines are found as well on a narrowed page, in less time
PIXEL_THRESHOLD, LINE_THRESHOLD = -0.5, 0.5  # logits that each pixel of a line's core must pass, and their mean


def find_lines(network: InferenceFunction, grey: np.ndarray, zoom: float) -> list[Region]:
    zoom = min(zoom, MAX_ZOOM, (MAX_AREA / grey.size) ** 0.5)
    small = shrink(grey, zoom * HORIZONTAL_SCALE, zoom)
    logits = _logit_map(network, small)
    to_page = np.array(grey.shape[::-1]) / small.shape[::-1]
    cores = (logits > PIXEL_THRESHOLD).astype(np.uint8)
    regions = []
    for outline in cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        window = np.s_[top : top + height, left : left + width]
        if min(width, height) >= 2 and cv2.mean(logits[window], cores[window])[0] > LINE_THRESHOLD:
            regions.append(_region(outline, cores[window], to_page))
    regions = join_overlapping(regions)
    upright = join_overlapping([region.rotated(1) for region in regions if region.is_tall])
    return [region for region in regions if not region.is_tall] + [region.rotated(3) for region in upright]


def _region(outline: np.ndarray, core: np.ndarray, to_page: np.ndarray) -> Region:
    """The detector marks a line's core. The line is that, grown by its area over its perimeter."""
    points = ((outline[:, 0] + 0.5) * to_page).astype(np.float32)
    direction = 1 + 0j
    # A short line's slant cannot be told from its outline.
    if max(core.shape) > 4 * min(core.shape) or core.mean() < 0.55:
        shape = cv2.moments(points)
        angle = math.atan2(2 * shape["mu11"], shape["mu20"] - shape["mu02"]) / 2
        direction = cmath.rect(1, (angle + math.pi / 4) % (math.pi / 2) - math.pi / 4)
    region = Region.around(points[:, 0] + 1j * points[:, 1].astype(float), direction)
    length, height = region.length + to_page[0], region.height + to_page[1]
    margin = length * height / (2 * (length + height))
    region = Region(region.corner, direction * max(1, region.length), 1j * direction * max(1, region.height))
    return region.expanded(margin * 1.3 + to_page[0] / 2, margin * 1.5 + to_page[1] / 2)


def _logit_map(network: InferenceFunction, small: np.ndarray) -> np.ndarray:
    """The network takes a fixed tile size. So the page is cut into bands, blank areas are dropped, the bands are
    joined side by side, and that strip is cut into tiles."""
    logits = np.full(small.shape, -20, np.float32)
    edges = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 24
    rows = _dilated_indices(np.asarray(edges.any(1)))
    if not rows.size:
        return logits
    edges, paper = edges[rows], int(np.median(small[::4, ::4]))
    padded = cv2.copyMakeBorder(small[rows], PADDING, TILE_HEIGHT, 0, 1, cv2.BORDER_CONSTANT, value=paper)
    row_ink = cv2.absdiff(padded[PADDING:, 1:], padded[PADDING:, :-1]).sum(1)[: len(rows)]
    bands = [
        (top, bottom, _dilated_indices(edges[max(0, top - PADDING) : bottom + PADDING].any(0)))
        for top, bottom in _bands(row_ink)
    ]

    joined_bands = np.hstack(
        [padded[top : top + TILE_HEIGHT, np.append(kept, [-1] * PADDING)] for top, _, kept in bands]
    )
    lefts = range(0, joined_bands.shape[1] - PADDING, TILE_WIDTH - 2 * SIDE_PADDING)
    joined_bands = cv2.copyMakeBorder(joined_bands, 0, 0, SIDE_PADDING, TILE_WIDTH, cv2.BORDER_CONSTANT, value=paper)
    tiles = (joined_bands[None, None, :, left : left + TILE_WIDTH].copy() for left in lefts)
    found = np.hstack([network(tile)[0, 0, PADDING:, SIDE_PADDING:-SIDE_PADDING].copy() for tile in tiles])

    left = 0
    for top, bottom, kept in bands:
        logits[np.ix_(rows[top:bottom], kept)] = found[: bottom - top, left : left + len(kept)]
        left += len(kept) + PADDING
    return logits


def _bands(row_ink: np.ndarray) -> list[tuple[int, int]]:
    """Each band ends at a row with little ink, so that it cuts no line."""
    bands, top, most, slack = [], 0, TILE_HEIGHT - 2 * PADDING, 24
    while len(row_ink) - top > most:
        bottom = top + most - int(row_ink[top + most : top + most - slack : -1].argmin())
        bands.append((top, bottom))
        top = bottom
    return [*bands, (top, len(row_ink))]


def _dilated_indices(marked: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.convolve(marked, np.ones(2 * PADDING + 1))[PADDING:-PADDING])
