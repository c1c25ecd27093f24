"""Reads the results in one row of a table or list. Columns settle what the row's own content leaves open."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from chartsift.text.date_finder import DATE, TIME
from chartsift.text.labs.headers import UNREAD, VALUE_ROLES, Header, LabColumn, place
from chartsift.text.labs.results import UNKNOWN, LabResult, LabText, is_possible_value
from chartsift.text.labs.units import fits_unit, is_lab_unit, misread_unit
from chartsift.text.labs.values import VALUES, ValueToken, quantity_of, tokens_in
from chartsift.text.labs.vocabulary import BLOOD, SPECIMEN_WORDS, LabTest, NamedTest, name_in, specimen_in, words_of
from chartsift.text.lines import Line
from chartsift.text.quantities import Quantity
from chartsift.text.tokens import Mention, Span

_LEAD = re.compile(
    rf"(?:[\s|•·*>.–-]|\d\d?[.)] )*(?:(?P<flag>HH?|LL?|A)(?:\t|  )\s*)?(?:(?P<date>{DATE}){TIME}?[\s"
    r"|:,-]*(?:\d\d?:\d\d\s*)?)?"
)
_NAME = re.compile(r"[\s.·•']*((?:25|[^\W\d])[^:]*?)(?:\s(?i:normal|ref\w*) range.*|:.*|\s+[<>\d].*|\s*)$")
_IDENTIFIER = re.compile(r"(?i)\b(?:dob|mrn|id|acct|page|fax|phone)\b")
_MISREAD_FLAG = re.compile(r"[Il]{1,2}\.?|11|H[1l]|[1tIl]\.?[Oo]|1\.")
_WORD = re.compile(r"[^\s()]+")
_TITLED = re.compile(
    r"(?i)\b(?:panel|profile|chemistry|ha?ematology|urinalysis|[bc]mp|cbc|differential|studies|tests)\b"
)
_NO_RANGE = re.compile(r"(?i)not? |none|undefined")
_MAX_LABEL = 90
_ROW_WORD = re.compile(
    r"final|f|prelim\w*|corrected|ref\w*|re[rt]|ranges?|interval|normal|nl|rr|result|value|your|units?|flag|collected"
    r"|standard|calc|is|within|limits?|of|total|hgb|on",
    re.IGNORECASE,
)
_NOT_A_TEST = re.compile(
    r"\b(?:bp|pressure|pulse|heart|resp\w*|rr|hr|temp\w*|weight|wt|height|ht|bmi|bsa|spo2|pain|age|page|phone|fax|mrn"
    r"|dob|account|accession|room|note|comments?|ref\w*|range|normal|risk|stage|goal|target|optimal|desirable"
    r"|borderline|(?:pre)?diabet\w+|deficien\w+|(?:in)?sufficien\w+|therapeutic|toxic|critical|male|female|adults?"
    r"|high|low|previous|prior|result|value|specimen|fasting|dose|time|date|patient|number|no|id|is|was|of|with|for"
    r"|the|to|from)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LabRow:
    line: Line
    label: Span
    named: NamedTest | None
    tokens: Sequence[ValueToken]
    """Those after the label, and any unit, range or date in its brackets."""
    date: Span | None = None


def rows_in(record: LabText, line: Line, context: str) -> list[LabRow]:
    """A line has several rows where two tables stand side by side. Cells before the first test are passed over."""
    text, lead = record.text, _LEAD.match(record.text, line.start, line.end)
    assert lead
    starts = [lead.end()]
    for start, end in line.cells:
        name = _NAME.match(text, start, end) if start > starts[-1] else None
        is_other = not name or name[0].strip().lower() in (*SPECIMEN_WORDS, "crit")
        if name and not is_other and record.vocabulary.named(tuple(words_of(name[1])), context):
            starts.append(name.start(1))
    date = lead.span("date") if lead["date"] else None
    rows = [_row(record, line, span, context, date) for span in pairwise([*starts, line.end])]
    if len(rows) > 1 and rows[-2].named and not any(one.kind in (*VALUES, "range") for one in rows[-1].tokens):
        rows[-2:] = [_row(record, line, (starts[-2], line.end), context, date)]  # Such as the flag "CL".
    for at, (row, following) in enumerate(pairwise(rows), 1):  # A wide space may part a name, as "HDL  Cholesterol".
        label = row.label[0], following.label[1]
        if not row.tokens and (named := record.vocabulary.labelled(" ".join(text[slice(*label)].split()), context)):
            rows[at] = replace(following, label=label, named=named)
    if lead["flag"]:
        rows[0] = replace(rows[0], tokens=[ValueToken("flag", lead["flag"], *lead.span("flag")), *rows[0].tokens])
    return [row for row in rows[:-1] if row.named and any(one.kind in VALUES for one in row.tokens)] + rows[-1:]


def _row(record: LabText, line: Line, span: Span, context: str, date: Span | None) -> LabRow:
    """The label is the longest start that names a test, since a name may hold numbers, as "CA 19-9" does."""
    text, (start, end) = record.text, span
    tokens = list(tokens_in(text, start, end))
    cell_end = min(line.cells[line.cell_at(start)][1], end)
    ends = []
    for token in tokens[1:]:
        if token.start > min(cell_end, start + _MAX_LABEL):
            break
        is_inside = text.count("(", start, token.start) > text.count(")", start, token.start)
        if (
            token.kind != "word"
            or text[token.start - 2 : token.start].strip() == ":"
            or _ROW_WORD.fullmatch(token.text)
        ):
            ends.append(token.start)
        if token.kind in VALUES and not is_inside and not token.text.isdigit():
            break
    else:
        ends.append(cell_end)
    if cell_end < end and not any(one.kind in VALUES and "." in one.text for one in tokens if one.end <= cell_end):
        ends.append(cell_end)
    labels = [text[start:one].rstrip(" \t.:=,;([-–_*|") for one in ends if one <= start + _MAX_LABEL]
    found = ((label, record.vocabulary.labelled(label, context)) for label in reversed(labels))
    label, named = next(((label, named) for label, named in found if named), ("", None))
    # A number at the end is the value, if the test is the same without it.
    if (
        named
        and (number := re.search(r" \d{1,3}$", label))
        and (shorter := record.vocabulary.labelled(label[: number.start()], context))
        and shorter.test == named.test
    ):
        label, named = label[: number.start()], shorter
    rest = [one for one in tokens if start + len(label) <= one.start < cell_end]
    words = [one.text for one in rest if one.kind in ("word", "flag") and re.search("[A-Za-z]{2}", one.text)]
    if named and cell_end < end and words and not any(one.kind in ("unit", "words") for one in rest):
        is_result = not named.is_ambiguous and any(re.search(r"\d\.\d", one.text) for one in rest)
        named = named if is_result else None  # A longer name, which is not known.
    if not named and tokens and tokens[0].kind not in (*VALUES, "range", "blank"):
        values = (one.start for one in tokens[1:] if one.kind in (*VALUES, "range") and text[one.start - 1] in " :.")
        label = text[start : min(next(values, cell_end), cell_end)].rstrip(" .:=-")
        label = text[start:cell_end].rstrip(" .:=") if cell_end < end and not re.search(r":|\d\.\d", label) else label
    label_end = start + len(label)
    # A panel's title may have been joined to the first name under it.
    for space in () if named or not _TITLED.search(label) else re.finditer(" ", label):
        if named := record.vocabulary.named(tuple(words_of(label[space.end() :])), context):
            start += space.end()
            break
    bracket = text.find("(", start, label_end)
    inside = [
        one for one in tokens if 0 <= bracket < one.start < label_end and one.kind in ("unit", "range", "bound", "date")
    ]
    inside = [one._replace(kind="range") if one.kind == "bound" else one for one in inside]
    return LabRow(line, (start, label_end), named, [*inside, *tokens_in(text, label_end, end)], date)


def is_only_name(row: LabRow) -> bool:
    """It may have a unit and a range. In a sediment, a range is a result."""
    kinds = {one.kind for one in row.tokens if one.start >= row.label[1] and not _ROW_WORD.fullmatch(one.text)}
    is_counted = (
        row.named and row.named.test.specimen != BLOOD and {one.kind for one in row.tokens} & {"range", "normal"}
    )
    return not is_counted and kinds.isdisjoint((*VALUES, "word"))


def is_tabular(row: LabRow) -> bool:
    """Whether nothing but a result's parts follow the label. Other cells may hold comments."""
    line, own = row.line, row.line.cell_at(row.label[0])
    kinds = (*VALUES, "range", "blank", *(["normal"] if row.named and row.named.test.specimen != BLOOD else []))
    first = next((one for one in row.tokens if one.kind in kinds and one.start >= row.label[1]), None)
    if not first:
        return False
    if line.cell_at(first.start) > own:
        return not line.text[line.cells[line.cell_at(first.start)][0] : first.start].strip(" (*[HLA]")[:4].islower()
    words = [one.text for one in row.tokens if one.kind == "word" and line.cell_at(one.start) == own]
    others = [word for word in words if not _ROW_WORD.fullmatch(word) and word.lower() not in SPECIMEN_WORDS]
    # Beside a range, a short word or two is a misread unit or flag.
    has_range = any(one.kind == "range" or (one.kind == "bound" and one is not first) for one in row.tokens)
    is_misread = has_range and len(others) < 3 and all(len(word) < 4 or "/" in word for word in others)
    return (not others or is_misread) and not re.search(r"[,;] \d|->|→", line.text[first.start : row.tokens[-1].end])


def unknown_test(
    record: LabText, row: LabRow, header: Header | None, specimen: str, *, follows_row: bool
) -> LabTest | None:
    """A test outside the vocabulary keeps its printed name. It must look like a lab test beyond doubt."""
    label, kinds = " ".join(record.text[slice(*row.label)].split()), {one.kind for one in row.tokens}
    has_lab_unit = any(one.kind == "unit" and is_lab_unit(one.text) for one in row.tokens)
    is_whole_row = row.line.separator and kinds >= {"number", "unit", "range"} and follows_row and header
    is_name = re.search(r"[^\W\d]{2}", label) and len(label.split()) < 8 and not _IDENTIFIER.search(row.line.content)
    if not is_name or (_NOT_A_TEST.search(label) and not is_whole_row):
        return None
    has_reference = bool(kinds & {"range", "bound"}) or sum(one.kind == "words" for one in row.tokens) > 1
    is_in_table = bool(header and specimen and any(one.line.aligns_with(row.line) for one in header.columns))
    is_among_results = bool(header and specimen and has_reference) or (
        is_in_table and (follows_row or kinds & {"unit", "words"})
    )
    is_next_row = follows_row and (has_lab_unit or (row.line.separator and has_reference))
    if not (is_among_results or is_next_row or (has_lab_unit and (has_reference or header))):
        return None
    stated = specimen_in(words_of(label))
    return LabTest(label if stated else name_in(label, specimen), stated or specimen or BLOOD, UNKNOWN)


def read_row(
    record: LabText, row: LabRow, test: LabTest, header: Header | None, date: Mention | None
) -> list[LabResult]:
    """`date` is for a value that neither its column nor its row dates."""
    header = header or Header(())
    tokens = [one for one in row.tokens if not _is_ignored(row, one, header)]
    tokens, is_unit_unknown = _with_unit_cell(row, test, header, tokens)
    tokens, is_repaired = _repaired(row, test, _with_phrase(row, test, tokens))
    reference, tokens = _take_reference(record, row, test, header, tokens)
    values = [one for one in tokens if one.kind in (*VALUES, "range", "blank")]
    if not any(one.kind != "blank" for one in values) and test.specimen != BLOOD:
        values = [one._replace(kind="words") for one in tokens if one.kind == "normal"][:1]
    values = _without_glosses(record, row, values)
    placed, is_sure = _in_columns(record, row, test, values, header)
    placed = [(value, column) for value, column in placed if value.kind != "blank"]
    edges = [0, *(value.start for value, _ in placed[1:]), row.line.end]
    is_understood = not (is_repaired or is_unit_unknown or _has_leftovers(row, header, tokens, values, placed))
    tokens.sort(key=lambda one: one.kind == "unit" and not fits_unit(test, one.text))
    are_percentages = [one.text == "%" for one in row.tokens if one.kind == "unit"][:2]
    is_share_and_count = len(placed) == 2 and sorted(are_percentages) == [False, True]
    is_one_date = is_share_and_count or (len(placed) == 1 and not header.having("dated", "earlier"))
    found = []
    for at, (value, column) in enumerate(placed):
        near = [one for one in tokens if edges[at] <= one.start < edges[at + 1]]
        units = [one for one in (*(one for one in near if one.start > value.start), *tokens) if one.kind == "unit"]
        unit = next((one for one in units if is_share_and_count or fits_unit(test, one.text)), next(iter(units), None))
        role = "" if is_share_and_count else column.role if column else "earlier" if at else ""
        if role == UNREAD and len(placed) == 1 and not header.having(*VALUE_ROLES):
            role = "value"
        when = column.date if column else None
        if not when and role != "dated" and (own := next((one for one in near if one.kind == "date"), None)):
            when = record.dates.read(own.start, own.end)
        elif not when and role in ("", "value", "abnormal"):
            when = record.dates.read(*row.date) if row.date else date if is_sure or is_one_date else None
        flag = _flag(row.line, tokens, value, placed)
        if not flag and column and role == "abnormal":
            heading = record.text[column.start : column.end]
            flag = Mention(heading if len(heading) < 5 else role, value.start, value.end)
        is_doubtful = not (is_understood and is_sure) or role == UNREAD or (role == "dated" and not when)
        is_range_of_second = is_share_and_count and not at and reference and reference.start > edges[1]
        normal = None if is_range_of_second else reference
        result = record.result(
            test, row.label, value, unit=unit, reference=normal, flag=flag, date=when, is_doubtful=is_doubtful
        )
        found.append(result)
    return found


def _has_leftovers(
    row: LabRow,
    header: Header,
    tokens: list[ValueToken],
    values: list[ValueToken],
    placed: list[tuple[ValueToken, LabColumn | None]],
) -> bool:
    """Whether the row says something that none of its results holds. It may be a flag, a unit or the true value."""
    words = [one for one in tokens if one.kind == "word" and one.start >= row.label[1]]
    words = [one for one in words if not _ROW_WORD.fullmatch(one.text) and one.text.lower() not in SPECIMEN_WORDS]
    # Without cells, only its place at the end tells the code of a site or a status.
    if words and words[-1] is tokens[-1] and any(not one.line.aligns_with(row.line) for one in header.having("other")):
        words.pop()
    for role, kinds in (("flag", ("flag", "normal", "word")), ("date", ("date",))):
        cell = _cell_under(row.line, header, role)
        is_read = cell and any(one.kind in kinds and cell.start <= one.start < cell.end for one in row.tokens)
        if cell and not is_read and not (role == "date" and row.date) and not cell.start <= row.label[0] < cell.end:
            return True
    return bool(words) or sum(one.kind != "blank" for one in values) > len(placed)


def _cell_under(line: Line, header: Header, role: str) -> ValueToken | None:
    """The whole of a filled cell whose heading has this role and no other."""
    for start, end in line.cells:
        written = line.text[start:end].lstrip(" .·").rstrip()
        if written.strip("-–—. ") and {one.role for one in header.above(line, start)} == {role}:
            start = line.text.index(written, start)
            return ValueToken(role, written, start, start + len(written))
    return None


def _with_unit_cell(
    row: LabRow, test: LabTest, header: Header, tokens: list[ValueToken]
) -> tuple[list[ValueToken], bool]:
    """What stands under "Units" is the unit, also if it is misread or not known. Says whether it was."""
    cell = _cell_under(row.line, header, "unit")
    if not cell or any(one.kind == "unit" for one in tokens):
        return tokens, False
    meant = misread_unit(cell.text, test)
    inside = [one for one in tokens if cell.start <= one.start < cell.end]
    if not meant and (cell.text.startswith("(") or any(one.kind in ("range", "bound", "flag") for one in inside)):
        return tokens, False
    kept = [*(one for one in tokens if one not in inside), cell._replace(text=meant or cell.text.rstrip(" ."))]
    return sorted(kept, key=lambda one: one.start), True


def _with_phrase(row: LabRow, test: LabTest, tokens: list[ValueToken]) -> list[ValueToken]:
    """A result in words is its whole cell, such as "Trace-lysed" or "O Positive"."""
    line = row.line
    first = next((one for one in tokens if one.start >= row.label[1] and one.kind not in ("flag", "blank")), None)
    if (
        test.limits
        or not first
        or first.kind not in ("word", "words")
        or line.cell_at(first.start) == line.cell_at(row.label[0])
    ):
        return tokens
    cell = [
        one for one in tokens if line.cell_at(one.start) == line.cell_at(first.start) and one.kind in ("word", "words")
    ]
    if any(one.text.lower() in (*SPECIMEN_WORDS, "see") or line.text[one.start - 1] == "[" for one in cell) or any(
        one.kind == "number" for one in tokens
    ):
        return tokens
    end = cell[-1].end + line.text.startswith(")", cell[-1].end)
    phrase = ValueToken("words", line.text[first.start : end], first.start, end)
    return [phrase if one is first else one for one in tokens if one not in cell[1:]]


def _repaired(row: LabRow, test: LabTest, tokens: list[ValueToken]) -> tuple[list[ValueToken], bool]:
    """Restore a unit or a flag that OCR has garbled, and say whether anything was."""
    line, kept = row.line, list(tokens)
    kept = [one._replace(kind="misread") if _is_misread_point(row, one) else one for one in kept]
    first = next((one for one in tokens if one.kind in VALUES and one.start >= row.label[1]), None)
    if not first:
        return tokens, False
    units = [one for one in tokens if one.kind == "unit"]
    if not units or line.text[units[0].start - 1] == "^":
        words = [
            one
            for one in _WORD.finditer(line.text, first.end, tokens[-1].end + 1)
            if not re.fullmatch(r"[HL]|\d+(?:[-.]\d.*)?", one[0])
        ]
        others = [one for one in tokens if one.kind in ("date", "flag", "words")]
        words = [one for one in words if not any(other.start <= one.start() < other.end for other in others)]
        if word := next((one for one in words if misread_unit(one[0], test)), None):
            kept = [one for one in kept if not word.start() <= one.start < word.end()]
            kept.append(ValueToken("unit", misread_unit(word[0], test), *word.span()))
    reference = next((quantity_of(one.text) for one in tokens if one.kind == "range"), "")
    for value, mark in pairwise(tokens if reference else ()):
        written = line.text[mark.start : mark.end + 3].split()[0].strip("()")
        if (
            value.kind == "number"
            and mark in kept
            and _MISREAD_FLAG.fullmatch(written)
            and line.cell_at(mark.start) - line.cell_at(value.start) < 1 + (mark.kind != "number")
        ):
            limits, amount = Quantity.load(reference), Quantity.load(quantity_of(value.text)).low
            if not limits.low <= amount <= limits.high:
                kept[kept.index(mark)] = mark._replace(kind="flag", text="H" if amount > limits.high else "L")
    return sorted(kept, key=lambda one: one.start), kept != tokens


def _is_misread_point(row: LabRow, token: ValueToken) -> bool:
    """A time that neither follows nor replaces a date, such as 5:14."""
    earlier = [one.kind for one in row.tokens if one.start < token.start]
    return token.kind == "time" and len(token.text) == 4 and not row.date and "date" not in earlier


def _is_ignored(row: LabRow, token: ValueToken, header: Header) -> bool:
    """Comments, and the codes of footnotes and laboratories, such as 01."""
    roles = {column.role for column in header.above(row.line, token.start)}
    if token.kind == "number" and (re.fullmatch(r"0[1-9]", token.text) or row.line.text[token.start - 1] == "["):
        return True
    if token.kind == "flag":
        return roles == {"specimen"} or (roles == {"other"} and not _is_whole_cell(row.line, token))
    passed_over = {"other", "specimen"} if token.kind == "date" else {"other", "specimen", "date"}
    is_with_name = row.line.cell_at(token.start) == row.line.cell_at(row.label[0])
    return token.start >= row.label[1] and not is_with_name and bool(roles) and roles <= passed_over


def _is_whole_cell(line: Line, token: ValueToken) -> bool:
    return line.text[slice(*line.cells[line.cell_at(token.start)])].strip(" ()[]<>") == token.text


def _take_reference(
    record: LabText, row: LabRow, test: LabTest, header: Header, tokens: list[ValueToken]
) -> tuple[Mention | None, list[ValueToken]]:
    """The reference range, and the other tokens."""
    text, line, kinds = record.text, row.line, (*VALUES, "range")
    candidates = [one for one in tokens if one.kind in kinds]
    under = [one for one in tokens if {c.role for c in header.above(line, one.start)} & {"range", "limit"}]
    under = [one for one in under if not any(c.role in VALUE_ROLES for c in header.above(line, one.start))]
    parts = [one for one in under if one.kind in (*kinds, "normal")]
    if parts and len(header.having("limit")) == len(parts) == 2:
        low, high = parts
        return Mention(f"{low.text}-{high.text}", low.start, high.end), [one for one in tokens if one not in parts]
    is_aligned = bool(header.having("range")) and all(one.line.aligns_with(line) for one in header.having("range"))
    if not parts and (cell := _cell_under(line, header, "range")) and _NO_RANGE.match(cell.text):
        return cell.mention, [one for one in tokens if one not in under]
    if parts:
        tokens = [one for one in tokens if one not in under or one.kind == "unit" or one.start > parts[-1].end]
    elif (
        not is_aligned
        or any(one.kind == "range" for one in candidates)
        or any(one.start < row.label[1] for one in candidates)
    ):
        parts = _reference_by_content(row, test, header, candidates)
    if not parts:
        return None, tokens
    start, end = parts[0].start, parts[-1].end
    written = re.sub(r"(?<=\d):(?=\d+ ?-)", ".", " ".join(text[start:end].split()))
    return Mention(written, start, end), [one for one in tokens if one not in parts]


def _reference_by_content(row: LabRow, test: LabTest, header: Header, candidates: list[ValueToken]) -> list[ValueToken]:
    text, is_first = row.line.text, header.is_before_values("range")
    labelled = re.compile(r"(?:[(\[]|\b(?:ref\w*|range|normal|interval)\W*)\s*$", re.IGNORECASE)
    marked = [one for one in candidates if labelled.search(text, max(one.start - 14, row.label[0]), one.start)]
    marked = [one for one in marked if one.kind != "number" and (one.kind != "words" or one is candidates[-1])]
    if marked and len(candidates) > 1:
        return marked[:1]
    ranges = [one for one in candidates if one.kind == "range"]
    is_counted = test.specimen != BLOOD and any(fits_unit(test, unit) for unit in ("/HPF", "/LPF"))
    if ranges and not is_counted:
        return ranges[:1] if is_first else ranges[-1:]
    if len(candidates) < 2:
        return []
    if len(header.having("limit")) == 2 and len(candidates) > 2:
        return []
    edge = candidates[0] if is_first else candidates[-1]
    is_cumulative = len(header.having("dated")) > 1 and not header.having("range")
    return [edge] if edge.kind in ("range", "bound", "words") and not is_cumulative else []


def _without_glosses(record: LabText, row: LabRow, values: list[ValueToken]) -> list[ValueToken]:
    """In "2+ (100)" or "Positive 1:80", the second value only explains the first."""
    kept = values[:1]
    for last, value in pairwise(values):
        gap = record.text[last.end : value.start]
        is_same_cell = row.line.separator and row.line.cell_at(last.start) == row.line.cell_at(value.start)
        is_gloss = gap.endswith("(") or (is_same_cell and "words" in (last.kind, value.kind))
        if last.kind == "blank" or not is_gloss:
            kept.append(value)
    return kept


def _in_columns(
    record: LabText, row: LabRow, test: LabTest, values: list[ValueToken], header: Header
) -> tuple[list[tuple[ValueToken, LabColumn | None]], bool]:
    """Each value with its column, and whether that is sure."""
    columns, line = header.having(*VALUE_ROLES), row.line
    above = [[one for one in header.above(line, value.start) if one.role in (*VALUE_ROLES, UNREAD)] for value in values]
    placed: list[tuple[ValueToken, LabColumn | None]]
    stated = [(value, some) for value, some in zip(values, above, strict=True) if value.kind != "blank"]
    if all(len(some) == 1 for _, some in stated) and len({some[0].start for _, some in stated}) == len(stated):
        return [(value, some[0]) for value, some in stated], True
    if (
        len(header.having("dated")) > 1
        and all(one.line.aligns_with(line) for one in columns)
        and not all(some for _, some in stated)
    ):
        return [(value, next(iter(some), None)) for value, some in stated], False  # A column's heading was not read.
    if len(values) == len(columns):
        return list(zip(values, columns, strict=True)), True
    values = [value for value, _ in stated]
    if len(values) == len(columns):
        return list(zip(values, columns, strict=True)), True
    if len(columns) > 1 and len(values) < len(columns):
        placed = [(value, place(line, value, columns, record.locate)) for value in values]
        if len({column.start for _, column in placed if column}) == len(values):
            return placed, True
    if len(columns) < 2 and not any(one.kind == "date" for one in row.tokens):
        # Any others are codes and the like, unless a table of several dates has lost its header.
        others = [
            one for one in values[1:] if not columns and one.kind == "number" and is_possible_value(test, one, None)
        ]
        is_sure = len(values) < 2 or bool(header.having("other"))
        return [(one, next(iter(columns), None)) for one in values[:1] + others], is_sure
    is_one_date = not header.having("dated", "earlier", "admitted", "discharged")
    dates = sum(one.kind == "date" for one in row.tokens)
    return [(value, None) for value in values], (len(values) == 1 and is_one_date) or dates == len(values) > 1


def _flag(
    line: Line, tokens: list[ValueToken], value: ValueToken, placed: list[tuple[ValueToken, LabColumn | None]]
) -> Mention | None:
    """A flag belongs to the value in its cell, or else to the value before it, unless that is only an earlier one."""

    def owner(flag: ValueToken) -> ValueToken:
        same = [one for one, _ in placed if line.cell_at(one.start) == line.cell_at(flag.start)]
        current = [one for one, column in placed if not column or column.role != "earlier" or one is placed[0][0]]
        values = same or current
        return next((one for one in reversed(values) if one.start < flag.start), values[0])

    flags = [one for one in tokens if one.kind == "flag" and owner(one) is value]
    flags = [one for one in flags if line.cell_at(one.start) - line.cell_at(flags[0].start) < 2]
    return Mention(" ".join(one.text for one in flags), flags[0].start, flags[-1].end) if flags else None


def read_dated_row(record: LabText, row: LabRow, header: Header, date: Mention | None) -> Iterator[LabResult]:
    """A row of a table that has a column for each test."""
    line, tokens = row.line, list(tokens_in(record.text, row.label[0], row.line.end))
    written = row.date or next(((one.start, one.end) for one in tokens if one.kind == "date"), None)
    date = record.dates.read(*written) if written else date
    values = [one for one in tokens if one.kind in (*VALUES, "blank", "range")]
    columns = [one for one in header.columns if one.test or one is not header.columns[0]]
    for at, value in enumerate(values):
        column = above[0] if len(above := header.above(line, value.start)) == 1 else None
        column = column or (columns[at] if len(values) == len(columns) else place(line, value, columns, record.locate))
        if column and column.test and value.kind != "blank":
            end = values[at + 1].start if at + 1 < len(values) else line.end
            after = {one.kind: one for one in reversed(tokens) if value.end <= one.start < end}
            yield record.result(
                column.test,
                (column.start, column.end),
                value,
                unit=after.get("unit") or column.unit,
                reference=column.reference,
                flag=after["flag"].mention if "flag" in after else None,
                date=date,
                is_doubtful=not written or not date,
            )


def with_range_of_column(result: LabResult, header: Header) -> LabResult:
    """For a result above the row that gives its column's range."""
    column = next((one for one in header.columns if one.start == result.test.start), None)
    return replace(result, range=result.range or column.reference) if column else result


def with_units_or_ranges(record: LabText, line: Line, header: Header) -> Header:
    """A table with a column for each test may give their units and ranges in rows of their own."""
    columns, tests = list(header.columns), [one for one in header.columns if one.test]
    for kinds in (("unit",), ("range", "bound")):
        tokens = [one for one in tokens_in(record.text, line.start, line.end) if one.kind in kinds]
        for at, token in enumerate(tokens):
            column = next(iter(header.above(line, token.start)), None)
            column = column or (tests[at] if len(tokens) == len(tests) else place(line, token, tests, record.locate))
            if column and column.test:
                index = header.columns.index(column)
                old = columns[index]
                columns[index] = replace(old, unit=token) if "unit" in kinds else replace(old, reference=token.mention)
    return Header(tuple(columns))


def fits(row: LabRow, test: LabTest) -> bool:
    """Whether the row's first value is possible for the test."""
    value = next((one for one in row.tokens if one.kind in VALUES), None)
    return not value or is_possible_value(test, value, next((one for one in row.tokens if one.kind == "unit"), None))
