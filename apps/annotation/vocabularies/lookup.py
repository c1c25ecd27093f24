"""Looks up and autocompletes vocabulary terms."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from django.db.models import Exists, OuterRef

from chartsift.apps.annotation.answer_values import MAX_KEY_LENGTH
from chartsift.apps.annotation.models import Question, Term, TermName
from chartsift.errors import UserError
from chartsift.text.field_values import comparison_key

DEFAULT_COMPLETIONS = 12
MIN_SUBSTRING_LENGTH = 3


def term_key(text: str) -> str:
    return comparison_key(text)[:MAX_KEY_LENGTH]


def terms_by_key(vocabulary_id: int, keys: Iterable[str]) -> dict[str, list[Term]]:
    """The terms that each key names. A term's own name or code outranks another's synonym."""
    found: dict[str, list[Term]] = defaultdict(list)
    for name in TermName.objects.filter(vocabulary=vocabulary_id, key__in=list(keys)).select_related("term"):
        found[name.key].append(name.term)
    return {key: [t for t in ts if key in (term_key(t.name), term_key(t.code))] or ts for key, ts in found.items()}


def find_term(question: Question, text: str) -> Term | None:
    """The term with this code, name or synonym. Anything else is a new term, and stays as it was typed."""
    if not question.vocabulary_id:
        return None
    terms = terms_by_key(question.vocabulary_id, [term_key(text)]).get(term_key(text), [])
    terms = [term for term in terms if term.code == text] or terms
    if len(terms) > 1:
        listed = "; ".join(f"{term.name} ({term.code})" for term in terms[:5])
        raise UserError(f"“{text}” names several terms. Choose one by its code: {listed}.")
    return terms[0] if terms else None


def completions(
    vocabulary_id: int, typed: str, *, limit: int = DEFAULT_COMPLETIONS, withheld: bool = False
) -> list[Term]:
    """Terms that the team has used come first, then prefix matches, then substring matches."""
    key, terms = term_key(typed) if typed.strip() else "", Term.objects.filter(vocabulary=vocabulary_id)
    terms = terms if withheld else terms.exclude(Term.WITHHELD)
    names = TermName.objects.filter(vocabulary=vocabulary_id)
    matches = Exists(TermName.objects.filter(term=OuterRef("pk"), key__contains=key))
    found = {term.pk: term for term in terms.filter(matches, accepted__gt=0).order_by("-accepted")[:limit]}
    searches = [names.filter(key__startswith=key).order_by("key")]
    if len(key) >= MIN_SUBSTRING_LENGTH:
        searches.append(names.filter(key__contains=key))
    for search in searches:
        # A term may have many names, so it can take several reads to fill the list.
        for start in count(0, 4 * limit):
            ids = list(search.values_list("term", flat=True)[start : start + 4 * limit]) if len(found) < limit else []
            by_id = terms.in_bulk(ids)
            found |= {pk: by_id[pk] for pk in ids if pk in by_id}
            if len(ids) < 4 * limit:
                break
    return list(found.values())[:limit]
