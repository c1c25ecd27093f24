"""TIFF, as scanners and fax servers write it."""

from pathlib import Path

from PIL import ExifTags, Image, TiffImagePlugin

from chartsift.apps.documents.reading.formats import Sheet, Source
from chartsift.apps.documents.reading.images import decode
from chartsift.apps.documents.reading.limits import MAX_PAGES
from chartsift.apps.documents.reading.pages import UnreadableFileError

RANK = 1
TAGS = ExifTags.Base
THUMBNAIL_OR_MASK = 0b101
CUT_SHORT = "The file is damaged or cut short here, and any later pages are missing. Scan or send it again."


def claims(path: Path, head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_source(path: Path) -> Source:
    # Given a name, Pillow would map the file, and scramble an uncompressed page that lies on its side.
    image, size = TiffImagePlugin.TiffImageFile(path.open("rb")), path.stat().st_size
    frames = _list_frames(image)

    def picture(index: int) -> tuple[Image.Image, tuple[float, float]]:
        if (frame := frames[index]) is None:
            raise UnreadableFileError(CUT_SHORT)
        image.seek(frame)
        tags = image.tag_v2
        # A fax decoder would fill in the missing part of a page with white.
        strips = zip(tags.get(TAGS.StripOffsets, ()), tags.get(TAGS.StripByteCounts, ()), strict=False)
        if any(start + length > size for start, length in strips):
            raise UnreadableFileError(CUT_SHORT)
        density = float(tags.get(TAGS.XResolution, 1)), float(tags.get(TAGS.YResolution, tags.get(TAGS.XResolution, 1)))
        # Pillow turns a TIFF as it loads it, but not its resolution.
        return image, density[::-1] if tags.get(TAGS.Orientation, 1) in (5, 6, 7, 8) else density

    return Source(len(frames), lambda index: Sheet(decode(*picture(index))), picture=picture)


def _list_frames(image: TiffImagePlugin.TiffImageFile) -> list[int | None]:
    """The frames that are pages. If the file breaks off, the pages before that count, and None stands for the rest."""
    frames: list[int | None] = []
    for frame in range(2 * MAX_PAGES + 1):
        try:
            image.seek(frame)
        except EOFError:
            break
        except Exception:
            return [*frames, None]
        if not (frames and image.tag_v2.get(TAGS.NewSubfileType, 0) & THUMBNAIL_OR_MASK):
            frames.append(frame)
    return frames
