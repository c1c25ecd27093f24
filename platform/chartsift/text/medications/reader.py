"""Divides a text into list items and sentences, and reads each drug in them with its sig and status."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from chartsift.text.labs.collection_dates import WHOLE_DATE
from chartsift.text.lines import Line, lines_of
from chartsift.text.medications.sig import Sig, read_sig, starts_with_amount
from chartsift.text.medications.status import (
    ALLERGY,
    GIVEN,
    NOT_TAKEN,
    STOPPED,
    TAKING,
    heading_status,
    is_conditional,
    status_after,
    status_before,
)
from chartsift.text.medications.vocabulary import shipped_drugs
from chartsift.text.term_matcher import TermMatcher
from chartsift.text.tokens import Mention

_BULLET = re.compile(r"(?:[\s|•·*▪◦●○■☑☒✓✔>–-]|\(?\d\d?[.)]\s|\d\d?\t|\[[xX ]?\]|#\d*)*")
_ITEM_LEAD = re.compile(
    rf"(?:{WHOLE_DATE}|\W|\d|rx|non-va|new|active|start|stop|continue|hold|changed?|discontinued?|stopped|tab|cap|inj)*", re.I
)
_SENTENCE_END = re.compile(r"(?<!\bDr)(?<!\b[a-z]\.[a-z])(?<!\bvs)[.!?](?=\s+[A-Z(])")
_LABEL = re.compile(r"[^\W\d][\w /&'(),-]{1,78}?(?=:|\t|  | [-–] |$)")
_SIG_START = re.compile(
    r"(?i:sig|take|inject|inhale|apply|instill|place|use|give|chew|spray|insert|dissolve|mix|directions?|instructions?|dos(?:e|age)"
    r"|route|frequency|strength|status|reactions?|severity|reason|indications?|commonly|also|generic|qty|quantity|disp\w*|refills?"
    r"|start(?:ed| date)|prescrib\w+|last|next|notes?|comments?|what|how|when|for|max\w*|total)\b|[a-z(\d]"
)
_NOT_A_DRUG = re.compile(
    r"\W{0,3}(?:\([^()]{1,20}\)\W{0,2})?(?:levels?|trough|peak|conc\w*|screen|resistan\w+|sensitiv\w+|suscept\w+|dependent|induced"
    r"|associated|deficien\w+|toxicity|antibod\w+|receptors?|therapy clinic|clinic|studies|panel|stain\w*|serum|total|free|25"
    r"(?=.?(?:oh|hydr))|saturation|[SIR](?=\s*(?:$|\n|\t|[<>\d]))|(?:[a-z ]{0,15}\W{1,3})?[<>=≤≥ ]*[\d.]+\s*(?:[HL]\s+)?"
    r"(?:[nmpuµμ]c?(?:g|mol|eq|iu)/[dm]?l\b(?!\s*(?:inj|sol|susp|oral|syr|liq|conc|vial|pen))|[SIR]\b)|[<>≤≥])(?![a-z])",
    re.IGNORECASE,
)
_SAME_DRUG = re.compile(r"[^\n\t(),;.\d]{0,25}?\s?[(\[](?:[a-z]+\.?:? ){0,3}|[ \t]*(?:/|=|aka|[-–])?[ \t]*", re.IGNORECASE)
_OTHER_NAME = re.compile(r"(?:known as|generic(?: name| for)?|brand(?: name)?|equivalent to|substituted for)\W*$", re.IGNORECASE)
_STEM = re.compile(
    r"\b[A-Za-z]{3,}(?:pril|sartan|olol|dipine|statin|prazole|tidine|gliptin|gliflozin|glutide|mab|nib|parin|xaban|cillin|mycin"
    r"|floxacin|cycline|conazole|vir|azepam|triptan|oxetine|dronate|setron|semide|thiazide|gepant|lukast)(?=\s\d)"
)
_UNKNOWN_NAME = re.compile(r"[^\W\d][\w/-]{2,}(?: [^\W\d][\w/-]*){0,3}")
_FORMS = re.compile(r"(?i)(?:\s(?:tab\w*|cap\w*|oral|er|xl|sr|xr|dr|ec|hcl|solution|injection|cream|patch))+$")
_NO_ALLERGEN = re.compile(
    r"(?i)\b(?:nk[dfm]?a|no|none|nil|not|known|denies|rash|hives|itch\w*|anaphyl\w+|swelling|nausea|vomit\w*|cough|angioedema|gi"
    r"|upset|diarrh\w+|myalgias?|muscle|severe|mild|moderate|reactions?|allerg\w+|reviewed|verified|unknown|urticaria|page|see"
    r"|patient|date|substance|agent|name|she|he|breath|throat|pain|headache|confusion|fax|as|high|low)\b"
)
_UNTICKED = re.compile(r"☐ ?[^☐☑☒\t\n]*")
_TICK = re.compile(r"\s*(?:[xX×✓✔☑☒]|Y|Yes)\s*")
_COLUMN = re.compile(r"(?i)\b(?:medication|medicine|drug|dose|dosage|strength|route|frequency|sig|directions|instructions|allergen|reaction)\b")
_END_COLUMN = re.compile(r"(?i)\s*(?:date )?(?:stop|end|d/?c|discontinu)\w*(?: date| on)?\s*")
_ONLY_JOINS = re.compile(r"(?i)[\s,&/]*(?:(?:and|or|her|his|the|both)\s+)*")
_GATE = re.compile(r"\d ?(?:mg|mcg)\b|[Aa]llerg|ALLERG")
_MAX_CONTINUATIONS = 5
_MAX_SIG = 400


@dataclass(frozen=True)
class Medication:
    drug: Mention
    dose: Mention | None = None
    route: Mention | None = None
    frequency: Mention | None = None
    status: Mention | None = None
    is_doubtful: bool = False


@dataclass(frozen=True)
class _Drug:
    name: Mention
    is_ambiguous: bool = False
    is_allergen: bool = False
    is_unknown: bool = False


@dataclass
class _Passage:
    """An item of a list with the lines that continue it, or a paragraph."""

    line: Line
    start: int
    end: int
    section: Mention | None
    header: Line | None
    is_item: bool
    lines: int = 1


@cache
def shipped_matcher() -> TermMatcher:
    return TermMatcher(shipped_drugs().terms)


def find_medications(text: str, site_terms: TermMatcher | None = None) -> list[Medication]:
    """One for each mention, in the order of the text. `site_terms` adds to the drugs that ship."""
    drugs = _drugs_in(text, site_terms)
    if all(one.is_allergen for one in drugs) and not _GATE.search(text):
        return []
    # The label of an empty box says nothing.
    text = _UNTICKED.sub(lambda found: " " * len(found[0]), text)
    drugs = [one for one in drugs if text[one.name.start] != " "]
    starts = [one.name.start for one in drugs]

    def between(start: int, end: int) -> list[_Drug]:
        return drugs[bisect_left(starts, start) : bisect_left(starts, end)]

    found: list[Medication] = []
    for passage in _passages(text, starts):
        named = between(passage.start, passage.end)
        named = sorted([*named, *_unknown_drugs(text, passage, named)], key=lambda one: one.name.start)
        found += _read(text, passage, _merged(text, named)) if named else ()
    return found


def _drugs_in(text: str, site_terms: TermMatcher | None) -> list[_Drug]:
    shipped, drugs = shipped_drugs(), list[_Drug]()
    matches = [*shipped_matcher().find(text), *(site_terms.find(text) if site_terms else ())]
    for match in sorted(matches, key=lambda one: (one.start, -one.end)):
        if not drugs or match.start >= drugs[-1].name.end:
            is_ambiguous = match.name.lower() in shipped.ambiguous_names
            drugs.append(_Drug(Mention(match.term.name, match.start, match.end), is_ambiguous, match.term.name in shipped.allergens))
    return drugs


def _passages(text: str, starts: Sequence[int]) -> Iterator[_Passage]:
    section: Mention | None = None
    header: Line | None = None
    passage: _Passage | None = None
    is_inline, gap = False, 0
    for line in lines_of(text):
        start = _end_of(_BULLET, text, line.start, line.end)
        first = next(iter(starts[(at := bisect_left(starts, start)) : at + 1]), len(text))
        has_drug, label = first < line.end, _LABEL.match(text, start, line.end)
        leads = has_drug and bool(_ITEM_LEAD.fullmatch(text, start, first))
        is_bulleted = bool(text[line.start : start].strip())
        if not line.content.strip("-=_+|"):
            section = None if is_inline else section
            yield from filter(None, [passage])
            passage = None
            continue
        heading = heading_status(text, *label.span()) if label and first >= label.end() else None
        is_header = not has_drug and len(line.cells) > 1 and len(_COLUMN.findall(line.content)) > 1 and ":" not in line.content
        rest = text[label.end() : line.end].strip(" \t:-–") if label else ""
        if is_header or (len(line.cells) > 2 and heading and not has_drug and not re.search(r"[:\d]", line.content)):
            header, is_inline = line, False
            is_allergies = (reaction := re.search(r"(?i)allerg|reaction", line.content)) and "dose" not in line.content.lower()
            own = Mention(ALLERGY if is_allergies else TAKING, start, line.end)
            is_kept = section and gap < 3 and (section.value == ALLERGY) == bool(reaction) and not passage
            section = heading if heading and heading.value != TAKING else section if is_kept else own
            yield from filter(None, [passage])
            passage, gap = None, 0
            continue
        if heading and label and not (passage and passage.is_item and re.match(r"(?i)start|stop", label[0]) and rest[:1].isdigit()):
            is_own = bool(rest) and section and header and line.aligns_with(header)
            yield from filter(None, [passage])
            passage = _Passage(line, label.end(), line.end, heading, header if is_own else None, False) if rest else None
            if not is_own:
                section, is_inline, gap = heading, bool(rest), 0
            continue
        is_detail = bool(_SIG_START.match(text, start, line.end)) and not leads
        if passage and not is_bulleted and _continues(passage, line, is_detail=is_detail, leads=leads):
            passage.end, passage.lines = line.end, passage.lines + 1
            continue
        yield from filter(None, [passage])
        is_entry = bool(section and (leads or is_bulleted or (header and line.aligns_with(header)) or _unknown_item(text, start, line.end)))
        is_title = label and not has_drug and (line.content.isupper() or text.startswith(":", label.end()) or (not rest and len(line.content) < 40 and not re.search(r"\d", line.content)))
        is_lone_allergen = section and section.value == ALLERGY and not is_inline and not line.content.isupper() and ":" not in line.content and gap < 0
        gap = 0 if is_entry else gap + 1
        is_new_label = label and text.startswith(":", label.end()) and not leads
        if not is_entry and (is_title or is_new_label or gap > 3 or is_inline) and not is_lone_allergen:
            # A page's footer and header may interrupt a list.
            is_margin = "\f" in text[max(line.start - 300, 0) : line.end + 150] and not is_inline
            section, header = (section, header) if is_margin and (section and section.value != ALLERGY) else (None, None)
        is_item = is_entry or (leads and (is_bulleted or bool(line.separator) or len(line.content) < 70))
        passage = _Passage(line, start, line.end, section if is_entry else None, header, is_item)
    yield from filter(None, [passage])


def _end_of(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    found = pattern.match(text, start, end)
    return found.end() if found else start


def _continues(passage: _Passage, line: Line, *, is_detail: bool, leads: bool) -> bool:
    last = line.text[max(passage.start, passage.end - 200) : passage.end].rpartition("\n")[2].rstrip()
    if passage.is_item:
        is_row = passage.header and line.aligns_with(passage.header) and line.text[slice(*line.cells[0])].strip()
        is_indented = line.text[line.start] in " \t" and passage.line.text[passage.line.start] not in " \t" and not leads
        is_capitals = line.content.isupper() and not leads and read_sig(line.text, line.start, line.end).frequency
        is_other = _unknown_item(line.text, line.start, line.end)
        is_wrapped = len(last) > 60 and not leads and not line.separator and not last.endswith(".") and ":" not in line.content
        goes_on = is_detail or is_indented or is_capitals or (is_wrapped and not line.content.isupper())
        return bool(goes_on and not is_row and not is_other and passage.lines <= _MAX_CONTINUATIONS)
    if "\t" in line.content or re.match(r"[A-Z][\w /&]{1,30}:", line.content):
        return False
    return last.endswith((",", ";", " and")) or (len(last) > 55 and not line.content.isupper()) or (is_detail and not leads)


def _unknown_item(text: str, start: int, end: int) -> Mention | None:
    """A name followed by an amount."""
    name = _UNKNOWN_NAME.match(text, start, end)
    if not name or (_SIG_START.match(name[0].capitalize()) or read_sig(text, *name.span()).frequency):
        return None
    after = _end_of(re.compile(r"\s*(?:\([^()\d]*\))?[\s,:|-]*"), text, name.end(), end)
    if not starts_with_amount(text, after) or status_before(text, *name.span()) or re.search(r"(?i)\b(?:to|of|is|and|by)\b", name[0]):
        return None
    written = _FORMS.sub("", name[0])
    return Mention(written.capitalize(), start, start + len(written))


def _unknown_drugs(text: str, passage: _Passage, known: list[_Drug]) -> Iterator[_Drug]:
    """Names outside the vocabulary, where their place or their ending shows that they are drugs."""
    names = [Mention(one[0].capitalize(), *one.span()) for one in _STEM.finditer(text, passage.start, passage.end)]
    if passage.section:
        parts = re.compile(r"(?:\([^()]*\)|[^,;(])+").finditer(text, passage.start, passage.end)
        spans = [(passage.start, passage.end)] if passage.is_item else [part.span() for part in parts]
        for start, end in spans:
            start = _end_of(re.compile(r"[\s:-]*(?:and )?"), text, start, end)
            if passage.section.value != ALLERGY:
                names += filter(None, [_unknown_item(text, start, end)])
            elif (name := _UNKNOWN_NAME.match(text, start, end)) and not _NO_ALLERGEN.search(name[0]):
                names += [Mention(name[0].capitalize(), *name.span())] if not text.startswith(":", name.end()) else []
    taken = [one.name for one in known]
    for one in names:
        if not any(other.start < one.end and one.start < other.end for other in taken):
            taken.append(one)
            yield _Drug(one, is_unknown=True)


def _merged(text: str, drugs: list[_Drug]) -> list[_Drug]:
    """One for "Lasix (furosemide)", and one for the parts of a combination with one dose."""
    merged = drugs[:1]
    for drug in drugs[1:]:
        last = merged[-1]
        first, second, gap = last.name.value, drug.name.value, text[last.name.end : drug.name.start]
        is_related = first.split()[0] == second.split()[0] or second.lower() in first.lower() or first.lower() in second.lower()
        is_bracketed = gap.rstrip().endswith(("(", "[")) and (is_related or not gap.strip(" ([") or last.is_unknown)
        if gap in ("-", "/") and not is_related and re.compile(r"\s[\d.]+ ?(?:mg)?[-/]\d").match(text, drug.name.end):
            merged[-1] = _Drug(Mention(f"{first}/{second.lower()}", last.name.start, drug.name.end))
        elif is_bracketed or _OTHER_NAME.search(gap) or (is_related and len(gap) < 30 and _SAME_DRUG.fullmatch(gap)):
            is_better = last.is_unknown or (is_related and len(second) > len(first)) or last.is_ambiguous
            merged[-1] = replace(drug, name=last.name._replace(value=second)) if is_better and not drug.is_allergen else last
        elif not (first == second and len(gap) < 120 and "\n" in gap and not _SENTENCE_END.search(gap) and status_before(text, last.name.end, drug.name.start) is None):
            merged.append(drug)
    return merged


def _read(text: str, passage: _Passage, drugs: list[_Drug]) -> Iterator[Medication]:
    edges = [passage.start, *(one.end() for one in _SENTENCE_END.finditer(text, passage.start, passage.end)), passage.end]
    listed = drugs[0] if passage.is_item and drugs[0].name.start < passage.line.end else None
    for start, end in pairwise(edges):
        own = [one for one in drugs if start <= one.name.start < end]
        carried: Mention | None = None
        for at, drug in enumerate(own):
            left = own[at - 1].name.end if at else start
            right = own[at + 1].name.start if at + 1 < len(own) else end
            if drug is listed:
                right = drugs[1].name.start if len(drugs) > 1 and not drugs[1].is_allergen else passage.end
            right = min(right, drug.name.end + _MAX_SIG)
            cue = status_before(text, max(left, drug.name.start - 150, text.rfind(";", left, drug.name.start)), drug.name.start)
            if at and re.search(r"(?i)\b(?:switch|chang|transition|convert|replac)", text[start:left]) and re.search(r"(?i)\b(?:to|with|by)\s+$", text[left : drug.name.start]):
                cue = Mention(TAKING, drug.name.start, drug.name.end)
            carried = cue or (carried if ";" not in text[left : drug.name.start] or passage.section else None)
            after = _status_after(text, passage, own[at:], right, end, is_listed=drug is listed)
            is_unsure = is_conditional(text, start, drug.name.start) and not passage.section
            sig = _sig(text, drug, left if at else start, right, is_first=not at, is_listed=drug is listed)
            in_section = passage.section if drug is listed or not passage.is_item or passage.section and passage.section.value == ALLERGY and not cue else None
            if not is_unsure and (found := _medication(text, drug, sig, cue, carried, after, in_section)):
                yield found


def _status_after(text: str, passage: _Passage, drugs: list[_Drug], right: int, end: int, *, is_listed: bool) -> Mention | None:
    line, header, name = passage.line, passage.header, drugs[0].name
    if is_listed and header and line.aligns_with(header):
        for above, cell in zip(header.cells, line.cells, strict=True):
            if _TICK.fullmatch(text, *cell) and (ticked := heading_status(text, above[0], above[1] - 1) or heading_status(text, *above)):
                return ticked
            if _END_COLUMN.fullmatch(text, *above) and (date := re.compile(WHOLE_DATE).search(text, *cell)):
                return Mention(STOPPED, *date.span())
    found = status_after(text, name.end, right, in_list=is_listed)
    if is_listed:
        return found
    # In "takes aspirin and stopped warfarin", the cue is about the next drug. In "A and B were held", it is about both.
    if found and len(drugs) > 1 and not re.search(r"(?i)\b(?:was|were|is|are|been|be)\s+(?:\w+\s+)?$|[(-]\s?$", text[name.end : found.start]) and not text[found.start : found.end].lower().startswith(("was", "were", "been", "is", "be")) and text[name.end : found.start].strip():
        return None
    if not found and len(drugs) > 1 and _ONLY_JOINS.fullmatch(text, name.end, right):
        following = drugs[2].name.start if len(drugs) > 2 else end
        shared = _status_after(text, passage, drugs[1:], following, end, is_listed=False) if len(drugs) < 12 else None
        return shared if shared and re.search(r"(?i)\b(?:were|are|have|both)\b", text[right : shared.end]) else None
    return found if found and found.start - name.end < 80 and ";" not in text[name.end : found.start] else None


def _sig(text: str, drug: _Drug, left: int, right: int, *, is_first: bool, is_listed: bool) -> Sig:
    """What stands directly before the name counts too, as in "40 mg of IV furosemide"."""
    if not is_listed and (clause := re.compile(r";|,? (?:and|but|with)\s(?!meals|food|break|dinner|supper|at\s|in\sthe|(?:in|de)creas|reduc)").search(text, drug.name.end, right)):
        right = clause.start()
    sig = read_sig(text, drug.name.end, right)
    lead = re.search(r"(?i)(?:[\d.,]+ ?(?:mg|mcg|g|units?)\s(?:of\s)?)?(?:(?:iv|po|oral|intravenous|inhaled|topical|subcutaneous|sublingual|daily|weekly|prn)\s){0,2}$", text[max(left, drug.name.start - 40) : drug.name.start])
    if lead and lead[0] and (is_first or text[left : drug.name.start - len(lead[0])].strip()):
        before = read_sig(text, drug.name.start - len(lead[0]), drug.name.start)
        return Sig(sig.dose or before.dose, sig.route or before.route, sig.frequency or before.frequency, sig.is_doubtful)
    return sig


def _medication(
    text: str, drug: _Drug, sig: Sig, cue: Mention | None, carried: Mention | None, after: Mention | None, section: Mention | None
) -> Medication | None:
    name = drug.name
    if section and section.value == ALLERGY:
        is_denied = carried and carried.value == NOT_TAKEN
        return None if is_denied else Medication(name, status=section, is_doubtful=drug.is_unknown)
    if section and section.value == STOPPED and after and after.value == TAKING:
        after = None
    is_strong = carried and carried.value in (NOT_TAKEN, STOPPED, ALLERGY) and cue
    status = (carried if is_strong else after or cue) or (section if section and section.value == STOPPED else carried) or section
    value = status.value if status else ""
    if value == ALLERGY:
        return Medication(name, status=status)
    if value == NOT_TAKEN or drug.is_allergen or _NOT_A_DRUG.match(text, name.end):
        return None
    if drug.is_ambiguous and not (sig.dose and sig.dose.value[-1].isalpha()) and not section:
        if not cue or name.start - cue.end > 5 or re.compile(r"\W{0,3}(?:\w+ )?\d").match(text, name.end):
            return None
    has_sig = bool(sig.dose or sig.frequency)
    status = status._replace(value=TAKING) if status and value == GIVEN else status or Mention(TAKING, name.start, name.end)
    is_doubtful = sig.is_doubtful or value == GIVEN or not (value or has_sig) or drug.is_unknown
    return Medication(name, sig.dose, sig.route, sig.frequency, status, is_doubtful)
