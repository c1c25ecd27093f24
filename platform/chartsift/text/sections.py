"""The sections of a report, such as Findings and Impression."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from chartsift.text.cache import cached_by_text

INDICATIONS = (
    "indication, indications, clinical indication, clinical indications, indication for exam, indication for study,"
    " indication for examination, reason for exam, reason for examination, reason for study, reason for request,"
    " reason for referral, reason for test, clinical question, ordering diagnosis, referring diagnosis, 검사 사유,"
    " 의뢰 사유"
)
"""The headings of History that say why an examination was asked for."""
HEADINGS = {
    "Findings": "findings, finding, imaging findings, radiographic findings, observations, 소견, 판독 소견, 영상 소견,"
    " 검사 소견",
    "Impression": "impression, impressions, conclusion, conclusions, opinion, interpretation, summary,"
    " overall impression, final impression, 결론, 인상, 판독 결과, 판정",
    "Diagnosis": "diagnosis, diagnoses, final diagnosis, final diagnoses, pathologic diagnosis, pathological diagnosis,"
    " final pathologic diagnosis, final pathological diagnosis, microscopic diagnosis, discharge diagnosis,"
    " discharge diagnoses, postoperative diagnosis, 진단, 진단명, 병리 진단, 최종 진단",
    "History": "history, clinical history, clinical information, clinical details, clinical data, clinical diagnosis,"
    " preoperative diagnosis, pre-operative diagnosis, history of present illness, hpi, chief complaint, relevant hx,"
    f" hx, 병력, 현병력, 임상 정보, 임상 진단, 임상 소견, 주호소, {INDICATIONS}",
    "Past history": "past medical history, past surgical history, past history, medical history, pmh, 과거력",
    "Family history": "family history, family medical history, family hx, 가족력",
    "Social history": "social history, 사회력",
    "Comparison": "comparison, comparisons, comparison study, 비교",
    "Technique": "technique, procedure, protocol, exam, examination, 검사 방법, 검사명",
    "Physical examination": "physical examination, physical exam, review of systems, 신체 검사",
    "Specimen": "specimen, specimens, specimen received, specimens received, site of origin, 검체",
    "Gross description": "gross description, gross, gross examination, macroscopic description, macroscopy, 육안 소견",
    "Microscopic description": "microscopic description, microscopic examination, microscopic, microscopy, 현미경 소견",
    "Assessment and plan": "assessment and plan, assessment, plan, 평가, 계획",
    "Recommendation": "recommendation, recommendations, 권고, 권고 사항",
    "Medications": "medications, current medications, discharge medications, 투약",
    "Allergies": "allergies, 알레르기",
    "Comment": "comment, comments",
    "Addendum": "addendum, 추가 판독",
}
_ENDING = r"[*\]>】]*+(?:[ \t]*+([:：]\**|[-–](?=\s)|\.?(?=[\r\n]|\Z))|(?<=[\]】]))"
# A combined heading opens both sections, and so does not hide either.
_JOINER = r"[ \t]*(?:/|&|\band\b|및)[ \t]*"
_DECORATION = re.compile(r"[ \t#*=\[<【■●▶-]*(?:(?:\d{1,2}|[IVX]{1,4})[.)][ \t]*)?(?:path report\.)?", re.IGNORECASE)
_LONGEST_DECORATION = 80

# These have no subheadings, so they also end at a heading that is not listed here.
_WITHOUT_SUBHEADINGS = ("History", "Past history", "Family history", "Social history", "Comparison", "Recommendation")
_OTHER_HEADING = re.compile(
    r"(?:(?P<line>[\r\n\f])[ \t#*]*+|(?<=\.)[ \t]++)(?P<words>[A-Z][\w'’-]*+(?:[ /&]{1,3}[\w'’-]++){0,5}+)\**+[ \t]*+"
    r"(?:(?P<colon>:)(?=\**+[ \t]*+(?P<rest>[^\r\n]{0,80}))|(?=[\r\n]\s*+[^\r\n]{0,80}[a-z]))"
)
# "Mother: diabetes" and "Diabetes: yes" are entries of a history.
_ENTRY = re.compile(
    r"\b(?:(?:grand)?(?:mother|father|parent)|sister|brother|sibling|son|daughter|aunt|uncle|cousin|[mp]aternal)s?\b"
    r"|:\s*+(?:(?:yes|no|y|n|none|denies|denied)\W*$|[☐☑☒])",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Section:
    """`text[start:end]` is the section's body, without its heading or the space around it."""

    name: str
    start: int
    end: int
    is_indication: bool = False


def _key(heading: str) -> str:
    return "".join(heading.casefold().replace("(s)", "").split()).strip(":：")


_INDICATION_KEYS = frozenset(map(_key, INDICATIONS.split(",")))


@lru_cache(maxsize=64)
def _finder(extra_headings: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    spelled = {heading.strip(): name for name, headings in HEADINGS.items() for heading in headings.split(",")}
    usual = {_key(heading): name for heading, name in spelled.items()}
    own = [heading.strip().rstrip(":：").strip() for heading in extra_headings if _key(heading)]
    spelled |= {heading: heading for heading in own if _key(heading) != _key(usual.get(_key(heading), ""))}
    longest_first = sorted(spelled, key=len, reverse=True)
    one = "(?:{})(?:\\(s\\))?".format("|".join(r"[ \t]*+".join(map(re.escape, h.split())) for h in longest_first))
    initials = re.escape("".join({heading[0] for heading in spelled}))
    pattern = rf"(?<!\w)(?=[{initials}])({one})(?:{_JOINER}({one}))?(?!\w){_ENDING}"
    return re.compile(pattern, re.IGNORECASE), {_key(heading): name for heading, name in spelled.items()}


def _heading_start(text: str, found: re.Match[str]) -> int | None:
    """Where the heading begins, or None if these words are only part of a sentence."""
    ending = found[3] or ""
    before = text[max(0, found.start() - _LONGEST_DECORATION) : found.start()]
    lead = re.split("[\r\n\f]", before)[-1]
    has_colon = ending[:1] in (":", "：")
    # A wrapped sentence can leave “findings.” alone on its last line.
    if _DECORATION.fullmatch(lead) and (ending != "." or found[1].isupper()):
        return found.start() - len(lead)
    follows_sentence = lead.rstrip(" \t,*").endswith((".", ";", ":", "!", "?")) or lead.endswith(("  ", "\t"))
    stands_out = found[1].isupper() and not lead.rstrip()[-1:].isupper()
    return found.start() if has_colon and (follows_sentence or stands_out) else None


def _end_at_other_heading(text: str, own: re.Match[str], start: int, end: int) -> int:
    """Where the first heading of any name begins, judged by its capitals and its place on the line."""
    is_inline = "\n" not in text[own.end() : start]
    for found in _OTHER_HEADING.finditer(text, start, end):
        words = found["words"].split()
        is_capitals = found["words"].isupper() and max(map(len, words)) > 4  # not an abbreviation, such as COPD
        is_title = len(words) > 1 and found["words"].istitle()
        if not found["colon"]:
            is_heading = bool(found["line"]) and is_capitals
        elif found["line"]:
            is_like_own = is_inline or (len(words) > 1 and not own[1].isupper())
            is_heading = is_capitals or is_title or is_like_own or not found["rest"]
        else:
            is_heading = is_capitals or is_title
        if is_heading and not _ENTRY.search(found[0] + (found["rest"] or "")):
            return found.start()
    return end


def find_sections(text: str, extra_headings: Iterable[str] = ()) -> list[Section]:
    """Sections in the order of the text. Most end at the next known heading, so `LUNGS:` stays within Findings."""
    extra = tuple(extra_headings)
    return _find_sections(text, extra) if extra else list(_usual_sections(text))


@cached_by_text
def _usual_sections(text: str) -> list[Section]:
    return _find_sections(text, ())


def _find_sections(text: str, extra_headings: tuple[str, ...]) -> list[Section]:
    pattern, names = _finder(extra_headings)
    headings = [
        (start, found) for found in pattern.finditer(text) if (start := _heading_start(text, found)) is not None
    ]
    sections = []
    for place, (_, found) in enumerate(headings, 1):
        body = text[found.end() : headings[place][0] if place < len(headings) else len(text)]
        start = found.end() + len(body) - len(body.lstrip())
        end = start + len(body.strip())
        for name in dict.fromkeys(names.get(_key(heading), heading) for heading in found.group(1, 2) if heading):
            cut = _end_at_other_heading(text, found, start, end) if name in _WITHOUT_SUBHEADINGS else end
            length = len(text[start:cut].rstrip())
            sections.append(Section(name, start, start + length, _key(found[1]) in _INDICATION_KEYS))
    return sections


def section_span(text: str, name: str, extra_headings: Iterable[str] = ()) -> tuple[int, int]:
    """The whole text if the section is missing or empty. If it repeats, from the first to the end of the last."""
    extra = tuple(extra_headings)
    if _key(name) not in _finder(extra)[1]:
        extra = (*extra, name)
    wanted = _finder(extra)[1].get(_key(name))
    found = [
        section for section in find_sections(text, extra) if section.name == wanted and section.end > section.start
    ]
    return (found[0].start, found[-1].end) if found else (0, len(text))
