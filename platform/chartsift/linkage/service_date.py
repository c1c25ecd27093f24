"""The date of service or collection, by built-in labels and by those learned from filed documents."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from chartsift.linkage.page_text.captions import caption_keys
from chartsift.linkage.page_text.dates import LabelledDate, labelled_dates
from chartsift.linkage.page_text.identifiers import MAX_PAGES, PageSpan
from chartsift.linkage.page_text.labels import FieldLabel, LabelledPage, label_page
from chartsift.linkage.splitting.cover_sheets import is_cover
from chartsift.linkage.training_examples import MAX_EXAMPLES, FilingExample, consensus
from chartsift.text.date_finder import past_date_in_order
from chartsift.text.dates import Order, needs_order

# The best first.
_REASONS = {
    "learned": "Earlier documents were filed by the date with this label",
    "service": "The date of service or collection",
    "discharge": "The date of discharge",
    "admission": "The date of admission",
    "narrative": "The date of service, from a sentence",
    "date": "The document's own date",
    "report": "No date of service was found, so this is when it was ordered, received or reported",
}
_RANKS = {kind: rank for rank, kind in enumerate(_REASONS)}
_MAX_REPORT_DELAY = dt.timedelta(days=60)  # from a service to its report
_HEAD_LINES, _HEAD_CHARACTERS = 12, 1500
_UP_TO_ON = re.compile(r"(?i)[^.:;\d\t]{0,70}\son\s{1,2}(?:\w{3,6}day,? )?(?:the )?")
_SAME_PHRASE = re.compile(r":?[^.:\d\t\n]{0,30}")
_NEXT_COLUMN = re.compile(r"(?i)[ \d:]{0,9}(?:[ap]m)? ?\t+ ?")
_MAX_NARRATIVE_AGE = dt.timedelta(days=365)
_YEAR_FIRST_SCRIPT = re.compile(r"[가-힣一-鿿]{2}")
_SOME_DATE = re.compile(r" ?[:;][ \t]{0,3}(?:\d|[^\t\n:]{0,14}\d{3})")


@dataclass(frozen=True)
class DateProposal:
    date: dt.date | None = None
    reason: str = "No date of service was found"
    evidence: PageSpan | None = None
    choices: tuple[dt.date, ...] = ()
    """Both readings of a date whose order nothing settles."""
    others: tuple[dt.date, ...] = ()


@dataclass(frozen=True)
class _DateCandidate:
    page: int
    written: LabelledDate
    kind: str
    days: tuple[dt.date, ...]
    note: str


def find_service_date(
    texts: Sequence[str],
    *,
    received: dt.date,
    day_first: bool | None = None,
    birth_date: dt.date | None = None,
    learned: Collection[str] = (),
) -> DateProposal:
    """`learned` are the captions that outrank every general label. See `learn_captions`."""
    forms = {page: label_page(text) for page, text in enumerate(texts[:MAX_PAGES]) if not is_cover(text)}
    latest = received + dt.timedelta(days=1)  # The sender may be in another time zone.
    # Labelled dates come from the system that wrote the date of service. Those in prose were typed.
    shown = set(_orders_shown(list(forms.values()), latest, birth_date, labelled=True))
    shown = shown or set(_orders_shown(list(forms.values()), latest, birth_date, labelled=False))
    found = []
    for page, form in forms.items():
        captions = caption_keys(form) if learned else {}
        for written in labelled_dates(form):
            kind = "learned" if captions.get(written.start) in learned else _kind(form, written)
            if kind in _RANKS and (kind in ("learned", "service") or birth_date not in written.days(latest)):
                found.append(_DateCandidate(page, written, kind, *_days(written, shown, day_first, latest)))
    # Prose mentions past events too, so a date in a sentence counts only if it is shortly before the document's own.
    own = [day for one in found if one.kind in ("date", "report") for day in one.days]
    found = [one for one in found if one.kind != "narrative" or _is_shortly_before(one.days, own, latest)]
    found.sort(key=lambda one: _RANKS[one.kind])
    others = tuple(dict.fromkeys(day for one in found for day in one.days))
    if not found:
        return DateProposal()
    best = next((one for one in found if one.days and one.kind == found[0].kind), found[0])
    for written in _further_columns(forms[best.page], best.written):
        column = _DateCandidate(best.page, written, best.kind, *_days(written, shown, day_first, latest))
        best = column if best.days and column.days and min(column.days) > min(best.days) else best
    place = (best.page, best.written.start, best.written.end)
    is_second_best = _RANKS[best.kind] > _RANKS["discharge"]
    if not best.days or (is_second_best and any(map(_has_unread_service, forms.values()))):
        reason = "The date could not be read, or lies in the future"
        return DateProposal(None, reason, None if best.days else place, others=others[:4])
    reports = [day for one in found if one.kind == "report" for day in one.days]
    admissions = [day for one in found if one.kind == "admission" for day in one.days]
    is_late_or_early = best.kind == "service" and reports and not _is_shortly_before(best.days, reports, latest)
    if is_late_or_early or (best.kind == "discharge" and max(best.days) < min(admissions, default=dt.date.min)):
        return DateProposal(None, "The date does not fit the others, and may be misread", place, (), others[:4])
    others = tuple(day for day in others if day not in best.days)[:4]
    if len(best.days) > 1:
        return DateProposal(None, "It cannot be told whether the day comes first", place, best.days, others)
    return DateProposal(best.days[0], _REASONS[best.kind] + best.note, place, others=others)


def _further_columns(form: LabelledPage, first: LabelledDate) -> Iterator[LabelledDate]:
    """The other dates in the header of a cumulative table, which is filed under its latest."""
    label, end = form.label_of(first.start), first.end
    if not label or "\n" not in form.text[label.end : first.start]:
        for written in (one for one in labelled_dates(form) if one.start > first.start):
            if not _NEXT_COLUMN.fullmatch(form.text, end, written.start):
                return
            end = written.end
            yield written


def _is_shortly_before(days: Sequence[dt.date], own: Sequence[dt.date], latest: dt.date) -> bool:
    ends, longest = (own, _MAX_REPORT_DELAY) if own else ([latest], _MAX_NARRATIVE_AGE)
    return any(dt.timedelta() <= end - day <= longest for end in ends for day in days)


def _kind(form: LabelledPage, written: LabelledDate) -> str:
    text, start = form.text, written.start
    label = form.label_of(start)
    before = [label] if label else []
    while not label and (one := form.label_before(before[-1].start if before else start)):
        if not _UP_TO_ON.fullmatch(text, one.end, start):
            break
        before.append(one)
    if before:
        # "The previous chest study on", and "Comparison: CT performed".
        earlier = form.label_before(before[-1].start)
        if earlier and earlier.kind == "unrelated" and _SAME_PHRASE.fullmatch(text, earlier.end, before[-1].start):
            return ""
        kinds = {one.kind for one in before}
        if label and (text[label.start].lower() != text[label.start] or not _is_in_sentence(text, label)):
            return label.kind
        return "narrative" if kinds & {"service", "discharge", "admission"} and "unrelated" not in kinds else ""
    if start > _HEAD_CHARACTERS or len(re.findall(r"\S *\n", text[:start])) >= _HEAD_LINES:
        return ""
    opens_cell = re.search(r"(?:\A|[\n\t]) *(?:\w+, )?\Z", text[max(0, start - 24) : start])
    return "date" if opens_cell and re.match(r"[ .]*(?:[\n\t]|\Z)", text[written.end : written.end + 8]) else ""


def _is_in_sentence(text: str, label: FieldLabel) -> bool:
    return text[label.start].isascii() and text[label.end : label.end + 1] not in ":;\t"


def _has_unread_service(form: LabelledPage) -> bool:
    read = {label.end for one in labelled_dates(form) if (label := form.label_of(one.start))}
    unread = (label for label in form.labels if label.kind in ("service", "discharge") and label.end not in read)
    return any(_SOME_DATE.match(form.text, label.end) for label in unread)


def _orders_shown(
    forms: Sequence[LabelledPage], latest: dt.date, birth_date: dt.date | None, *, labelled: bool
) -> Iterator[Order]:
    """The order of each date that can be read in only one way."""
    for form in forms:
        for written in labelled_dates(form):
            is_labelled = written.kind == "birth" or _kind(form, written) not in ("", "narrative")
            if needs_order(written.spelling) and is_labelled == labelled:
                if len(written.spelling.rpartition("/")[2]) == 2 and _YEAR_FIRST_SCRIPT.search(form.text):
                    yield "year_first"
                    continue
                days = written.days(latest)
                by_day = past_date_in_order(written.spelling, "day_first", latest)
                if len(days) == 2 and birth_date in days:
                    yield "day_first" if by_day == birth_date else "month_first"
                elif len(days) == 1 and (day := days.pop()).day != day.month:
                    yield "day_first" if by_day else "month_first"


def _days(
    written: LabelledDate, shown: set[Order], day_first: bool | None, latest: dt.date
) -> tuple[tuple[dt.date, ...], str]:
    """The days that it may mean, and what settled the order, if that was needed."""

    def possible(orders: Sequence[Order] | set[Order]) -> tuple[dt.date, ...]:
        # Read in a later year, a two-digit year that lies ahead is not taken for last century's.
        days = (past_date_in_order(written.spelling, order, latest + dt.timedelta(days=3650)) for order in orders)
        return tuple(sorted({day for day in days if day and day <= latest}))

    if "year_first" not in shown and len(written.days(latest)) < 2:
        return possible(("day_first", "month_first")), ""
    own: set[Order] = set() if day_first is None else {"day_first" if day_first else "month_first"}
    if orders := shown | own:
        note = "in the order of its other dates" if shown else "in the project's order"
        return possible(orders), f", read {note}" if needs_order(written.spelling) else ""
    return possible(("day_first", "month_first")), ", as the other reading lies in the future"


def learn_captions(examples: Iterable[FilingExample]) -> frozenset[str]:
    """Captions that nearly always gave the filed date, on pages where the built-in labels gave another or none."""
    outcomes = consensus(outcome for example in examples if example.date for outcome in _outcomes_of(example))
    return frozenset(caption for caption, was_right in outcomes.items() if was_right)


@lru_cache(4 * MAX_EXAMPLES)
def _outcomes_of(example: FilingExample) -> tuple[tuple[str, bool], ...]:
    """Each caption that would have changed the proposal, and whether to the date that was filed."""
    general, form = find_service_date([example.first_page], received=example.received), label_page(example.first_page)
    proposed = {general.date, *general.choices} - {None}
    if not proposed and general != DateProposal():
        return ()  # The date was misread, which says nothing about its label.
    keys = caption_keys(form)
    firsts = {keys.get(one.start): one.days(example.received) for one in reversed(labelled_dates(form))}
    rivals = {caption: days for caption, days in firsts.items() if caption and days and proposed.isdisjoint(days)}
    return tuple((caption, example.date in days) for caption, days in rivals.items())
