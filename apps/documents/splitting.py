"""Makes new documents out of other documents' pages. The pages are copied, so the old documents stay whole."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import PurePath

from django.core.files.base import ContentFile
from PIL import Image

from chartsift.accounts.models import Project
from chartsift.apps.documents import ocr_jobs, stored_files
from chartsift.apps.documents.bulk_writes import new_ids
from chartsift.apps.documents.importing.filing import is_in_evaluation_sample
from chartsift.apps.documents.models import NOT_READ, Document, Page, Reading
from chartsift.parsers.hashes import hash_content
from chartsift.sql import execute

_COPY_READINGS = """
    INSERT INTO documents_reading
        (id, page_id, text, words, doubtful, unread_ink, method, quality, is_blank, created_at)
    SELECT copy.id, copy.page, text, words, doubtful, unread_ink, method, quality, is_blank, created_at
    FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[]) AS copy(original, id, page)
    JOIN documents_reading reading ON reading.id = copy.original
"""


@dataclass(frozen=True)
class DocumentPart:
    """The pages and details of a new document."""

    pages: Sequence[Page]
    title: str
    patient_id: int | None
    clinical_date: dt.date | None
    not_read: Sequence[str] = ()
    """Warnings about missing content, in addition to those of its sources."""

    @property
    def sources(self) -> list[Document]:
        return list(dict.fromkeys(page.document for page in self.pages))

    @property
    def whole(self) -> Document | None:
        """The document that has just these pages, if there is one."""
        first = self.pages[0].document
        places = [(page.document_id, page.number) for page in self.pages]
        return first if places == [(first.pk, number) for number in range(1, first.page_count + 1)] else None


@dataclass
class CopiedRows:
    documents: list[Document] = field(default_factory=list)
    """One for each part."""
    pages: dict[int, Page] = field(default_factory=dict)
    """By the id of the page that was copied."""
    readings: dict[int, int] = field(default_factory=dict)


def copy_parts(project: Project, parts: Sequence[DocumentPart], turns: Mapping[int, int]) -> CopiedRows:
    """Write the rows, without sending signals. `turns` maps page ids to clockwise quarter turns."""
    copies = CopiedRows(Document.objects.bulk_create(_document(project, part) for part in parts))
    link = Document.supersedes.through
    link.objects.bulk_create(
        link(from_document_id=document.pk, to_document_id=source.pk)
        for part, document in zip(parts, copies.documents, strict=True)
        for source in part.sources
    )
    originals = [page.pk for part in parts for page in part.pages]
    # In the order of their ids, since the highest is taken for the newest.
    page_of = dict(Reading.objects.filter(page__in=originals).order_by("pk").values_list("pk", "page"))
    copies.readings = dict(zip(page_of, sorted(new_ids(Reading, len(page_of))), strict=True))
    for part, document in zip(parts, copies.documents, strict=True):
        for number, page in enumerate(part.pages, 1):
            copies.pages[page.pk] = _page(page, document, number, copies.readings, turns.get(page.pk, 0))
    Page.objects.bulk_create(copies.pages.values(), batch_size=2000)

    upright = [pk for pk, page_id in page_of.items() if not turns.get(page_id)]
    new = [copies.readings[pk] for pk in upright], [copies.pages[page_of[pk]].pk for pk in upright]
    execute(_COPY_READINGS, [upright, *new])
    turned = list(Reading.objects.filter(pk__in=page_of.keys() - set(upright)))
    for reading in turned:
        quarters = turns[reading.page_id]
        reading.words = [[*word[:2], *_rotated_box(word[2:6], quarters), word[6]] for word in reading.words]
        reading.unread_ink = [_rotated_box(box, quarters) for box in reading.unread_ink]
        reading.pk, reading.page = copies.readings[reading.pk], copies.pages[reading.page_id]
    Reading.objects.bulk_create(turned)
    # A poorly read page may read well once it is upright.
    if poor := [reading.page_id for reading in turned if reading.page.trouble == Page.Trouble.POOR]:
        ocr_jobs.enqueue_reread(project.pk, Page.objects.filter(pk__in=poor))
    return copies


def _document(project: Project, part: DocumentPart) -> Document:
    sources = part.sources
    # The same pages always give the same identity, so splitting again cannot redraw the evaluation sample.
    page_ids = ",".join(str(page.origin_id or page.pk) for page in part.pages)
    identity = hash_content(f"pages\0{page_ids}".encode())
    is_alike = len(sources) == 1 and sources[0].patient_id == part.patient_id
    document = Document(
        project=project,
        # Whoever sent an upload may open its documents, so pages of two uploads belong to neither.
        upload_id=sources[0].upload_id if len({source.upload_id for source in sources}) == 1 else None,
        patient_id=part.patient_id,
        identity=identity,
        content_hash=identity,
        # Lets its sender still correct or withdraw it.
        source_id=sources[0].source_id if is_alike else "",
        status=sources[0].status if len(sources) == 1 else "",
        issued_at=sources[0].issued_at if len(sources) == 1 else None,
        title=part.title,
        clinical_date=part.clinical_date,
        received_at=min(source.received_at for source in sources),
        metadata=(sources[0].metadata if is_alike else {}) | _not_read(part),
        normalised_metadata=sources[0].normalised_metadata if is_alike else {},
        page_count=len(part.pages),
        state=Document.State.READY if any(page.reading_id for page in part.pages) else Document.State.UNREADABLE,
        mail=Document.Mail.FILED,
    )
    document.is_audit = part.whole.is_audit if part.whole else is_in_evaluation_sample(project, identity)
    return document


def _not_read(part: DocumentPart) -> dict[str, str]:
    """Every part inherits the warnings, since they cannot be attributed to a page."""
    inherited = " ".join(dict.fromkeys(filter(None, (source.metadata.get(NOT_READ) for source in part.sources))))
    said = " ".join([inherited, *(warning for warning in part.not_read if warning not in inherited)]).strip()
    return {NOT_READ: said} if said else {}


def _page(page: Page, document: Document, number: int, readings: Mapping[int, int], quarters: int) -> Page:
    width, height = (page.height, page.width) if quarters % 2 else (page.width, page.height)
    return Page(
        document=document,
        number=number,
        origin_id=page.origin_id or page.pk,
        image=_rotated_image(document.project_id, page, quarters) if quarters else page.image.name,
        width=width,
        height=height,
        reading_id=readings.get(page.reading_id or 0),
        error=page.error,
        trouble=page.trouble,
        has_unread_ink=page.has_unread_ink,
    )


def _rotated_image(project_id: int, page: Page, quarters: int) -> str:
    saved = BytesIO()
    with page.image.open("rb") as stored, Image.open(stored, formats=["PNG", "JPEG"]) as image:
        image.rotate(-90 * quarters, expand=True).save(saved, image.format, quality=92)
    suffix = PurePath(page.image.name or "").suffix
    return stored_files.save_file(project_id, "pages", ContentFile(saved.getvalue()), suffix)


def _rotated_box(box: list[float], quarters: int) -> list[float]:
    left, top, right, bottom = box
    for _ in range(quarters):
        left, top, right, bottom = round(1 - bottom, 4), left, round(1 - top, 4), right
    return [left, top, right, bottom]
