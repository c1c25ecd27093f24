"""The specimen and the date that the headings above a line give its results."""

import re

from chartsift.text.labs.collection_dates import DATE, WRITTEN
from chartsift.text.labs.results import Record
from chartsift.text.labs.vocabulary import BLOOD, specimen_in, words_of
from chartsift.text.lines import Line
from chartsift.text.tokens import Mention

_PANEL = re.compile(
    r"\b(?:[bc]mp|cbc|fbc|metabolic|chem\w*|biochem\w*|ha?ematology|lipids?|hepatic|liver|renal|thyroid|coag\w*"
    r"|electrolytes|differential|endocrin\w+|immunology|serology|u&es?|lfts?|gas(?:es)?|abg|iron studies|cardiac)\b",
    re.IGNORECASE,
)
_ABOUT_LABS = re.compile(
    r"\b(?:labs?|laboratory|blood ?work|bloods|results?|panel|profile|data|tests?|testing|values|investigations"
    r"|studies|poc)\b",
    re.IGNORECASE,
)
_SPECIMEN_LABEL = re.compile(r"\b(?:specimen|sample|source|spec)(?: type| source)?\s*:\s*([^\t:]{1,40})", re.IGNORECASE)
_WHEN = re.compile(rf"({DATE})|(?i:\btoday\b)")
_MAX_HEADING_WORDS = 12
_SUBHEADING = re.compile(r"(?i)micro|macro|physical|chemical|sediment|gross|cont(?:inued|'?d)|exam|page")


class Headings:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.specimen = ""
        self.may_have_ended = False
        """A title or a page break has come since the specimen was named."""
        self.is_new = False
        """No row has come since the specimen was named."""
        self.side_by_side: list[str] = []
        """The specimens of headings that share a line."""
        self.date: Mention | None = None
        self.is_bare = False
        """The date has no label, so it may be the rest of a row."""
        self.open: Line | None = None
        """A heading about labs, as long as nothing but results has followed it."""

    def turn_page(self) -> None:
        self.date, self.may_have_ended, self.is_new = None, True, False

    def read(self, line: Line, *, follows_rows: bool) -> None:
        text = line.content
        if stated := _SPECIMEN_LABEL.search(text):
            self.read_specimen(stated[1])
        words = _WHEN.sub("", text).split()
        if len(words) > _MAX_HEADING_WORDS or (text.endswith(".") and len(words) > 3):
            return
        is_panel = not stated and self.read_specimen(self.record.text[slice(*line.cells[0])].partition(":")[0])
        if len(line.cells) > 1 and not stated:
            cells = filter(str.strip, (line.text[start:end] for start, end in line.cells))
            self.side_by_side = [specimen_in(words_of(cell)) or BLOOD for cell in cells]
        is_title = text.isupper() or text.istitle() or text.lower().startswith("end of")
        if not self.is_new and is_title and not (is_panel or stated or _SUBHEADING.search(text) or ":" in text):
            self.may_have_ended = True
        # A date by itself heads a group of results, unless it is a letter's.
        is_only_date = not re.search("[A-Za-z]{3}", "".join(words)) and (follows_rows or self.open)
        if is_panel or is_only_date or _ABOUT_LABS.search(text):
            self.date = self._date_in(line) or (self.date if self.open or is_panel else None)
            self.open, self.is_bare = line, bool(is_only_date and not is_panel)

    def read_specimen(self, heading: str) -> bool:
        words = words_of(heading)
        specimen = BLOOD if {"serum", "plasma", "blood"}.intersection(words) else specimen_in(words)
        if specimen := specimen or (BLOOD if _PANEL.search(heading) else ""):
            # In "Specimen: urine" above "Chemistry", the second heading names no other specimen.
            is_kind_of_test = self.is_new and "chem" in heading.lower() and not specimen_in(words)
            self.specimen, self.may_have_ended = self.specimen if is_kind_of_test else specimen, False
            self.is_new = True
        return bool(specimen)

    def date_of(self, line: Line) -> Mention | None:
        collected = self.record.dates.of_row(line)
        is_later = collected and self.date and self.date.start < collected.start < line.start
        if self.date and collected and not is_later and self.is_bare and collected.value != self.date.value:
            self.record.dates.unsure.add(self.date)
        return collected if is_later else self.date or collected

    def _date_in(self, line: Line) -> Mention | None:
        dates, when = self.record.dates, _WHEN.search(self.record.text, line.start, line.end)
        date = when and (dates.read(*when.span()) if when[1] else dates.of_kind(WRITTEN, line.start))
        return date if date and not dates.is_about_something_else(date) else None
