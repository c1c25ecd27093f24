"""A patient's chart: their documents by date, with the latest values, onsets and measurements."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, Subquery
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import show_facts, show_patient_facts
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Rollup, Status, Subject
from chartsift.apps.annotation.rollups import select_facts
from chartsift.apps.charts.triage.rows import page_warnings
from chartsift.apps.documents.models import Document, Patient, Problem, Upload
from chartsift.apps.documents.patient_details import surviving_id
from chartsift.apps.documents.patients import patients_of
from chartsift.apps.search.fact_display import DisplayedFact, display_facts

JUST_ARRIVED = timedelta(minutes=3)
RECENT = timedelta(days=14)
_DOCUMENT_TYPE = re.compile(r"((doc|document|report|note)_?)?type")


@dataclass(frozen=True)
class ChartEntry:
    document: Document
    facts: list[DisplayedFact]
    is_withheld: bool
    type: DisplayedFact | None
    troubles: list[str]


@dataclass(frozen=True)
class ReportedValue:
    """A value, and the document that gives it."""

    fact: DisplayedFact
    document: Document


@dataclass(frozen=True)
class Measurement:
    fact: Fact
    document: Document


@dataclass(frozen=True)
class Chart:
    patient: Patient
    form: Form
    entries: list[ChartEntry]
    """Newest first, with the undated last."""
    own_facts: list[DisplayedFact]
    latest: list[ReportedValue]
    undated: list[ReportedValue]
    """Values that differ from the latest, and may be newer, as their documents have no date."""
    onsets: list[ReportedValue]
    measurements: dict[Question, list[Measurement]]
    uploads: list[Upload]
    """Recent ones from this chart that are being read, have failed, have a warning, or were on file already."""
    is_withheld: bool

    @property
    def latest_with_undated(self) -> list[tuple[ReportedValue, list[ReportedValue]]]:
        return [(one, [u for u in self.undated if u.fact.question == one.fact.question]) for one in self.latest]

    @property
    def is_changing(self) -> bool:
        """Something is being read, or has just arrived and has no value yet."""
        since, is_asked = timezone.now() - JUST_ARRIVED, bool(self.form.asked(Level.DOCUMENT))
        return any(upload.state in (Upload.State.WAITING, Upload.State.READING) for upload in self.uploads) or any(
            is_asked and entry.document.received_at > since and not entry.facts and not entry.is_withheld
            for entry in self.entries
        )


def open_chart(member: Member, patient_id: int, *, reveal: bool = False, is_refresh: bool = False) -> Chart:
    """A merged patient's chart is that of the one they were merged into."""
    patient = get_object_or_404(patients_of(member), pk=patient_id)
    patient = patients_of(member).get(pk=surviving_id(patient)) if patient.merged_into_id else patient
    form = form_of(member.project_id)
    theirs = Document.objects.visible_to(member).current().filter(patient=patient).select_related("patient")
    documents = {document.pk: document for document in theirs.order_by("clinical_date", "received_at", "pk")}
    if is_refresh:
        audit.record_shown(member, "chart.refreshed", patient, documents=documents)
    else:
        audit.record(member, "chart.viewed", patient, documents=list(documents))
    shown, own = show_facts(member, documents, reveal=reveal), show_patient_facts(member, [patient.pk], reveal=reveal)
    in_order = [fact for pk in documents for fact in shown.by_document.get(pk, [])]
    by_document: dict[int | None, list[DisplayedFact]] = defaultdict(list)
    for fact in display_facts(form, in_order):
        by_document[fact.first.document_id].append(fact)

    type_question, troubles = _type_question(form), page_warnings(list(documents.values()))
    entries = [
        ChartEntry(
            document,
            sorted(filter(_has_value, by_document[pk]), key=lambda fact: fact.is_not_mentioned),
            pk in shown.withheld,
            next((fact for fact in by_document[pk] if fact.question == type_question), None),
            troubles[pk],
        )
        for pk, document in reversed(documents.items())
    ]
    excluded = Subject.objects.filter(document__in=documents, state=Subject.State.EXCLUDED).values_list("pk", flat=True)
    left_out = set(excluded)
    by_question: dict[Question, list[Fact]] = {q: [] for q in form.live() if q.level != Level.PATIENT}
    for row in in_order:
        if row.subject_id not in left_out and form.questions[row.question_id] in by_question:
            by_question[form.questions[row.question_id]].append(row)
    values = {question: facts for question, facts in by_question.items() if not _DOCUMENT_TYPE.fullmatch(question.key)}
    latest = _latest(form, documents, values)
    return Chart(
        patient,
        form,
        sorted(entries, key=lambda entry: not entry.document.clinical_date),
        display_facts(form, own.by_patient.get(patient.pk, [])),
        latest,
        _undated(form, documents, values, latest),
        _onsets(form, documents, by_question),
        _measurements(documents, by_question),
        _uploads_to_report(member, patient),
        bool(shown.withheld or own.withheld),
    )


def _uploads_to_report(member: Member, patient: Patient) -> list[Upload]:
    """An upload that failed or has a warning may be missing from the chart, so it is listed until sent again."""
    uploads = Upload.objects.visible_to(member).filter(patient=patient, created_at__gt=timezone.now() - RECENT)
    sent_again = uploads.filter(name=OuterRef("name"), state=Upload.State.DONE, pk__gt=OuterRef("pk"))
    is_repeat = Q(added=0, skipped__gt=0, created_at__gt=timezone.now() - JUST_ARRIVED)
    reported = uploads.filter(~Q(state=Upload.State.DONE) | Q(warnings__gt=0) | Q(failed__gt=0) | is_repeat)
    first_problem = Problem.objects.filter(upload=OuterRef("pk")).order_by("pk").values("cause")[:1]
    reported = reported.exclude(state=Upload.State.CANCELLED).exclude(Exists(sent_again))
    return list(reported.annotate(first_problem=Subquery(first_problem)).order_by("pk"))


def _has_value(fact: DisplayedFact) -> bool:
    return bool(fact.reply.values) or fact.is_disputed


def _type_question(form: Form) -> Question | None:
    choices = [q for q in form.asked(Level.DOCUMENT) if q.kind == Kind.CHOICE and not q.takes_many and not q.group]
    # Prefer a key that clearly means the document's type to one such as tumour_type.
    typed = [question for question in choices if "type" in question.key.casefold()]
    return min(typed, key=lambda question: not _DOCUMENT_TYPE.fullmatch(question.key), default=None)


def _latest(form: Form, documents: dict[int, Document], by_question: dict[Question, list[Fact]]) -> list[ReportedValue]:
    dated = {pk for pk, document in documents.items() if document.clinical_date}
    chosen = [
        fact
        for question, facts in by_question.items()
        for fact in select_facts(form, question, Rollup.LATEST, facts, dated)
    ]
    return [
        ReportedValue(fact, documents[fact.first.document_id or 0])
        for fact in display_facts(form, chosen)
        if _has_value(fact)
    ]


def _undated(
    form: Form, documents: dict[int, Document], by_question: dict[Question, list[Fact]], latest: list[ReportedValue]
) -> list[ReportedValue]:
    theirs: dict[tuple[Question, int], list[Fact]] = defaultdict(list)
    for question, facts in by_question.items():
        for fact in facts:
            if not documents[fact.document_id or 0].clinical_date:
                theirs[question, fact.document_id or 0].append(fact)
    chosen = [fact for (q, _), facts in theirs.items() for fact in select_facts(form, q, Rollup.LATEST, facts, ())]
    known = {(one.fact.question, one.fact.label) for one in latest}
    # Of equal values, the last to arrive is shown.
    differing = {
        (fact.question, fact.label): ReportedValue(fact, documents[fact.first.document_id or 0])
        for fact in display_facts(form, chosen)
        if _has_value(fact) and not fact.is_not_mentioned
    }
    return [statement for key, statement in differing.items() if key not in known]


def _onsets(form: Form, documents: dict[int, Document], by_question: dict[Question, list[Fact]]) -> list[ReportedValue]:
    """The first positive report of each finding."""
    firsts = (
        next((fact for fact in facts if _option_key(form, fact.option_id) == "positive"), None)
        for question, facts in by_question.items()
        if question.kind == Kind.FINDING
    )
    return [
        ReportedValue(fact, documents[fact.first.document_id or 0])
        for fact in display_facts(form, filter(None, firsts))
    ]


def _measurements(
    documents: dict[int, Document], by_question: dict[Question, list[Fact]]
) -> dict[Question, list[Measurement]]:
    found = {
        question: [
            Measurement(fact, document)
            for fact in facts
            if fact.status == Status.GIVEN and (document := documents[fact.document_id or 0]).clinical_date
        ]
        for question, facts in by_question.items()
        if question.kind == Kind.NUMBER
    }
    return {question: points for question, points in found.items() if len(points) > 1}


def _option_key(form: Form, option_id: int | None) -> str:
    return form.options[option_id].key if option_id else ""
