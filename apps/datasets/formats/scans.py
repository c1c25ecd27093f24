"""The pages of an identified dataset's documents, as DOCUMENT_ID/PAGE.png. Images cannot be redacted."""

import shutil
from pathlib import Path
from zipfile import ZipFile

from chartsift.apps.datasets.formats import ExportTable
from chartsift.apps.documents.models import Page


def write(path: Path, source: ExportTable) -> None:
    with ZipFile(path, "w") as archive:
        for batch in source.batches:
            pages = Page.objects.filter(document__in=batch["document_id"].to_pylist()).exclude(image="")
            for page in pages.order_by("document", "number").iterator():
                name = f"{page.document_id}/{page.number}{Path(page.image.name or '').suffix}"
                with page.image.open("rb") as image, archive.open(name, "w") as packed:
                    shutil.copyfileobj(image, packed)
