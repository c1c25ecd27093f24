"""The dose, route and frequency in a prescription's directions, its sig."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from chartsift.text.date_finder import WHOLE_DATE
from chartsift.text.ocr_confusions import as_digits
from chartsift.text.quantities import NUMBER_WORDS, plain_decimal
from chartsift.text.tokens import Mention, Span


def _choice(patterns: dict[str, str]) -> tuple[re.Pattern[str], list[str]]:
    """One pattern for all, and the name of each of its groups. A space may be a line break."""
    groups = (f"({source})" for source in patterns.values())
    return re.compile(rf"(?<![^\W\d])(?:{'|'.join(groups)})(?!\w)".replace(" ", r"\s"), re.IGNORECASE), list(patterns)


_ROUTES = _choice(
    {
        "oral": r"p\.?[o0]\.?|(?:b[yv] )?mouth|by month|oral(?:ly)?|per os",
        "intravenous": r"i\.?v\.?(?:p|pb)?|intravenous(?:ly)?",
        "intramuscular": r"i\.?m\.?|intramuscular(?:ly)?|into the muscle",
        "subcutaneous": r"s\.?[cq]\.?|s/c|sub-?(?:q|cut)|subcutaneous(?:ly)?|(?:under|into) the skin",
        "sublingual": r"s\.?l\.?|sublingual(?:ly)?|under (?:the )?tongue",
        "inhaled": r"inh|inhaled?|inhalation|into the lungs|nebs?|nebuli[sz](?:ed|ation)|(?:via|by) nebuli[sz]er",
        "nasal": r"(?:intra)?nasal(?:ly)?|nostrils?|nares?",
        "topical": r"topical(?:ly)?|(?-i:TOP)|to (?:the )?affected areas?",
        "transdermal": r"transdermal(?:ly)?|(?-i:TD)|onto the skin",
        "ophthalmic": r"ophthalmic|ophth|(?:both|each|left|right|affected) eyes?|(?-i:OU|OS)",
        "otic": r"otic|(?:both|each|left|right|affected) ears?",
        "rectal": r"(?-i:PR)|rectal(?:ly)?|per rectum",
        "vaginal": r"(?-i:PV)|vaginal(?:ly)?",
        "feeding_tube": r"(?:via|per|by) (?:peg|ng|[gj]|feeding)(?:[- ]?tube)?",
    }
)
_COUNT = r"\d\d?|one|two|three|four|five|six|eight|twelve"
_A_DAY = r"(?:(?:a|per|each|every) da[yv]|daily|/ ?d(?:ay)?|(?<=[x ])day)"
_TIMES = r"(?: \([a-z\d]+\))? ?(?:times?|x) ?"
_RATES = _choice(
    {
        "five times daily": rf"(?:five|5){_TIMES}{_A_DAY}",
        "six times daily": rf"(?:six|6){_TIMES}{_A_DAY}",
        "twice daily": r"1-0-1|breakfast and (?:dinner|supper)|b\.?i\.?d\.?(?:ac|pc|wm)?|b\.?d\.?|(?:twice[ -]|(?:two"
        rf"|2){_TIMES}){_A_DAY}",
        "three times daily": r"1-1-1|breakfast,? lunch,? and (?:dinner|supper)|t\.?i\.?d\.?(?:ac|pc|wm)?|t\.?d\.?s\.?"
        rf"|(?:thrice |(?:three|3){_TIMES}){_A_DAY}",
        "four times daily": rf"q\.?i\.?d\.?|q\.?d\.?s\.?|(?:four|4){_TIMES}{_A_DAY}",
        "every other day": r"q\.?o\.?d\.?|every other day|(?:on )?alternate days",
        "every 2 weeks": r"every other week|fortnightly",
        "twice weekly": rf"(?:twice |(?:two|2){_TIMES})(?:weekly|(?:a |per |/)week)",
        "three times weekly": rf"tiw|(?:three|3){_TIMES}(?:weekly|(?:a |per |/)week)|m[/-]?w[/-]?f"
        r"|mon(?:day)?[,/] ?wed(?:nesday)?[,/]? ?(?:and )?fri(?:day)?",
        "weekly": r"(?:once[ -])?weekly|(?:once (?:a|per)|every|each) week|q ?w(?:ee)?k(?:ly)?"
        r"|(?:every|on) (?:mon|tues|wednes|thurs|fri|satur|sun)days?",
        "monthly": r"(?:once )?monthly|(?:once (?:a|per)|every) month|q ?month",
        "yearly": r"(?:once )?yearly|annually|once a year",
        "daily": rf"q\.?d\.?|q ?day|q ?daily|o\.?d\.?|(?:once[ -]|(?:one|1){_TIMES}){_A_DAY}|daily|(?:a|per|each"
        r"|every) day",
        "once": r"once(?! (?:a|per|every|the|she|he|her|his)\b)|x ?1(?! ?[dwm])|(?:one|single) dose|one time|stat",
    }
)
_INTERVAL = re.compile(
    rf"(?<![a-z])(?:(?:every|q\.?)\s?(?P<count>{_COUNT})(?:\s?(?:-|to)\s?(?P<upto>{_COUNT}))?(?:\s\([a-z\d]+\))?\s?"
    r"(?P<unit>h|d|w|mo|min)(?:ours?|rs?|ays?|eeks?|ks?|nths?|utes?|s)?|(?P<hourly>\d\d?)[- ]hourly)\b",
    re.IGNORECASE,
)
_UNITS_OF_TIME = {"h": "hours", "d": "days", "w": "weeks", "mo": "months", "min": "minutes"}
_ALONE = r"(?<!this morning)(?= *(?:$|[\t\n,;.)&/+]|and\b))"
_TIMES_OF_DAY = _choice(
    {
        "before meals and at bedtime": r"q?ac ?(?:&|and|/)? ?q?hs|before meals and at bedtime",
        "at bedtime": r"q\.?h\.?s\.?|h\.?s\.?|(?:at |before )?bed ?time|before bed|nightly|(?:at|every|each) night"
        rf"|nocte|(?-i:ON)(?! [A-Z\d])|0-0-1|night{_ALONE}",
        "in the morning": r"q ?a\.?m\.?|(?:every|each|in the|in) (?:morning|am)|mane|(?-i:OM)|(?:with"
        rf"|before|after|ac) breakfast|1-0-0|(?:mornings?|(?<!\d )(?<!\d)am){_ALONE}",
        "in the evening": r"q ?p\.?m\.?|(?:every|each|in the|in) (?:evening|pm)|(?:with|before|after) (?:dinner|supper"
        rf"|(?:the )?evening meal)|(?:evenings?|(?<!\d )(?<!\d)pm){_ALONE}",
        "at noon": rf"at (?:noon|midday|lunch(?:time)?)|with lunch|0-1-0|noon{_ALONE}",
        "with meals": r"with (?:each )?meals?",
        "before meals": r"before (?:each )?meals?|q?a\.?c\.?",
    }
)
_AS_NEEDED = re.compile(r"(?<![a-z])(?:p\.?r\.?n|(?:as|if|when)\s(?:needed|required|necessary))\b", re.IGNORECASE)
_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d{1,7}(?:[.,]\d{1,4})?|\.\d{1,4})"
_DOSE_UNITS = {
    "mg": "mgs?|milligrams?",
    "mcg": "mcg|[uµμ]g|micrograms?",
    "g": "gm?|grams?",
    "mEq": "meq",
    "mmol": "mmol",
    "units": r"units?|u|iu|int(?:ernationa|')?l\.?\sunits?",
    "mL": "ml|cc",
    "%": "%",
}
_UNIT = "|".join(_DOSE_UNITS.values())
_AMOUNT = re.compile(
    rf"(?<![\d.,/#])(?P<number>{_NUMBER}(?:(?:\s?(?:mg"
    rf"|mcg))?(?:\s?[-/–]\s?){_NUMBER}){{0,2}})\s?-?(?P<unit>{_UNIT})(?![a-z])(?P<per>\s?(?:/"
    rf"|per\s)\s?(?:{_NUMBER}\s?)?(?:m?l|dl|act\w*|spray|puff|inh(?:al(?:ation)?)?|dose|kg(?:/(?:min|hr?|day))?|m2|hr?|hour|g|gram"
    r"|day|d)\b)?",
    re.IGNORECASE,
)
_WHOLE = r"\d|one|two|three|four|five|six|seven|eight|nine|ten"
_FRACTION = r"1/[24]|3/4|[¼½¾]"
_PART = rf"{_FRACTION}|(?:(?:a|one)[- ])?(?:half|quarter)|three[- ]quarters?"
# A number directly after the drug's name is its strength, as in "Warfarin 5 1/2 tab".
_AND = rf"[- ]?(?:and|&|\+)[- ]?|(?<=\d)(?<!^\s\d)[- ]?(?={_FRACTION})"
_HOW_MANY = rf"(?:(?:{_WHOLE})(?:{_AND}))?(?:{_PART})(?:\s(?:of\s)?a|\sof)?|\d?\.\d+|\d,5|{_WHOLE}|i{{1,3}}"
_WITH_PART = re.compile(rf"(?:(?P<whole>{_WHOLE})(?:{_AND}))?(?P<part>{_PART})")
_PIECES = re.compile(
    rf"(?<![\w./#])(?P<count>{_HOW_MANY})(?:\s?(?:-|to|or)\s?(?P<upto>{_HOW_MANY}))?(?:\s\(\w+\))?(?:\s?|(?<=1/2|alf)-)"
    r"(?:(?P<solid>tab|cap|pill|softgel|(?-i:[TC]S?)(?=\sPO))(?:let|sule)?|(?P<other>puff|spray|drop|gtt|patch"
    r"|inhalation|packet|sachet))(?:e?s)?\b"
    rf"|(?<=take\s)(?P<bare>{_HOW_MANY})(?=\s(?:\(\d|(?:po|by|daily|twice|once|three|four|every|each|in|at|with|mane"
    rf"|nocte)\b))|(?:\b(?=(?:{_HOW_MANY})\sto\sbe)|(?<=[\t,:;])|(?<=[,:;]\s)"
    rf"|(?<=mg\s))(?![13]/4\sat)(?P<taken>{_HOW_MANY})(?:-(?P<most>\d))?"
    r"(?=\sto\sbe\staken|\x20(?:po|in\sthe|at|every|once|twice|three|four|daily|mane|nocte|bd|tds)\b)",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(
    rf"\s+(?:(?:to|at|xl|er|sr|xr)\s)?(?P<number>{_NUMBER})(?:\s|(?P<last>[,;]\s*$|$))", re.IGNORECASE
)
_END = re.compile(
    r"\b(?:max(?:imum)?|not\s(?:to\s)?exceed|no\smore\sthan|qty|quantity|disp(?:ense)?|refills?|then|followed\sby"
    r"|previously|prior\sdose|(?<!\sit\s)was\s(?=\d)|last\s(?:dose|filled|taken|given)|next\sdose|recheck|check"
    r"|monitor)\b",
    re.IGNORECASE,
)
_OLD_DOSE = re.compile(
    rf"\bfrom\s{_NUMBER}(?:(?!\bto\b)[^;()\t]){{0,30}}|\((?:\w+\s)?(?:from|was)\s[^()]*\)|{WHOLE_DATE}", re.IGNORECASE
)


SIG_START = re.compile(
    r"(?i:sig|take|inject|inhale|apply|instill|place|use|give|chew|spray|insert|dissolve|mix|directions?|instructions?"
    r"|dos(?:e|age)|route|frequency|strength|status|reactions?|severity|reason|indications?|commonly|also|generic|qty"
    r"|quantity|disp\w*|refills?|start(?:ed| date)|stop\w*|discontinued|prescrib\w+|last|next|notes?|comments?|what"
    r"|how|when|date(?= (?:st|disc))|for|max\w*|total)\b|[a-z(\d]"
)
"""How a line starts that goes on about the drug above it."""


_MAY_BE_MISREAD = re.compile(
    r"(?:(?<=\d)|(?<=\d ))(?:(?P<mg>(?:[ir]ng|m[q9]|nig)\b)|(?P<mcg>meg\b)|(?P<mEq>mEg\b))"
    r"|\b(?P<q>g(?=(?:\d\d?h|hs|am|pm|id)\b))"
    r"|(?P<speck>(?<!\d)\.(?=[1-9]\d?0 ?m))|(?<=\b0)\. (?=\d)"
    r"|\b(?P<digits>(?=[OlI]{0,2}\d)[\dOlI.]{2,6}(?= ?(?:mg|mcg|MG|MCG)\b))"
    r"|\b(?:(?P<bid>B[l1]D)|(?P<tid>T[l1]D)|(?P<qid>Q[l1]D)|(?P<iv>[l1]V)|(?P<oral>[Oo]ra[iI1]|0ral))\b|[A-Za-z][A-Za-z1]{2,10}[A-Za-z]"
)
_SIG_WORDS = (
    "daily",
    "twice",
    "mouth",
    "morning",
    "evening",
    "bedtime",
    "nightly",
    "needed",
    "weekly",
    "every",
    "hours",
)
_REAL_WORDS = (
    "month",
    "south",
    "youth",
    "very",
    "ever",
    "hour",
    "yours",
    "dairy",
    "weakly",
    "rightly",
    "tightly",
    "lightly",
    "moaning",
    "mourning",
)
_UNREAD_DOSE = re.compile(r"[^\d.,;]{0,30}\d+(?:\.\d+)? ?[a-z]{1,3}\b")
_UNREAD_SIG = re.compile(
    r"\b(?:[Qq]\w{0,3}|every|each|times|(?![PI]O|ER|XL|SR|EC|DR|IV|HCL|TAB|CAP|MG|MCG)[A-Z]{2,3})\b"
)
_TIMING = re.compile(
    r"(?i)\b(?:once|twice|times|lunch|dinner|supper|every|except|alternat\w+|[qbt]id\w{0,2}|[bt]ds?|q\d\w*|(?:mon|tues"
    r"|wednes|thurs|fri|satur|sun)days?|(?:daily|weekly|nightly|hourly))\b"
)
# A speck before a number looks like a decimal point.
_BARE_POINT = re.compile(r"(?<!\d)\.\d+ ?(?i:mg|mcg|g|units?)\b")
_RESULT_UNIT = re.compile(r"(?i)ml/min|%(?! [a-z])")
_DAILY = re.compile(r"(?i)\b(?:once )?daily\b")
_LONE_NUMBER = re.compile(r"(?<![\w./#:-])(?!1\s)(?:\d{1,3}(?:\.\d+|-\d)?|(?i:two|three|half))(?![\w/:%-])")
_UNREAD_COUNT = re.compile(
    r"(?i)(?<![\w./])(?:1/\d|2/3|[⅓⅔]|thirds?|eleven|twelve|[a-z]+teen)\s(?:of\s)?(?:a\s)?(?:tab|cap|pill)"
)
# Each holds the words of a frequency that it doesn't mean. "Biweekly" has two meanings.
_UNREAD_RATE = re.compile(
    r"(?i)\b(?:\d ?[-–] ?\d ?(?:times|x ?(?:a |per |/ ?)?(?:da|week))|days (?:a|per|each) week|week(?:day|end)s"
    r"|(?:bi|tri|semi|half)[- ]?(?:weekly|monthly|annually|yearly))"
)
_NO_SIG = re.compile(r"(?i)\b\d+[- ]?(?:hr|hours?|days?|weeks?|months?)\b|\(\d+\)|\b(?:qty|quantity)\W*\d+")


class Sig(NamedTuple):
    dose: Mention | None = None
    route: Mention | None = None
    frequency: Mention | None = None
    is_doubtful: bool = False
    """It gives several doses, or a part of it was misread."""


def read_sig(text: str, start: int, end: int, skipped: Iterable[Span] = ()) -> Sig:
    """Limits, quantities dispensed and earlier doses are passed over."""
    own = text[start:end]
    for first, last in skipped:
        if start <= first < end:
            own = own[: first - start] + " " * (min(last, end) - first) + own[last - start :]
    spelled, shifts = _respelled(own)
    written = _OLD_DOSE.sub(lambda found: "_" * len(found[0]), spelled)
    cut = next((one for one in _END.finditer(written) if re.search(r"\d", written[: one.start()])), None)
    directions = written[: cut.start()] if cut else written
    is_taper = bool(cut and cut[0].lower().startswith(("then", "followed")) and _AMOUNT.search(written, cut.end()))
    # A pharmacy's list may give the quantity before the directions.
    if (
        cut
        and not is_taper
        and not _frequency(directions)
        and (later := re.search(r"(?i)\b(?:sig|take)\b", written[cut.end() :]))
    ):
        directions += " " * (cut.end() + later.start() - cut.start()) + written[cut.end() + later.start() :]
    frequency = _frequency(directions)
    dose, has_others = _dose(directions, frequency)
    parts = dose, _first(_ROUTES, directions), frequency

    def offset(at: int) -> int:
        return start + at + sum(shift for end, shift in shifts if end <= at)

    dose, route, frequency = (one and Mention(one.value, offset(one.start), offset(one.end)) for one in parts)
    is_unread = (not dose and _UNREAD_DOSE.match(directions)) or (
        dose and not frequency and _UNREAD_SIG.search(directions)
    )
    has_leftovers = _has_leftovers(directions, *parts[::2])
    has_leftovers |= bool((dose and _BARE_POINT.search(directions)) or _UNREAD_RATE.search(directions))
    return Sig(dose, route, frequency, bool(has_others or is_taper or shifts or is_unread or has_leftovers))


def _has_leftovers(text: str, dose: Mention | None, frequency: Mention | None) -> bool:
    """Whether a word of timing, or a number before the frequency, is part of nothing that was read."""
    patterns = (_AMOUNT, _PIECES, _TIMES_OF_DAY[0], _NO_SIG, *([_DAILY] if frequency else []))
    spans = [found.span() for pattern in patterns for found in pattern.finditer(text)]
    for start, end in (*spans, *((one.start, one.end) for one in (dose, frequency) if one)):
        text = text[:start] + "_" * (end - start) + text[end:]
    return bool(
        ((dose or frequency) and _TIMING.search(text))
        or _LONE_NUMBER.search(text, 0, frequency.start if frequency else 6)
        or _UNREAD_COUNT.search(text)
    )


def _respelled(text: str) -> tuple[str, list[tuple[int, int]]]:
    """With what OCR misread put right. Also where each such word ends, and by how much it was longer before."""
    shifts: list[tuple[int, int]] = []

    def respelled(found: re.Match[str]) -> str:
        word = "." if found[0] == ". " else found.lastgroup or _sig_word(found[0].lower()) or found[0]
        word = as_digits(found[0]) if word == "digits" else " " if word == "speck" else word
        if word != found[0]:
            shifts.append((found.start() - sum(shift for _, shift in shifts) + len(word), len(found[0]) - len(word)))
        return word

    return _MAY_BE_MISREAD.sub(respelled, text), shifts


@lru_cache(4096)
def _sig_word(word: str) -> str:
    near = [one for one in _SIG_WORDS if Levenshtein.distance(word, one, score_cutoff=1) == 1]
    return near[0] if len(near) == 1 and word not in _REAL_WORDS and word.removesuffix("s") not in _SIG_WORDS else ""


def starts_with_amount(text: str, start: int) -> bool:
    found = _AMOUNT.match(_respelled(text[start : start + 30])[0])
    return bool(found and not is_concentration(found) and not _RESULT_UNIT.match(found.string, found.start("unit")))


def is_concentration(amount: re.Match[str]) -> bool:
    return bool(amount["per"] and re.search(r"(?i)/\s?d?l$", amount["per"]))


def _first(choice: tuple[re.Pattern[str], list[str]], text: str) -> Mention | None:
    pattern, names = choice
    found = pattern.search(text)
    return found and Mention(names[(found.lastindex or 0) - 1], *found.span())


def _frequency(text: str) -> Mention | None:
    rate = _first(_RATES, text)
    if (found := _INTERVAL.search(text)) and (not rate or found.start() <= rate.end + 1):
        counts = [str(_count(one)) for one in (found["count"] or found["hourly"], found["upto"]) if one]
        words = f"every {'-'.join(counts)} {_UNITS_OF_TIME[(found['unit'] or 'h').lower()]}"
        rate = Mention(words, *found.span())
    time, needed = _first(_TIMES_OF_DAY, text), _AS_NEEDED.search(text)
    other = _first(_TIMES_OF_DAY, text[time.end :]) if time and not rate else None
    if time and other and other.value != time.value and "meals" not in time.value + other.value:
        rate, time = Mention("twice daily", time.start, time.end + other.end), None
    if time and rate and rate.value not in ("daily", "weekly", "every other day") and "meals" not in time.value:
        time = None
    parts = [one for one in (rate, time, needed and Mention("as needed", *needed.span())) if one]
    if not parts:
        return None
    words = " ".join(one.value for one in parts)
    return Mention(words, min(one.start for one in parts), max(one.end for one in parts))


def _count(written: str) -> Decimal:
    written = written.lower()
    if found := _WITH_PART.match(written):
        quarters = 2 if re.search("half|1/2|½", found["part"]) else 3 if re.match("three|3|¾", found["part"]) else 1
        return _count(found["whole"] or "0") + Decimal(quarters) / 4
    if not written.strip("i"):
        return Decimal(len(written))
    return Decimal(NUMBER_WORDS.get(written, written.replace(",", ".")))


def _counts(pieces: re.Match[str]) -> list[Decimal]:
    """One count, or both ends of a range."""
    return [_count(one) for one in pieces.group("count", "bare", "taken", "upto", "most") if one]


def _dose(text: str, frequency: Mention | None) -> tuple[Mention | None, bool]:
    """The amount taken at one time: two tablets of 500 mg are 1000 mg. Also whether other amounts follow."""
    found = [one for one in _AMOUNT.finditer(text) if not is_concentration(one)]
    amounts = [
        one
        for one in found
        if one["unit"] != "%" and not re.search(r"(?i)ml|act|spray|puff|inh|dose|\bg", one["per"] or "")
    ]
    early = [one for one in amounts if not frequency or one.start() < frequency.start]
    # In "25 mcg (1000 units)", the second only restates the first.
    stated = [
        one for one in early if text[one.start() - 1 : one.start()] != "(" or _PIECES.search(text, 0, one.start())
    ]
    stated = [one for one in stated if one["unit"].lower() != "ml"] or (stated and early)
    amount = stated[-1] if stated else amounts[0] if amounts else None
    has_others = bool(
        amount
        and any(
            _amount(one) != _amount(amount) and one["unit"] == amount["unit"] for one in amounts if one not in early
        )
    )
    # A count in a cell after the frequency's is the quantity dispensed.
    last = (text + "\t").index("\t", frequency.end if frequency else len(text))
    pieces = _PIECES.search(text, 0, last)
    if pieces:
        has_others |= len({_counts(one)[0] for one in _PIECES.finditer(text, 0, last)}) > 1
        counts = _counts(pieces)
        # "1000 mg = 2 tablets" and "1000 mg (2 tablets)" state the total first.
        is_restated = amount and text[amount.end() : pieces.start()].strip() in ("=", "(")
        is_total = amount and ((amount.start() > pieces.start() and len(amounts) > 1) or is_restated)
        form = (pieces["other"] or "").lower().replace("gtt", "drop")
        is_single = amount and re.fullmatch(_NUMBER, amount["number"])
        if amount and not is_total and counts != [1] and not form:
            span = min(amount.start(), pieces.start()), max(amount.end(), pieces.end())
            number, _, unit = _amount(amount).partition(" ")
            if not is_single:
                return Mention(f"{'-'.join(map(plain_decimal, counts))} x {number} {unit}", *span), has_others
            totals = "-".join(plain_decimal(one * Decimal(number)) for one in counts)
            return Mention(f"{totals} {unit}", *span), has_others
        if not amount or (form in ("puff", "spray", "drop", "inhalation") and not is_total):
            form = form or ("capsule" if (pieces["solid"] or "").lower() == "cap" else "tablet")
            plural = ("es" if form == "patch" else "s") * (counts[-1] > 1)
            return Mention(f"{'-'.join(map(plain_decimal, counts))} {form}{plural}", *pieces.span()), False
    if amount := amount or next(iter(found), None):
        return Mention(_amount(amount), *amount.span()), has_others
    bare = _BARE_NUMBER.match(text)
    if not bare:
        return None, False
    ends_item = bare["last"] is not None and "\n" not in bare[0]
    between = text[bare.end() : frequency.start] if frequency and frequency.start >= bare.end() else None
    precedes_frequency = between is not None and not _ROUTES[0].sub("", between).strip()
    return Mention(bare["number"], *bare.span("number")) if ends_item or precedes_frequency else None, False


def _amount(found: re.Match[str]) -> str:
    unit = next(name for name, pattern in _DOSE_UNITS.items() if re.fullmatch(pattern, found["unit"], re.IGNORECASE))
    if unit == "mL" and (strength := re.fullmatch(r"(?i)([\d./-]+) ?(mg|mcg) ?/ ?([\d.]+)", found["number"])):
        return f"{strength[1]} {strength[2].lower()}/{strength[3]} mL"
    number = re.sub(r"(?<=[1-9]),(?=\d{3}\b)|(?<=\d0),(?=\d{3}\b)|\s|mg|mcg", "", found["number"].lower())
    number = re.sub(r"(?<!\d)\.", "0.", number.replace(",", ".").replace("–", "-"))
    per = re.sub(r"^\s?(?:/|per\s)\s?", "/", found["per"] or "").lower().replace("ml", "mL")
    return f"{number}{' ' * (unit != '%')}{unit}{per}"
