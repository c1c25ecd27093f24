"""Compares the lab results and medications that are read from a record with those that it truly states."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from chartsift.ml.lab_results import results_of
from chartsift.ml.protocol import Item
from chartsift.ocr.pages import ReadPage, is_doubtful
from chartsift.text.labs.units import usual_spelling
from chartsift.text.labs.vocabulary import shipped_vocabulary
from chartsift.text.medications.names import known_drugs
from chartsift.text.medications.reader import find_medications
from chartsift.text.quantities import NUMBER_WORDS

PAGE_BREAK = "\n\f\n"
RESULT = ("test", "value", "unit", "range", "flag", "specimen", "date")
MEDICATION = ("drug", "dose", "route", "frequency", "status")
SAME_WORDS = {
    "≤|<or=": "<=",
    "≥|>or=": ">=",
    r"[–—−]|(?<=\d)to(?=\d)": "-",
    r"(?<=\d),(?=\d{3}\b)": "",
    r"(?<=\d),(?=\d)": ".",
    r"iu$|internationalunits?": "unit",
    r"(?<=[a-z]{3})s$": "",
}
ROUTES = {
    "mouth": "oral",
    "inh": "inhaled",
    "neb": "inhaled",
    "nas": "nasal",
    "eye": "ophthalmic",
    "skin": "subcutaneous",
}
FREQUENCY_PARTS = {
    "needed": r"needed|required",
    "night": r"bedtime|night",
    "morning": r"morning|breakfast",
    "evening": r"evening|dinner|supper",
    "week": "week",
    "month": "month",
    "alternate": "other day|alternate",
}

Row = dict[str, Any]


def plain(written: str | None) -> str:
    text = "".join((written or "").lower().split())
    for pattern, same in SAME_WORDS.items():
        text = re.sub(pattern, same, text)
    return re.sub(r"\d*\.\d+", lambda found: f"{Decimal(found[0]).normalize():f}", text)


def frequency_key(written: str | None) -> object:
    """Once a day goes without saying beside a time of day, and meals count only if nothing else is said."""
    text = (written or "").lower().replace("twice", "2 times")
    text = re.sub(r"[a-z]+", lambda word: str(NUMBER_WORDS.get(word[0], word[0])), text)
    parts = {name for name, pattern in FREQUENCY_PARTS.items() if re.search(pattern, text)}
    parts |= {*re.findall(r"[2-9]\d*|1\d+", text), *re.findall("hour|minute", text)}
    if not parts - {"needed"}:
        parts |= {"daily"} if re.search("da(?:y|ily)", text) else set(re.findall("meal|once", text))
    return frozenset(parts)


def lab_names(row: Row) -> set[str]:
    named = shipped_vocabulary().labelled(row["test"])
    if "printed" not in row or named:
        return {plain(named.test.name if named else row["test"].removesuffix(", urine"))}
    named = shipped_vocabulary().labelled(row["printed"], row["specimen"])
    return {plain(row["test"]), plain(row["printed"]), *([plain(named.test.name)] if named else [])}


def drug_names(row: Row) -> set[str]:
    for name in (row["drug"], row.get("printed", "")):
        found = known_drugs(name, None)
        if len(found) == 1 and found[0].name.end - found[0].name.start == len(name):
            return {plain(found[0].name.value)}
    return {plain(row["drug"]), plain(row.get("printed"))} - {""}


def differences(truth: Row, found: Row) -> list[str]:
    def key(row: Row, part: str) -> object:
        value = row[part] or ""
        match part:
            case "unit":
                return plain(usual_spelling(value))
            case "flag":
                return value.partition("_")[0]
            case "route":
                return next((route for word, route in ROUTES.items() if word in value), value)[:7]
            case "frequency":
                return frequency_key(value)
            case "dose":
                return plain(value).replace("/", "-")
        return plain(value)

    name, *parts = RESULT if "test" in truth else MEDICATION
    names = lab_names if name == "test" else drug_names
    return [name] * names(truth).isdisjoint(names(found)) + [p for p in parts if key(truth, p) != key(found, p)]


def extracted(pages: Sequence[ReadPage]) -> dict[str, list[Row]]:
    """What the workers suggest for a document with these pages."""
    text, boxes, doubts = "", [], []
    for page in pages:
        at = len(text)
        boxes += [(w.start + at, w.end + at, page.number, w.left, w.top, w.right, w.bottom) for w in page.words]
        doubts += [(start + at, end + at) for start, end in page.doubtful]
        text += page.text + PAGE_BREAK

    def row(names: Sequence[str], parts: Sequence[Any], has_own_doubt: bool) -> Row:
        is_marked = has_own_doubt or any(is_doubtful(doubts, *part[1:]) for part in parts if part)
        return {name: part and part.value for name, part in zip(names, parts, strict=True)} | {"doubt": is_marked}

    item = Item("", text, boxes=(lambda: boxes) if boxes else None)
    return {
        "results": [
            row(RESULT, (r.test, r.value or r.text, r.unit, r.range, r.flag, r.specimen, r.date), r.is_doubtful)
            for r in results_of(item, shipped_vocabulary(), None)
        ],
        "medications": [
            row(MEDICATION, (m.drug, m.dose, m.route, m.frequency, m.status), m.is_doubtful)
            for m in find_medications(text)
        ],
    }


def compared(truth: Sequence[Row], found: Sequence[Row]) -> Iterator[tuple[Row | None, Row | None, list[str]]]:
    """Pairs of a true row and a found one with the parts that differ, the most alike first, and then the rest."""
    pairs = [(differences(one, other), a, b) for a, one in enumerate(truth) for b, other in enumerate(found)]
    true_left, found_left = set(range(len(truth))), set(range(len(found)))
    for parts, a, b in sorted(pairs, key=lambda pair: len(pair[0]) + len({"test", "drug", "value"} & {*pair[0]})):
        if a in true_left and b in found_left and len(parts) <= 3 and not {"test", "value"} <= {*parts}:
            true_left.remove(a)
            found_left.remove(b)
            yield truth[a], found[b], parts
    yield from ((truth[a], None, ["missed"]) for a in sorted(true_left))
    yield from ((None, found[b], ["extra"]) for b in sorted(found_left))
