from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.review.adjudication import return_to_annotator
from testing.factories import add_document, add_question, answer_next

API = "/api/v1/projects/study"


def test_each_person_sees_their_own_items_on_the_right_tab(project, annotator, manager, join, api_as, pages_as):
    add_question(project, "side", "left", "right")
    for title in ("Done", "Returned", "Flagged", "Drafted", "Theirs"):
        add_document(project, title=title)
    done, returned = answer_next(annotator, side="left"), answer_next(annotator, side="right")
    assignments.flag(annotator, queue.next_assignment(annotator).pk, comment="Wrong patient")
    assignments.save_draft(annotator, queue.next_assignment(annotator).pk, version=0, draft_version=0, draft={})
    other = join("other", "annotator")
    answer_next(other, side="right")
    return_to_annotator(manager, returned.subject_id, username="annotator", note="Look at <page> two")

    def shelf(name):
        return api_as(annotator).get(f"{API}/assignments/", {"show": name}).json()["results"]

    assert [(item["title"], item["labels"], item["page"]) for item in shelf("done")] == [
        ("Done", {"side": ["Left"]}, None)
    ]
    assert [(item["title"], item["note"]) for item in shelf("returned")] == [("Returned", "Look at <page> two")]
    assert [(item["title"], item["is_flagged"]) for item in shelf("skipped")] == [("Flagged", True)]
    assert [item["title"] for item in shelf("drafts")] == ["Drafted"]
    pages = pages_as(annotator)
    assert "Look at &lt;page&gt; two" in pages.get("/p/study/my-answers/").text
    for name, title in (("done", "Left"), ("skipped", "awaiting review"), ("drafts", "Drafted")):
        page = pages.get("/p/study/my-answers/", {"show": name}).text
        assert title in page
        assert "Theirs" not in page
    assert pages_as(other).get(f"/p/study/label/{done.pk}/").status_code == 404


def test_an_empty_queue_says_why_and_offers_only_what_the_person_may_do(project, annotator, manager, api_as):
    def why(member):
        found = api_as(member).get(f"{API}/queue/why-empty/").json()
        return found["reason"], found["url"].removeprefix("/p/study/")

    assert (why(manager), why(annotator)) == (("no_questions", "questions/"), ("no_questions", "my-answers/"))
    add_question(project, "side", "left", "right")
    assert why(manager) == ("no_documents", "uploads/")
    add_document(project)
    item = queue.next_assignment(annotator)
    assert why(manager) == ("for_others", "progress/")
    assignments.skip(annotator, item.pk)
    assert why(annotator) == ("skipped", "my-answers/?show=skipped")
    assignments.flag(annotator, item.pk, comment="Unreadable")
    assert (why(manager), why(annotator)) == (("for_review", "review/"), ("finished", "my-answers/"))
    add_document(project, state="reading")
    assert why(annotator)[0] == "reading"


def test_a_value_can_be_tried_without_answering(project, annotator, api_as):
    add_question(project, "size", kind="number", unit="mm")
    client = api_as(annotator)
    assert client.post(f"{API}/questions/size/try-value/", {"value": "2,5 cm"}).json()["value"] == "25"
    assert client.post(f"{API}/questions/size/try-value/", {"value": "large"}).status_code == 400
    assert client.post(f"{API}/questions/weight/try-value/", {"value": "2"}).status_code == 404
