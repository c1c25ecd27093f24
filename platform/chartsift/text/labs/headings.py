"""The specimen and the date that the headings above a line give its results."""

import re

from chartsift.text.date_finder import DATE
from chartsift.text.labs.collection_dates import ADMITTED, DISCHARGED, WRITTEN
from chartsift.text.labs.results import LabText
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
_WHEN = re.compile(
    rf"(?P<date>{DATE})|(?i:\b(?:(?P<{WRITTEN}>today)|(?P<{ADMITTED}>admission)|(?P<{DISCHARGED}>discharge))\b)"
)
_BEFORE_OR_AFTER = re.compile(r"(?i)\b(?:before|prior|pre|after|post|since|during|this|pending|and|to)\b")
_MAX_HEADING_WORDS, _MAX_SIDES = 12, 4
_SUBHEADING = re.compile(r"(?i)micro|macro|physical|chemical|sediment|gross|cont(?:inued|'?d)|exam|page")


def _specimen_of(heading: str) -> str:
    words = words_of(heading)
    specimen = BLOOD if {"serum", "plasma", "blood"}.intersection(words) else specimen_in(words)
    return specimen or (BLOOD if _PANEL.search(heading) else "")


class Headings:
    def __init__(self, record: LabText) -> None:
        self.record = record
        self.specimen = ""
        self.may_have_ended = False
        """A title or a page break has come since the specimen was named."""
        self.is_new = False
        """No row has come since the specimen was named."""
        self.side_by_side: list[tuple[Line, int, str]] = []
        """Headings that share a line: the line, and each one's cell and specimen."""
        self.date: Mention | None = None
        self.is_bare = False
        """The date has no label, so it may be the rest of a row."""
        self.open: Line | None = None
        """A heading about labs, as long as nothing but results has followed it."""

    def turn_page(self) -> None:
        self.date, self.may_have_ended, self.is_new, self.side_by_side = None, True, False, []

    def read(self, line: Line, *, follows_rows: bool) -> None:
        text = line.content
        if stated := _SPECIMEN_LABEL.search(text):
            self.read_specimen(stated[1])
        words = _WHEN.sub("", text).split()
        if len(words) > _MAX_HEADING_WORDS or (text.endswith(".") and len(words) > 3 and not text.isupper()):
            return
        is_panel = not stated and self.read_specimen(self.record.text[slice(*line.cells[0])].partition(":")[0])
        if is_panel or len(line.cells) > 1:
            self.read_side_by_side(line)
        is_title = text.isupper() or text.istitle() or text.lower().startswith("end of")
        if not self.is_new and is_title and not (is_panel or stated or _SUBHEADING.search(text) or ":" in text):
            self.may_have_ended = True
        # A date by itself heads a group of results, unless it is a letter's.
        is_only_date = not re.search("[A-Za-z]{3}", "".join(words)) and (follows_rows or self.open)
        if is_panel or is_only_date or _ABOUT_LABS.search(text):
            self.date = self._date_in(line) or (self.date if self.open or is_panel else None)
            self.open, self.is_bare = line, bool(is_only_date and not is_panel)

    def read_side_by_side(self, line: Line) -> bool:
        """Returns whether the line is only titles, of several specimens."""
        titles = [(at, line.text[slice(*cell)].strip()) for at, cell in enumerate(line.cells)]
        named = [(line, at, _specimen_of(title)) for at, title in titles if title]
        is_several = len({specimen or BLOOD for *_, specimen in named}) > 1 and len(named) <= _MAX_SIDES
        is_several = is_several and not any(re.match(r"[<>\d]", _WHEN.sub("", title)) for _, title in titles)
        if is_several or any(specimen for *_, specimen in named):
            self.side_by_side = [(line, at, specimen or BLOOD) for _, at, specimen in named] if is_several else []
        return is_several and all(specimen for *_, specimen in named)

    def read_specimen(self, heading: str) -> bool:
        if specimen := _specimen_of(heading):
            # In "Specimen: urine" above "Chemistry", the second heading names no other specimen.
            is_kind_of_test = self.is_new and "chem" in heading.lower() and not specimen_in(words_of(heading))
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
        dates, found = self.record.dates, _WHEN.finditer(self.record.text, line.start, line.end)
        when = min(found, key=lambda one: not one["date"], default=None)
        is_of_day = not _BEFORE_OR_AFTER.search(line.content)
        if when and not when["date"]:
            return dates.of_kind(when.lastgroup or "", line.start) if is_of_day else None
        date = when and dates.read(*when.span())
        return date if date and not dates.is_about_something_else(date) else None
