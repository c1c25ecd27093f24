"""The header of a table of results: what each column holds, and for which date or test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from chartsift.text.date_finder import DATE, TIME
from chartsift.text.labs.collection_dates import ADMITTED, DISCHARGED
from chartsift.text.labs.results import UNKNOWN, LabText
from chartsift.text.labs.units import is_lab_unit
from chartsift.text.labs.values import VALUES, ValueToken, tokens_in
from chartsift.text.labs.vocabulary import LabTest
from chartsift.text.lines import Line, Locate, nearest
from chartsift.text.ocr_confusions import lookalike_key
from chartsift.text.tokens import Mention, Span

_ROLES = {
    "dated": rf"(?-i:{DATE}|\w{{2,4}} \d\d?[,.] ?20\d\d|\d\d?[-/]\w{{1,4}}[-/]\w{{2,4}}){TIME}?",
    "abnormal": r"out(?:side)?[ -](?:of[ -])?range|abnormal(?: results?| values?)?(?! flag)",
    "earlier": r"(?:previous|prior|prev\.?|last|baseline|peak|nadir|day \d+)(?! updated)"
    r"(?: (?:results?|values?))?(?! date)",
    "other": r"(?:result|report)(?:ed)? (?:date|time|status)|resulted|reported|received|status|goal|target"
    r"|(?:perf\w+ )?(?:site|lab|loc)|comments?|notes?|method|trend|change|delta|time|loinc|code|accession"
    r"|perform\w+(?: at| by)?|methodology|ordered by|provider|facility|reviewed|footnotes?|cut-?off",
    "limit": r"(?:(?:ref(?:erence)?\.?|normal|range) )?(?:low|high|min|max|lower|upper)(?: limit)?|[lu]ln",
    "range": r"(?:(?:bio\w*\.? )?re[flt](?:erence)?\.?|normal|standard|expected|therapeutic|target"
    r"|healthy)[ .]?(?:ranges?|intervals?|values?|limits?|rng|int\.?)|ref(?:erence)?|ranges?|intervals?|limits|normals"
    r"|expected",
    "value": r"(?:with)?in[ -]range|(?:(?:current|your|latest|observed|patient|test|most recent) )?(?:results?|values?)"
    r"|val|your \w+|current|latest|today|most recent|findings?|observed",
    "admitted": r"(?:on )?admi(?:ssion|t)",
    "discharged": r"(?:at |on )?discharge",
    "test": r"(?:lab(?:oratory)? )?(?:tests?|component|analytes?|investigations?|assay|parameter|procedure|examination"
    r"|observation|determination)(?: name| description)?|description|name|drug|labs|chemistry|ha?ematology",
    "flag": r"(?:abn(?:ormal|\.)? )?fla?gs?|abn|h/l|interp(?:retation)?|ind(?:icator)?",
    "unit": r"units?(?: of measure)?|uom",
    "date": r"(?:(?:collection|coll\.?|specimen|sample|draw|previous|prior|prev\.?) )?dates?(?: collected| drawn)?"
    r"|collected|collection|drawn",
    "specimen": r"(?:specimen|sample)(?: type)?|source|spec",
    "normal": "normal",
}
_ROLE = re.compile("|".join(rf"(?<!\w)(?P<{role}>{words})(?!\w)" for role, words in _ROLES.items()), re.IGNORECASE)
_FILLER = re.compile(r"\b(?:and|of|latest|on|[ap]m)\b|\d\d?:\d\d|[\W_]", re.IGNORECASE)
_NOT_COLLECTION = re.compile(r"\W*(?:date )?(?:re(?:ceiv|port|sult)ed|printed|verified|ordered)", re.IGNORECASE)
_RUN_IN_RESULTS = re.compile(r"[A-Za-z] \d[\d.]*[,;] [A-Za-z]\w* \d")
VALUE_ROLES = ("value", "earlier", "abnormal", "dated", "admitted", "discharged")
UNREAD = "unread"
"""The role of a column whose heading is not understood."""
_HEADING_WORDS = "test component analyte result value flag units reference range interval previous collected status"
_BY_SHAPE = {lookalike_key(word): word for word in _HEADING_WORDS.split()}
_MAX_WORDS = 16


@dataclass(frozen=True)
class LabColumn:
    role: str
    line: Line
    start: int
    end: int
    date: Mention | None = None
    test: LabTest | None = None
    """Where the table has a column for each test and a row for each date."""
    unit: ValueToken | None = None
    reference: Mention | None = None


@dataclass(frozen=True)
class Header:
    columns: tuple[LabColumn, ...]

    def having(self, *roles: str) -> list[LabColumn]:
        return [column for column in self.columns if column.role in roles]

    @property
    def has_only_goals(self) -> bool:
        """A column of goals may be what this sender calls the reference range."""
        goals = (
            one for one in self.having("other") if one.line.text[one.start : one.end].lower() in ("goal", "target")
        )
        return any(goals) and not self.having("range")

    def is_before_values(self, role: str) -> bool:
        roles = [column.role for column in self.columns if column.role in (role, *VALUE_ROLES)]
        return roles[:1] == [role]

    def above(self, line: Line, offset: int) -> list[LabColumn]:
        """The columns in the same cell, if the line has the header's cells."""
        cell = line.cell_at(offset)
        return [one for one in self.columns if one.line.aligns_with(line) and one.line.cell_at(one.start) == cell]


def place(line: Line, token: ValueToken, columns: Sequence[LabColumn], locate: Locate | None) -> LabColumn | None:
    """The column that a token stands under on the page."""
    extents = [extent for one in columns if (extent := one.line.extent(one.start, one.end, locate))]
    own = line.extent(token.start, token.end, locate)
    return columns[nearest(own, extents)] if own and columns and len(extents) == len(columns) else None


def read_header(record: LabText, line: Line, above: Header | None) -> Header | None:
    """`above` is a header on the line before, which this line may complete with dates."""
    if not line.separator and (line.content[0].islower() or line.content.count(" ") > _MAX_WORDS):
        return None
    if _RUN_IN_RESULTS.search(line.content):
        return None
    found = list(_ROLE.finditer(record.text, line.start, line.end))
    if found and _is_result(record, line, found):
        return None
    columns = _columns(record, line, found) if found else []
    is_all_words = bool(line.separator) and not re.search(r"[:\t|] *[<>]?\d[\d.]*(?![\w/])|[a-z]:", line.content)
    columns = _with_other_cells(line, columns) if columns and is_all_words else columns
    dated, roles = [one for one in columns if one.date], {one.role for one in columns}
    known = sum(one.role != UNREAD for one in columns)
    is_of_labs = is_all_words and known > 1 and bool(roles & {"unit", "range", "flag"}) and "test" in roles
    if is_of_labs or (known > (not above) and _is_only_headings(line, found)):
        is_of_labs |= is_all_words and UNREAD in roles and len(roles & {"unit", "range", "flag"}) > 1
        is_unrelated = any(one.date and record.dates.is_about_something_else(one.date) for one in dated)
        if is_unrelated or (dated and _NOT_COLLECTION.match(line.content)):
            return above
        if above and (dated or any(one.date for one in above.columns)):
            return _joined(record, above, columns)
        is_run = any(one.role == other.role == "dated" for one, other in pairwise(columns))
        has_values = bool(roles & set(VALUE_ROLES)) and not re.search(r"[a-z]:", line.content, re.IGNORECASE)
        has_values &= bool(line.separator) or len(columns) > 2
        is_comparison = len(roles & set(VALUE_ROLES) - {"dated"}) > 1
        if is_run or is_of_labs or (has_values and (is_comparison or roles & {"test", "unit", "range", "flag"})):
            return Header(tuple(columns))
        if has_values and roles >= {"value", "date"}:
            return Header(tuple(columns))
    return _tests_as_columns(record, line)


def _is_result(record: LabText, line: Line, found: list[re.Match[str]]) -> bool:
    """A result's row may hold a header's words, as "Lipase 28 unit/L" and "Urobilinogen Normal" do."""
    first = next((one for one in tokens_in(line.text, line.start, line.end) if one.kind != "word"), None)
    has_number = first and first.kind in ("number", "bound") and first.end <= found[0].start()
    is_only_verdicts = all(one.lastgroup in ("normal", "limit", "abnormal") for one in found)
    label = line.text[line.start : first.start if first else line.end].strip()
    return bool((has_number or is_only_verdicts) and record.vocabulary.labelled(label))


def _with_other_cells(line: Line, columns: list[LabColumn]) -> list[LabColumn]:
    """Every filled cell after the first is a column, also if its heading is misread or not known."""
    taken, others = {line.cell_at(one.start) for one in columns}, []
    for at, (start, end) in enumerate(line.cells):
        if at in taken or not (written := line.text[start:end].strip().lower()):
            continue
        near = process.extractOne(lookalike_key(written), list(_BY_SHAPE), scorer=Levenshtein.distance, score_cutoff=1)
        role = near and (found := _ROLE.match(_BY_SHAPE[near[0]])) and found.lastgroup
        if role or at:
            others.append(LabColumn(role or UNREAD, line, start, end))
    return sorted([*columns, *others], key=lambda one: one.start)


def sides_of(header: Header) -> list[range]:
    """The cells of each table, where several stand side by side and so repeat the first heading."""
    first = header.columns[0]
    if first.role not in ("test", "date") or not all(one.line.aligns_with(first.line) for one in header.columns):
        return []
    starts = sorted({one.line.cell_at(one.start) for one in header.having(first.role)})
    sides = [range(*edges) for edges in pairwise([*starts, len(first.line.cells)])]
    tests, values = (
        {one.line.cell_at(one.start) for one in header.having(*roles)} for roles in (["test"], VALUE_ROLES)
    )
    return sides if len(sides) > 1 and all(tests & {*side} and values & {*side} for side in sides) else []


def _is_only_headings(line: Line, found: list[re.Match[str]]) -> bool:
    """The first cell may name a panel, and one other may have a heading that is not known."""
    cells = [_FILLER.sub("", _ROLE.sub("", line.text[start:end])) for start, end in line.cells]
    if len(cells) == 1:
        rest = _FILLER.sub("", _ROLE.sub("", line.text[found[0].start() : line.end]))
        return not re.search(r"\d", cells[0]) and len(cells[0]) < 25 and len(rest) < 2 * len(found)
    unknown = [cell for cell in cells[1:] if cell]
    return (
        not any(cell.isdigit() for cell in unknown) and len(unknown) <= len(found) // 2 and len("".join(unknown)) < 40
    )


def _columns(record: LabText, line: Line, found: list[re.Match[str]]) -> list[LabColumn]:
    columns: list[LabColumn] = []
    roles = {one.lastgroup for one in found}
    has_abnormal, has_limits, has_value, has_dates = (role in roles for role in ("abnormal", "limit", "value", "dated"))
    for match in found:
        role, date = match.lastgroup or "", None
        if role == "dated":
            written = re.compile(DATE).match(record.text, match.start())
            date = record.dates.read(*written.span()) if written else record.dates.repaired(*match.span())
        elif role in ("admitted", "discharged"):
            date = record.dates.of_kind(ADMITTED if role == "admitted" else DISCHARGED, line.start)
        elif role == "normal":
            role = "value" if (has_abnormal or has_limits) and not has_value else "range"
        elif role == "limit" and not has_value and not has_dates:
            role = "abnormal"  # Values stand under Low, Normal or High.
        elif role == "abnormal" and has_value and not any("range" in one[0].lower() for one in (match, *found[:2])):
            role = "flag"
        last = columns[-1] if columns else None
        is_same_cell = last and line.cell_at(last.start) == line.cell_at(match.start())
        if last and is_same_cell and role == "dated" and last.role in set(VALUE_ROLES) - {"dated"}:
            columns[-1] = replace(last, date=date, end=match.end(), role="dated")
        elif last and is_same_cell and line.separator and role == "range" and last.role in ("value", "earlier"):
            columns[-1] = replace(last, end=match.end(), role=role)  # Such as "Latest Ref Range".
        elif not (last and is_same_cell and line.separator and last.role == "dated" and role in VALUE_ROLES[:2]):
            columns.append(LabColumn(role, line, *match.span(), date))
    return columns


def _joined(record: LabText, above: Header, columns: list[LabColumn]) -> Header:
    """The dates of one line stand in for the value columns of the other."""
    dated, other = (
        (columns, list(above.columns)) if any(one.date for one in columns) else (list(above.columns), columns)
    )
    dates, values = [one.date for one in dated if one.date], [one for one in other if one.role in VALUE_ROLES]
    if len(dates) == len(values):
        own = dict(zip(values, dates, strict=True))
        return Header(tuple(replace(one, date=own[one], role="dated") if one in own else one for one in other))
    if len(dates) < len(values):
        for one in (one for one in dated if one.date):
            if under := place(one.line, ValueToken("", "", one.start, one.end), values, record.locate):
                other = [replace(old, date=one.date, role="dated") if old is under else old for old in other]
        return Header(tuple(other))
    kept = [*(one for one in other if one.role not in VALUE_ROLES), *dated]

    def position(one: LabColumn) -> float:
        if dated[0].line.aligns_with(other[0].line):
            return one.line.cell_at(one.start)
        return (one.line.extent(one.start, one.end, record.locate) or (0,))[0]

    return Header(tuple(sorted(kept, key=position)))


def _names_in(record: LabText, cell: Span) -> list[Span]:
    """Narrow columns may have run together, as in "WBC Plt"."""
    words, named = list(re.compile(r"\S+").finditer(record.text, *cell)), record.vocabulary.labelled
    is_several = len(words) > 1 and all(word[0].lower() == "date" or named(word[0]) for word in words)
    return [word.span() for word in words] if is_several and not named(record.text[slice(*cell)].strip()) else [cell]


def _tests_as_columns(record: LabText, line: Line) -> Header | None:
    words = re.compile(r"\S+(?: \([^)]*\))?").finditer(record.text, line.start, line.end)
    has_dates_column = bool(re.match(r"(?i)(?:\w+ )?date|coll", line.content))
    has_dates_column |= bool(re.search(r"(?i)\t(?:\w+ )?date\t", line.content))
    cells = line.cells if line.separator else [word.span() for word in words] if has_dates_column else []
    cells = [part for cell in cells for part in _names_in(record, cell)] if has_dates_column else cells
    columns = []
    for start, end in cells if len(cells) > 2 or has_dates_column else ():
        label, tokens = record.text[start:end].strip(), list(tokens_in(record.text, start, end))
        unit = next((one for one in tokens[1:] if one.kind == "unit"), None)
        reference = next((one.mention for one in tokens[1:] if one.kind in ("range", "bound")), None)
        name = record.text[start : unit.start if unit else end].strip(" ,(")
        if label and (named := record.vocabulary.labelled(name)):
            columns.append(LabColumn("value", line, start, end, None, named.test, unit, reference))
        elif any(one.kind in (*VALUES, "date") for one in tokens[:2]):
            return None
        elif unit and is_lab_unit(unit.text) and name:
            columns.append(LabColumn("value", line, start, end, None, LabTest(name, panel=UNKNOWN), unit, reference))
        elif label:
            columns.append(LabColumn("other", line, start, end))
    count = sum(bool(one.test and one.test.panel != UNKNOWN) for one in columns)
    return Header(tuple(columns)) if count > (0 if has_dates_column else max(len(columns) // 2, 1)) else None
