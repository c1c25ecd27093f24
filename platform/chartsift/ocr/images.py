"""Decodes any image to square 8-bit pixels, and encodes a page for the browser."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ExifTags, Image

from chartsift.ocr.geometry import Rotation
from chartsift.ocr.limits import MAX_PIXELS, MAX_SIDE
from chartsift.ocr.lines import Box
from chartsift.ocr.pages import UnreadableFileError

Image.MAX_IMAGE_PIXELS = None  # check_size does this, with a message for the user

LOW_RESOLUTION_SIDE = 1500  # pixels. The print on a smaller page has no detail to spare.
EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableFileError(
            f"The page has {width:,} by {height:,} pixels, and the limit is {MAX_PIXELS // 10**6} million. "
            "Scan it at a lower resolution."
        )


def decode(image: Image.Image, density: tuple[float, float]) -> np.ndarray:
    """The current frame as grey or RGB, turned as its camera says, with square pixels and of bounded size.

    `density` is the pixels to any one unit, across and down.
    """
    check_size(*image.size)
    across, down = map(float, density)
    tallness = across / down if down > 0 and 0.2 < across / down < 5 else 1
    if abs(tallness - 1) < 0.06:  # a fine fax has 204 by 196 dots an inch, which nobody sees
        tallness = 1
    width, height = image.width * max(1, 1 / tallness), image.height * max(1, tallness)
    shrink = min(1, MAX_SIDE / max(width, height))
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    image.draft(None, size)
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    flat = _flatten(image)
    if size != flat.size:
        flat = flat.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    if orientation in EXIF_TRANSPOSES:
        flat = flat.transpose(EXIF_TRANSPOSES[orientation])
    return np.asarray(flat)


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        paper = Image.new("RGB", image.size, "white")
        paper.paste(layer, mask=layer)
        return paper
    return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    if low == high:
        return np.full(values.shape, 255, np.uint8)
    return ((values.astype(np.float32) - low) * (255 / (high - low))).astype(np.uint8)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def is_black_and_white(pixels: np.ndarray) -> bool:
    return pixels.ndim == 2 and int((pixels + np.uint8(1)).max()) <= 1  # 255 wraps round to 0


def straighten(pixels: np.ndarray, rotation: Rotation) -> np.ndarray:
    """Rotate a page for storage. A black and white page stays bilevel, which takes a tenth of the space."""
    straight = rotation.apply(pixels)
    if rotation.skew and max(pixels.shape) >= LOW_RESOLUTION_SIDE and is_black_and_white(pixels):
        return cv2.threshold(straight, 140, 255, cv2.THRESH_BINARY)[1]
    return straight


def encode(pixels: np.ndarray) -> tuple[bytes, str]:
    """A 1-bit PNG for a black and white page, and a JPEG for any other: the quickest to write, and small."""
    if is_black_and_white(pixels):
        return cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes(), "image/png"
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    quality = 92 if max(pixels.shape) < LOW_RESOLUTION_SIDE else 80
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes(), "image/jpeg"


def erase_boxes(boxes: Sequence[Box], grey: np.ndarray) -> np.ndarray:
    """The page with each box filled in the colour of its background."""
    if boxes:
        grey = grey.copy()
    for box in boxes:
        if (place := grey[box.window(1 + 0.08 * min(box.width, box.height))]).size:
            place[:] = np.median(place[::2, ::4])
    return grey
