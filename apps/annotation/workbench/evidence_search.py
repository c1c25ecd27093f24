"""Offers evidence for a value that a person has typed or chosen, since a model learns most from marked words."""

from collections.abc import Iterable

from chartsift.accounts.models import Member
from chartsift.apps.annotation.answer_values import Value
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Kind, Question
from chartsift.apps.annotation.validation import InputParser, InputValue
from chartsift.apps.annotation.vocabularies.lookup import find_term
from chartsift.apps.documents.text import JoinedText, ReadingSpan, texts_of
from chartsift.apps.documents.viewer.audited_access import open_document_part
from chartsift.text import value_search
from chartsift.text.term_matcher import VocabularyEntry
from chartsift.text.tokens import Span

MAX_PLACES = 5
MAX_TEXT_LENGTH = 200_000  # characters; a request waits for the search


def find_evidence(
    member: Member, question: Question, *, value: str, document: int, page: int | None = None
) -> list[ReadingSpan]:
    """The likeliest first. Only the text is searched, so no model's or other person's answer shows."""
    form = form_of(member.project_id)
    parsed = InputParser(member.project_id, form).value(question, InputValue(value))
    pages = texts_of([open_document_part(member, document).pk])[document].pages
    joined = JoinedText([one for one in pages if page in (None, one.number)])
    text, names = joined.text[:MAX_TEXT_LENGTH], [question.name, *question.terms]
    places = value_search.nearest_to_names(text, _mentions(form, question, parsed, text), names)
    if question.has_options and len(places) < MAX_PLACES:
        places += value_search.nearest_to_names(text, value_search.find_named_clauses(text, names), names)
    return [joined.spans(*place)[0] for place in list(dict.fromkeys(places))[:MAX_PLACES]]


def _mentions(form: Form, question: Question, value: Value, text: str) -> Iterable[Span]:
    if question.kind == Kind.FINDING:
        return ()  # Its option is a judgement of the words that name it.
    if question.kind == Kind.NUMBER:
        return value_search.find_number(text, value.text, question.unit, question.dimensions)
    if question.kind == Kind.DATE:
        return value_search.find_date(text, value.text)
    if value.option:
        options = {o.pk: VocabularyEntry(o.key, o.name, tuple(o.examples)) for o in form.offered(question)}
        return value_search.find_term(text, options.pop(value.option), options.values())
    term = find_term(question, value.text) if question.kind == Kind.CODE else None
    synonyms = (value.raw, *(term.synonyms if term else ()))
    return value_search.find_term(text, VocabularyEntry(value.text, value.text, synonyms))
