"""A document's text as one string, and conversion between its offsets and spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from django.db.models import IntegerField, OuterRef, QuerySet, Subquery
from django.db.models.functions import Cast, Substr

from chartsift.apps.documents.models import Document, Page
from chartsift.compiled_queries import among, compiled
from chartsift.ocr.pages import is_doubtful

PAGE_BREAK = "\n\f\n"


@dataclass(frozen=True)
class ReadingSpan:
    """Characters of one reading, counted in code points."""

    reading: int
    start: Annotated[int, "In code points."]
    end: int


@dataclass(frozen=True)
class PageText:
    page_id: int
    number: int
    reading_id: int
    text: str
    doubtful: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class JoinedText:
    pages: Sequence[PageText]

    @property
    def text(self) -> str:
        return PAGE_BREAK.join(page.text for page in self.pages)

    def only(self, page_id: int) -> "JoinedText":
        return JoinedText([page for page in self.pages if page.page_id == page_id])

    def offsets(self) -> Iterator[tuple[PageText, int]]:
        offset = 0
        for page in self.pages:
            yield page, offset
            offset += len(page.text) + len(PAGE_BREAK)

    def spans(self, start: int, end: int) -> list[ReadingSpan]:
        """A range of `text`, as one span for each page that it touches."""
        clipped = (
            ReadingSpan(page.reading_id, max(start - offset, 0), min(end - offset, len(page.text)))
            for page, offset in self.offsets()
        )
        return [span for span in clipped if span.start < span.end]

    def is_doubtful(self, start: int, end: int) -> bool:
        """Whether a range of `text` touches a number that OCR may have misread."""
        return any(is_doubtful(page.doubtful, start - offset, end - offset) for page, offset in self.offsets())

    def range_of(self, span: ReadingSpan) -> tuple[int, int] | None:
        """Where a span lies in `text`, or None if it belongs to an older reading."""
        for page, offset in self.offsets():
            if page.reading_id == span.reading:
                return offset + span.start, offset + span.end
        return None


def texts_of(document_ids: Iterable[int]) -> dict[int, JoinedText]:
    """The newest readings of these documents, in one query."""
    wanted = list(document_ids)
    return _by_document(wanted, _pages(wanted))


def openings_of(document_ids: Iterable[int], length: int) -> dict[int, JoinedText]:
    """The first characters of each document's first page with text, however long the document is."""
    wanted = list(document_ids)
    return _by_document(wanted, _openings(wanted, length))


def _by_document(document_ids: list[int], rows: list[tuple[Any, ...]]) -> dict[int, JoinedText]:
    pages: dict[int, list[PageText]] = defaultdict(list)
    for row in rows:
        pages[row[0]].append(PageText(*row[1:]))
    return {document_id: JoinedText(pages[document_id]) for document_id in document_ids}


@compiled
def _openings(document_ids: list[int], length: int) -> QuerySet[Page, tuple[Any, ...]]:
    # Unlike left(), substr() does not unpack the whole of a long text.
    pages = Page.objects.annotate(opening=Substr("reading__text", 1, Cast(length, IntegerField())))  # type: ignore[arg-type]
    first = pages.filter(document=OuterRef("pk"), opening__regex=r"\S").order_by("number").values("pk")[:1]
    chosen = Document.objects.filter(among("pk", document_ids)).values_list(Subquery(first))
    return pages.filter(pk__in=chosen).values_list("document", "pk", "number", "reading", "opening")


@compiled
def _pages(document_ids: list[int]) -> QuerySet[Page, tuple[Any, ...]]:
    read = Page.objects.filter(among("document", document_ids), reading__isnull=False).order_by("document", "number")
    return read.values_list("document", "pk", "number", "reading", "reading__text", "reading__doubtful")
