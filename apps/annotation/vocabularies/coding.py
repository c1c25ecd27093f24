"""From what a person typed in a coded field to its term."""

from chartsift.apps.annotation.models import Question, Term
from chartsift.apps.annotation.values.normalise import comparison_key


def find_term(question: Question, text: str) -> Term | None:
    """The one term with this code, name or synonym. Anything else is a new term, and stays as it was typed."""
    if not question.vocabulary_id:
        return None
    named = Term.objects.filter(names__vocabulary=question.vocabulary_id, names__key=comparison_key(text))
    terms = list(named.distinct()[:2])
    return terms[0] if len(terms) == 1 else None
