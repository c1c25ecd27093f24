"""TIFF, as scanners and fax servers write it."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, TiffImagePlugin

from chartsift.ocr.formats import DecodedPage, PagedFile
from chartsift.ocr.images import decode
from chartsift.ocr.limits import MAX_PAGES
from chartsift.ocr.pages import UnreadableFileError

SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
TAGS = ExifTags.Base
CONSECUTIVE_BAD_FAX_LINES = 328  # a tag of RFC 2306
THUMBNAIL_OR_MASK = 0b101
FAX_CODECS = ("group3", "group4")
MAX_BAD_LINES = 3  # More in a row can hide a decimal point or a minus sign.
END_OF_FAX_PAGE = "000000000001" * 2
MAX_PADDING = 64  # bytes
TRUNCATED = "The file is damaged or cut short here, and any later pages are missing. Scan or send it again."
DAMAGED = "This page is damaged or cut short. Scan or send it again."


def open_tiff(path: Path) -> PagedFile:
    # Given a name, Pillow would map the file, and scramble an uncompressed page that lies on its side.
    file, size = path.open("rb"), path.stat().st_size
    image = TiffImagePlugin.TiffImageFile(file)
    frames = _list_frames(image, file, size)
    last_intact = max((number for number, frame in enumerate(frames, 1) if frame is not None), default=0)

    def raw_image(index: int) -> tuple[Image.Image, tuple[float, float]]:
        if (frame := frames[index]) is None:
            raise UnreadableFileError(DAMAGED if index < last_intact else TRUNCATED)
        image.seek(frame)
        tags = image.tag_v2
        if image.info["compression"] in FAX_CODECS and _ends_in_zeros(image, file):
            raise UnreadableFileError(DAMAGED)
        density = float(tags.get(TAGS.XResolution, 1)), float(tags.get(TAGS.YResolution, tags.get(TAGS.XResolution, 1)))
        # Pillow turns a TIFF as it loads it, but not its resolution.
        return image, density[::-1] if tags.get(TAGS.Orientation, 1) in (5, 6, 7, 8) else density

    def decode_page(index: int) -> DecodedPage:
        pixels = decode(*raw_image(index))
        warnings = _missing_content_warnings(image, index + 1, last_intact, len(frames))
        return DecodedPage(pixels, not_read=tuple(warnings))

    return PagedFile(len(frames), decode_page, raw_image=raw_image)


def _list_frames(image: TiffImagePlugin.TiffImageFile, file: IO[bytes], size: int) -> list[int | None]:
    """The frames that are pages. None stands for a page that the file lacks, or for all after it breaks off."""
    frames: list[int | None] = []
    seen = {0}
    for frame in range(2 * MAX_PAGES + 1):
        try:
            image.seek(frame)
            following = _next_directory(image, file)
        except Exception:
            return frames if frames[-1:] == [None] else [*frames, None]
        if not (frames and image.tag_v2.get(TAGS.NewSubfileType, 0) & THUMBNAIL_OR_MASK):
            # A fax decoder fills a missing part with white, or with what an earlier page left in its memory.
            ends = [start + length for start, length in _strips(image)]
            frames.append(frame if ends and max(ends) <= size else None)
        seen.add(image.tag_v2.offset)
        if following in seen:
            break
    return frames


def _next_directory(image: TiffImagePlugin.TiffImageFile, file: IO[bytes]) -> int:
    """Its offset, or 0. Pillow takes a directory that is cut short for the last one, whereas this raises an error."""
    file.seek(0)
    head = file.read(4)
    order = "<" if head.startswith(b"II") else ">"
    count, entry_bytes, offset = ("Q", 20, "Q") if b"+" in head else ("H", 12, "I")
    file.seek(image.tag_v2.offset)
    (entries,) = struct.unpack(order + count, file.read(struct.calcsize(count)))
    file.seek(entries * entry_bytes, 1)
    return int(struct.unpack(order + offset, file.read(struct.calcsize(offset)))[0])


def _strips(image: TiffImagePlugin.TiffImageFile) -> list[tuple[int, int]]:
    """The offset and length of each strip or tile. Old writers leave out the length of a page's only strip."""
    tags = image.tag_v2
    starts = tags.get(TAGS.StripOffsets) or tags.get(TAGS.TileOffsets, ())
    lengths = tags.get(TAGS.StripByteCounts) or tags.get(TAGS.TileByteCounts, (0,) * (len(starts) == 1))
    return list(zip(starts, lengths, strict=False))


def _ends_in_zeros(image: TiffImagePlugin.TiffImageFile, file: IO[bytes]) -> bool:
    """Whether the page's last strip was allocated and never written to its end. Padding follows an end marker."""
    start, length = _strips(image)[-1]
    file.seek(start)
    written = file.read(length).rstrip(b"\0")
    if length - len(written) <= MAX_PADDING:
        return False
    step = -1 if image.tag_v2.get(TAGS.FillOrder) == 2 else 1
    bits = "".join(f"{byte:08b}"[::step] for byte in written[-16:])
    return not (END_OF_FAX_PAGE in bits or bits.count("000000000001") > 3)


def _missing_content_warnings(
    image: TiffImagePlugin.TiffImageFile, number: int, last_intact: int, count: int
) -> Iterator[str]:
    """What the file is known to lack, on or after the current page."""
    tags = image.tag_v2
    if tags.get(CONSECUTIVE_BAD_FAX_LINES, 0) > MAX_BAD_LINES:
        yield f"Part of page {number} of the file was garbled in transmission. Ask for it to be sent again."
    if number == last_intact < count:
        yield f"The file breaks off after its page {number}, and the rest is missing. Ask for it to be sent again."
    elif number == count:
        page, total = [*tags.get(TAGS.PageNumber, ()), 0, 0][:2]
        # Writers count from 0 or from 1. Any other number is that of a page which was taken out of a longer file.
        if page in (number - 1, number) and total > number:
            yield f"The file holds only {number} of the {total} pages that it announces. Ask for it to be sent again."
