"""A finding's terms: what they match in the project's newest documents, and which others a manager might add."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.http import Http404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import load_form
from chartsift.apps.annotation.models import Kind, Question
from chartsift.apps.annotation.questions.definitions import definition_of
from chartsift.apps.annotation.questions.editing import editing_questions, get_question, write_questions
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import texts_of
from chartsift.errors import UserError
from chartsift.parsers.questions import parse_definition

# The page is computed on request, so that no patient's words are stored for it. These limits keep it to seconds.
MAX_DOCUMENTS, MAX_CHARACTERS, MAX_TEXT_LENGTH = 2000, 400_000, 20_000
BATCH_SIZE = 100
MAX_WORDINGS = 30
CONTEXT = 60  # characters on each side of an example

REASONS = {
    "spelling": "Spelled like a term",
    "abbreviation": "Defined as its abbreviation",
    "cooccurrence": "Often beside the finding",
}


@dataclass(frozen=True)
class ProposedTerm:
    term: str
    reason: str
    documents: int
    example: tuple[str, str, str]
    """The text before the term, the term, and the text after it."""


@dataclass(frozen=True)
class TermReview:
    documents: int
    matched: list[tuple[str, int]]
    proposed: list[ProposedTerm]


def get_finding(member: Member, key: str) -> Question:
    member.require(Right.MANAGE)
    question = get_question(member, key)
    if question.kind != Kind.FINDING or question.rollup_of_id:
        raise Http404
    return question


def review_terms(member: Member, key: str) -> TermReview:
    """It reads no answers, so it reveals none and the evaluation sample stays blind."""
    from chartsift.ml.findings.term_proposals import propose_terms

    question = get_finding(member, key)
    sample = list(_newest_texts(member))
    survey = propose_terms(question.terms or [_name_as_term(question)], (text for _, text in sample))
    proposed = []
    for one in survey.proposals:
        position, (start, end) = one.example
        text = sample[position][1]
        example = text[max(0, start - CONTEXT) : start], text[start:end], text[end : end + CONTEXT]
        proposed.append(ProposedTerm(one.term, REASONS[one.reason], one.documents, example))
    audit.record_shown(member, "terms.proposed", documents=[sample[one.example[0]][0] for one in survey.proposals])
    return TermReview(len(sample), survey.matched.most_common(MAX_WORDINGS), proposed)


def add_terms(member: Member, key: str, terms: Sequence[str]) -> None:
    with editing_questions(member, "question.changed"):
        form = load_form(member.project_id)
        question = form.questions[get_finding(member, key).pk]
        if not any(map(str.strip, terms)):
            raise UserError("Tick the terms to add.")
        # With no terms and no vocabulary its name is the term, and must stay one.
        kept = question.terms or ([] if question.vocabulary_id else [_name_as_term(question)])
        definition = {**definition_of(form, question), "terms": list(dict.fromkeys((*kept, *terms)))}
        write_questions(member, [parse_definition(definition)])


def _name_as_term(question: Question) -> str:
    return question.name.strip(" ?")


def _newest_texts(member: Member) -> Iterator[tuple[int, str]]:
    documents = Document.objects.visible_to(member).current().filter(state=Document.State.READY)
    ids = list(documents.order_by("-pk").values_list("pk", flat=True)[:MAX_DOCUMENTS])
    characters = 0
    for start in range(0, len(ids), BATCH_SIZE):
        for pk, joined in sorted(texts_of(ids[start : start + BATCH_SIZE]).items(), reverse=True):
            text = joined.text[:MAX_TEXT_LENGTH]
            yield pk, text
            characters += len(text)
            if characters >= MAX_CHARACTERS:
                return
