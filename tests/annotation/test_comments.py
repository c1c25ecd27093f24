import pytest

from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.review.adjudication import return_to_annotator
from chartsift.apps.annotation.review.disputes import dispute
from testing.factories import add_document, add_question, answer_next, set_labelling

API = "/api/v1/projects/study"


@pytest.fixture(autouse=True)
def _document(project):
    set_labelling(project, overlap_share=1)
    add_question(project, "side", "left", "right")
    add_document(project)


def thread(reply):
    return [(comment["author"], comment["text"]) for comment in reply.json()["comments"]]


def test_a_reply_reaches_the_flagger_and_the_other_rater_stays_blind(annotator, reviewer, join, api_as, pages_as):
    other = join("other", "annotator")
    theirs, flagged = queue.next_assignment(other), queue.next_assignment(annotator)
    assignments.flag(annotator, flagged.pk, comment="Left or right?")
    pages_as(reviewer).post(f"/p/study/review/{flagged.subject_id}/", {"comment": "Left.", "state": "waiting"})

    assert "1 new comment" in pages_as(annotator).get("/p/study/label/").text
    assert "New comment" in pages_as(annotator).get("/p/study/my-answers/").text
    said = [("annotator", "Left or right?"), ("reviewer", "Left.")]
    assert thread(api_as(annotator).get(f"{API}/assignments/{flagged.pk}/")) == said
    assert "new comment" not in pages_as(annotator).get("/p/study/label/").text
    assert thread(api_as(reviewer).get(f"{API}/subjects/{flagged.subject_id}/?reveal=true")) == said
    assert thread(api_as(other).get(f"{API}/assignments/{theirs.pk}/")) == []
    for rater in (other, annotator):
        answer_next(rater, side="left")
    assert dict(Answer.objects.values_list("source__name", "is_independent")) == {"other": True, "annotator": False}


def test_an_annotators_comment_waits_for_a_reviewer_and_a_note_outlasts_the_answer(annotator, reviewer, api_as):
    mine = answer_next(annotator, side="left")
    return_to_annotator(reviewer, mine.subject_id, username="annotator", note="See page 2.")
    for _ in range(2):
        api_as(annotator).post(f"{API}/assignments/{mine.pk}/comments/", {"text": "It is missing."})
    answer_next(annotator, side="left")

    def waiting():
        return len(api_as(reviewer).get(f"{API}/subjects/?list=comments").json()["results"])

    assert waiting() == 1
    case = api_as(reviewer).get(f"{API}/subjects/{mine.subject_id}/?reveal=true")
    assert (thread(case), waiting()) == ([("reviewer", "See page 2."), ("annotator", "It is missing.")], 0)


def test_a_release_does_not_resolve_a_flag_that_the_reviewer_has_not_seen(annotator, reviewer, pages_as):
    mine = queue.next_assignment(annotator)
    assignments.flag(annotator, mine.pk, comment="Blurred.")
    browser, url = pages_as(reviewer), f"/p/study/review/{mine.subject_id}/"
    etag = browser.get(url).context["etag"]
    assignments.flag(annotator, mine.pk, comment="And the wrong patient.")
    assert browser.post(url, {"state": "waiting", "etag": etag}).status_code == 409
    assert browser.post(url, {"state": "waiting", "etag": browser.get(url).context["etag"]}).status_code == 302


def test_a_reply_reaches_the_clinician_who_disputed_and_no_other(annotator, reviewer, join, api_as, pages_as):
    subject, clinician = answer_next(annotator, side="left").subject, join("doctor", "clinician")
    dispute(clinician, subject.pk, question="side", comment="It says right.")
    pages_as(reviewer).post(f"/p/study/review/{subject.pk}/", {"comment": "On which page?"})
    browser, controls = pages_as(clinician), f"/p/study/documents/{subject.document_id}/triage/"

    assert "which page" not in pages_as(join("other", "clinician")).post(controls).text
    assert "Read the reply" in browser.get("/p/study/inbox/").text
    assert "On which page?" in browser.post(controls).text
    assert "Read the reply" not in browser.get("/p/study/inbox/").text
    browser.post(controls, {"comment": "The last."})
    assert len(api_as(reviewer).get(f"{API}/subjects/?list=comments").json()["results"]) == 1
    assert thread(api_as(reviewer).get(f"{API}/subjects/{subject.pk}/?reveal=true"))[-1] == ("doctor", "The last.")
