"""Divides a text into the items of lists and paragraphs, each with the heading that it stands under."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from chartsift.text.assertion.forms import answer_columns
from chartsift.text.date_finder import WHOLE_DATE
from chartsift.text.lines import Line, lines_of
from chartsift.text.medications.names import is_reaction, name_with_amount
from chartsift.text.medications.sig import SIG_START, read_sig
from chartsift.text.medications.status import (
    ALLERGY,
    MAX_HEADING_LENGTH,
    STOPPED,
    TAKING,
    ending_words,
    heading_status,
    is_neutral_heading,
    status_before,
)
from chartsift.text.tokens import Mention

BULLET = re.compile(r"(?:[\s|•·*▪◦●○■☑☒✓✔>–-]|\(?\d\d?[.)]\s|\d\d?\t|\[[xX ]?\]|#\d*)*")
_ITEM_LEAD = re.compile(
    rf"(?:{WHOLE_DATE}|\W|\d|rx|non-va|new|active|start|stop(?:ped)?|continue|hold|changed?|discontinued?|tab|cap"
    r"|inj)*+",
    re.I,
)
_LABEL = re.compile(r"[^\W\d][\w /&'(),-]{1,78}?(?=:|\t|  | [-–] |$)")
_COLUMN = re.compile(
    r"(?i)\b(?:medication|medicine|drug|dose|dosage|strength|route|frequency|sig|directions|instructions|allergen"
    r"|reaction|name|substance|severity|status|qty|how|reason|indication|comments?|date|action|freq|morning|breakfast"
    r"|bedtime)\b"
)
_DIRECTIONS = re.compile(
    r"(?i)(?:sig|directions|instructions|commonly known)\b|(?:take|inject|inhale|apply|instill)\s(?:\d|one|two)"
)
_NEW_LABEL = re.compile(r"[A-Z][\w /&]{1,30}:")
_WITH_REACTION = re.compile(r"[A-Z][a-z]+(?: [a-z]+)?(?: [-–(]|\t|  )")
_YES = re.compile(r"(?i).{0,30}\byes\b")
_GRID_QUESTION = re.compile(r"(?i)allerg|\btak(?:e|ing)\b|medication|medicine")
_NO_ALLERGIES = re.compile(r"(?i)\W*(?:nkd?a|none|nil|no known[a-z ]*)\W*")
_ABOVE_DRUG = re.compile(r"(?:\s*[^\n\d]{0,100}\t[^\n\d]{0,100}\n)?[\W\d]{0,30}")
_AFTER_LABEL = re.compile(r"(?::\s|\t)\s*")
_SIG_COLUMN = re.compile(r"(?i)dos(?:e|age)|strength|freq|sig\b|directions|instructions|route|how")
_MAX_ITEM_LINES = 8
_MAX_GAP_LINES = 3
_WRAPPED_LENGTH = 55


@dataclass
class Passage:
    """An item of a list with the lines that continue it, or a paragraph."""

    line: Line
    start: int
    end: int
    section: Mention | None = None
    """The status that its heading gives it."""
    header: Line | None = None
    is_item: bool = False
    line_count: int = 1
    is_unsure: bool = False
    """Its heading was not understood, or only in part."""


def passages_in(text: str, drug_starts: Sequence[int]) -> list[Passage]:
    divider = _Divider(text, drug_starts)
    for line in lines_of(text):
        divider.read(line)
    return divider.passages


class _Divider:
    def __init__(self, text: str, drug_starts: Sequence[int]) -> None:
        self.text, self.drug_starts = text, drug_starts
        self.passages: list[Passage] = []
        self.open: Passage | None = None
        self.section: Mention | None = None
        self.header: Line | None = None
        self.is_run_in = False
        """The section's entries follow its heading on the same line, so it ends with their paragraph."""
        self.gap = 0
        """The lines since the section's last entry."""
        self.is_interrupted = False
        """A title that was not understood has come since the last that was."""
        self.guessed: Mention | None = None
        """The last section whose heading was understood only in part."""

    def read(self, line: Line) -> None:
        text = self.text
        if not line.content.strip("-=_+|"):
            self.open, self.section = None, None if self.is_run_in else self.section
            return
        bullet = BULLET.match(text, line.start, line.end)
        start = bullet.end() if bullet else line.start
        at = bisect_left(self.drug_starts, start)
        drug = min([*self.drug_starts[at : at + 1], line.end])
        label = _LABEL.match(text, start, line.end)
        heading = heading_status(text, *label.span()) if label and drug >= label.end() else None
        if not heading and drug == line.end and line.content.endswith(":") and len(line.content) <= MAX_HEADING_LENGTH:
            cue = status_before(text, start, line.end)
            heading = cue if cue and cue.value in (STOPPED, ALLERGY) else None
        if not heading and label and drug < line.end and _AFTER_LABEL.fullmatch(text, label.end(), drug):
            heading = self._guess(*label.span())
        if drug == line.end and (self._read_grid_header(line) or self._read_header(line, heading)):
            return
        if heading and label and self._read_heading(line, heading, label, has_drug=drug < line.end):
            return
        is_bulleted = bool(text[line.start : start].strip())
        leads = drug < line.end and bool(_ITEM_LEAD.fullmatch(text, start, drug))
        is_apart = not (self.open and self.open.is_item) and (drug == line.end or not (self.open or self.gap))
        if is_apart and _DIRECTIONS.match(text, start) and self._awaits_directions(start):
            self.open, self.gap = self.passages[-1], 0
        if drug == line.end and self._read_unknown_heading(line, start):
            return
        # A speck on a fax is read as a bullet, and directions may have one of their own.
        is_bulleted &= not (
            drug == line.end and self.open is not None and self.open.is_item and _is_sig(text, start, line.end)
        )
        if self.open and not is_bulleted and _continues(self.open, line, start, leads=leads):
            self.open.end, self.open.line_count = line.end, self.open.line_count + 1
            return
        if self.is_run_in and _is_allergies(self.section) and _is_prescribed(text, self.passages[-1], start, line.end):
            self.section = None
        is_entry = bool(self.section and (leads or is_bulleted or self._is_entry(line, start)))
        self.gap = 0 if is_entry else self.gap + 1
        if not is_entry and self._ends_section(line, label, has_drug=drug < line.end):
            self.section = self.header = None
        is_short = len(line.content) < 70 and not line.content.endswith(".")
        is_item = is_entry or (leads and (is_bulleted or bool(line.separator) or is_short))
        if not is_item and drug == line.end and self._may_be_heading(line):
            self.is_interrupted = True
        self._start(Passage(line, start, line.end, self.section if is_entry else None, self.header, is_item))

    def _may_be_heading(self, line: Line) -> bool:
        """A title between two drugs. A line that comes back, or that a page break is near, is none."""
        title, last = line.content, self.passages[-1] if self.passages else None
        is_title = title[0].isupper() and len(title) < _WRAPPED_LENGTH and not re.search(r"[\t\d]|: *\S|\.$", title)
        return bool(
            is_title
            and last
            and last.is_item
            and self._is_above_drug(line)
            and not is_neutral_heading(title)
            and title not in self.text[max(line.start - 500, 0) : line.start] + self.text[line.end : line.end + 500]
        )

    def _is_above_drug(self, line: Line) -> bool:
        at = bisect_left(self.drug_starts, line.end)
        return any(_ABOVE_DRUG.fullmatch(self.text, line.end, one) for one in self.drug_starts[at : at + 1])

    def _read_unknown_heading(self, line: Line, start: int) -> bool:
        """A title with a word such as "discontinued" among others, directly above a drug."""
        title = self.text[start : line.end].strip()
        is_title = title[:1].isupper() and len(title) <= MAX_HEADING_LENGTH and "\t" not in title
        cues = ending_words(self.text, start, line.end) if is_title and not re.search(r"\.$|: *\S", title) else []
        if not cues or not self._is_above_drug(line):
            return False
        # It may also be a remark on the item above it.
        if self.open and self.open.is_item and SIG_START.match(title) and not re.search("(?i)med|drug|these|:$", title):
            return False
        self.section = self._guess(start, line.end)
        self.open, self.is_run_in, self.gap = None, False, 0
        return True

    def _guess(self, start: int, end: int) -> Mention | None:
        if cues := ending_words(self.text, start, end):
            self.guessed = cues[0]
        return next(iter(cues), None)

    def _awaits_directions(self, start: int) -> bool:
        """An empty line, or a pharmacy's codes and dates, may part an item from its directions."""
        at = bisect_left(self.drug_starts, start)
        for back, passage in enumerate(reversed(self.passages[-_MAX_GAP_LINES:])):
            if passage.is_item:
                is_last_drug = not back or (at and passage.start <= self.drug_starts[at - 1] < passage.end)
                if not is_last_drug or (back and read_sig(self.text, passage.start, passage.end).frequency):
                    return False
                del self.passages[len(self.passages) - back :]
                return True
        return False

    def _start(self, passage: Passage) -> None:
        passage.is_unsure = (self.is_interrupted and passage.is_item) or (
            passage.section is not None and passage.section is self.guessed
        )
        self.passages.append(passage)
        self.open = passage

    def _read_grid_header(self, line: Line) -> bool:
        """The question over a Yes/No grid, in its corner or on the line above, says what Yes means."""
        if "\t" not in line.content or not answer_columns([self.text[slice(*cell)].strip() for cell in line.cells]):
            return False
        above = self.text[max(line.start - 200, 0) : line.start].rstrip().rpartition("\n")[2]
        asked = _GRID_QUESTION.search(line.content) or _GRID_QUESTION.search(above if "\t" not in above else "")
        self.section = asked and Mention(ALLERGY if "allerg" in asked.string.lower() else TAKING, line.start, line.end)
        self.header, self.open, self.is_run_in, self.gap = line, None, False, 0
        return True

    def _read_header(self, line: Line, heading: Mention | None) -> bool:
        """A table's header keeps the section of a heading just above it, such as "Stopped"."""
        names_columns = len(line.cells) > 1 and len(_COLUMN.findall(line.content)) > 1
        is_headings = heading and len(line.cells) > 1 and all(heading_status(self.text, *cell) for cell in line.cells)
        is_under_heading = self.section and not (
            self.passages and self.passages[-1].section is self.section and self.passages[-1].is_item
        )
        is_first_line = is_under_heading and not self.is_run_in and not self.gap and not is_headings
        names_columns |= bool(is_first_line and "\t" in line.content and _COLUMN.match(line.content))
        if re.search(r"[:\d]", line.content) or not (names_columns or (heading and len(line.cells) > 2) or is_headings):
            return False
        is_allergies = (_is_of_allergies(line) and not is_headings) or bool(
            is_first_line and _is_allergies(self.section) and not _SIG_COLUMN.search(line.content)
        )
        is_repeated = self.header and self.header.content == line.content and self.header.page != line.page
        if heading and heading.value != TAKING:
            self.section = heading
        elif (
            not self.section or is_allergies != (self.section.value == ALLERGY) or not (is_under_heading or is_repeated)
        ):
            self.section = Mention(ALLERGY if is_allergies else TAKING, line.start, line.end)
        self.header, self.open, self.is_run_in, self.gap = line, None, False, 0
        return True

    def _read_heading(self, line: Line, heading: Mention, label: re.Match[str], *, has_drug: bool) -> bool:
        rest = self.text[label.end() : line.end].strip(" \t:-–")
        is_reason = heading.value == STOPPED and not has_drug and rest.lower() not in ("", "none", "none.", "nil")
        if self.open and self.open.is_item and (rest[:1].isdigit() or is_reason):
            return False  # Such as an item's "Start: 3/4/24".
        self.open = None
        if rest and self.header and line.aligns_with(self.header):  # The table's first column holds the status.
            self._start(Passage(line, label.end(), line.end, heading, self.header, is_item=True))
            return True
        # A table's header holds for its later sections, such as "Stopped", but not for a list of the other kind.
        if self.header and (heading.value == ALLERGY) != _is_of_allergies(self.header):
            self.header = None
        self.section, self.is_run_in, self.gap, self.is_interrupted = heading, bool(rest), 0, False
        if rest:
            is_one = (
                label[0].lower().removesuffix(" name").rstrip(" #0123456789")
                in ("medication", "medicine", "drug", "rx")
                and "," not in rest
            )
            self._start(Passage(line, label.end(), line.end, heading, is_item=is_one))
        return True

    def _is_entry(self, line: Line, start: int) -> bool:
        """For a line that does not start with a known drug."""
        if self.header and line.aligns_with(self.header):
            return True
        if _is_allergies(self.section):
            is_next = not self.gap and not self.is_run_in
            return is_next and bool(_WITH_REACTION.match(self.text, start, line.end) or _YES.match(line.content))
        return bool(name_with_amount(self.text, start, line.end))

    def _ends_section(self, line: Line, label: re.Match[str] | None, *, has_drug: bool) -> bool:
        """A page's footer and header may interrupt a list of medications."""
        is_margin = "\f" in self.text[max(line.start - 300, 0) : line.end + 150]
        if is_margin and self.section and self.section.value != ALLERGY and not self.is_run_in:
            return False
        is_title = not has_drug and (
            line.content.isupper() or (label and label.end() == line.end and len(label[0]) < 40)
        )
        is_title = is_title and not (_is_allergies(self.section) and is_reaction(line.content))
        is_label = label and self.text.startswith(":", label.end())
        return bool(is_title or is_label or self.is_run_in or self.gap > _MAX_GAP_LINES)


def _is_sig(text: str, start: int, end: int) -> bool:
    return bool(
        SIG_START.match(text, start, end)
        and not name_with_amount(text, start, end)
        and any(read_sig(text, start, end)[:3])
    )


def _is_of_allergies(header: Line) -> bool:
    lower = header.content.lower()
    return ("allerg" in lower or "reaction" in lower) and "dose" not in lower


def _is_allergies(section: Mention | None) -> bool:
    return bool(section and section.value == ALLERGY)


def _is_prescribed(text: str, allergies: Passage, start: int, end: int) -> bool:
    """Whether a line under "Allergies: ..." starts a list of medications that has no heading."""
    sig = read_sig(text, start, end)
    return bool(sig.frequency or (sig.dose and _NO_ALLERGIES.fullmatch(text, allergies.start, allergies.end)))


def _continues(passage: Passage, line: Line, start: int, *, leads: bool) -> bool:
    """`leads` says that the line starts with a drug."""
    text = line.text
    last = text[max(passage.start, passage.end - 200) : passage.end].rpartition("\n")[2].rstrip()
    is_wrapped = len(last) > _WRAPPED_LENGTH and not line.content.isupper()
    is_detail = not leads and bool(SIG_START.match(text, start, line.end))
    if not passage.is_item:
        if _is_allergies(passage.section) and (last.endswith(".") or _is_prescribed(text, passage, start, line.end)):
            return False
        is_new = "\t" in line.content or _NEW_LABEL.match(line.content)
        return not is_new and (is_wrapped or is_detail or last.endswith((",", ";", " and")))
    is_row = passage.header and line.aligns_with(passage.header) and text[slice(*line.cells[0])].strip()
    has_cells = len(line.cells) > 2 and not is_detail and not text[line.start].isspace()
    if leads or is_row or has_cells or passage.line_count >= _MAX_ITEM_LINES or name_with_amount(text, start, line.end):
        return False
    is_indented = text[line.start].isspace() and not text[passage.line.start].isspace()
    is_sentence = is_wrapped and not line.separator and not last.endswith(".") and ":" not in line.content
    return is_detail or is_indented or is_sentence or bool(read_sig(text, start, min(start + 40, line.end)).frequency)
