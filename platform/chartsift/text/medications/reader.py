"""Reads each drug in a text's list items and sentences, with its sig and status."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from chartsift.text.assertion.forms import answer_columns, options_without_box
from chartsift.text.date_finder import WHOLE_DATE
from chartsift.text.lines import as_stated
from chartsift.text.medications.columns import Reordered
from chartsift.text.medications.names import Drug, known_drugs, leading_name, merged, unknown_drugs
from chartsift.text.medications.passages import Passage, passages_in
from chartsift.text.medications.sig import Sig, read_sig
from chartsift.text.medications.status import (
    ALLERGY,
    GIVEN,
    NOT_TAKEN,
    STOPPED,
    TAKING,
    ending_words,
    heading_status,
    is_conditional,
    status_after,
    status_before,
)
from chartsift.text.tables import find_tables
from chartsift.text.term_matcher import TermMatcher
from chartsift.text.tokens import Mention, Span

_SENTENCE_END = re.compile(r"(?<!\bDr)(?<!\b[a-z]\.[a-z])(?<!\bvs)[.!?](?=\s+[A-Z(])")
_NOT_A_DRUG = re.compile(
    r"\W{0,3}(?:\([^()]{1,20}\)\W{0,2})?(?:levels?|trough|peak|conc\w*|screen|resistan\w+|sensitiv\w+|suscept\w+"
    r"|dependent|induced|associated|deficien\w+|toxicity|antibod\w+|receptors?|therapy clinic|clinic|studies|panel"
    r"|stain\w*|serum|total|free|25(?=.?(?:oh|hydr))|saturation|[SIR](?=\s*(?:$|\n|\t|[<>\d]))"
    r"|(?:[a-z ]{0,15}\W{1,3})?[<>=≤≥ ]*\.?\d[\d.]*\s*(?:[HL]\s+)?(?:[nmpuµμ]c?(?:g|mol|eq|iu)/[dm]?l\b(?!\s*(?:inj|sol"
    r"|susp|oral|syr|liq|conc|vial|pen))|[SIR]\b)|[<>≤≥])(?![a-z])",
    re.IGNORECASE,
)
_TICK = re.compile(r"\s*(?:[xX×✓✔☑☒]|Y|Yes)\s*")
_END_COLUMN = re.compile(r"(?i)\s*(?:date )?(?:stop|end|d/?c|discontinu)\w*(?: date| on)?\s*")
_ONLY_JOINS = re.compile(r"(?i)[\s,&/]*(?:(?:and|or|her|his|the|both)\s+)*")
_GATE = re.compile(r"\d ?(?:mg|mcg)\b|[Aa]llerg|ALLERG|Medications|MEDICATIONS")
_DATE = re.compile(WHOLE_DATE)
_SWITCH = re.compile(
    r"(?is)(?<!no )\b(?:(?:switch|chang|transition|convert).{0,120}\bto|replac.{0,120}\b(?:with|by))\s+$"
)
_PASSIVE = re.compile(r"(?i)\b(?:was|were|is|are|been|be)\b|\(|\s-\s|^\s*\w+$")
_PRONOUN = re.compile(r"\s(?:taking\s)?(?:it|this|that|them)\b")
_STILL_TAKEN = re.compile(r"(?i)\b(?:taking|active)\b")
_YES_OR_NO = re.compile(r"(?i)\W*(?:(?P<taking>y(?:es)?)|(?P<stopped>no?))(?:\W*$|\s*[-–,(])")
_TIMES = {
    "in the morning": re.compile(r"morning|breakfast|a\.?m\b"),
    "at noon": re.compile(r"noon|lunch|midday|afternoon"),
    "in the evening": re.compile(r"evening|dinner|supper|tea|p\.?m\b"),
    "at bedtime": re.compile(r"bed|night"),
}
_ONE_PIECE = re.compile(r"(?i)\s*1(?: (?:tab|cap|pill)\w*)?\s*")
_PART_HEADINGS = {
    "dose": re.compile(r"dose|strength"),
    "route": re.compile(r"route"),
    "frequency": re.compile(r"freq|how often|when|schedule|sig\b|directions"),
    "status": re.compile(
        r"(?:still |currently )?taking|active|status|action|decision|disposition|continu|at discharge|plan"
    ),
}
_NO_SIG_HEADING = re.compile(
    r"(?i)\s*(?:(?:qty|quantity)\W*$|disp|refill|days|rx|indication|reason|purpose|prescriber|provider|ordered|last"
    r"|next)"
)
_UNIT_IN_HEADING = re.compile(r"(?:dose|strength)\W+(mg|mcg|units)\b")
_EMPTY_BOX = re.compile(r"[\[{] {1,2}[\]}][^\[\]{}\t\n]*")
_BOX = re.compile(r"☐|\[ ?\]")
_OWN_VERB = re.compile(r"\b(?:and|but|then)\s+(?!(?:the|her|his|an?|also|oral|low|daily|topical)\s)(?:[a-z]+\s+)+$")
_BARE_ON = re.compile(r"[a-z] on\s+$")
_IS_ON = re.compile(
    r"(?i)\b(?:is|are|am|be|been|s|now|still|also|her|him|and|back|stable|well|(?!bleed)\w+(?:ly|ed|ing)|remains?|continues?|pt"
    r"|patient)\son\s+$"
)
_STARTS_LIST = re.compile(r"(?i:medications|meds|takes)\b|On\b")
_LATEX_QUESTION = re.compile(
    r"(?i)(?:(?<=allergies)|(?<=allergy)) ?/ ?latex(?=[:\t?])|latex allerg\w+\W{1,4}(?:no|none)\b"
)
_NEGATION = re.compile(r"(?i)(?:no|denies|without)\b")
_SHARED = re.compile(r"\b(?:all|both|each)\s(?:once|twice|taken|daily|at)\b|\brespectively\b")
_DRUG_HEADING = re.compile(r"(?i)\s*(?:medic|drug|name)")
_IN_MICROGRAMS = ("Levothyroxine", "Liothyronine", "Digoxin", "Fentanyl", "Calcitriol", "Alfacalcidol")
_WHOLE_MILLIGRAMS = re.compile(r"[1-9]\d+(?:\.\d+)? mg")
_GOES_ON = re.compile(r"(?i)\s*(?:y|yes|c|a)\b")
_PLURAL = re.compile(r"(?i)\b(?:were|are|have|both)\b")
_NEXT_CLAUSE = re.compile(
    r";|, (?!take|every|then|inject|inhale)(?=[A-Za-z]{4,} \d)|,?\s(?:and|but|with|so|while|because|although)"
    r"\s(?![\d.]+ ?(?:mg|mcg|units)\s(?:in|at|every|each|q|on|with)|meals"
    r"|food|break|dinner|supper|the\seven|at\s|in\sthe|(?:in|de)creas|reduc|as\s|(?:a|one)[- ]half|1/2|½)"
)
_SIG_BEFORE = re.compile(
    r"(?i)(?:[\d.,]+ ?(?:mg|mcg|g|units?)\s(?:of\s)?)?"
    r"(?:\b(?:iv|po|oral|intravenous|inhaled|topical|subcutaneous|sublingual|daily|weekly|prn)\s){0,2}$"
)
_NUMBER_FOLLOWS = re.compile(r"\W{0,3}(?:\w+ )?\d")
_MAY_BE_DIRECTIONS = re.compile(r"(?i)da(?:y|ily)|every|night|bed|morning|week|needed|prn|\b(?:[bt]id|[bo]d|q\w+)\b")
_OLD_COLUMN = re.compile(
    r"(?i)\s*(?:before|previous|prior|old|pre-?admi|(?:on |at )?admi(?:ssion|t)|home dose|from\b|was\b)"
)
_SHORT_LINE, _PAGE_LENGTH = 30, 1500
_MAX_SIG, _CUE_REACH, _MAX_COORDINATED = 400, 150, 10


@dataclass(frozen=True)
class Medication:
    drug: Mention
    dose: Mention | None = None
    route: Mention | None = None
    frequency: Mention | None = None
    status: Mention | None = None
    is_doubtful: bool = False


def find_medications(text: str, site_terms: TermMatcher | None = None) -> list[Medication]:
    """One for each statement, in the order of the text. `site_terms` adds to the drugs that ship."""
    drugs = known_drugs(text, site_terms)
    if all(one.is_allergen for one in drugs) and not _GATE.search(text):
        return []
    unboxed = [range(one.start, one.end) for one in options_without_box(text)] if _BOX.search(text) else []
    text = _EMPTY_BOX.sub(lambda found: " " * len(found[0]), as_stated(_without_denied_rows(text)))
    text = _LATEX_QUESTION.sub(lambda found: " " * len(found[0]), text)
    drugs = [one for one in drugs if text[one.name.start] != " "]
    reordered = Reordered(text, [one.name.start for one in drugs])
    drugs = drugs if reordered.text == text else known_drugs(reordered.text, site_terms)
    found = (_in_original(one, reordered) for one in _medications_in(reordered.text, drugs))
    return [
        replace(one, is_doubtful=True) if any(one.drug.start in option for option in unboxed) else one
        for one in sorted(found, key=lambda one: one.drug.start)
    ]


def _in_original(found: Medication, text: Reordered) -> Medication:
    dose, route, frequency, status = (
        part and text.in_original(part) for part in (found.dose, found.route, found.frequency, found.status)
    )
    return Medication(text.in_original(found.drug), dose, route, frequency, status, found.is_doubtful)


def _medications_in(text: str, drugs: list[Drug]) -> list[Medication]:
    starts, found = [one.name.start for one in drugs], list[Medication]()
    above, stray_directions = None, []
    for passage in passages_in(text, starts):
        named = drugs[bisect_left(starts, passage.start) : bisect_left(starts, passage.end)]
        section = passage.section.value if passage.section else ""
        named += unknown_drugs(text, (passage.start, passage.end), named, section, is_item=passage.is_item)
        named = named or _in_drug_column(text, passage)
        if named:
            named.sort(key=lambda one: one.name.start)
            found += _read(text, passage, merged(text, named, is_item=passage.is_item and bool(section)))
        elif found and above and above.start <= found[-1].drug.start and _may_go_on(text, above, passage, found[-1]):
            found[-1] = replace(found[-1], is_doubtful=True)
        elif _is_directions(text, passage):
            stray_directions.append(passage.start)
        above = passage
    # A drug that is only referred to again adds nothing.
    stated = {one.drug.value for one in found if not one.is_doubtful}
    found = [one for one in found if not one.is_doubtful or one.dose or one.drug.value not in stated]
    return [
        replace(one, is_doubtful=True) if _may_have_lost(one, stray_directions) else one
        for one in _checked_together(found)
    ]


def _is_directions(text: str, passage: Passage) -> bool:
    end = min(passage.end, passage.start + _CUE_REACH)
    if not _MAY_BE_DIRECTIONS.search(text, passage.start, end):
        return False
    sig = read_sig(text, passage.start, end)
    return bool(sig.frequency and (sig.dose or sig.route or end - passage.start < _SHORT_LINE))


def _may_have_lost(medication: Medication, stray_directions: list[int]) -> bool:
    """Directions that follow no drug may be those of any drug nearby that has none."""
    at = bisect_left(stray_directions, medication.drug.start - _PAGE_LENGTH)
    is_near = at < len(stray_directions) and stray_directions[at] < medication.drug.start + _PAGE_LENGTH
    is_allergy = medication.status and medication.status.value == ALLERGY
    return is_near and not is_allergy and not (medication.frequency and medication.dose)


def _checked_together(found: list[Medication]) -> list[Medication]:
    """A drug that lacks the dose, route or frequency that most others have has probably lost it."""
    taken = [one for one in found if one.status and one.status.value == TAKING and (one.dose or one.frequency)]
    partial = {one for one in taken if not (one.dose and one.frequency)}
    without_route = {one for one in taken if not one.route}
    lacking = {
        one for some, share in ((partial, 3), (without_route, 5)) if share * len(some) <= len(taken) for one in some
    }
    return [replace(one, is_doubtful=True) if one in lacking else one for one in found]


def _may_go_on(text: str, item: Passage, below: Passage, last: Medication) -> bool:
    """Whether a line without a drug has a part that the item above it lacks."""
    if not (item.is_item or item.section) or (last.status and last.status.value == ALLERGY):
        return False
    sig = read_sig(text, below.start, min(below.end, below.start + _CUE_REACH))
    return bool((sig.dose and not last.dose) or (sig.frequency and not last.frequency))


def _without_denied_rows(text: str) -> str:
    """Blanks the rows of a Yes/No grid that are not ticked Yes. In a table with other columns, only those ticked No."""
    parts: list[str] = []
    done = 0
    for table in find_tables(text):
        columns = answer_columns([text[slice(*cell)] for cell in table.header or ()])
        for row in table.rows if columns else ():
            answers = {answer for at, answer in columns.items() if _TICK.fullmatch(text, *row[at])}
            if answers == {"negative"} or (not answers and table.width == len(columns) + 1):
                start, end = row[0][0], row[-1][1]
                parts += text[done:start], re.sub(r"[^\t]", " ", text[start:end])
                done = end
    return "".join(parts) + text[done:]


def _read(text: str, passage: Passage, drugs: list[Drug]) -> Iterator[Medication]:
    """An item's heading and all its lines are about its first drug. Any other is read from its sentence."""
    is_allergies = passage.section and passage.section.value == ALLERGY
    is_stopped_list = passage.section and passage.section.value == STOPPED
    sentence_ends = [one.end() for one in _SENTENCE_END.finditer(text, passage.start, passage.end)]
    starts = [one.name.start for one in drugs]
    for start, end in pairwise([passage.start, *sentence_ends, passage.end]):
        own, carried = drugs[bisect_left(starts, start) : bisect_left(starts, end)], None
        is_joined = False
        for at, drug in enumerate(own):
            name, is_listed = drug.name, passage.is_item and drug is drugs[0]
            left = max(own[at - 1].name.end if at else start, name.start - _CUE_REACH)
            cue = _cue_before(text, start, left, name)
            carried = cue or (carried if passage.section or ";" not in text[left : name.start] else None)
            if is_listed:
                right = next((one.name.start for one in drugs[1:] if not one.is_allergen), passage.end)
                after = _status_in_columns(text, passage) or status_after(text, name.end, right, in_list=True)
            else:
                right = own[at + 1].name.start if at + 1 < len(own) else end
                after = _cue_after(text, own[at : at + _MAX_COORDINATED], end)
                right = clause.start() if (clause := _NEXT_CLAUSE.search(text, name.end, right)) else right
            cue = _replaced(text, start, left, own[at : at + 2]) or cue
            # In "warfarin, glipizide", the heading is about both.
            is_joined = bool(at) and is_joined and bool(_ONLY_JOINS.fullmatch(text, own[at - 1].name.end, name.start))
            is_joined |= is_listed
            section = passage.section if is_joined or not passage.is_item or is_allergies else None
            is_label = carried and text.startswith(":", carried.end)
            starts_list = carried and start > passage.start and _STARTS_LIST.match(text, carried.start)
            if is_allergies and carried and carried.value == TAKING and (is_label or starts_list):
                section = carried  # "Allergies: none. Medications: ..." on one line.
            section = _column_heading(text, passage, name) or section
            if section or not is_conditional(text, max(start, name.start - _CUE_REACH), name.start):
                status = _status(cue, after, carried, section)
                right = min(right, name.end + _MAX_SIG)
                sig = _sig(text, name, left, right, _other_cells(text, passage), follows_drug=bool(at))
                if is_listed:
                    sig = _with_columns(text, passage, sig, after)
                elif passage.is_item and is_stopped_list and not status and sig.dose:
                    status, sig = passage.section, sig._replace(is_doubtful=True)
                elif passage.is_item and not section and not any(sig) and status and status.value == TAKING:
                    sig = Sig(is_doubtful=True)  # An item's remark, such as "changed to Eliquis", only refers to it.
                elif not section and _is_unclear(
                    text, left, end, name, sig, is_carried=bool(carried and not cue and not after)
                ):
                    sig = sig._replace(is_doubtful=True)
                own_words = (passage.start, passage.end) if is_listed else (max(left, start), right)
                if passage.is_unsure or _has_unread_status(text, own_words, status):
                    sig = sig._replace(is_doubtful=True)
                yield from filter(None, [_medication(text, drug, sig, status, is_listed=bool(section))])


def _has_unread_status(text: str, words: Span, status: Mention | None) -> bool:
    """Whether a drug that counts as taken has a word beside it which may say that it is not."""
    if status and status.value not in (TAKING, GIVEN):
        return False
    cues = ending_words(text, words[0], min(words[1], words[0] + _MAX_SIG))
    return any(not (status and status.start <= one.start < status.end) for one in cues)


def _is_unclear(text: str, left: int, end: int, name: Mention, sig: Sig, *, is_carried: bool) -> bool:
    """A verb that is not known may end the cue of an earlier drug, and a frequency may be said once for several.

    "On" alone may be of the past, as in "a bleed on naproxen".
    """
    has_own_verb = is_carried and _OWN_VERB.search(text, left, name.start)
    is_only_on = not any(sig) and _BARE_ON.search(text, left, name.start) and not _IS_ON.search(text, left, name.start)
    return bool(
        has_own_verb
        or is_only_on
        or (sig.dose and not sig.frequency and _SHARED.search(text, name.end, min(end, name.end + _CUE_REACH)))
    )


def _cue_before(text: str, sentence_start: int, left: int, name: Mention) -> Mention | None:
    if switch := left > sentence_start and _SWITCH.search(text, max(sentence_start, left - _CUE_REACH), name.start):
        return Mention(TAKING, switch.start(), name.start)
    return status_before(text, max(left, text.rfind(";", left, name.start)), name.start)


def _replaced(text: str, sentence_start: int, left: int, drugs: list[Drug]) -> Mention | None:
    """The first drug in "change A to B" or "A was replaced by B"."""
    name, following = drugs[0].name, drugs[-1].name
    if len(drugs) < 2 or re.search(r",|\band\b", text[name.end : following.start]):
        return None
    switch = not _SWITCH.search(text, max(sentence_start, left - _CUE_REACH), name.start) and _SWITCH.search(
        text, left, following.start
    )
    return Mention(STOPPED, switch.start(), following.start) if switch else None


def _cue_after(text: str, drugs: list[Drug], end: int) -> Mention | None:
    """In "takes A and stopped B", the cue is about the next drug. In "A and B were held", it is about both."""
    name, right = drugs[0].name, drugs[1].name.start if len(drugs) > 1 else end
    if found := status_after(text, name.end, min(right, name.end + 80), in_list=False):
        between = text[name.end : found.end]
        is_own = _PASSIVE.search(between) or _PRONOUN.match(text, found.end)
        is_only_drug = len(drugs) == 1 and not _NEXT_CLAUSE.search(between)
        return found if ";" not in between and (is_own or is_only_drug) else None
    if len(drugs) > 1 and _ONLY_JOINS.fullmatch(text, name.end, right):
        shared = _cue_after(text, drugs[1:], end)
        return shared if shared and _PLURAL.search(text, right, shared.end) else None
    return None


def _column_heading(text: str, passage: Passage, name: Mention) -> Mention | None:
    """Where lists such as "Medications" and "Allergies" stand side by side."""
    line, header = passage.line, passage.header
    if not header or not line.aligns_with(header) or name.start > line.end:
        return None
    found = heading_status(text, *header.cells[line.cell_at(name.start)])
    return found if found and (found.value != TAKING or name.start > line.cells[0][1]) else None


def _under_headings(passage: Passage) -> list[tuple[Span, Span]]:
    """Each cell of a table's row, after its column's heading."""
    line, header = passage.line, passage.header
    return list(zip(header.cells, line.cells, strict=True)) if header and line.aligns_with(header) else []


def _status_in_columns(text: str, passage: Passage) -> Mention | None:
    """A tick under "Stop", an answer under "Still taking?", or a date under "Discontinued"."""
    for above, cell in _under_headings(passage):
        is_status = _PART_HEADINGS["status"].match(text[slice(*above)].strip().lower())
        if is_status and (stated := status_after(text, *cell, in_list=True)):
            return stated
        if _TICK.fullmatch(text, *cell) and (ticked := heading_status(text, *above)):
            return ticked
        if _STILL_TAKEN.search(text, *above) and (answer := _YES_OR_NO.match(text, *cell)):
            return Mention(answer.lastgroup or "", *answer.span(answer.lastgroup or 0))
        if _END_COLUMN.fullmatch(text, *above) and (date := _DATE.search(text, *cell)):
            return status_after(text, passage.start, passage.end, in_list=True) or Mention(STOPPED, *date.span())
    return None


def _in_drug_column(text: str, passage: Passage) -> list[Drug]:
    """A row with a sig is a medication, whatever its name."""
    cells = (cell for above, cell in _under_headings(passage) if _DRUG_HEADING.match(text, *above))
    name = (cell := next(cells, None)) and passage.section and leading_name(text, *cell)
    return [Drug(name, is_unknown=True)] if name and any(read_sig(text, name.end, passage.end)[:3]) else []


def _other_cells(text: str, passage: Passage) -> list[Span]:
    """Those that hold no part of a sig, such as a quantity or a reason, and a sig from before a change."""
    cells = _under_headings(passage)
    dosed = [(above, cell) for above, cell in cells if read_sig(text, *cell).dose] if len(cells) > 2 else []
    old = [cell for above, cell in dosed[:-1] if _OLD_COLUMN.match(text, *above) and cell != cells[0][1]]
    return [cell for above, cell in cells if _NO_SIG_HEADING.match(text, *above)] + old


def _with_columns(text: str, passage: Passage, sig: Sig, status: Mention | None) -> Sig:
    """Ticks under times of day give a frequency. A filled cell from which nothing was read is a doubt."""
    cells = {text[slice(*above)].strip().lower(): cell for above, cell in _under_headings(passage)}
    ticked = [
        (time, cell)
        for name, cell in cells.items()
        for time, heading in _TIMES.items()
        if heading.match(name) and text[slice(*cell)].strip(" -–0")
    ]
    is_unread = any(not (_TICK.fullmatch(text, *cell) or _ONE_PIECE.fullmatch(text, *cell)) for _, cell in ticked)
    if ticked and not sig.frequency:
        rate = {2: "twice daily", 3: "three times daily", 4: "four times daily"}.get(len(ticked), ticked[0][0])
        sig = sig._replace(frequency=Mention(rate, ticked[0][1][0], ticked[-1][1][1]))
    if sig.dose and sig.dose.value[-1].isdigit() and (unit := _UNIT_IN_HEADING.search("\t".join(cells))):
        sig = sig._replace(dose=sig.dose._replace(value=f"{sig.dose.value} {unit[1]}"))
    parts = {"dose": sig.dose, "route": sig.route, "frequency": sig.frequency, "status": status}
    for name, cell in cells.items():
        shortest = 1 if name.startswith("status") else 2
        is_filled = len(text[slice(*cell)].strip(" -–")) >= shortest and not _GOES_ON.match(text, *cell)
        is_unread |= is_filled and any(one.match(name) and not parts[part] for part, one in _PART_HEADINGS.items())
    # An end date alone may still be to come.
    is_unread |= bool(
        status and _DATE.fullmatch(text, status.start, status.end) and not cells.keys() & {"stopped", "discontinued"}
    )
    return sig._replace(is_doubtful=sig.is_doubtful or is_unread)


def _status(
    cue: Mention | None, after: Mention | None, carried: Mention | None, section: Mention | None
) -> Mention | None:
    """`cue` stands directly before the drug, and `carried` before any drug of its sentence."""
    if section and section.value == ALLERGY:
        return carried if carried and carried.value == NOT_TAKEN else section
    if cue and cue.value in (NOT_TAKEN, STOPPED, ALLERGY):
        return cue
    if section and section.value == STOPPED:
        return cue or section
    return after or carried or section


def _sig(text: str, name: Mention, left: int, right: int, skipped: list[Span], *, follows_drug: bool) -> Sig:
    """What stands directly before the name counts too, as in "40 mg of IV furosemide"."""
    sig = read_sig(text, name.end, right, skipped)
    lead = _SIG_BEFORE.search(text, max(left, name.start - 40), name.start)
    if not lead or not lead[0]:
        return sig
    if follows_drug and not re.search(r"(?:,|\band|\bthen)\s+$", text[left : lead.start()]):
        return sig
    before = read_sig(text, *lead.span())
    return Sig(sig.dose or before.dose, sig.route or before.route, sig.frequency or before.frequency, sig.is_doubtful)


def _medication(text: str, drug: Drug, sig: Sig, status: Mention | None, *, is_listed: bool) -> Medication | None:
    name = drug.name
    if status and status.value == ALLERGY:
        return Medication(name, status=status, is_doubtful=drug.is_unknown or bool(sig.frequency or sig.dose))
    # A negation before a whole prescription is usually of something else, as in "no side effects from".
    if status and status.value == NOT_TAKEN and sig.dose and sig.frequency and _NEGATION.match(text, status.start):
        status = status._replace(value=GIVEN)
    if (status and status.value == NOT_TAKEN) or drug.is_allergen or _NOT_A_DRUG.match(text, name.end):
        return None
    is_cued = status and 0 <= name.start - status.end < 5 and not _NUMBER_FOLLOWS.match(text, name.end)
    if drug.is_ambiguous and not (is_listed or is_cued or (sig.dose and sig.dose.value[-1].isalpha())):
        return None
    is_clear = status.value != GIVEN if status else bool(sig.dose or sig.frequency)
    if not status or status.value == GIVEN:
        status = (status or name)._replace(value=TAKING)
    is_clear &= not (name.value in _IN_MICROGRAMS and sig.dose and _WHOLE_MILLIGRAMS.match(sig.dose.value))
    found = Medication(name, sig.dose, sig.route, sig.frequency, status)
    return replace(found, is_doubtful=sig.is_doubtful or drug.is_unknown or not is_clear)
