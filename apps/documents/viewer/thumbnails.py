from io import BytesIO

from PIL import Image

from chartsift.apps.documents.models import Page

SIZE = (180, 240)


def thumbnail(page: Page) -> bytes:
    """A small JPEG of the page's scan."""
    with page.image.open("rb") as stored, Image.open(stored) as scan:
        scan.draft("RGB", SIZE)
        # A black-and-white image would be shrunk by dropping pixels, which loses its lines.
        small = scan.convert("L" if scan.mode in ("1", "L") else "RGB")
    small.thumbnail(SIZE)
    saved = BytesIO()
    small.save(saved, "JPEG", quality=70)
    return saved.getvalue()
