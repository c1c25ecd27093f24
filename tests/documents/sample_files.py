"""Synthetic files, and what came of them."""

import csv
import io
import zipfile

from PIL import Image, ImageDraw, ImageFont

from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import texts_of
from chartsift.ocr.pages import ReadPage
from chartsift.ocr.pdf.searchable import write_searchable_pdf


def table(*rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


def pdf(*texts):
    out = io.BytesIO()
    write_searchable_pdf([ReadPage(number, text) for number, text in enumerate(texts, 1)], out)
    return out.getvalue()


def scan(text):
    image = Image.new("L", (900, 300), 255)
    ImageDraw.Draw(image).multiline_text((40, 40), text, font=ImageFont.load_default(36), spacing=16)
    out = io.BytesIO()
    image.save(out, "PNG")
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def oru(text, *, order="A1", status="F", number="00012345", name="TEST^ALEX", born="19700102", on="20250304"):
    request = ["OBR", "1", "", order, "CXR^Chest", "", "", on, *[""] * 17, status]
    return (
        f"MSH|^~\\&|LAB|CLINIC|||20250305||ORU^R01|1|P|2.5\rPID|1||{number}||{name}||{born}|F\r"
        f"{'|'.join(request)}\rOBX|1|TX|||{text}||||||{status}\r"
    )


def current_texts():
    ids = list(Document.objects.current().order_by("pk").values_list("pk", flat=True))
    return [joined.text.strip() for joined in texts_of(ids).values()]


def outcome(upload):
    """Its counts that are not zero."""
    upload.refresh_from_db()
    names = ("added", "skipped", "superseded", "updated", "failed", "warnings", "labels")
    return {name: getattr(upload, name) for name in names if getattr(upload, name)}
