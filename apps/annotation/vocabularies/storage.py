"""Bulk storage of terms, and cached reads for the learners."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from django.db import transaction

from chartsift.apps.annotation.models import Question, Term, TermName, Vocabulary
from chartsift.apps.annotation.vocabularies.lookup import term_key
from chartsift.apps.documents.bulk_writes import copy_rows, new_ids
from chartsift.errors import UserError
from chartsift.text.labs.vocabulary import lab_tests
from chartsift.text.medications.vocabulary import drugs
from chartsift.text.term_matcher import VocabularyEntry
from chartsift.text.term_matcher import VocabularyEntry as PlainTerm

CHUNK_SIZE = 5000
MAX_CODE_LENGTH = 600
COLUMNS = ["id", "vocabulary_id", "code", "name", "synonyms", "parents", "is_learned", "is_blocked"]


@transaction.atomic
def store_terms(vocabulary_id: int, terms: Sequence[PlainTerm], *, is_learned: bool = False) -> None:
    """Add terms. Each replaces a term with the same code, and any learned term with one of its names."""
    Vocabulary.objects.select_for_update(no_key=True).get(pk=vocabulary_id)
    if long := next((term for term in terms if len(term.code) > MAX_CODE_LENGTH), None):
        raise UserError(f"“{long.code[:60]}…” needs a code of at most {MAX_CODE_LENGTH} characters.")
    stored = Term.objects.filter(vocabulary=vocabulary_id)
    learned = {term_key(name): pk for pk, name in stored.filter(is_learned=True).values_list("pk", "name")}
    blocked = set(stored.filter(is_blocked=True).values_list("code", flat=True))
    for start in range(0, len(terms), CHUNK_SIZE):
        part = terms[start : start + CHUNK_SIZE]
        ids = new_ids(Term, len(part))
        keys = [{term_key(name) for name in (term.code, term.name, *term.synonyms)} for term in part]
        replaced = [*stored.filter(code__in=[term.code for term in part]).values_list("pk", flat=True)]
        replaced += [learned.pop(key) for spellings in keys for key in spellings if key in learned]
        Term.objects.filter(pk__in=replaced).only("pk").delete()
        rows = [
            (pk, vocabulary_id, t.code, t.name, list(t.synonyms), list(t.parents), is_learned, t.code in blocked)
            for pk, t in zip(ids, part, strict=True)
        ]
        copy_rows(Term, COLUMNS, rows)
        names = [(vocabulary_id, pk, key) for pk, spellings in zip(ids, keys, strict=True) for key in spellings]
        copy_rows(TermName, ["vocabulary_id", "term_id", "key"], names)
    if not is_learned:
        mark_changed(vocabulary_id)


def seed_vocabularies(questions: Sequence[Question]) -> None:
    """Give the lab tests and drugs that ship to the templates' questions, if their vocabularies are empty."""
    shipped: dict[str, Callable[[], Sequence[VocabularyEntry]]] = {"lab_test": lab_tests, "med_drug": drugs}
    for question in questions:
        terms = shipped.get(question.key)
        if terms and question.vocabulary_id and not Term.objects.filter(vocabulary=question.vocabulary_id).exists():
            store_terms(question.vocabulary_id, terms())


def mark_changed(vocabulary_id: int) -> None:
    Vocabulary.objects.filter(pk=vocabulary_id).update(version=uuid.uuid4())


def plain_terms(vocabulary_id: int, **conditions: bool) -> Iterator[PlainTerm]:
    stored = Term.objects.filter(vocabulary=vocabulary_id, **conditions).order_by("pk")
    for code, name, synonyms, parents in stored.values_list("code", "name", "synonyms", "parents").iterator(CHUNK_SIZE):
        yield PlainTerm(code, name, tuple(synonyms), tuple(parents))


def imported_terms(vocabulary_id: int) -> tuple[PlainTerm, ...]:
    """Returns the same object until the terms change. Learners get learned terms from their training examples."""
    return _cached_terms(vocabulary_id, Vocabulary.objects.values_list("version", flat=True).get(pk=vocabulary_id))


@lru_cache(maxsize=16)
def _cached_terms(vocabulary_id: int, version: uuid.UUID) -> tuple[PlainTerm, ...]:
    return tuple(plain_terms(vocabulary_id, is_learned=False))


def withheld_values(vocabulary_id: int) -> tuple[str, ...]:
    """The codes and names that no learner should offer."""
    withheld = Term.objects.filter(Term.WITHHELD, vocabulary=vocabulary_id).values_list("code", "name")
    return tuple(sorted({spelling for pair in withheld for spelling in pair}))
