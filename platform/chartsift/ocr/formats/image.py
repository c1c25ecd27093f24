"""JPEG, PNG, WebP, HEIC, GIF and JPEG 2000: one page each."""

import re
from pathlib import Path

from PIL import Image

from chartsift.ocr.formats import DecodedPage, PagedFile
from chartsift.ocr.images import decode

SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\0\0\0\0",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}


def image_format(head: bytes) -> str | None:
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def open_image(path: Path, kind: str) -> PagedFile:
    if kind == "HEIF":
        from pi_heif import register_heif_opener

        register_heif_opener()

    def decode_page(_: int) -> DecodedPage:
        with Image.open(path, formats=[kind]) as image:
            return DecodedPage(decode(image, image.info.get("dpi", (1, 1))))

    return PagedFile(1, decode_page)
