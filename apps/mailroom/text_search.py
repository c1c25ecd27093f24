"""Searches filed faxes and set-aside pages. It scans their text, since the index has only current documents."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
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
from chartsift.text.folding import accent_pattern, fold
from chartsift.text.ocr_confusions import lookalikes
from chartsift.web.paging import parse_int

MAX_QUERY_LENGTH, MAX_WORDS, MAX_PAGES = 200, 8, 20
CONTEXT = 70  # characters on either side of what was found
_LINE_BREAK = r"(?:-\s*\n\s*)?"
_ENDING = "(?:ies|es|s|y|e)"
_LOOKALIKES = {letter: lookalikes(letter) for letter in ascii_lowercase}


@dataclass(frozen=True)
class FoundPage:
    sheet: Sheet
    before: str
    found: str
    after: str


def filed_faxes(member: Member, typed: str) -> QuerySet[Fax]:
    """Find by fax number, file name, patient, or words on one page, whether filed or set aside."""
    faxes = leases.faxes_of(member).filter(state=Fax.State.FILED)
    if not typed:
        return faxes
    sheets = Sheet.objects.filter(fax__project=member.project_id)
    matches = Q(document__title__icontains=typed) | Q(pk=parse_int(typed.lower().removeprefix("fax").strip(" #")))
    for condition in (_about_patient(member, typed), _text_filter(_typed_words(typed))):
        matches |= Q(pk__in=sheets.filter(condition).values("fax"))
    return faxes.filter(matches)


def set_aside_pages(member: Member, typed: str) -> list[FoundPage]:
    """The newest set-aside pages that contain the words, or that name a matching patient."""
    words = _typed_words(typed)
    return _with_snippets(member, _set_aside(member).filter(_text_filter(words) | _about_patient(member, typed)), words)


def set_aside_pages_for_query(member: Member, query: str) -> list[FoundPage]:
    """The newest set-aside pages that match a query's words. They have no facts, so other conditions are ignored."""
    # Leave out replaced and duplicate pages, whose filed copy is found anyway.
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
    return Q(page__document__patient__in=patients) | Q(named_patient__in=patients)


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
    """Like the index, it ignores accents, plurals and OCR confusions, except in a word with a digit."""
    wildcard = r"\w*(?:-\s*\n\s*\w*)?"
    if is_exact or any(map(str.isdigit, word)):
        return wildcard.join(_LINE_BREAK.join(part) for part in word.split("*"))
    word, spellings = fold(word), partial(accent_pattern, gap=_LINE_BREAK, also=_LOOKALIKES)
    if len(word) <= 3 or not (word.isascii() and word.isalpha()):
        return wildcard.join(map(spellings, word.split("*")))
    # The whole word is matched too, since its ending may be half of one letter, as in Strauß.
    return f"(?:{spellings(word)}|{spellings(re.sub(f'{_ENDING}$', '', word))}(?:{_LINE_BREAK}{_ENDING})?)"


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
