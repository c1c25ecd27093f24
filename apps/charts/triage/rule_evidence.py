"""Why a rule placed a document: the facts that it asked for, and a sentence as evidence."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import Any

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Fact, Kind, Subject, Suggestion
from chartsift.apps.charts.triage.inbox import Tray
from chartsift.apps.charts.triage.uncertainty import any_phrase
from chartsift.apps.documents.text import JoinedText, texts_of
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index.snippets import Offsets, Snippet, evidence, hits, snippet_at, snippets
from chartsift.errors import UserError
from chartsift.text.assertion.rules import AssertionDetector
from chartsift.text.folding import fold
from chartsift.text.tokens import folded_words

MAX_MENTIONS = 50
ASSERTION_CONTEXT = 200  # characters around a mention, in which negation is looked for
Mentions = Iterator[tuple[Fact, list[Offsets]]]


def matching_facts(placed: Sequence[tuple[Tray, int]], facts: dict[int, list[Fact]]) -> dict[int, list[Fact]]:
    """The facts that each document's rule asked for: those with evidence first, and among them the findings."""
    found: dict[int, list[Fact]] = defaultdict(list)
    for search in {tray.search for tray, _ in placed if tray.search}:
        theirs = [fact for tray, pk in placed if tray.search is search for fact in facts.get(pk, [])]
        findings = {question.pk for question in search.questions if question.kind == Kind.FINDING}
        met = _with_models_spans(search.matching_facts(theirs))
        for fact in sorted(met, key=lambda fact: (not fact.spans, fact.question_id not in findings)):
            found[fact.document_id or 0].append(fact)
    hedged = [fact for tray, pk in placed for fact in facts.get(pk, []) if fact.option_id in tray.uncertain_option_ids]
    for fact in _with_models_spans(hedged):
        found[fact.document_id or 0].append(fact)
    return found


def evidence_sentences(
    member: Member, form: Form, placed: Sequence[tuple[Tray, int]], reasons: dict[int, list[Fact]]
) -> dict[int, Snippet]:
    """The words that the rule asked for, or else its first fact's evidence, or else where the text has that value."""
    found: dict[int, Snippet] = {}
    for search in {tray.search for tray, _ in placed if tray.search}:
        if search.words:
            found |= _first_hits(search, [pk for tray, pk in placed if tray.search is search])
    firsts = [facts[0] for pk, facts in reasons.items() if facts and pk not in found]
    marked = evidence(firsts)
    found |= {fact.document_id or 0: marked[fact.pk] for fact in firsts if fact.pk in marked}
    bare = [fact for fact in firsts if fact.pk not in marked]
    texts = texts_of(fact.document_id or 0 for fact in bare)
    pages = dict(Subject.objects.filter(pk__in=[fact.subject_id for fact in bare]).values_list("pk", "page__number"))
    for fact, places in chain(_option_mentions(member, form, bare, texts), _value_mentions(bare, texts)):
        if sentence := _best_sentence(form, fact, texts[fact.document_id or 0], places, pages[fact.subject_id]):
            found[fact.document_id or 0] = sentence
    return found


def _best_sentence(
    form: Form, fact: Fact, joined: JoinedText, places: list[Offsets], page: int | None
) -> Snippet | None:
    """A number or a "yes" may answer anything, so if there are several, the sentence must name the question."""
    on_page = [(start, start + len(one.text)) for one, start in joined.offsets() if page in (None, one.number)]
    places = [place for place in places if on_page and on_page[0][0] <= place[0] < on_page[-1][1]]
    sentences = [snippet_at(joined, place) for place in places[:MAX_MENTIONS]]
    names = [word for word in folded_words(form.questions[fact.question_id].name) if len(word) >= 3]
    named = [sentence for sentence in sentences if any(name in fold(sentence.text) for name in names)]
    is_specific = fact.option_id and form.resolve(fact.option_id).name.casefold() not in ("yes", "no")
    return next(iter(named or (sentences if is_specific or len(sentences) == 1 else ())), None)


def _option_mentions(member: Member, form: Form, facts: Sequence[Fact], texts: dict[int, JoinedText]) -> Mentions:
    for option in {form.resolve(fact.option_id) for fact in facts if fact.option_id}:
        question = form.questions[option.question_id]
        terms = question.terms or [question.name] if question.kind == Kind.FINDING else [option.name]
        is_asserted = question.kind != Kind.FINDING or option.key == "positive"
        theirs = {f.document_id or 0: f for f in facts if f.option_id and form.resolve(f.option_id) == option}
        # A term that is not a valid query leaves the row without a sentence, and must not break the inbox.
        with suppress(UserError):
            search = Search(member, any_phrase(terms, affirmed=is_asserted))
            for pk, places in hits(search, {pk: texts[pk] for pk in theirs}).items():
                found = sorted(chain(*places))
                yield theirs[pk], found if is_asserted else _matching_assertion_first(texts[pk].text, found, option.key)


def _matching_assertion_first(text: str, places: list[Offsets], label: str) -> list[Offsets]:
    """Mentions with this assertion first, latest first, since a report states its question before its answer."""

    def has_label(place: Offsets) -> bool:
        start = max(0, place[0] - ASSERTION_CONTEXT)
        detector = AssertionDetector(text[start : place[1] + ASSERTION_CONTEXT])
        return detector.assertion_at((place[0] - start, place[1] - start)).label == label

    if len(places) < 2:
        return places
    return sorted(places[-MAX_MENTIONS:], key=lambda place: (has_label(place), place), reverse=True)


def _value_mentions(facts: Sequence[Fact], texts: dict[int, JoinedText]) -> Mentions:
    typed = {(fact.subject_id, fact.question_id): fact for fact in facts if fact.text}
    given: dict[tuple[int, int], list[dict[str, Any]]] = defaultdict(list)
    for answer in Answer.objects.filter(subject__in=[subject for subject, _ in typed]):
        given[answer.subject_id, answer.question_id] += answer.values
    for key, fact in typed.items():
        as_typed = (value.get("raw", "") for value in given[key] if value.get("text") == fact.text)
        pattern = _whole_value_pattern({fact.text, *as_typed})
        yield fact, [place.span() for place in pattern.finditer(texts[fact.document_id or 0].text)]


def _whole_value_pattern(spellings: set[str]) -> re.Pattern[str]:
    """Does not match inside a word, a longer number or a date. A unit may follow a number with no space."""
    longest_first = sorted(filter(str.strip, spellings), key=len, reverse=True)
    either = "|".join(r"\s*".join(map(re.escape, words.split())) for words in longest_first)
    return re.compile(rf"(?<!\w)(?<!\d[.,/:-])(?:{either})(?![.,/:-]?\d)(?!(?<=\D)\w)", re.IGNORECASE)


def _first_hits(search: Search, ids: Sequence[int]) -> dict[int, Snippet]:
    return {pk: found[0] for pk, found in snippets(search, ids, most=1).items() if found and found[0].spans}


def _with_models_spans(facts: Sequence[Fact]) -> list[Fact]:
    """A person rarely marks words for an option or a typed value, but a model that suggested the same has."""
    suggestions = Suggestion.objects.filter(subject__in=[fact.subject_id for fact in facts if not fact.spans])
    spans = {
        (one.subject_id, one.question_id, value.get("option"), value.get("text", "")): value.get("spans", [])
        for one in suggestions
        for value in one.values
    }
    copies = [copy(fact) for fact in facts]
    for fact in copies:
        fact.spans = fact.spans or spans.get((fact.subject_id, fact.question_id, fact.option_id, fact.text), [])
    return copies
