"""Finds filed faxes, and pages that were set aside. The search index has only current documents, so this reads text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_lowercase

from django.db.models import Q, QuerySet

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.patients import find_patients
from chartsift.apps.mailroom import leases
from chartsift.apps.mailroom.models import Fax, SetAsideReason, Sheet
from chartsift.apps.search.query.parser import parse
from chartsift.apps.search.query.syntax import And, Braces, Node, Not, Or, QueryError, TextTerm, leaves
from chartsift.text.folding import fold
from chartsift.web.paging import parse_int

MAX_QUERY_LENGTH, MAX_WORDS, MAX_PAGES = 200, 8, 20
CONTEXT = 70  # characters on either side of what was found
_LINE_BREAK = r"(?:-\s*\n\s*)?"
_MISREAD_AS = {"i": "l1", "l": "i1", "o": "0", "s": "5"}
_PLAIN = {letter: fold(letter) for letter in map(chr, range(0xC0, 0x180)) if len(fold(letter)) == 1}
_SPELLINGS = {
    plain: f"[{plain}{_MISREAD_AS.get(plain, '')}{''.join(letter for letter in _PLAIN if _PLAIN[letter] == plain)}]"
    for plain in ascii_lowercase
}


@dataclass(frozen=True)
class FoundPage:
    sheet: Sheet
    before: str
    found: str
    after: str


def filed_faxes(member: Member, typed: str) -> QuerySet[Fax]:
    """By number, file name, patient, or words that stand on one page, whether it is filed or set aside."""
    faxes = leases.faxes_of(member).filter(state=Fax.State.FILED)
    if not typed:
        return faxes
    sheets = Sheet.objects.filter(fax__project=member.project_id)
    matches = Q(document__title__icontains=typed) | Q(pk=parse_int(typed.lower().removeprefix("fax").strip(" #")))
    for condition in (_about_patient(member, typed), _text_filter(_typed_words(typed))):
        matches |= Q(pk__in=sheets.filter(condition).values("fax"))
    return faxes.filter(matches)


def set_aside_pages(member: Member, typed: str) -> list[FoundPage]:
    """The newest that have the words, or that name a patient whom the words find."""
    words = _typed_words(typed)
    return _with_snippets(member, _set_aside(member).filter(_text_filter(words) | _about_patient(member, typed)), words)


def set_aside_pages_for_query(member: Member, query: str) -> list[FoundPage]:
    """The newest whose text fits the words of a query. They have no facts, so its other conditions are ignored."""
    # A page that was replaced or sent twice would be found beside every copy of it that is on file.
    has_copy = Q(aside=SetAsideReason.REPLACED) | Q(aside=SetAsideReason.REPEAT, is_same=True, match__aside="")
    pages = _set_aside(member).exclude(has_copy)
    with suppress(QueryError):
        tree = parse(query)
        if wanted := [leaf for leaf, is_wanted in leaves(tree) if is_wanted and isinstance(leaf, TextTerm)]:
            return _with_snippets(member, pages.filter(_text_filter(tree), _text_filter(Or(tuple(wanted)))), tree)
    return []


def _set_aside(member: Member) -> QuerySet[Sheet]:
    member.require(Right.BROWSE, Right.FILE)
    return Sheet.objects.filter(fax__project=member.project_id).exclude(aside="")


def _about_patient(member: Member, typed: str) -> Q:
    patients = find_patients(member, typed).values("pk")
    return Q(page__document__patient__in=patients) | Q(names__in=patients)


def _typed_words(typed: str) -> Node:
    return And(tuple(TextTerm(f"{word}*") for word in typed.replace('"', " ").split()[:MAX_WORDS] or [typed]))


def _text_filter(node: Node) -> Q:
    match node:
        case TextTerm():
            return Q(page__reading__text__iregex=_pattern(node))
        case And(parts):
            return Q(*filter(None, map(_text_filter, parts)))
        case Or(parts):
            return Q(*filter(None, map(_text_filter, parts)), _connector=Q.OR)
        case Not(part):
            return ~_text_filter(part)
        case Braces(part):
            return _text_filter(part)
    return Q()


def _pattern(sought: TextTerm) -> str:
    """For both PostgreSQL and Python. A word may be hyphenated across lines, and `*` stands for more letters."""
    typed = re.findall(r"[\w*]+", re.sub(r"\*+", "*", sought.text[:MAX_QUERY_LENGTH]))
    words = [_word_pattern(word, is_exact=sought.mode == "exact") for word in typed if word != "*"]
    return r"(?<!\w)" + r"\W+".join(words) + r"(?!\w)" if words else re.escape(sought.text.strip("*") or sought.text)


def _word_pattern(word: str, *, is_exact: bool) -> str:
    """Like the index, it forgives accents, plurals and OCR's look-alikes, except in a word with a digit."""
    spellings, ending = {"*": r"\w*"}, ""
    if not is_exact and not any(map(str.isdigit, word)):
        word, spellings = "".join(_PLAIN.get(letter, letter) for letter in word.lower()), spellings | _SPELLINGS
        if len(word) > 3 and word.isascii() and word.isalpha():
            word, ending = re.sub("(?:ies|es|s|y|e)$", "", word), f"(?:{_LINE_BREAK}(?:ies|es|s|y|e))?"
    return _LINE_BREAK.join(spellings.get(letter, letter) for letter in word) + ending


def _with_snippets(member: Member, sheets: QuerySet[Sheet], tree: Node) -> list[FoundPage]:
    newest = sheets.select_related("fax", "page__reading").defer("features", "fax__draft", "page__reading__words")
    found = list(newest.order_by("-pk")[:MAX_PAGES])
    audit.record_shown(member, "faxes.listed", documents=[sheet.page.document_id for sheet in found])
    patterns = [_pattern(leaf) for leaf, is_wanted in leaves(tree) if is_wanted and isinstance(leaf, TextTerm)]
    return [_with_snippet(sheet, patterns) for sheet in found]


def _with_snippet(sheet: Sheet, patterns: Sequence[str]) -> FoundPage:
    text = sheet.page.reading.text if sheet.page.reading else ""
    hit = re.search("|".join(patterns), text, re.IGNORECASE)
    start, end = hit.span() if hit else (0, 0)
    return FoundPage(sheet, text[max(0, start - CONTEXT) : start], text[start:end], text[end : end + CONTEXT])
