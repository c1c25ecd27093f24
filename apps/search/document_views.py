"""The page that shows a document beside its facts."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Level
from chartsift.apps.annotation.review.disputes import dispute
from chartsift.apps.documents.text import ReadingSpan, texts_of
from chartsift.apps.documents.viewer.audited_access import open_document_part
from chartsift.apps.search.display_options import uses_synonyms
from chartsift.apps.search.document_detail import DocumentDetail, load_document_detail
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index.snippets import hits
from chartsift.apps.search.query.syntax import QueryError
from chartsift.errors import UserError
from chartsift.web.paging import parse_int

COLOURS = (0, 2, 3, 4, 5, 6, 7)
FOUND_COLOUR = 1
MAX_COMMENT_LENGTH = 2000


@project_page(Right.BROWSE, Right.UPLOAD)
def document(request: HttpRequest, member: Member, document_id: int) -> HttpResponse:
    if request.method == "POST":
        _act(request, member, document_id)
        return redirect(request.get_full_path())
    record = load_document_detail(member, open_document_part(member, document_id).pk)
    found = _found(member, document_id, request.GET.get("q", ""), uses_synonyms(request.GET))
    marks = [{**vars(span), "colour": FOUND_COLOUR, "label": "Found", "key": "found"} for span in found]
    marks += _evidence_marks(record)
    wanted = f"fact-{request.GET.get('fact')}"
    rows = [
        (
            one,
            _colour(one.question.position),
            [(f.pk, record.evidence[f.pk]) for f in one.facts if f.pk in record.evidence],
        )
        for one in record.facts
    ]
    context = {
        "record": record,
        "document": record.document,
        "groups": [
            (title, [row for row in rows if row[0].question.level == level])
            for level, title in ((Level.DOCUMENT, "Facts"), (Level.PAGE, "Pages"), (Level.PATIENT, "Patient summary"))
        ],
        "metadata": sorted(record.document.metadata.items()),
        "found": len(found),
        # The viewer opens at the first highlight, or at the top if none was requested.
        "highlights": sorted(marks, key=lambda mark: mark["key"] != wanted),
        "page": parse_int(request.GET.get("page")) or (None if found or "fact" in request.GET else 1),
    }
    return render(request, "search/document.html", context)


def _act(request: HttpRequest, member: Member, document_id: int) -> None:
    member.require(Right.BROWSE)
    open_document_part(member, document_id)
    if "reveal" in request.POST:
        load_document_detail(member, document_id, reveal=True)
        return
    question, comment = (request.POST.get(name, "").replace("\0", "") for name in ("question", "comment"))
    if len(comment) > MAX_COMMENT_LENGTH:
        raise UserError(f"A comment may have {MAX_COMMENT_LENGTH:,} characters.")
    dispute(member, parse_int(request.POST.get("subject")) or 0, question=question, comment=comment)
    messages.success(request, "The value is disputed, and has gone to the reviewers.")


def _found(member: Member, document_id: int, query: str, synonyms: bool) -> list[ReadingSpan]:
    # The document opens even if the search that led here has stopped being valid.
    with suppress(QueryError):
        if query and member.may(Right.BROWSE):
            texts, search = texts_of([document_id]), Search(member, query, synonyms=synonyms)
            places = {place for each in hits(search, texts).get(document_id, []) for place in each}
            return [span for place in sorted(places) for span in texts[document_id].spans(*place)]
    return []


def _evidence_marks(record: DocumentDetail) -> Iterator[dict[str, Any]]:
    for one in record.facts:
        look = {"colour": _colour(one.question.position), "label": one.question.name, "isModel": one.is_model}
        if one.question.level != Level.PATIENT:
            yield from ({**span, **look, "key": f"fact-{fact.pk}"} for fact in one.facts for span in fact.spans)


def _colour(position: int) -> int:
    return COLOURS[position % len(COLOURS)]
