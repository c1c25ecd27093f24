from datetime import timedelta

import pytest
from django.http import Http404
from django.utils import timezone

from chartsift.apps.annotation.blinding import show_facts
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer, Assignment, Batch, Subject
from chartsift.apps.annotation.suggestions import mark_scored
from chartsift.apps.documents.models import Document
from chartsift.errors import ConflictError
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
def kind(project):
    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)
    return add_question(project, "kind", "lab", "letter")


def expire_leases():
    Assignment.objects.update(expires_at=timezone.now() - timedelta(seconds=1))


def test_a_single_rater_item_goes_to_one_person(project, kind, annotator, reviewer):
    add_document(project)
    mine = queue.next_assignment(annotator)
    assert queue.next_assignment(reviewer) is None
    assert queue.next_assignment(annotator) == mine


def test_an_abandoned_item_goes_to_someone_else_and_a_late_answer_is_still_kept(project, kind, annotator, reviewer):
    document = add_document(project)
    abandoned = queue.next_assignment(annotator)
    expire_leases()
    answer_next(reviewer, kind="lab")
    assignments.submit(annotator, abandoned.pk, version=0, entries=entries(kind="lab"))
    assert facts_of(document) == {"kind": ("agreed", ["lab"])}


def test_a_draft_renews_the_lease_and_survives_its_end(project, kind, annotator, reviewer):
    add_document(project)
    mine = queue.next_assignment(annotator)
    expire_leases()
    assignments.save_draft(annotator, mine.pk, version=0, draft_version=0, draft={"kind": {"values": ["lab"]}})
    assert queue.next_assignment(reviewer) is None
    expire_leases()
    assert queue.next_assignment(annotator).draft == {"kind": {"values": ["lab"]}}


def test_overlap_goes_to_that_many_different_people(project, kind, join):
    set_labelling(project, overlap_share=1, overlap_people=3)
    document = add_document(project)
    people = [join(f"person{n}", "annotator") for n in range(4)]
    for person in people[:3]:
        assert subject_of(document).state == "waiting"
        answer_next(person, kind="lab")
        assert queue.next_assignment(person) is None
    assert queue.next_assignment(people[3]) is None
    assert subject_of(document).state == "complete"


def test_the_overlap_share_is_met_and_a_new_share_leaves_started_subjects_alone(project, kind, annotator):
    for _ in range(100):
        add_document(project)
    started = answer_next(annotator, kind="lab").subject
    set_labelling(project, overlap_share=0.3)
    assert 18 <= Subject.objects.filter(people_wanted=2).count() <= 42
    set_labelling(project, overlap_share=1)
    assert list(Subject.objects.filter(people_wanted=1)) == [started]


def test_the_highest_priority_goes_first_and_the_evaluation_sample_keeps_its_draw(project, kind, annotator):
    sure, unsure, audited = (subject_of(add_document(project, is_audit=n == 2)) for n in range(3))
    mark_scored({sure.pk: 0.1, unsure.pk: 0.9, audited.pk: 2.0}, 1)
    assert Subject.objects.get(pk=audited.pk).priority == audited.priority < 1
    assert [answer_next(annotator, kind="lab").subject for _ in range(3)] == [unsure, sure, audited]


def test_the_evaluation_sample_is_served_blind_even_where_a_model_was_accepted(project, kind, annotator):
    set_labelling(project, audit_turns=1)
    plain, audited = add_document(project), add_document(project, is_audit=True)
    for document in (plain, audited):
        add_suggestion(document, kind, "letter", is_accepted=True)
    shown = assignments.present_assignment(annotator, queue.next_assignment(annotator))
    assert (shown["document"], shown["is_blind"], shown["suggestions"]) == (audited.pk, True, {})
    answer_next(annotator, kind="lab")
    assert Answer.objects.get().is_independent
    assert queue.next_assignment(annotator) is None
    assert facts_of(plain) == {"kind": ("auto_accepted", ["letter"])}


def test_a_blind_item_is_withheld_from_a_labeller_until_they_ask(project, kind, manager, annotator):
    document = add_document(project, is_audit=True)
    add_suggestion(document, kind, "lab")
    hidden = show_facts(manager, [document.pk])
    assert (hidden.withheld, hidden.by_document) == ({document.pk}, {})
    assert len(show_facts(manager, [document.pk], reveal=True).by_document[document.pk]) == 1
    assert queue.next_assignment(manager) is None
    assert queue.next_assignment(annotator).subject.document == document


def test_a_blind_item_that_everyone_has_seen_is_still_answered_but_not_independently(project, kind, manager):
    document = add_document(project, is_audit=True)
    add_suggestion(document, kind, "lab")
    show_facts(manager, [document.pk], reveal=True)
    answer_next(manager, kind="lab")
    assert not Answer.objects.get().is_independent


def test_a_batch_goes_first_and_only_to_its_people(project, kind, annotator, reviewer):
    loose, batched = add_document(project), add_document(project)
    batch = Batch.objects.create(project=project, name="Hers")
    batch.people.add(annotator.user)
    batched.subjects.update(batch=batch)
    assert answer_next(reviewer, kind="lab").subject.document == loose
    assert queue.next_assignment(reviewer) is None
    add_document(project)
    assert queue.next_assignment(annotator).subject.document == batched


def test_a_gold_standard_item_is_blind_comes_once_and_changes_no_fact(project, kind, manager, annotator):
    document = add_document(project)
    answer(manager, document, kind="lab")
    document.subjects.update(is_check=True)
    set_labelling(project, check_turns=1)
    shown = assignments.present_assignment(annotator, queue.next_assignment(annotator))
    assert (shown["questions"], shown["answers"], shown["suggestions"]) == (["kind"], {}, {})
    answer_next(annotator, kind="letter")
    assert facts_of(document) == {"kind": ("one_person", ["lab"])}
    assert queue.next_assignment(annotator) is None


def test_a_skipped_item_goes_to_others_and_can_be_taken_up_again(project, kind, annotator):
    document = add_document(project)
    assignments.skip(annotator, queue.next_assignment(annotator).pk)
    assert queue.next_assignment(annotator) is None
    assert subject_of(document).open_slots == 1
    assert queue.take(annotator, document_id=document.pk).state == "leased"


def test_a_flag_holds_the_item(project, kind, annotator, reviewer):
    document = add_document(project)
    assignments.flag(annotator, queue.next_assignment(annotator).pk, comment="Two patients on one page.")
    assert subject_of(document).state == "held"
    assert queue.next_assignment(reviewer) is None


def test_an_annotator_opens_only_what_the_queue_gave_them(project, kind, annotator, manager):
    given, other = add_document(project), add_document(project)
    queue.next_assignment(annotator)
    assert list(Document.objects.visible_to(annotator)) == [given]
    with pytest.raises(Http404):
        queue.take(annotator, document_id=other.pk)
    with pytest.raises(ConflictError, match="Someone else"):
        queue.take(manager, document_id=given.pk)


def test_one_person_cannot_lease_the_whole_queue(project, kind, annotator):
    held = []
    for _ in range(queue.MAX_LEASES):
        add_document(project)
        held.append(queue.next_assignment(annotator, holding=held).pk)
    add_document(project)
    with pytest.raises(ConflictError, match="already"):
        queue.next_assignment(annotator, holding=held)


def test_page_questions_make_an_item_of_each_page(project, annotator):
    set_labelling(project, overlap_share=0)
    add_document(project, "one", "two")
    add_question(project, "cover", "yes", "no", level="page")
    assert [answer_next(annotator, cover="no").subject.page.number for _ in range(2)] == [1, 2]
    assert queue.next_assignment(annotator) is None


def test_a_new_question_reopens_finished_subjects_and_asks_others_only_that(project, kind, annotator, reviewer):
    document = add_document(project)
    answer_next(annotator, kind="lab")
    add_question(project, "urgent", "yes", "no")
    theirs = queue.next_assignment(reviewer)
    assert assignments.present_assignment(reviewer, theirs)["questions"] == ["urgent"]
    assignments.skip(reviewer, theirs.pk)
    answer_next(annotator, urgent="no")
    assert facts_of(document) == {"kind": ("one_person", ["lab"]), "urgent": ("one_person", ["no"])}
    assert Answer.objects.count() == 2


def test_a_document_with_a_failed_page_is_never_accepted_automatically(project, kind):
    document = add_document(project, "A blood test.", None)
    document.pages.filter(reading=None).update(trouble="failed")
    add_suggestion(document, kind, "lab", is_accepted=True)
    assert (facts_of(document), subject_of(document).open_slots) == ({"kind": ("suggested", ["lab"])}, 1)
