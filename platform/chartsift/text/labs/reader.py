"""Reads a text line by line, keeping the header, date and specimen that are in force. What is no row is prose."""

import re
from dataclasses import replace

from chartsift.text.labs.collection_dates import DATE, WRITTEN
from chartsift.text.labs.headers import Header, read_header
from chartsift.text.labs.prose import read_paragraph
from chartsift.text.labs.results import LabResult, Record, checked_together
from chartsift.text.labs.rows import (
    Row,
    fits,
    is_tabular,
    read_dated_row,
    read_row,
    rows_in,
    unknown_test,
    with_units_or_ranges,
)
from chartsift.text.labs.units import fits_unit, usual_spelling
from chartsift.text.labs.values import VALUES, flag_of, tokens_in
from chartsift.text.labs.vocabulary import BLOOD, LabTest, LabVocabulary, shipped_vocabulary, specimen_in, words_of
from chartsift.text.lines import Line, Locate, lines_of
from chartsift.text.tokens import Mention

_PANEL = re.compile(
    r"\b(?:[bc]mp|cbc|fbc|metabolic|chem\w*|biochem\w*|ha?ematology|lipids?|hepatic|liver|renal|thyroid|coag\w*"
    r"|electrolytes|differential|endocrin\w+|immunology|serology|u&es?|lfts?|gas(?:es)?|abg|iron studies|cardiac)\b",
    re.IGNORECASE,
)
_ABOUT_LABS = re.compile(
    r"\b(?:labs?|laboratory|blood ?work|bloods|results?|panel|profile|data|tests?)\b", re.IGNORECASE
)
_SPECIMEN_LABEL = re.compile(r"\b(?:specimen|sample|source|spec)(?: type| source)?\s*:\s*([^\t:]{1,40})", re.IGNORECASE)
_DETAIL = re.compile(
    r"\W*(?:(?P<value>(?:your |current )?(?:result|value))|(?P<unit>units?)|(?P<flag>flag)"
    r"|(?P<range>(?:ref(?:erence|\.)?|normal|standard) ?(?:range|interval|values?)?|range))\b",
    re.IGNORECASE,
)
_WHEN = re.compile(rf"({DATE})|(?i:\btoday\b)")
_DOSE = re.compile(r"\d ?(?:mg|mcg|m[eE]q|units|IU|MG|MCG|MEQ)(?!\w| ?[/%])|\b(?i:tablets?|by mouth)\b")
_NEW_LABEL = re.compile(r"[A-Z][\w /]{1,25}:|(?:[-•*]|\d\d?\)) ")
_RUNNING_TEXT = re.compile(r"\b[a-z]{2,} [a-z]{2,}\b")
_THRESHOLD = re.compile(
    r"(?i)\b(?:optimal|desirable|borderline|risk|goal|target|deficien|insufficien|suggest|indicat|consistent)"
)
_DIGIT = re.compile(r"\d")
_ASCII_WORD = re.compile(r"[a-z][a-z\d]*")
_CONCENTRATION = re.compile(r"/[dmuµμ]?l\b")
_MAX_HEADING_WORDS = 12
_MAX_LINE = 600
_WRAPPED_LENGTH = 55
_HEADER_LINES = 2
_MAX_GAP_LINES = 14


def find_results(
    text: str, vocabulary: LabVocabulary | None = None, *, day_first: bool | None = None, locate: Locate | None = None
) -> list[LabResult]:
    """In the order of the text. `locate` places a value in a table whose cells the text has lost."""
    vocabulary = vocabulary or shipped_vocabulary()
    lower = text.lower()
    if not vocabulary.may_be_in(_ASCII_WORD.findall(lower)) and not _CONCENTRATION.search(lower):
        return []
    reader = _Reader(Record(text, vocabulary, day_first, locate))
    for line in lines_of(text):
        reader.read(line)
    reader.end_table()
    reader.end_paragraph()
    return sorted(reader.results, key=lambda one: (one.value or one.text or one.test).start)


class _Reader:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.results: list[LabResult] = []
        self.above: Line | None = None
        """The last line that was no row."""
        self.table: list[LabResult] = []
        self.paragraph: list[Line] = []
        self.header: Header | None = None
        self.gap = 0
        """The lines since the last header or row."""
        self.page = 0
        self.specimen = self.last_specimen = ""
        """That of the heading above, and that of the last row."""
        self.heading_date: Mention | None = None
        self.heading: Line | None = None
        """A heading about labs, as long as nothing but results has followed it."""
        self.waiting: Row | None = None
        """A test's name on a line by itself, whose values follow."""

    def read(self, line: Line) -> None:
        if not line.content.strip("-=_+| \t"):
            self.end_paragraph()
            return
        if line.page != self.page:
            self.page, self.heading_date, self.gap = line.page, None, 1
        is_short = line.end - line.start <= _MAX_LINE
        if not self._wraps_to(line):
            self.end_paragraph()
        if is_short and (self._read_header(line) or self._read_rows(line)):
            self.end_paragraph()
            self.gap = 0
            return
        self.gap += 1
        if self.gap > _MAX_GAP_LINES:
            self.end_table()
            self.header, self.specimen, self.last_specimen, self.heading_date, self.waiting = None, "", "", None, None
        if is_short and not (self.paragraph and line.content[0].islower()):
            self._read_heading(line)
        self.paragraph.append(line)
        self.above = line

    def _wraps_to(self, line: Line) -> bool:
        last = self.paragraph[-1].content if self.paragraph else ""
        is_open = last.endswith((",", ":")) or line.content[0].islower() or len(last) > _WRAPPED_LENGTH
        return bool(last) and is_open and "\t" not in last and not _NEW_LABEL.match(line.content)

    def end_paragraph(self) -> None:
        if not self.paragraph:
            return
        lines, self.paragraph = self.paragraph, []
        date, specimen = (self.heading_date, self.specimen) if self.heading else (None, "")
        found = list(read_paragraph(self.record, lines[0].start, lines[-1].end, date, specimen))
        # A comment such as "potassium 6.8 called to the ward" only repeats a row above it.
        rows = {(one.test.value, one.value.value) for one in self.table[-3:] if one.value and self.gap < 5}
        new = (one for one in found if not one.value or (one.test.value, one.value.value) not in rows)
        self.results += [self._with_report_date(one, lines[0]) for one in new]
        if not found and self.heading not in lines:
            self.heading = None

    def _with_report_date(self, result: LabResult, line: Line) -> LabResult:
        """A run-in list on a lab report, unlike a sentence of a letter, is of the specimen that the page names."""
        before = self.record.text[line.start : result.test.start]
        if result.date or _RUNNING_TEXT.search(before + self.record.text[result.test.end : line.end]):
            return result
        date = self.record.dates.collected(line)
        is_near = date and "\f" not in self.record.text[min(date.start, line.start) : max(date.start, line.start)]
        return (
            replace(result, date=date, is_doubtful=result.is_doubtful or date in self.record.dates.unsure)
            if is_near
            else result
        )

    def end_table(self) -> None:
        header = self.header or Header(())
        has_flags = bool(header.having("flag") and not header.having("earlier"))
        self.results += checked_together(self.table, has_flags=has_flags, is_scan=bool(self.record.locate))
        self.table = []

    def _read_header(self, line: Line) -> bool:
        is_fresh = self.header and not self.table and self.gap <= _HEADER_LINES
        if not (header := read_header(self.record, line, self.header if is_fresh else None)):
            return False
        self.end_table()
        self.header = header
        self._read_specimen(self.record.text[slice(*line.cells[0])])
        return True

    def _read_heading(self, line: Line) -> None:
        text, dates = line.content, self.record.dates
        if stated := _SPECIMEN_LABEL.search(text):
            self._read_specimen(stated[1])
        words = _WHEN.sub("", text).split()
        if len(words) > _MAX_HEADING_WORDS or (text.endswith(".") and len(words) > 3):
            return
        is_panel = not stated and self._read_specimen(self.record.text[slice(*line.cells[0])].partition(":")[0])
        is_about_labs = is_panel or _ABOUT_LABS.search(text)
        # A date by itself heads a group of results, unless it is a letter's.
        if is_about_labs or (
            not re.search("[A-Za-z]{3}", "".join(words)) and (self.table or self.heading or self.header)
        ):
            when = _WHEN.search(self.record.text, line.start, line.end)
            date = when and (dates.read(*when.span()) if when[1] else dates.of_kind(WRITTEN, line.start))
            if date and not dates.is_about_something_else(date):
                self.heading_date = date
            elif not self.heading and not is_panel:
                self.heading_date = None
            self.heading = line

    def _read_specimen(self, heading: str) -> bool:
        words = words_of(heading)
        specimen = specimen_in(words)
        if specimen not in ("", BLOOD) and {"serum", "plasma", "blood"}.intersection(words):
            specimen = BLOOD
        if specimen := specimen or (BLOOD if _PANEL.search(heading) else ""):
            self.specimen = self.last_specimen = specimen
        return bool(specimen)

    def _date(self, line: Line) -> Mention | None:
        collected = self.record.dates.collected(line)
        is_later = collected and self.heading_date and self.heading_date.start < collected.start < line.start
        return collected if is_later else self.heading_date or collected

    def _read_rows(self, line: Line) -> bool:
        record, header = self.record, self.header
        is_prose = not line.separator and len(line.content.split()) > 14
        if is_prose or not (line.separator or self.waiting or len(line.content) < 60 or _DIGIT.search(line.content)):
            return False
        rows = rows_in(record, line, self.specimen)
        if header and any(column.test for column in header.columns):
            if rows[0].date and not rows[0].named:
                self.table += (found := list(read_dated_row(record, rows[0], header)))
                return bool(found)
            if not self.table and not self.gap:
                self.header = with_units_or_ranges(record, line, header)
                if self.header != header:
                    return True
            header = None
        if not rows[0].named and self._read_detail(rows[0]):
            return True
        if rows[0].named and not any(
            one.kind in (*VALUES, "word") for one in rows[0].tokens if one.start >= rows[0].label[1]
        ):
            is_counted = (
                any(one.kind in ("range", "normal") for one in rows[0].tokens) and rows[0].named.test.specimen != BLOOD
            )
            if len(rows) == 1 and not is_counted:
                self.waiting = rows[0]
                return False
        last = self.paragraph[-1].content if self.paragraph else ":"
        if (
            not line.separator
            and last[-1] not in ".:"
            and (last[-1] == "," or _RUNNING_TEXT.search(last))
            and not (self.table and self.gap < 3)
        ):
            return False
        if not rows[0].named and self.above and self.gap and line.start - self.above.end < 3:
            wrapped = f"{self.above.content} {record.text[slice(*rows[0].label)]}"
            rows[0] = replace(rows[0], named=record.vocabulary.labelled(wrapped[-80:], self.specimen))
        tests = [self._test(row, header) if is_tabular(row) else None for row in rows]
        if any(row.named and not is_tabular(row) and len(row.tokens) > 1 for row in rows):
            return False
        for row, test in zip(rows, tests, strict=True):
            if test:
                own = header if len(rows) == 1 or not header else _part_of(header, row, rows)
                self.table += read_row(record, row, test, own, self._date(line))
                self.last_specimen, self.waiting = test.specimen, None
        return any(tests)

    def _test(self, row: Row, header: Header | None) -> LabTest | None:
        record, named = self.record, row.named
        label = record.text[slice(*row.label)]
        unit = next((one.text for one in row.tokens if one.kind == "unit"), "")
        if _DOSE.search(record.text, row.label[0], row.tokens[-1].end + 1):
            return None
        if _THRESHOLD.search(row.line.content) and not any(one.kind == "number" for one in row.tokens):
            return None
        if not named:
            return unknown_test(record, row, header, self.last_specimen)
        if stated := specimen_in(one.text.lower() for one in row.tokens if one.kind == "word"):
            return (record.vocabulary.labelled(f"{stated} {label}") or named).test
        is_near_labs = bool(header or (self.table and self.gap < 3) or (self.specimen and self.gap < 6))
        has_unit = bool(unit) and fits_unit(named.test, unit)
        if not (is_near_labs or has_unit or any(one.kind == "range" for one in row.tokens[1:])):
            return None  # The rules for prose decide.
        if named.is_ambiguous and not has_unit and not fits(row, named.test):
            return None
        if named.states_specimen:
            return named.test
        # The value decides between the heading's specimen, that of the row above, and blood.
        others = (record.vocabulary.labelled(label, specimen) for specimen in (self.last_specimen, BLOOD))
        tests = [named.test, *(one.test for one in others if one)]
        test = next((one for one in tests if fits(row, one) and (not unit or fits_unit(one, unit))), named.test)
        if test.specimen == BLOOD:
            self.specimen = BLOOD
        return test

    def _read_detail(self, row: Row) -> bool:
        """A line with the value of the name above it, or with the range, unit or flag of the result above it."""
        line, record = row.line, self.record
        detail = _DETAIL.match(record.text, line.start, line.end)
        tokens = list(tokens_in(record.text, detail.end() if detail else row.label[0], line.end))
        kind = detail.lastgroup if detail else "value" if tokens and tokens[0].kind in VALUES else ""
        if self.waiting and (named := self.waiting.named) and kind and self.gap < 4:
            earlier = [one for one in self.waiting.tokens if one.kind in ("unit", "range")]
            if kind != "value":
                tokens = [one._replace(kind="range") if one.kind == "bound" else one for one in tokens]
                self.waiting = replace(self.waiting, tokens=[*earlier, *tokens])
                return True
            joined = replace(self.waiting, line=line, tokens=[*earlier, *tokens], date=row.date or self.waiting.date)
            test = named.test
            is_row = tokens and is_tabular(replace(joined, label=(tokens[0].start,) * 2, tokens=tokens))
            if is_row and (detail or fits(joined, test)):
                self.table += (found := read_row(record, joined, test, self.header, self._date(line)))
                self.waiting = self.waiting if row.date else None
                return bool(found)
        if not detail or kind == "value" or not self.table or self.gap > 1:
            return False
        last, first = self.table[-1], {one.kind: one for one in reversed(tokens)}
        reference = first.get("range") or first.get("bound") or first.get("words")
        unit, flag = first.get("unit"), first.get("flag") if "flag" in line.content.lower() else None
        self.table[-1] = replace(
            last,
            range=last.range or (reference and reference.mention),
            unit=last.unit or (unit and unit.mention._replace(value=usual_spelling(unit.text))),
            flag=last.flag or (flag and flag.mention._replace(value=flag_of(flag.text))),
        )
        return True


def _part_of(header: Header, row: Row, rows: list[Row]) -> Header | None:
    """The columns of one of the tables that stand side by side."""
    if len(header.columns) % len(rows):
        return None
    size, at = len(header.columns) // len(rows), rows.index(row)
    return Header(header.columns[at * size : (at + 1) * size])
