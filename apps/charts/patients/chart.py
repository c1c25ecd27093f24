"""A patient's chart: their documents by date, with the latest values, onsets, lab results and medications."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import Exists, OuterRef, Q, Subquery
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import ShownFacts, show_facts, show_patient_facts
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Rollup, Status, Subject, Suggestion
from chartsift.apps.annotation.rollups import select_facts
from chartsift.apps.charts.patients.contents import Contents, contents_of
from chartsift.apps.charts.patients.date_proposals import with_proposed_dates
from chartsift.apps.charts.patients.flowsheet import TEST, TestResults, flowsheet
from chartsift.apps.charts.patients.group_rows import questions_of_group
from chartsift.apps.charts.patients.medications import DRUG, MentionedDrug, mentioned_drugs
from chartsift.apps.charts.patients.sources import ChartSource, FactSources
from chartsift.apps.charts.triage.rows import page_warnings
from chartsift.apps.documents.models import Document, Patient, Problem, Upload
from chartsift.apps.documents.patient_details import surviving_id
from chartsift.apps.documents.patients import patients_of
from chartsift.apps.models.scopes import project_models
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
    contents: Contents
    without_evidence: int
    """How many of a model's values are left out."""
    answered: frozenset[int]
    """The questions that a person has answered or a model has read, even if it found nothing."""


@dataclass(frozen=True)
class ReportedValue:
    """A value, and where it stands."""

    fact: DisplayedFact
    source: ChartSource


@dataclass(frozen=True)
class DatedNumber:
    fact: Fact
    date: date


@dataclass(frozen=True)
class Chart:
    patient: Patient
    form: Form
    entries: list[ChartEntry]
    """Newest first, with the undated last."""
    own_facts: list[DisplayedFact]
    latest: list[ReportedValue]
    undated: list[ReportedValue]
    """Values that differ from the latest, and may be newer, as their reports have no date."""
    onsets: list[ReportedValue]
    measurements: dict[Question, list[DatedNumber]]
    flowsheet: list[TestResults]
    medications: list[MentionedDrug]
    uploads: list[Upload]
    """Recent ones from this chart that are being read, have failed, have a warning, or were on file already."""
    is_withheld: bool

    @property
    def latest_with_undated(self) -> list[tuple[ReportedValue, list[ReportedValue]]]:
        return [(one, [u for u in self.undated if u.fact.question == one.fact.question]) for one in self.latest]

    @property
    def reads_results(self) -> bool:
        return bool(questions_of_group(self.form, TEST))

    @property
    def reads_medications(self) -> bool:
        return bool(questions_of_group(self.form, DRUG))

    @property
    def without_results(self) -> list[Document]:
        return self._unanswered(TEST)

    @property
    def without_medications(self) -> list[Document]:
        return self._unanswered(DRUG)

    def _unanswered(self, key: str) -> list[Document]:
        """The documents that may have rows of this group which the chart lacks: unread, hidden or disputed ones."""
        group = {question.pk for question in questions_of_group(self.form, key)}
        return [
            entry.document
            for entry in self.entries
            if group
            and (not group & entry.answered or any(f.is_disputed and f.question.pk in group for f in entry.facts))
        ]

    @property
    def is_changing(self) -> bool:
        """Something is being read, or has just arrived and has no value yet."""
        since = timezone.now() - JUST_ARRIVED
        groups = [self.form.asked(Level.DOCUMENT), *(questions_of_group(self.form, key) for key in (TEST, DRUG))]
        asked = [{question.pk for question in group} for group in groups if group]
        return any(upload.state in (Upload.State.WAITING, Upload.State.READING) for upload in self.uploads) or any(
            entry.contents.is_pending
            or (
                entry.document.received_at > since
                and not entry.is_withheld
                and any(map(entry.answered.isdisjoint, asked))
            )
            for entry in self.entries
        )


def patient_of(member: Member, patient_id: int) -> Patient:
    """A merged patient's chart is that of the one they were merged into."""
    patient = get_object_or_404(patients_of(member), pk=patient_id)
    return patients_of(member).get(pk=surviving_id(patient)) if patient.merged_into_id else patient


def open_chart(member: Member, patient_id: int, *, reveal: bool = False, is_refresh: bool = False) -> Chart:
    patient, form = patient_of(member, patient_id), form_of(member.project_id)
    theirs = Document.objects.visible_to(member).current().filter(patient=patient).select_related("patient")
    documents = {document.pk: document for document in theirs.order_by("clinical_date", "received_at", "pk")}
    if is_refresh:
        audit.record_shown(member, "chart.refreshed", patient, documents=documents)
    else:
        audit.record(member, "chart.viewed", patient, documents=list(documents))
    shown, own = show_facts(member, documents, reveal=reveal), show_patient_facts(member, [patient.pk], reveal=reveal)
    stated = [fact for pk in documents for fact in shown.by_document.get(pk, [])]
    facts = _with_evidence(form, stated + own.by_patient.get(patient.pk, []), _type_question(form))
    own_facts, facts = [f for f in facts if not f.document_id], [f for f in facts if f.document_id]
    contents = contents_of(member, documents.values())
    tabled = {question.pk for key in (TEST, DRUG) for question in questions_of_group(form, key)}
    sources = FactSources(contents, (fact for fact in facts if fact.question_id not in tabled))

    excluded = Subject.objects.filter(document__in=documents, state=Subject.State.EXCLUDED).values_list("pk", flat=True)
    left_out = set(excluded)
    counted = [fact for fact in facts if fact.subject_id not in left_out]
    cells = [fact for fact in counted if fact.question_id in tabled]
    of_cells = FactSources(with_proposed_dates(contents) if cells else contents, cells)
    results, drugs = flowsheet(form, cells, of_cells), mentioned_drugs(form, cells, of_cells)
    for row in (result.row for test in results for result in test.results if result.collected):
        sources.add_collection_date(row.fact, row.cells["lab_date"])
    by_question: dict[Question, list[Fact]] = {
        question: [] for question in form.live() if question.level != Level.PATIENT and question.pk not in tabled
    }
    asked = (fact for fact in counted if form.questions[fact.question_id] in by_question)
    for fact in sorted(asked, key=lambda fact: sources(fact).date or date.max):
        by_question[form.questions[fact.question_id]].append(fact)
    values = {question: found for question, found in by_question.items() if not _DOCUMENT_TYPE.fullmatch(question.key)}
    latest = _latest(form, values, sources)
    listed = [fact for fact in facts if fact.question_id not in tabled or fact.state == Fact.State.DISPUTED]
    return Chart(
        patient,
        form,
        _entries(form, contents, listed, shown, Counter(fact.document_id for fact in facts)),
        display_facts(form, own_facts),
        latest,
        _undated(form, values, sources, latest),
        _onsets(form, by_question, sources),
        _measurements(by_question, sources),
        results,
        drugs,
        _uploads_to_report(member, patient),
        bool(shown.withheld or own.withheld),
    )


def _entries(
    form: Form, contents: dict[int, Contents], facts: list[Fact], shown: ShownFacts, kept: Counter[int | None]
) -> list[ChartEntry]:
    by_document: dict[int | None, list[DisplayedFact]] = defaultdict(list)
    for fact in display_facts(form, facts):
        by_document[fact.first.document_id].append(fact)
    type_question, troubles = _type_question(form), page_warnings([one.document for one in contents.values()])
    answered = {pk: {fact.question_id for fact in shown.by_document[pk]} for pk in contents}
    suggested = Suggestion.objects.filter(subject__document__in=contents.keys() - shown.withheld)
    for pk, question_id in suggested.values_list("subject__document", "question").distinct():
        answered[pk].add(question_id)
    entries = [
        ChartEntry(
            one.document,
            sorted(filter(_has_value, by_document[pk]), key=lambda fact: fact.is_not_mentioned),
            pk in shown.withheld,
            next((fact for fact in by_document[pk] if fact.question == type_question), None),
            troubles[pk],
            one,
            len(shown.by_document[pk]) - kept[pk],
            frozenset(answered[pk]),
        )
        for pk, one in reversed(contents.items())
    ]
    return sorted(entries, key=lambda entry: not entry.document.clinical_date)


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


def _with_evidence(form: Form, facts: list[Fact], type_question: Question | None) -> list[Fact]:
    """Leaves out a model's field values that have no evidence, and whatever is calculated from one.

    A classification, such as the document's type, is about the whole text and needs none.
    """
    bare = [
        fact
        for fact in facts
        if fact.state in Fact.BY_MODEL and fact.status == Status.GIVEN and not fact.spans
        if _option_key(form, fact.option_id) != "not_mentioned"
    ]
    if not bare:
        return facts
    classifications = {
        scope.question.pk
        for scope, model in project_models(form.questions[bare[0].question_id].project_id)
        if scope.is_choice and (scope.question == type_question or not scope.reads_mentions(model))
    }

    def origin(fact: Fact) -> tuple[int, Question]:
        question = form.questions[fact.question_id]
        return fact.origin_id or fact.subject_id, form.questions[question.rollup_of_id or question.pk]

    fields = [fact for fact in bare if origin(fact)[1].pk not in classifications and not origin(fact)[1].is_calculated]
    ids, places = {fact.pk for fact in fields}, set(map(origin, fields))

    def rests_on_one(fact: Fact) -> bool:
        subject_id, question = origin(fact)
        return question.is_calculated and any((subject_id, one) in places for one in form.inputs_of(question))

    return [fact for fact in facts if fact.pk not in ids and not rests_on_one(fact)]


def _reported(form: Form, facts: Iterable[Fact], sources: FactSources) -> list[ReportedValue]:
    return [ReportedValue(fact, sources(fact.first)) for fact in display_facts(form, facts) if _has_value(fact)]


def _latest(form: Form, by_question: dict[Question, list[Fact]], sources: FactSources) -> list[ReportedValue]:
    """With the undated first, the last value is a dated one if there is any."""
    chosen = (
        fact
        for question, facts in by_question.items()
        for fact in select_facts(form, question, Rollup.LATEST, sorted(facts, key=lambda f: bool(sources(f).date)), ())
    )
    return _reported(form, chosen, sources)


def _undated(
    form: Form, by_question: dict[Question, list[Fact]], sources: FactSources, latest: list[ReportedValue]
) -> list[ReportedValue]:
    theirs: dict[tuple[Question, int], list[Fact]] = defaultdict(list)
    for question, facts in by_question.items():
        for fact in facts:
            if not sources(fact).date:
                theirs[question, fact.document_id or 0].append(fact)
    chosen = [fact for (q, _), facts in theirs.items() for fact in select_facts(form, q, Rollup.LATEST, facts, ())]
    known = {(one.fact.question, one.fact.label) for one in latest}
    # Of equal values, the last to arrive is shown.
    differing = {
        (one.fact.question, one.fact.label): one
        for one in _reported(form, chosen, sources)
        if not one.fact.is_not_mentioned
    }
    return [statement for key, statement in differing.items() if key not in known]


def _onsets(form: Form, by_question: dict[Question, list[Fact]], sources: FactSources) -> list[ReportedValue]:
    """The first positive report of each finding."""
    firsts = (
        next((fact for fact in facts if _option_key(form, fact.option_id) == "positive"), None)
        for question, facts in by_question.items()
        if question.kind == Kind.FINDING
    )
    return _reported(form, filter(None, firsts), sources)


def _measurements(by_question: dict[Question, list[Fact]], sources: FactSources) -> dict[Question, list[DatedNumber]]:
    found = {
        question: [
            DatedNumber(fact, day) for fact in facts if fact.status == Status.GIVEN and (day := sources(fact).date)
        ]
        for question, facts in by_question.items()
        if question.kind == Kind.NUMBER
    }
    return {question: points for question, points in found.items() if len(points) > 1}


def _option_key(form: Form, option_id: int | None) -> str:
    return form.options[option_id].key if option_id else ""
