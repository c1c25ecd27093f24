"""An inbox's rows, each with the reason that it is there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import show_facts, show_patient_facts
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Fact, Level, Question, Status, Suggestion
from chartsift.apps.annotation.repeating_groups import reader_of
from chartsift.apps.charts.models import SeenDocument, SignOff
from chartsift.apps.charts.triage.inbox import Inbox, Tray
from chartsift.apps.charts.triage.rule_evidence import evidence_sentences, matching_facts
from chartsift.apps.charts.triage.sign_offs import state_shown
from chartsift.apps.charts.triage.uncertainty import is_unreliable
from chartsift.apps.documents.models import Document, Page
from chartsift.apps.search.fact_display import DisplayedFact, display_facts
from chartsift.apps.search.index import indexing
from chartsift.apps.search.index.snippets import Snippet

FIRST_ROWS, MORE_ROWS = 10, 50
MAX_FACTS = 4
STATES = {Document.State.READING.value: "Not read yet", Document.State.UNREADABLE.value: "Could not be read"}
PAGE_WARNINGS = {
    Page.Trouble.FAILED.value: "A page could not be read",
    Page.Trouble.POOR.value: "A page is hard to read",
}


@dataclass(frozen=True)
class InboxRow:
    document: Document
    is_seen: bool
    is_overdue: bool
    sign_off: SignOff | None
    facts: list[DisplayedFact]
    is_withheld: bool
    doubts: list[str]
    evidence: Snippet | None
    state_shown: str


@dataclass(frozen=True)
class TrayPage:
    tray: Tray
    count: int
    rows: list[InboxRow]
    cursor: int | None


def load_tray_pages(member: Member, inbox: Inbox, *, only: str = "", cursor: int | None = None) -> list[TrayPage]:
    """The top of every tray, with the folded ones closed; or a page of one tray, which may be `signed`."""
    trays = [tray for tray in inbox.trays if tray.key == only] if only else inbox.trays[:-1]
    pages = [tray.page(MORE_ROWS, cursor) if only else tray.page(0 if tray.is_folded else FIRST_ROWS) for tray in trays]
    rows = _rows(member, inbox, [(tray, pk) for tray, (ids, _) in zip(trays, pages, strict=True) for pk in ids])
    audit.record(member, "inbox.viewed", documents=list(rows))
    return [
        TrayPage(tray, len(tray.ids), [rows[pk] for pk in ids], onward)
        for tray, (ids, onward) in zip(trays, pages, strict=True)
    ]


def _rows(member: Member, inbox: Inbox, placed: Sequence[tuple[Tray, int]]) -> dict[int, InboxRow]:
    ids = [pk for _, pk in placed]
    documents = Document.objects.select_related("patient", "sign_off__user").in_bulk(ids)
    seen = set(SeenDocument.objects.filter(document__in=ids, user=member.user_id).values_list("document", flat=True))
    # A rule on facts reveals them both by listing a document and by leaving it to a later tray.
    shown = show_facts(member, ids, reveal=any(tray.search and tray.search.uses_facts for tray in inbox.trays))
    facts = shown.by_document
    if any(question.level == Level.PATIENT for question in inbox.questions):
        show_patient_facts(member, filter(None, (document.patient_id for document in documents.values())), reveal=True)
    form = form_of(member.project_id)
    doubts = _warnings(member, form, list(documents.values()), facts, inbox, shown.withheld)
    for tray, pk in placed:
        if tray.key != "signed" and (earlier := getattr(documents[pk], "sign_off", None)):
            doubts[pk].append(earlier.why_outdated)
    reasons = matching_facts(placed, facts)
    sentences = evidence_sentences(member, form, placed, reasons)

    def worth_showing(tray: Tray, pk: int) -> list[DisplayedFact]:
        given = [f for f in facts.get(pk, []) if f.status == Status.GIVEN or f.state == Fact.State.DISPUTED]
        first = tray.search.questions if tray.search else inbox.questions
        places = {fact.pk: place for place, fact in enumerate(reasons[pk])}

        def order(one: DisplayedFact) -> tuple[int, bool]:
            return min(places.get(fact.pk, len(places)) for fact in one.facts), one.question not in first

        # The pages of a long document repeat their values.
        distinct: dict[tuple[Question, str], DisplayedFact] = {}
        for one in sorted(display_facts(form, given), key=order):
            if one.question in first or not (one.is_not_mentioned or reader_of(form, one.question)):
                distinct.setdefault((one.question, one.label), one)
        return list(distinct.values())[:MAX_FACTS]

    return {
        pk: InboxRow(
            documents[pk],
            pk in seen,
            tray.is_overdue(documents[pk]),
            getattr(documents[pk], "sign_off", None) if tray.key == "signed" else None,
            worth_showing(tray, pk),
            pk in shown.withheld,
            doubts[pk],
            sentences.get(pk),
            state_shown(documents[pk], tray.is_urgent),
        )
        for tray, pk in placed
    }


def _warnings(
    member: Member,
    form: Form,
    documents: Sequence[Document],
    facts: dict[int, list[Fact]],
    inbox: Inbox,
    withheld: set[int],
) -> dict[int, list[str]]:
    doubts = page_warnings(documents)
    by_rules = [question for question in inbox.questions if reader_of(form, question)]
    suggestions = Suggestion.objects.filter(question__in=by_rules, subject__document__in=documents)
    read = set(suggestions.values_list("subject__document", "question"))
    for pk in (
        indexing.pending_documents(member.project_id).filter(document__in=documents).values_list("document", flat=True)
    ):
        doubts[pk].append("Still being indexed")
    for document in documents:
        if document.state in STATES:
            doubts[document.pk] = [STATES[document.state]]
            continue
        for question in inbox.questions if document.pk not in withheld else ():
            theirs = [fact for fact in facts.get(document.pk, []) if fact.question_id == question.pk]
            if any(map(is_unreliable, theirs)):
                doubts[document.pk].append(f"{question.name} is unsure")
            elif (
                not theirs
                and (document.pk, question.pk) not in read
                and _applies(form, question, facts.get(document.pk, []))
            ):
                doubts[document.pk].append(f"No {question.name} yet")
            elif document.pk in inbox.affirmed_elsewhere.get(question, ()):
                doubts[document.pk].append(f"The text affirms {question.name}, but only {question.section} was read")
            elif document.pk in inbox.undecided.get(question, ()):
                doubts[document.pk].append(f"{question.name} is not exact, and may meet a rule")
    for document in documents:
        if document.mail == Document.Mail.WAITING:
            doubts[document.pk].insert(0, "Waiting in the mail room")
    return doubts


def page_warnings(documents: Sequence[Document]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = defaultdict(list)
    troubled = Page.objects.filter(document__in=documents, trouble__in=PAGE_WARNINGS).values_list("document", "trouble")
    for pk, trouble in troubled.distinct():
        found[pk].append(PAGE_WARNINGS[trouble])
    return found


def _applies(form: Form, question: Question, facts: Sequence[Fact]) -> bool:
    if question.level == Level.PATIENT:
        return False
    parents = display_facts(form, (fact for fact in facts if fact.question_id == question.depends_on_id))
    return not question.depends_on_id or any(parent.reply.meets_condition_of(form, question) for parent in parents)
