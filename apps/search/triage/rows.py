"""An inbox's rows, each with the reason that it is there."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import show_facts
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Status, Suggestion
from chartsift.apps.documents.models import Document, Page
from chartsift.apps.search.matching import Search
from chartsift.apps.search.models import Seen, SignOff
from chartsift.apps.search.shown import Described, described
from chartsift.apps.search.triage.inbox import Inbox, Tray, is_unsure
from chartsift.apps.search.words import indexing
from chartsift.apps.search.words.snippets import Snippet, evidence, snippets
from chartsift.errors import UserError

FIRST_ROWS, MORE_ROWS = 10, 50
MOST_FACTS = 4
STATES = {Document.State.READING.value: "Not read yet", Document.State.UNREADABLE.value: "Could not be read"}
TROUBLES = {Page.Trouble.FAILED.value: "A page could not be read", Page.Trouble.POOR.value: "A page is hard to read"}


@dataclass(frozen=True)
class Row:
    document: Document
    is_seen: bool
    is_overdue: bool
    sign_off: SignOff | None
    facts: list[Described]
    is_withheld: bool
    doubts: list[str]
    evidence: Snippet | None


@dataclass(frozen=True)
class Filled:
    tray: Tray
    count: int
    rows: list[Row]
    cursor: int | None


def fill(member: Member, inbox: Inbox, *, only: str = "", cursor: int | None = None) -> list[Filled]:
    """The top of every tray, with the folded ones closed; or a page of one tray, which may be `signed`."""
    trays = [tray for tray in inbox.trays if tray.key == only] if only else inbox.trays[:-1]
    pages = [tray.page(MORE_ROWS, cursor) if only else tray.page(0 if tray.is_folded else FIRST_ROWS) for tray in trays]
    rows = _rows(member, inbox, [(tray, pk) for tray, (ids, _) in zip(trays, pages, strict=True) for pk in ids])
    audit.record(member, "inbox.viewed", documents=list(rows))
    return [
        Filled(tray, len(tray.ids), [rows[pk] for pk in ids], ids[-1] if ids and has_more else None)
        for tray, (ids, has_more) in zip(trays, pages, strict=True)
    ]


def _rows(member: Member, inbox: Inbox, placed: Sequence[tuple[Tray, int]]) -> dict[int, Row]:
    ids = [pk for _, pk in placed]
    documents = Document.objects.select_related("patient", "sign_off__user").in_bulk(ids)
    seen = set(Seen.objects.filter(document__in=ids, user=member.user_id).values_list("document", flat=True))
    # A rule that turns on facts gives them away by listing a document.
    told = {pk for tray, pk in placed if tray.search and tray.search.uses_facts}
    revealed, others = show_facts(member, told, reveal=True), show_facts(member, set(ids) - told)
    facts = {**revealed.by_document, **others.by_document}
    doubts = _doubts(member, list(documents.values()), facts, inbox.questions, others.withheld)
    reasons, form = _reasons(placed, facts), form_of(member.project_id)
    sentences = _sentences(placed, reasons)
    sentences |= _affirming(member, form, [met[0] for pk, met in reasons.items() if met and pk not in sentences])

    def worth_showing(tray: Tray, pk: int) -> list[Described]:
        telling = [f for f in facts.get(pk, []) if f.status == Status.GIVEN or f.state == Fact.State.DISPUTED]
        first = tray.search.questions if tray.search else inbox.questions
        places = {fact.pk: place for place, fact in enumerate(reasons[pk])}

        def order(one: Described) -> tuple[int, bool]:
            return min(places.get(fact.pk, len(places)) for fact in one.facts), one.question not in first

        # The pages of a long document repeat their values.
        distinct: dict[tuple[Question, str], Described] = {}
        for one in sorted(described(form, telling), key=order):
            distinct.setdefault((one.question, one.label), one)
        return list(distinct.values())[:MOST_FACTS]

    return {
        pk: Row(
            documents[pk],
            pk in seen,
            tray.is_overdue(documents[pk]),
            getattr(documents[pk], "sign_off", None),
            worth_showing(tray, pk),
            pk in others.withheld,
            doubts[pk],
            sentences.get(pk),
        )
        for tray, pk in placed
    }


def _doubts(
    member: Member,
    documents: Sequence[Document],
    facts: dict[int, list[Fact]],
    questions: Sequence[Question],
    withheld: set[int],
) -> dict[int, list[str]]:
    doubts: dict[int, list[str]] = defaultdict(list)
    troubled = Page.objects.filter(document__in=documents).exclude(trouble="").values_list("document", "trouble")
    for pk, trouble in troubled.distinct():
        doubts[pk] += [TROUBLES[trouble]] if trouble in TROUBLES else []
    for pk in indexing.waiting(member.project_id).filter(document__in=documents).values_list("document", flat=True):
        doubts[pk].append("Its words are not searchable yet")
    for document in documents:
        if document.state in STATES:
            doubts[document.pk] = [STATES[document.state]]
            continue
        for question in questions if document.pk not in withheld else ():
            theirs = [fact for fact in facts.get(document.pk, []) if fact.question_id == question.pk]
            if any(map(is_unsure, theirs)):
                doubts[document.pk].append(f"{question.name} is unsure")
            elif not theirs and not question.depends_on_id and question.level != Level.PATIENT:
                doubts[document.pk].append(f"No {question.name} yet")
    return doubts


def _reasons(placed: Sequence[tuple[Tray, int]], facts: dict[int, list[Fact]]) -> dict[int, list[Fact]]:
    """The facts that each document's rule asked for: those with evidence first, and among them the findings."""
    found: dict[int, list[Fact]] = defaultdict(list)
    for search in {tray.search for tray, _ in placed if tray.search}:
        theirs = [fact for tray, pk in placed if tray.search is search for fact in facts.get(pk, [])]
        findings = {question.pk for question in search.questions if question.kind == Kind.FINDING}
        met = _with_models_spans(search.reasons_among(theirs))
        for fact in sorted(met, key=lambda fact: (not fact.spans, fact.question_id not in findings)):
            found[fact.document_id or 0].append(fact)
    return found


def _sentences(placed: Sequence[tuple[Tray, int]], reasons: dict[int, list[Fact]]) -> dict[int, Snippet]:
    """The words that the rule asked for, or else the evidence of its first reason."""
    found: dict[int, Snippet] = {}
    for search in {tray.search for tray, _ in placed if tray.search}:
        ids = [pk for tray, pk in placed if tray.search is search]
        if search.words:
            found |= _first_hits(search, ids)
    backed = [facts[0] for pk, facts in reasons.items() if facts and pk not in found]
    sentences = evidence(backed)
    return found | {fact.document_id or 0: sentences[fact.pk] for fact in backed if fact.pk in sentences}


def _affirming(member: Member, form: Form, facts: Sequence[Fact]) -> dict[int, Snippet]:
    """For a positive finding whose words nobody marked, the first sentence that affirms one of its terms."""
    found: dict[int, Snippet] = {}
    for question in (question for question in form.live() if question.kind == Kind.FINDING):
        theirs = [fact for fact in facts if fact.question_id == question.pk and fact.option_id]
        ids = [fact.document_id or 0 for fact in theirs if form.options[fact.option_id or 0].key == "positive"]
        if not ids:
            continue
        terms = (re.sub(r"-$", "*", term.strip()).replace('"', " ") for term in question.terms or [question.name])
        # A term that the search language refuses costs the row its sentence, and not the clinician their inbox.
        with suppress(UserError):
            search = Search(member, " OR ".join(f'affirmed:"{term}"' for term in terms))
            found |= _first_hits(search, ids)
    return found


def _first_hits(search: Search, ids: Sequence[int]) -> dict[int, Snippet]:
    return {pk: hits[0] for pk, hits in snippets(search, ids, most=1).items() if hits and hits[0].spans}


def _with_models_spans(facts: Sequence[Fact]) -> list[Fact]:
    """A person who picks an option rarely marks words, but a model that suggested the same has."""
    bare = [fact for fact in facts if fact.option_id and not fact.spans]
    suggestions = Suggestion.objects.filter(subject__in=[fact.subject_id for fact in bare])
    spans = {
        (suggestion.subject_id, value.get("option")): value.get("spans", [])
        for suggestion in suggestions
        for value in suggestion.values
    }
    copies = [copy(fact) for fact in facts]
    for fact in copies:
        fact.spans = fact.spans or (spans.get((fact.subject_id, fact.option_id), []) if fact.option_id else [])
    return copies
