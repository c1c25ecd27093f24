"""TIFF, as scanners and fax servers write it."""

from pathlib import Path

from PIL import Image

from chartsift.apps.documents.reading.formats import Sheet, Source
from chartsift.apps.documents.reading.images import decode

RANK = 1


def claims(path: Path, head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_source(path: Path) -> Source:
    image = Image.open(path, formats=["TIFF"])

    def sheet(index: int) -> Sheet:
        image.seek(index)
        return Sheet(decode(image))

    return Source(getattr(image, "n_frames", 1), sheet)
