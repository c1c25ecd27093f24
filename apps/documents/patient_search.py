"""Patient lookup by typed text, and detection of likely duplicates.

Typed words become regular expressions that accept any accents, so the database needs no extension.
"""

import re
from datetime import date
from itertools import product, starmap

from django.db.models import BooleanField, Case, F, Func, Q, QuerySet, Value, When, lookups
from django.db.models.functions import Collate, Length, Lower
from rapidfuzz.distance import OSA

from chartsift.apps.documents.models import Patient
from chartsift.text.date_finder import possible_past_dates
from chartsift.text.dates import EARLIEST_YEAR
from chartsift.text.folding import accent_pattern, folded_spellings
from chartsift.text.names import is_initial, name_words, words_similar
from chartsift.text.tokens import folded_words

MAX_WORDS = 8
MAX_DATE_WORDS = 4  # as in "4th of March 1950"
MAX_DUPLICATES = 5
MAX_COMPARED = 500

_WITHIN_WORD, _BETWEEN_WORDS = "['’‘`´ʼʻ.-]*", "['’‘`´ʼʻ. -]*"
_NUMBER_LABEL = re.compile(r"(?i)(?<!\S)(?:mrn[\s.:#-]*|(?:mr|pid|id|no|number)\s*[\s.:#]\s*|#\s*)(?=\S*\d)")


def matching(typed: str) -> Q:
    """Each word is a part of the name, a record number, or the year or date of birth."""
    words, tests = _NUMBER_LABEL.sub("mrn:", typed).replace(",", " ").split()[:MAX_WORDS], []
    while words:
        lengths = range(min(MAX_DATE_WORDS, len(words)), 1, -1)
        length = next((n for n in lengths if possible_past_dates(" ".join(words[:n]))), 1)
        phrase, words = " ".join(words[:length]), words[length:]
        if folded_words(phrase):
            tests.append(_matching_word(phrase) if length == 1 else Q(birth_date__in=possible_past_dates(phrase)))
    as_number = _starts_number(typed)
    if re.search(r"\d", typed) and len(typed.split()) > 1:
        as_number |= same_number(typed)
    return as_number | Q(*tests) if tests else as_number


def same_number(typed: str) -> Q:
    """The whole record number, ignoring leading zeros, case, punctuation and a label such as "MRN".

    The number's own prefix may be left out.
    """
    prefix, rest = re.findall(r"(?s)^(\D*)0*(.*)", "".join(folded_words(typed)))[0]
    if not rest:
        return Q(record_number__iexact=typed)
    start = "[^[:alnum:]]*".join(["^", *prefix]) if prefix else "^[^0-9]*"
    found = _fits("record_number", rest, start + "(?:0|[^[:alnum:]])*" + "[^[:alnum:]]*".join(rest) + "$")
    return found | same_number(typed[label.end() :]) if (label := _NUMBER_LABEL.match(typed)) else found


def likely_duplicates(patients: QuerySet[Patient], new: Patient) -> list[Patient]:
    """The same number written another way, a similar name born that day, or the same name and a similar birth date."""
    found = list(patients.filter(same_number(new.record_number))[:MAX_DUPLICATES])
    words, birth_date = _name_words(new.name), new.birth_date
    if words and birth_date:
        born_then = patients.filter(birth_date=birth_date)[:MAX_COMPARED]
        found += [other for other in born_then if any(starmap(words_similar, product(words, _name_words(other.name))))]
    if words:
        # A middle name may be missing on either side.
        namesakes = patients.filter(_in_name(words[0]), _in_name(words[-1]))
        found += [
            other
            for other in namesakes.order_by("-pk")[:MAX_COMPARED]
            if {words[0], words[-1]} <= set(_name_words(other.name)) and _may_be_same_day(birth_date, other.birth_date)
        ]
    return list(dict.fromkeys(found))[:MAX_DUPLICATES]


def _matching_word(word: str) -> Q:
    if not re.search(r"\d", word):
        return _in_name(word)
    test = _starts_number(word) | same_number(word) | _fits("name", word, re.escape(word))
    if re.fullmatch(r"[12]\d{3}", word) and int(word) >= EARLIEST_YEAR:
        return test | Q(birth_date__year=int(word))
    return test | Q(birth_date__in=possible_past_dates(word))


def _starts_number(typed: str) -> Q:
    return _fits("record_number", typed, f"^{re.escape(typed)}")


def _in_name(word: str) -> Q:
    """Inside one word of the name, or from the start of one into the next, as `deleon` is in De León."""
    found = Q()
    for letters in ("".join(folded_words(spelling)) for spelling in sorted(folded_spellings(word))):
        inside, across = (accent_pattern(letters, gap=gap) for gap in (_WITHIN_WORD, _BETWEEN_WORDS))
        found |= _fits("name", letters, f"{inside}|(?:^|[ ,^]){across}")
    return found


def _fits(column: str, text: str, pattern: str) -> Q:
    """Test the pattern only on values that have the text's digits in order, or else its letters, for speed."""
    if digits := re.findall("[0-9]", text):
        may_fit = _has_in_order(F(column), digits)
    else:
        is_not_ascii = lookups.LessThan(Length(column), Length(column, function="octet_length"))
        may_fit = _has_in_order(Lower(Collate(column, "C")), re.findall("[a-z]", text.lower())) | Q(is_not_ascii)
    # CASE fixes the order, since PostgreSQL takes a regular expression to be the cheaper test.
    return Q(Case(When(may_fit, then=lookups.IRegex(F(column), pattern)), default=False))


def _has_in_order(value: F | Func, characters: list[str]) -> Q:
    wanted = Value("%".join(["", *characters, ""]))
    return Q(Func(value, wanted, arg_joiner=" LIKE ", function="", output_field=BooleanField()))


def _name_words(name: str) -> list[str]:
    return [word for word in name_words(name) if not is_initial(word)]


def _may_be_same_day(one: date | None, other: date | None) -> bool:
    """One is unknown, has one typing error in its digits, or has the day and the month swapped."""
    if not one or not other:
        return True
    is_swapped = (one.year, one.month, one.day) == (other.year, other.day, other.month)
    return is_swapped or OSA.distance(one.isoformat(), other.isoformat()) <= 1
