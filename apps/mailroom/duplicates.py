"""Resent pages: how they differ from the earlier copy, and which filed documents they can replace."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chartsift.apps.documents.models import NOT_READ, Document, Page, Reading
from chartsift.apps.mailroom import plans
from chartsift.apps.mailroom.models import Sheet
from chartsift.errors import ConflictError

MAX_COMPARED_PAGES, MAX_DIFFERENCES = 100, 50
UNREAD_PAGE = "The version that it replaced had a page that could not be read, and that page has not been resent."


@dataclass(frozen=True)
class ReplaceableDocument:
    """A filed document whose readable pages have all been resent."""

    document: Document
    pages: list[int]
    """The numbers of the new sheets."""
    is_same: bool
    is_damaged: bool
    """It has an unreadable page, and the new fax has an extra page after the resent ones."""
    warning: str
    """Its warning about missing pages, unless the new fax has an extra page."""

    def is_completed_by(self, numbers: Sequence[int]) -> bool:
        """Whether these sheets repeat the document exactly and add its missing pages."""
        return self.is_same and (self.is_damaged or len(numbers) > len(self.pages))


def matches_of(sheets: Sequence[Sheet]) -> dict[Sheet, Sheet]:
    """The copy in another fax, for each waiting sheet that has one."""
    waiting = [sheet for sheet in sheets if sheet.match_id and sheet.page.document.mail == Document.Mail.WAITING]
    others = Sheet.objects.exclude(fax=sheets[0].fax_id if sheets else None).select_related("page__document")
    found = others.defer("features").in_bulk([sheet.match_id for sheet in waiting])
    return {sheet: found[sheet.match_id] for sheet in waiting if sheet.match_id in found}


def replaceable(sheets: Sequence[Sheet], matches: dict[Sheet, Sheet]) -> list[ReplaceableDocument]:
    resent: dict[Document, dict[int, Sheet]] = defaultdict(dict)
    for sheet, match in matches.items():
        if _state(match) == "filed":
            resent[match.page.document][match.page_id] = sheet
    not_resent = Page.objects.filter(document__in=resent).exclude(pk__in=[match.page_id for match in matches.values()])
    damaged = set(not_resent.filter(trouble=Page.Trouble.FAILED).values_list("document", flat=True))
    readable = not_resent.exclude(trouble__in=[Page.Trouble.FAILED, Page.Trouble.BLANK])
    longer = set(readable.values_list("document", flat=True))
    unmatched = {sheet.number for sheet in sheets if sheet not in matches}
    found = []
    for document, copies in resent.items():
        if document.pk in longer:
            continue
        numbers = [sheet.number for sheet in copies.values()]
        is_same = all(sheet.is_same for sheet in copies.values())
        is_damaged, has_extra_page = document.pk in damaged, max(numbers) + 1 in unmatched
        warning = UNREAD_PAGE if is_damaged else document.metadata.get(NOT_READ, "")
        warning = "" if has_extra_page else warning
        found.append(ReplaceableDocument(document, numbers, is_same, is_damaged and has_extra_page, warning))
    return found


def replaced_by(
    part: plans.PlanPart, patient_id: int | None, candidates: Sequence[ReplaceableDocument]
) -> list[Document]:
    """The documents that a part replaces: those in its `replaces`, or by default those that it completes."""
    pages = set(part["pages"])
    allowed = [c for c in candidates if pages.issuperset(c.pages) and c.document.patient_id in (None, patient_id)]
    if "replaces" not in part:
        return [one.document for one in allowed if one.is_completed_by(part["pages"])]
    chosen = [one.document for one in allowed if one.document.pk in part["replaces"]]
    if refused := set(part["replaces"]) - {document.pk for document in chosen}:
        raise ConflictError(
            f"Document {min(refused)} cannot be replaced by {plans.format_pages(part['pages'])}. "
            "It is another patient's, has pages that were not resent, or is no longer on file."
        )
    return chosen


def inherited_warnings(
    part: plans.PlanPart, replaced: Sequence[Document], candidates: Sequence[ReplaceableDocument]
) -> list[str]:
    """A part inherits a replaced document's warning, unless it has more pages."""
    no_longer = (one for one in candidates if one.document in replaced and len(part["pages"]) <= len(one.pages))
    return [one.warning for one in no_longer if one.warning]


def serialize_matches(matches: dict[Sheet, Sheet]) -> dict[int, dict[str, Any]]:
    """Describe each match, by sheet number."""
    from chartsift.linkage.page_differences import differences

    changed = [(sheet, match) for sheet, match in matches.items() if not sheet.is_same][:MAX_COMPARED_PAGES]
    readings = Reading.objects.filter(pk__in=[sheet.page.reading_id or 0 for pair in changed for sheet in pair])
    texts: dict[int | None, str] = dict(readings.values_list("pk", "text"))
    found = {new: differences(*(texts.get(s.page.reading_id, "") for s in (new, old))) for new, old in changed}
    return {
        sheet.number: {
            "fax": match.fax_id,
            "page": match.number,
            "state": _state(match),
            "patient": match.page.document.patient_id,
            "is_same": sheet.is_same,
            "differences": [one._asdict() for one in found.get(sheet, [])[:MAX_DIFFERENCES]],
            "has_more_differences": not sheet.is_same and not 0 < len(found.get(sheet, [])) <= MAX_DIFFERENCES,
        }
        for sheet, match in matches.items()
    }


def _state(sheet: Sheet) -> str:
    document = sheet.page.document
    return "set_aside" if sheet.aside or document.superseded_at else document.mail
