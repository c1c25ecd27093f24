"""Work that must not grow with a project, or that a large project does in chunks."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from chartsift.apps.annotation import answers, facts, subjects
from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import Subject
from chartsift.apps.annotation.questions import relabelling
from chartsift.apps.documents.models import Patient
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, answer, set_labelling, subject_of


@pytest.fixture(autouse=True)
def _single_raters(project):
    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)


@pytest.mark.parametrize(("large", "at_once"), [(5, 2), (6, 5)])
def test_a_new_question_fills_the_queue_at_once_and_a_worker_does_the_rest(
    project, annotator, monkeypatch, large, at_once
):
    monkeypatch.setattr(subjects, "CHUNK_SIZE", large)
    monkeypatch.setattr(subjects, "FIRST_CHUNK_SIZE", 2)
    for _ in range(5):
        add_document(project)
    add_question(project, "kind", "lab", level="page")
    assert Subject.objects.filter(level="page").count() == at_once
    assert queue.next_assignment(annotator).subject.level == "page"
    drain()
    assert Subject.objects.filter(level="page").count() == 5


def test_the_queue_holds_documents_only_while_a_question_is_about_them(project, manager):
    def queued():
        return sorted(Subject.objects.filter(open_slots__gt=0).values_list("level", flat=True))

    add_document(project)
    add_question(project, "kind", "lab", level="page")
    fax = add_document(project, "One.", "Two.")
    assert queued() == ["page"] * 3
    answer(manager, fax, page=1, kind="lab")
    assert [queue.take(manager, document_id=fax.pk).subject for _ in range(2)] == [subject_of(fax, 2)] * 2
    add_question(project, "sender", "clinic")
    assert queued() == ["document", "document", "page"]


@pytest.mark.django_db(transaction=True)
def test_sending_back_holds_no_patient_while_a_document_is_still_to_lock(project, manager, monkeypatch):
    """Otherwise it would deadlock with someone who answers that document and then locks its patient."""
    kind = add_question(project, "kind", "lab")
    add_question(project, "ever", level="patient", rollup_of=kind, rollup="any")
    for number in range(2):
        patient = Patient.objects.create(project=project, record_number=str(number))
        with transaction.atomic():
            answer(manager, add_document(project, patient=patient), kind="lab")
    everything, set_aside, free = list(Subject.objects.values_list("pk", flat=True)), answers.deactivate_answers, []

    def look_for_free_subjects():
        with transaction.atomic():
            free.append(facts.lock_subjects(everything, skip_busy=True))
        connection.close()

    def one_chunk(*parts):
        set_aside(*parts)
        with ThreadPoolExecutor() as pool:
            pool.submit(look_for_free_subjects).result()

    monkeypatch.setattr(relabelling, "CHUNK_SIZE", 1)
    monkeypatch.setattr(answers, "deactivate_answers", one_chunk)
    assert relabelling.send_back(manager, kind, relabelling.affected_subjects(manager, kind)) == 2
    assert free == [[], []]
