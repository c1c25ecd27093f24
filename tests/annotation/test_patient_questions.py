from datetime import date

import pytest

from chartsift.apps.annotation.blinding import show_patient_facts
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.annotation.questions.editing import create_question
from chartsift.apps.annotation.review.adjudication import adjudicate
from chartsift.apps.annotation.review.disputes import dispute
from chartsift.apps.documents import signals
from chartsift.apps.documents.models import Document, Patient
from chartsift.errors import UserError
from chartsift.parsers.questions import parse_definition
from testing.factories import (
    add_document,
    add_question,
    add_suggestion,
    answer,
    answer_next,
    entries,
    facts_of,
    set_labelling,
    subject_of,
)


@pytest.fixture
def patient(project):
    set_labelling(project, overlap_share=0)
    return Patient.objects.create(project=project, record_number="0001")


def report(patient, month=None, **columns):
    return add_document(patient.project, patient=patient, clinical_date=month and date(2025, month, 1), **columns)


def known_of(patient):
    found = {}
    for fact in Fact.objects.filter(subject__patient=patient).order_by("option", "number"):
        value = fact.text or (fact.option.key if fact.option else fact.status)
        found.setdefault(fact.question.key, []).append((fact.state, value))
    return found


def roll_up(manager, key, *ways):
    for by in ways:
        create_question(manager, parse_definition({"name": by, "rolls_up": {"question": key, "by": by}}))


def test_a_chart_review_gives_the_patients_documents_in_date_order(project, patient, annotator):
    undated, june, may = report(patient), report(patient, 6), report(patient, 5)
    add_document(project)
    add_question(project, "smoker", "yes", "no", level="patient")
    shown = assignments.present_assignment(annotator, queue.next_assignment(annotator))
    assert [entry["id"] for entry in shown["chart"]] == [may.pk, june.pk, undated.pk]
    assert set(Document.objects.visible_to(annotator)) == {undated, june, may}
    answer_next(annotator, smoker="no")
    assert (known_of(patient), queue.next_assignment(annotator)) == ({"smoker": [("one_person", "no")]}, None)


def test_values_roll_up_by_clinical_date_and_by_size(project, patient, manager):
    add_question(project, "size", kind="number")
    roll_up(manager, "size", "first", "latest", "highest", "any")
    for month, size in ((6, "9"), (2, "10"), (None, "12"), (8, None), (4, "9")):
        answer(manager, report(patient, month), size=size)
    values = {key: [value for _, value in facts] for key, facts in known_of(patient).items()}
    assert values == {"first": ["10"], "latest": ["9"], "highest": ["12"], "any": ["9", "10", "12"]}
    assert queue.next_assignment(manager) is None


def test_a_rolled_up_finding_keeps_the_mark_of_a_model_and_of_a_dispute(patient, manager, clinician):
    finding = create_question(manager, parse_definition({"name": "Pneumonia", "kind": "finding"}))
    answer(manager, report(patient, 1), pneumonia="negative")
    roll_up(manager, "pneumonia", "any")
    assert known_of(patient) == {"any": [("one_person", "negative")]}
    later = report(patient, 2)
    add_suggestion(later, finding, "positive")
    assert known_of(patient) == {"any": [("suggested", "positive")]}
    dispute(clinician, Subject.objects.get(patient=patient).pk, question="any")
    assert (known_of(patient), subject_of(later).state) == ({"any": [("disputed", "unanswered")]}, "disputed")


def test_facts_follow_a_moved_document_and_come_back_with_it(project, patient, manager):
    other = Patient.objects.create(project=project, record_number="0002")
    add_question(project, "size", kind="number")
    roll_up(manager, "size", "latest")
    document = report(patient, 1)
    answer(manager, document, size="4")
    for owner, former in ((other, patient), (patient, other)):
        Document.objects.update(patient=owner)
        signals.patients_changed.send(None, project_id=project.pk, patient_ids=[patient.pk, other.pk])
        assert (known_of(owner), known_of(former)) == ({"latest": [("one_person", "4")]}, {})


def test_a_patient_summary_does_not_reveal_a_blind_document(project, patient, manager):
    kind = add_question(project, "kind", "lab", "letter")
    roll_up(manager, "kind", "latest")
    add_suggestion(report(patient, 1, is_audit=True), kind, "lab")
    shown = show_patient_facts(manager, [patient.pk])
    assert (shown.by_patient, shown.withheld) == ({}, {patient.pk})


def test_only_what_has_an_order_has_a_highest_value(project, manager):
    add_question(project, "kind", "lab", "letter")
    with pytest.raises(UserError, match="no order"):
        roll_up(manager, "kind", "highest")


def test_a_dispute_stands_until_the_next_adjudication_even_over_an_earlier_one(project, patient, manager, clinician):
    add_question(project, "kind", "lab", "letter")
    document = report(patient)
    subject = answer(manager, document, kind="lab").subject
    for ruling in ("letter", "letter"):
        for _ in range(2):
            dispute(clinician, subject.pk, question="kind", comment="It is not.")
        assert facts_of(document) == {"kind": ("disputed", "unanswered")}
        assert subject.flags.filter(resolved_at=None).count() == 1
        adjudicate(manager, subject.pk, entries=entries(kind=ruling))
        assert (facts_of(document), subject_of(document).state) == ({"kind": ("adjudicated", [ruling])}, "complete")


def test_an_adjudication_on_an_evaluation_document_does_not_spare_it_a_blind_answer(
    project, patient, manager, annotator
):
    add_question(project, "kind", "lab", "letter")
    document = report(patient, is_audit=True)
    adjudicate(manager, subject_of(document).pk, entries=entries(kind="lab"))
    answer_next(annotator, kind="letter")
    assert (facts_of(document), subject_of(document).state) == ({"kind": ("adjudicated", ["lab"])}, "complete")
