import pytest

from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.review.subject_states import set_gold_standard, set_state
from chartsift.apps.annotation.team.batches import create_batch
from chartsift.apps.documents.models import Document
from chartsift.errors import UserError
from testing.factories import add_document, add_question, answer, answer_next, set_labelling, subject_of

API = "/api/v1/projects/study"


@pytest.fixture(autouse=True)
def kind(project):
    set_labelling(project, overlap_share=0, check_turns=0)
    return add_question(project, "kind", "lab", "letter")


def test_progress_counts_states_pace_time_left_and_gold_standard_accuracy(
    project, manager, annotator, api_as, pages_as
):
    known, excluded, *_ = [add_document(project) for _ in range(6)]
    with pytest.raises(UserError, match="answered and settled"):
        set_gold_standard(manager, subject_of(known).pk, is_check=True)
    answer(manager, known, kind="lab")
    set_gold_standard(manager, subject_of(known).pk, is_check=True)
    set_state(manager, subject_of(excluded).pk, state="excluded", reason="A duplicate")
    set_labelling(project, check_turns=1)
    answer_next(annotator, kind="letter")
    answer_next(annotator, kind="letter")
    queue.next_assignment(annotator)
    found = api_as(manager).get(f"{API}/progress/").json()
    assert found["states"] == {"waiting": 3, "disputed": 0, "complete": 2, "held": 0, "excluded": 1}
    assert (found["answers_left"], found["work_seconds_left"], found["days_left"]) == (3, 15, 1)
    theirs = found["people"][0]
    assert (theirs["username"], theirs["done"], theirs["checks"], theirs["checks_right"]) == ("annotator", 2, 1, 0)
    assert b"40%" in pages_as(manager).get("/p/study/progress/").content


def test_the_overlap_is_typed_as_a_percentage_and_reaches_waiting_documents(project, manager, pages_as, api_as):
    document = add_document(project)
    typed = {"overlap_share": 100, "overlap_people": 3, "audit_turns": 12.5, "check_turns": 0, "lease_minutes": 10}
    pages_as(manager).post("/p/study/settings/labelling/", typed)
    assert (LabellingSettings.of(project.pk).audit_turns, subject_of(document).open_slots) == (0.125, 3)
    assert b'value="12.5"' in pages_as(manager).get("/p/study/settings/labelling/").content
    assert api_as(manager).patch(f"{API}/settings/labelling/", {"overlap_share": 20}).status_code == 400


def test_closing_a_batch_frees_what_is_left(project, manager, annotator, reviewer, clerk, api_as):
    add_document(project)
    everything = {"name": "Mondays", "query": "", "documents": Document.objects.all()}
    with pytest.raises(UserError, match="may label"):
        create_batch(manager, people=["clerk"], **everything)
    batch = create_batch(manager, people=["Annotator"], **everything)
    [listed] = api_as(manager).get(f"{API}/batches/").json()["results"]
    assert (listed["people"], listed["waiting"], queue.next_assignment(reviewer)) == (["annotator"], 1, None)
    api_as(manager).delete(f"{API}/batches/{batch.pk}/")
    assert queue.next_assignment(reviewer)
