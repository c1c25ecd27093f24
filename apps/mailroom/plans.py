"""Filing plans. A draft and a filing have the same shape, and refer to sheets by number."""

from collections import Counter
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from chartsift.apps.documents.models import Document
from chartsift.apps.mailroom import document_types, page_labels
from chartsift.apps.mailroom.models import Fax, SetAsideReason, Sheet
from chartsift.errors import UserError

MAX_ROTATED = 200
MAX_NAMED = 6


class PlanPart(TypedDict):
    """One document to be filed. It has only the clerk's decisions, never a model's proposals."""

    pages: list[int]
    patient: NotRequired[int | None]
    date: NotRequired[str | None]
    type: NotRequired[str | None]
    is_confirmed: NotRequired[bool]
    keeps_strangers: NotRequired[bool]
    replaces: NotRequired[list[int]]


class SetAsidePage(TypedDict):
    page: int
    reason: str


class PageRotation(TypedDict):
    page: int
    quarters: int


class FilingPlan(TypedDict):
    parts: list[PlanPart]
    aside: list[SetAsidePage]
    turns: list[PageRotation]
    order: NotRequired[list[int]]


def sheets_of(fax: Fax) -> list[Sheet]:
    """The fax's sheets in order, with their pages and documents loaded."""
    sheets = list(fax.sheets.select_related("page").defer("features").order_by("number"))
    documents = Document.objects.in_bulk({sheet.page.document_id for sheet in sheets})
    for sheet in sheets:
        sheet.page.document = documents[sheet.page.document_id]
    return sheets


def plan_of(fax: Fax, sheets: Sequence[Sheet]) -> FilingPlan:
    """The draft if there is one. Otherwise the current filing, with proposed splits and rotations for the rest."""
    # An erasure may have deleted pages that the draft refers to.
    if fax.draft and sorted(_all_pages(fax.draft)) == [sheet.number for sheet in sheets]:
        return fax.draft
    filed = {sheet.page.document_id for sheet in sheets if sheet.page.document.mail == Document.Mail.FILED}
    types = document_types.type_keys(fax.project_id, filed)
    plan, last, ordered = FilingPlan(parts=[], aside=[], turns=[]), None, _in_filed_order(sheets)
    if ordered != list(sheets):
        plan["order"] = [sheet.number for sheet in ordered]
    for sheet in ordered:
        document = sheet.page.document
        is_waiting = document.mail == Document.Mail.WAITING
        if reason := sheet.aside or (is_waiting and sheet.guess in SetAsideReason.values and sheet.guess):
            plan["aside"].append({"page": sheet.number, "reason": reason})
            last = None if is_waiting and reason == SetAsideReason.COVER else last
            continue
        if document != last or (is_waiting and sheet.guess == page_labels.STARTS):
            plan["parts"].append({"pages": []} if is_waiting else _as_filed(document, types.get(document.pk)))
        plan["parts"][-1]["pages"].append(sheet.number)
        if is_waiting and sheet.turn_guess and len(plan["turns"]) < MAX_ROTATED:
            plan["turns"].append({"page": sheet.number, "quarters": sheet.turn_guess})
        last = document
    return plan


def validate_plan(plan: FilingPlan, sheets: Sequence[Sheet]) -> None:
    """Check that every page is in exactly one part, or is set aside."""
    numbers, placed = {sheet.number for sheet in sheets}, Counter(_all_pages(plan))
    turned = Counter(turn["page"] for turn in plan["turns"])
    faults = {
        "This fax has no page {}.": (placed.keys() | turned.keys()) - numbers,
        "Page {} is in no document, and is not set aside.": numbers - placed.keys(),
        "Page {} is listed twice.": [page for counts in (placed, turned) for page, n in counts.items() if n > 1],
        "Page {} has no image to rotate.": [s.number for s in sheets if s.number in turned and not s.page.image],
    }
    for problem, pages in faults.items():
        if pages:
            raise UserError(problem.format(min(pages)))
    filed = [page for part in plan["parts"] for page in part["pages"]]
    order, aside = plan.get("order", sorted(numbers)), numbers.difference(filed)
    if sorted(order) != sorted(numbers):
        raise UserError("The order must list every page once.")
    if filed != [page for page in order if page not in aside]:
        raise UserError("List the documents, and their pages, in the order of the fax, or in the plan's own `order`.")
    if len(turned) > MAX_ROTATED:
        raise UserError(f"At most {MAX_ROTATED} pages can be rotated at once. File these, and then rotate the rest.")


def format_pages(numbers: Sequence[int]) -> str:
    if list(numbers) != sorted(numbers):
        return f"pages {', '.join(map(str, numbers[:MAX_NAMED]))}{'…' * (len(numbers) > MAX_NAMED)}"
    return f"page {numbers[0]}" if len(numbers) == 1 else f"pages {numbers[0]}–{numbers[-1]}"


def _in_filed_order(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Order sheets as their documents have them. A page that is set aside keeps its position."""
    kept = [sheet for sheet in sheets if not sheet.aside]
    starts = {sheet.page.document_id: sheet.number for sheet in reversed(kept)}
    ordered = iter(sorted(kept, key=lambda sheet: (starts[sheet.page.document_id], sheet.page.number)))
    return [sheet if sheet.aside else next(ordered) for sheet in sheets]


def _all_pages(plan: FilingPlan) -> list[int]:
    return [*(page for part in plan["parts"] for page in part["pages"]), *(one["page"] for one in plan["aside"])]


def _as_filed(document: Document, type_key: str | None) -> PlanPart:
    return {
        "pages": [],
        "patient": document.patient_id,
        "date": document.clinical_date.isoformat() if document.clinical_date else None,
        "type": type_key,
        "is_confirmed": True,
        "keeps_strangers": True,
    }
