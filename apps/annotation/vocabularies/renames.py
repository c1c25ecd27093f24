"""Maps the old names and codes in immutable answers to the current terms."""

from chartsift.apps.annotation.form import spelling_digest
from chartsift.apps.annotation.models import Answer, Kind, Vocabulary
from chartsift.apps.annotation.vocabularies.lookup import term_key, terms_by_key


def record_renames(vocabulary_id: int) -> bool:
    """Call inside `changing_form` after terms have changed. Returns whether any answer is affected."""
    vocabulary = Vocabulary.objects.get(pk=vocabulary_id)
    answers = Answer.objects.filter(question__vocabulary=vocabulary, question__kind=Kind.CODE)
    spellings = {
        (value["text"], value.get("code", ""))
        for values in answers.values_list("values", flat=True).iterator()
        for value in values
    }
    imported = vocabulary.terms.filter(is_learned=False)
    by_code = {term.code: term for term in imported.filter(code__in={code for _, code in spellings})}
    by_key = terms_by_key(vocabulary_id, {term_key(text) for text, _ in spellings})
    earlier = imported.in_bulk(vocabulary.renames.values())
    renames = {}
    for text, code in spellings:
        digest, named = spelling_digest(text, code), [t for t in by_key.get(term_key(text), ()) if not t.is_learned]
        term = by_code.get(code) or (named[0] if len(named) == 1 else earlier.get(vocabulary.renames.get(digest)))
        if term and (term.name, term.real_code) != (text, code):
            renames[digest] = term.pk
    Vocabulary.objects.filter(pk=vocabulary_id).update(renames=renames)
    return bool(renames or vocabulary.renames)
