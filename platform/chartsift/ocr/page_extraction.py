"""Some pages of a scan as a new file, which holds nothing of the other pages."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image, TiffImagePlugin

from chartsift.ocr import images
from chartsift.ocr.formats import DecodedPage, PagedFile
from chartsift.ocr.pages import UnreadableFileError


def write_excerpt(path: Path, source: PagedFile, numbers: list[int], out: Path) -> tuple[str, list[int]]:
    """Returns its suffix, and the numbers of the pages in it. A page that is damaged is left out."""
    if source.is_pdf:
        from chartsift.ocr.pdf.page_extraction import write_pdf

        return ".pdf", write_pdf(path, numbers, out)
    written = []
    with TiffImagePlugin.AppendingTiffWriter(out, new=True) as tiff:
        for number, image, density in _page_images(source, numbers):
            image.save(tiff, "TIFF", compression="group4" if image.mode == "1" else "tiff_adobe_deflate", dpi=density)
            tiff.newFrame()
            written.append(number)
    return ".tif", written


def _page_images(source: PagedFile, numbers: list[int]) -> Iterator[tuple[int, Image.Image, tuple[float, float]]]:
    """Bare pixels, without the tags that may describe the whole file."""
    for number in numbers:
        with suppress(UnreadableFileError, OSError, IndexError):
            if source.raw_image:
                image, density = source.raw_image(number - 1)
                images.check_size(*image.size)
                image = image.copy()
                image.info.clear()
                yield number, image, density
            elif isinstance(page := source.decode_page(number - 1), DecodedPage):
                yield number, Image.fromarray(page.pixels), (200, 200)
