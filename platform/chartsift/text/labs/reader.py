"""Reads a text line by line, keeping the header, date and specimen that are in force. What is no row is prose."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from chartsift.text.date_finder import DATE
from chartsift.text.labs.headers import Header, read_header, sides_of
from chartsift.text.labs.headings import Headings
from chartsift.text.labs.prose import ANY_VALUE, OTHER_TIME, read_paragraph
from chartsift.text.labs.results import LabResult, LabText, checked_together
from chartsift.text.labs.rows import (
    LabRow,
    fits,
    is_only_name,
    is_tabular,
    read_dated_row,
    read_row,
    rows_in,
    unknown_test,
    with_range_of_column,
    with_units_or_ranges,
)
from chartsift.text.labs.units import fits_unit, is_lab_unit, usual_spelling
from chartsift.text.labs.values import VALUES, flag_of, tokens_in
from chartsift.text.labs.vocabulary import (
    BLOOD,
    LabTest,
    LabVocabulary,
    NamedTest,
    shipped_tests,
    shipped_vocabulary,
    specimen_in,
)
from chartsift.text.lines import Line, Locate, as_stated, lines_of, nearest
from chartsift.text.tokens import Mention

_DETAIL = re.compile(
    r"\W*(?:(?P<value>(?:your |current )?(?:result|value))|(?P<unit>units?)|(?P<flag>flag)"
    r"|(?P<range>(?:ref(?:erence|\.)?|normal|standard) ?(?:range|interval|values?)?|range))\b",
    re.IGNORECASE,
)
_DOSE = re.compile(r"\d ?(?:mg|mcg|m[eE]q|units|IU|MG|MCG|MEQ)(?!\w| ?[/%])|\b(?i:tablets?|by mouth)\b")
_NEW_LABEL = re.compile(rf"[A-Z][\w /]{{1,25}}:|(?:[-•*]|\d\d?\)) |{DATE}(?::| \d\d?:\d\d)")
_RUNNING_TEXT = re.compile(r"\b[a-z]{2,} [a-z]{2,}\b")
_THRESHOLD = re.compile(
    r"(?i)\b(?:optimal|desirable|borderline|risk|goal|target|deficien|insufficien|suggest|indicat|consistent)"
)
_DATE_LIKE = re.compile(r"\d[/-]\w+[/-]\d|20\d\d\b")
_ASCII_WORD = re.compile(r"[a-z][a-z\d]*")
_VALUE_SOON = re.compile(r"(?s).{0,80}?(?:\d|neg|pos|reactive|detect|trace)")
_VALUE_NEXT = re.compile(r"(?:\W{0,30}+[a-z]{1,10}\b){0,4}?\W{0,40}+(?:\d|neg|pos|(?:non)?reactive)")
_EARLIER = re.compile(r"(?i)\W*(?:previous|prior|prev|last)(?: (?:result|value))?\b")
_LAB_SIGN = re.compile(r"/[dmuµμ]?l\b|urinalysis|dipstick")
_NEXT_RESULT = re.compile(r"\d ([A-Za-z]{2}\w*) \d[\d.]*(?!\S)")
_MAX_LINE, _MAX_ROW_WORDS = 600, 14
_WRAPPED_LENGTH = 55
_HEADER_LINES = 2
_MIN_PANEL = 3
_MAX_GAP_LINES = 14


def find_results(
    text: str, vocabulary: LabVocabulary | None = None, *, day_first: bool | None = None, locate: Locate | None = None
) -> list[LabResult]:
    """In the order of the text. `locate` places a value in a table whose cells the text has lost."""
    vocabulary = vocabulary or shipped_vocabulary()
    if not _may_hold_results(text, vocabulary):
        return []
    text = as_stated(text)
    reader = _LabReader(LabText(text, vocabulary, day_first, locate))
    for line in _in_reading_order(reader.record):
        reader.read(line)
    reader.end_table()
    reader.end_paragraph()
    return sorted(reader.results, key=lambda one: (one.value or one.text or one.test).start)


def _may_hold_results(text: str, vocabulary: LabVocabulary) -> bool:
    """Most texts have neither a concentration nor a test's name before a value, and cost no more than this."""
    lower = text.lower()
    names = vocabulary.names_among(_ASCII_WORD.findall(lower))
    found = (one for one in _ASCII_WORD.finditer(lower) if one[0] in names) if names else ()
    return bool(_LAB_SIGN.search(lower)) or any(
        (_VALUE_SOON if len(one[0]) > 3 else _VALUE_NEXT).match(lower, one.end()) for one in found
    )


def _in_reading_order(record: LabText) -> Iterator[Line]:
    """Where only tests' names share a line, as on a portal's cards, each has its parts below it."""
    block: list[Line] = []
    for line in lines_of(record.text):
        if block and not line.aligns_with(block[0]):
            yield from _by_column(block)
            block = []
        if block or (_has_only_names(record, line) and not Headings(record).read_side_by_side(line)):
            block.append(line)
        else:
            yield line
    yield from _by_column(block)


def _cells(line: Line) -> list[Line]:
    return [replace(line, start=start, end=end) for start, end in line.cells]


def _by_column(block: list[Line]) -> Iterator[Line]:
    return (cell for column in zip(*map(_cells, block), strict=True) for cell in column if cell.content)


def _has_only_names(record: LabText, line: Line) -> bool:
    cells = _cells(line) if line.separator == "\t" and line.end - line.start <= _MAX_LINE else []
    rows = (rows_in(record, cell, "")[0] for cell in reversed(cells) if cell.content)
    is_several = sum(bool(cell.content) for cell in cells) > 1 and bool(cells[0].content)
    return is_several and all(row.named and is_only_name(row) for row in rows)


class _LabReader:
    def __init__(self, record: LabText) -> None:
        self.record, self.headings = record, Headings(record)
        self.results: list[LabResult] = []
        self.table: list[LabResult] = []
        self.paragraph: list[Line] = []
        self.header: Header | None = None
        self.sides: list[range] = []
        self.above: Line | None = None
        self.gap = 0
        """The lines since the last header or row."""
        self.last_specimen = ""
        self.last_row: LabRow | None = None
        self.waiting: LabRow | None = None
        """A test's name on a line by itself, whose values follow."""
        self.waiting_gap = 0

    def read(self, line: Line) -> None:
        if not line.content.strip("-=_+| \t"):
            self.end_paragraph()
            return
        if self.above and line.page != self.above.page:
            self._turn_page(line)
        if not self._wraps_to(line):
            self.end_paragraph()
        is_short = line.end - line.start <= _MAX_LINE
        is_titles = (
            is_short
            and bool(line.separator)
            and not re.search(r"\d", line.content)
            and Headings(self.record).read_side_by_side(line)
        )
        if is_short and not is_titles and (self._read_header(line) or self._read_sides(line) or self._read_rows(line)):
            self.end_paragraph()
            self.gap = 0
        else:
            self.gap += 1
            self._doubt_header(line)
            if self.gap > _MAX_GAP_LINES:
                headings = self.headings
                self._end_report()
                if headings.open and line.start - headings.open.end < _MAX_LINE:  # It heads what comes next.
                    self.headings = headings
            if is_short and not (self.paragraph and line.content[0].islower()):
                self.headings.read(line, follows_rows=bool(self.table or self.header))
            self.paragraph.append(line)
        self.above = line

    def _doubt_header(self, line: Line) -> None:
        """Dates among the rows may be a new header that was not understood, so the old dates no longer hold."""
        header, is_fax_banner = self.header, not self.above or self.above.page != line.page
        if not header or not self.table or is_fax_banner or len(dated := header.having("dated")) < 2:
            return
        if line.aligns_with(dated[0].line) and _DATE_LIKE.search(line.text, line.cells[0][1], line.end):
            self.header = Header(tuple(replace(one, date=None) for one in header.columns))

    def _turn_page(self, line: Line) -> None:
        """A table runs on to the next page, unless it ended well before, or that page is of another collection."""
        self.end_paragraph()
        dates = self.record.dates
        before, now = (
            (self.above and dates.collected(self.above), dates.collected(line)) if self.table else (None, None)
        )
        if self.gap > _MAX_GAP_LINES / 2 or (before and before.value) != (now and now.value):
            self._end_report()
        self.headings.turn_page()
        self.gap = max(self.gap // 2, 1)

    def _end_report(self) -> None:
        self.end_table()
        self.header, self.waiting, self.last_specimen, self.headings = None, None, "", Headings(self.record)
        self.gap = _HEADER_LINES + 1

    def _wraps_to(self, line: Line) -> bool:
        last = self.paragraph[-1].content if self.paragraph else ""
        is_open = last.endswith((",", ":")) or line.content[0].islower() or len(last) > _WRAPPED_LENGTH
        is_open = is_open or (line.content[0].isdigit() and not line.separator and last[-1:].isalpha() and "," in last)
        return bool(last) and is_open and "\t" not in last and not _NEW_LABEL.match(line.content)

    def end_paragraph(self) -> None:
        if not self.paragraph:
            return
        lines, headings, self.paragraph = self.paragraph, self.headings, []
        date, specimen = (headings.date, headings.specimen) if headings.open else (None, "")
        found = list(read_paragraph(self.record, lines[0].start, lines[-1].end, date, specimen))
        # A comment such as "potassium 6.8 called to the ward" only repeats a row above it.
        rows = {(one.test.value, one.value.value) for one in self.table[-_MAX_GAP_LINES:] if one.value and self.gap < 5}
        new = (one for one in found if not one.value or (one.test.value, one.value.value) not in rows)
        if self.table and self.gap < 3 and "\t" in lines[-1].content:  # A row whose other cells were not read.
            new = (replace(one, is_doubtful=True) for one in new)
        has_other_time = found and OTHER_TIME.search(self.record.text, lines[0].start, lines[-1].end)
        names = Counter(one.test.start for one in found)
        self.results += [
            one
            if one.date or names[one.test.start] > 1 or has_other_time
            else self._with_report_date(one, lines[0], len(names))
            for one in new
        ]
        if not found and headings.open not in lines:
            headings.open = None

    def _with_report_date(self, result: LabResult, line: Line, tests: int) -> LabResult:
        """A run-in list on a lab report is of the specimen that the page names. A sentence may be."""
        dates = self.record.dates
        is_sentence = not result.range and bool(_RUNNING_TEXT.search(line.content, 0, _MAX_LINE))
        if date := dates.collected(line, from_earlier_page=False):
            return replace(result, date=date, is_doubtful=result.is_doubtful or is_sentence or date in dates.unsure)
        is_list = tests >= _MIN_PANEL or not (is_sentence or line.content.endswith("."))
        is_of_visit = is_list and dates.may_be_of_visit(line.start)
        return replace(result, is_doubtful=True) if is_of_visit else result

    def end_table(self) -> None:
        header = self.header or Header(())
        has_flags = bool(header.having("flag") and not header.having("earlier"))
        self.results += checked_together(self.record, self.table, has_flags=has_flags)
        self.table = []

    def _read_header(self, line: Line) -> bool:
        is_fresh = self.header and not self.table and self.gap <= _HEADER_LINES
        if header := read_header(self.record, line, self.header if is_fresh else None):
            self.end_table()
            self.header, self.sides = header, sides_of(header)
            self.headings.read_specimen(self.record.text[slice(*line.cells[0])])
        return bool(header)

    def _read_sides(self, line: Line) -> bool:
        """Each of the tables that stand side by side has its own header and specimen."""
        whole, titles, is_read = self.header, self.headings.side_by_side, False
        heading = whole.columns[0].line if whole and self.sides else None
        is_aligned = bool(heading and line.aligns_with(heading))
        sides = self.sides if is_aligned else self._under_titles(line)
        for at, side in enumerate(sides):
            if len(titles) == len(sides):
                self.headings.specimen = self.last_specimen = titles[at][2]
                self.headings.may_have_ended = False
            self.header = read_header(self.record, heading.part(side), None) if heading and is_aligned else None
            is_read |= bool(side and (own := line.part(side)).content and self._read_rows(own))
        if sides:
            self.header = whole
            self.headings.specimen = self.last_specimen = titles[0][2] if titles else self.last_specimen
        return is_read

    def _under_titles(self, line: Line) -> list[range]:
        """The cells under each of the titles that stand side by side. A table starts with a test's name."""
        titles = self.headings.side_by_side
        if not titles or not line.separator:
            return []
        title_line, locate = titles[0][0], self.record.locate
        names = [at for at, cell in enumerate(_cells(line)) if self._starts_with_name(cell, titles)]
        if len(names) == len(titles):
            starts = names[1:]
        elif line.aligns_with(title_line):
            starts = [at for _, at, _ in titles[1:]]
        else:
            extents = [title_line.extent(*title_line.cells[at], locate) for _, at, _ in titles]
            places = [line.extent(*line.cells[at], locate) for at in names]
            if not all((*extents, *places)):
                return []
            sides = [nearest(place, list(filter(None, extents))) for place in places if place]
            under = (
                [at for at, own in zip(names, sides, strict=True) if own >= side] for side in range(1, len(titles))
            )
            starts = [min(some, default=len(line.cells)) for some in under]
        return [range(*edges) for edges in pairwise([0, *starts, len(line.cells)])]

    def _starts_with_name(self, cell: Line, titles: list[tuple[Line, int, str]]) -> bool:
        rows = (rows_in(self.record, cell, specimen)[0] for *_, specimen in titles if len(cell.content) > 1)
        return any(row.named for row in rows) and cell.content.lower() != "crit"

    def _read_rows(self, line: Line) -> bool:
        if not line.separator and (len(line.content.split()) > _MAX_ROW_WORDS or self._is_in_sentence()):
            return False
        if not line.separator and line.content.count(" ") > 5 and not ANY_VALUE.search(line.content):
            return False
        record, header, rows = self.record, self.header, rows_in(self.record, line, self.headings.specimen)
        first = rows[0]
        names = (one[1].lower() for one in _NEXT_RESULT.finditer(line.content) if line.separator)
        if any(record.vocabulary.named((name,)) for name in names):
            return False  # A run-in list, in which only some of the spaces are wide.
        if header and any(column.test for column in header.columns):
            if self._read_dated_row(first, header):
                return True
            header = None
        if not first.named and (self._read_detail(first) or self._read_earlier(first)):
            return True
        if first.named and len(rows) == 1 and is_only_name(first):
            self.waiting, self.waiting_gap = first, 0 if first.named.is_ambiguous else self.gap
            return False
        is_below_name = self.above and self.gap and not self.above.content.endswith(".")
        if (
            not first.named and self.above and is_below_name and first.label[0] < first.label[1] and is_tabular(first)
        ):  # Its name may start on the line above.
            name = f"{self.above.content[-40:]} {record.text[slice(*first.label)]}"
            rows[0] = replace(first, named=record.vocabulary.labelled(name, self.headings.specimen))
        if any(row.named and not is_tabular(row) and len(row.tokens) > 1 for row in rows):
            return False
        tests = [(row, one) for row in rows if is_tabular(row) and (one := self._test(row, header))]
        for row, (test, is_sure) in tests:
            own = header if len(rows) == 1 else None
            found = read_row(record, row, test, own, self._date_of(row))
            is_sure &= len(rows) == 1 or not ((header and self.sides) or self.headings.side_by_side)
            is_sure &= not (header and header.has_only_goals)
            self.table += found if is_sure else [replace(one, is_doubtful=True) for one in found]
            self.last_specimen, self.headings.is_new = test.specimen, False
            self.waiting, self.last_row = None, row
        return bool(tests)

    def _date_of(self, row: LabRow) -> Mention | None:
        """A table whose rows start with a date may print each only once."""
        if not self.header or self.header.columns[0].role != "date" or not (self.table and self.last_row):
            return self.headings.date_of(row.line)
        is_blank = not self.record.text[row.line.start : row.label[0]].strip(' \t|"')
        return self.table[-1].date if is_blank else None

    def _is_in_sentence(self) -> bool:
        last = self.paragraph[-1].content if self.paragraph else ":"
        is_running = last[-1] == "," or (last[-1] not in ".:" and _RUNNING_TEXT.search(last))
        return bool(is_running and not (self.table and self.gap < 3))

    def _read_dated_row(self, row: LabRow, header: Header) -> bool:
        has_date = row.date or any(one.kind == "date" for one in row.tokens)
        is_row = has_date or (not self.gap and row.tokens and row.tokens[0].kind in ("number", "misread"))
        if is_row and not row.named:
            date = None if self.table else self.headings.date_of(row.line)
            self.table += (found := list(read_dated_row(self.record, row, header, date)))
            return bool(found)
        if not self.gap and not row.named:
            self.header = own = with_units_or_ranges(self.record, row.line, header)
            self.table = [with_range_of_column(one, own) for one in self.table] if own != header else self.table
        return self.header != header

    def _test(self, row: LabRow, header: Header | None) -> tuple[LabTest, bool] | None:
        """The row's test, and whether its specimen is sure. None leaves the line to the rules for prose."""
        record, named, specimen = self.record, row.named, self.headings.specimen
        is_threshold = _THRESHOLD.search(row.line.content) and not any(one.kind == "number" for one in row.tokens)
        if is_threshold or _DOSE.search(record.text, row.label[0], row.tokens[-1].end + 1):
            return None
        if not named:
            test = unknown_test(
                record,
                row,
                header,
                specimen if self.headings.is_new else self.last_specimen,
                follows_row=bool(self.table) and not self.gap,
            )
            return (test, True) if test else None
        label, unit = record.text[slice(*row.label)], next((one.text for one in row.tokens if one.kind == "unit"), "")
        if stated := specimen_in(one.text.lower() for one in row.tokens if one.kind == "word"):
            return (record.vocabulary.labelled(f"{stated} {label}") or named).test, True
        is_own_cell = row.line.separator == "\t" and not named.is_ambiguous and row.tokens[-1].kind != "words"
        is_near_labs = header or is_own_cell or (self.table and self.gap < 3) or (specimen and self.gap < 6)
        has_unit = unit and fits_unit(named.test, unit)
        if not (is_near_labs or has_unit or any(one.kind == "range" for one in row.tokens[1:])):
            return None
        if named.needs_unit and not (is_lab_unit(unit) or (header and header.above(row.line, row.label[0]))):
            return None
        if named.is_ambiguous and not has_unit and not fits(row, named.test):
            return None
        return (named.test, True) if named.states_specimen else self._in_specimen(row, named.test, label, unit)

    def _in_specimen(self, row: LabRow, test: LabTest, label: str, unit: str) -> tuple[LabTest, bool]:
        """The value decides between the heading's specimen, that of the row above, and blood."""
        headings = self.headings
        last, blood = (self.record.vocabulary.labelled(label, one) for one in (self.last_specimen, BLOOD))
        options = [*([blood] if headings.may_have_ended else []), NamedTest(test), last, blood]
        fitting = [
            one.test for one in options if one and fits(row, one.test) and (not unit or fits_unit(one.test, unit))
        ]
        chosen = next(iter(fitting), test)
        is_sure = chosen == test or test not in fitting
        if chosen.specimen == BLOOD and is_sure:
            headings.specimen = BLOOD
        return chosen, is_sure

    def _read_earlier(self, row: LabRow) -> bool:
        """Another date's value under a result: "Previous: 1.3 (1/9/24)", or a row that leaves the name out."""
        line, last = row.line, self.last_row
        label = _EARLIER.match(line.text, line.start, line.end)
        if not last or not last.named or self.gap > 1 or not (label or (row.date and line.aligns_with(last.line))):
            return False
        tokens = list(tokens_in(line.text, label.end() if label else row.label[0], line.end))
        if not any(one.kind == "number" for one in tokens[:2]):
            return False
        own = LabRow(line, last.label, last.named, tokens, row.date)
        test = shipped_tests().get(self.table[-1].test.value if self.table else "", last.named.test)
        self.table += read_row(self.record, own, test, None if label else self.header, None)
        return True

    def _read_detail(self, row: LabRow) -> bool:
        """A line with the value of the name above it, or with the range, unit or flag of the result above it."""
        line, record = row.line, self.record
        detail = _DETAIL.match(record.text, line.start, line.end)
        tokens = list(tokens_in(record.text, detail.end() if detail else row.label[0], line.end))
        kinds = [one.kind for one in tokens]
        has_values = kinds and (kinds[0] in VALUES or (kinds[0] in ("range", "unit") and {*kinds} & {*VALUES}))
        is_reference = kinds and {*kinds} <= {"range", "unit"} and row.label[0] < line.cells[0][1]
        kind = detail.lastgroup if detail else "value" if has_values else "range" if is_reference else ""
        if self.waiting and (named := self.waiting.named) and kind and self.gap - self.waiting_gap < 4:
            earlier = [one for one in self.waiting.tokens if one.kind in ("unit", "range")]
            if kind != "value":
                tokens = [one._replace(kind="range") if one.kind == "bound" else one for one in tokens]
                self.waiting = replace(self.waiting, tokens=[*earlier, *tokens])
                return True
            joined = replace(self.waiting, line=line, tokens=[*earlier, *tokens], date=row.date or self.waiting.date)
            test = named.test
            is_row = tokens and is_tabular(replace(joined, label=(tokens[0].start,) * 2, tokens=tokens))
            if is_row and (detail or fits(joined, test)):
                self.table += (found := read_row(record, joined, test, self.header, self.headings.date_of(line)))
                self.waiting = self.waiting if row.date else None
                return bool(found)
        is_flag = kinds == ["flag"]
        if (
            not (detail or is_flag or (is_reference and not self.gap))
            or kind == "value"
            or not self.table
            or self.gap > 1
        ):
            return False
        last, first = self.table[-1], {one.kind: one for one in reversed(tokens)}
        reference = first.get("range") or first.get("bound") or first.get("words")
        unit, flag = first.get("unit"), first.get("flag") if is_flag or "flag" in line.content.lower() else None
        for at in range(max(len(self.table) - _MAX_ROW_WORDS, 0), len(self.table)):
            if (one := self.table[at]) is last or (one.test == last.test and not detail and not flag):
                self.table[at] = replace(
                    one,
                    range=one.range or (reference and reference.mention),
                    unit=one.unit or (unit and unit.mention._replace(value=usual_spelling(unit.text))),
                    flag=one.flag or (flag and flag.mention._replace(value=flag_of(flag.text))),
                )
        return True
