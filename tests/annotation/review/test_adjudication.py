import pytest

from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.apps.documents.models import Document
from testing.factories import (
    add_document,
    add_question,
    add_suggestion,
    answer_next,
    facts_of,
    set_labelling,
    subject_of,
)


@pytest.fixture(autouse=True)
def kind(project):
    set_labelling(project, overlap_share=1, check_turns=0)
    return add_question(project, "kind", "radiology", "lab", "letter")


@pytest.fixture
def raters(join):
    return [join(name, "annotator") for name in ("first", "second")]


@pytest.fixture
def dispute(project, raters):
    def dispute(*forms):
        document = add_document(project)
        for rater, form in zip(raters, forms or ({"kind": "lab"}, {"kind": "letter"}), strict=True):
            answer_next(rater, **form)
        return document

    return dispute


def url(document, action=""):
    return f"/api/v1/projects/study/subjects/{subject_of(document).pk}/{action}"


def answer_of(username, document, key="kind"):
    return Answer.objects.get(subject__document=document, source__name=username, question__key=key).pk


def test_picking_an_answer_settles_it_and_opens_the_next_dispute(dispute, reviewer, pages_as):
    older, newer = dispute(), dispute()
    browser = pages_as(reviewer)
    assert browser.get("/p/study/review/").context["page"].rows == [subject_of(newer), subject_of(older)]
    page = f"/p/study/review/{subject_of(newer).pk}/"
    assert b'data-key="2"' in browser.get(page).content
    response = browser.post(page, {"picks": answer_of("second", newer), "advance": ""})
    assert response.url == f"/p/study/review/{subject_of(older).pk}/?list=disputed"
    assert (facts_of(newer), subject_of(newer).state) == ({"kind": ("adjudicated", ["letter"])}, "complete")


def test_an_adjudication_may_be_a_third_value_and_a_repeat_or_a_stale_one_changes_nothing(
    dispute, reviewer, manager, api_as
):
    document = dispute()
    seen = api_as(reviewer).get(url(document)).json()["last_answer"]

    def rule(member, value):
        body = {"answers": {"kind": value}, "last_answer": seen}
        return api_as(member).post(url(document, "adjudication/"), body).status_code

    assert [rule(reviewer, "nothing"), rule(reviewer, "radiology"), rule(reviewer, "radiology")] == [400, 200, 200]
    assert rule(manager, "lab") == 409
    assert facts_of(document) == {"kind": ("adjudicated", ["radiology"])}
    assert Answer.objects.filter(role="adjudication").count() == 1


def test_another_subjects_answer_cannot_be_picked(dispute, reviewer, api_as):
    one, other = dispute(), dispute()
    assert api_as(reviewer).post(url(one, "adjudication/"), {"picks": [answer_of("first", other)]}).status_code == 400


@pytest.mark.parametrize(
    ("winner", "contrast"), [("first", ("one_person", ["yes"])), ("second", ("rule", "not_applicable"))]
)
def test_settling_a_question_settles_the_one_that_depends_on_it(project, dispute, reviewer, api_as, winner, contrast):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"))
    document = dispute({"kind": "radiology", "contrast": "yes"}, {"kind": "lab"})
    api_as(reviewer).post(url(document, "adjudication/"), {"picks": [answer_of(winner, document)]})
    assert (facts_of(document)["contrast"], subject_of(document).state) == (contrast, "complete")


def test_an_adjudication_that_makes_a_question_apply_sends_it_to_the_queue(project, dispute, raters, reviewer, api_as):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"))
    document = dispute()
    api_as(reviewer).post(url(document, "adjudication/"), {"answers": {"kind": "radiology"}})
    assert assignments.present_assignment(raters[0], queue.next_assignment(raters[0]))["questions"] == ["contrast"]
    answer_next(raters[0], contrast="no")
    assert facts_of(document) == {"kind": ("adjudicated", ["radiology"]), "contrast": ("one_person", ["no"])}


def test_the_consensus_trusts_a_reliable_rater_over_two_careless_ones(project, join, reviewer, api_as):
    set_labelling(project, overlap_people=5)
    people = [join(f"rater{n}", "annotator") for n in range(5)]
    kinds = ["radiology", "lab", "letter"]
    for n in range(12):
        add_document(project)
        for who, person in enumerate(people):
            answer_next(person, kind=kinds[n % 3 if who < 3 else (n // 3 + who * n) % 3])
    set_labelling(project, overlap_people=3)
    document = add_document(project)
    for person, value in ((people[0], "lab"), (people[3], "letter"), (people[4], "letter")):
        answer_next(person, kind=value)
    fact = api_as(reviewer).get(url(document)).json()["facts"]["kind"]
    assert (fact["state"], fact["proposal"]["answer"]) == ("disputed", answer_of("rater0", document))


def test_a_returned_item_is_next_for_its_annotator_with_the_note_and_their_draft(dispute, raters, reviewer, api_as):
    document = dispute()
    api_as(reviewer).post(url(document, "return/"), {"username": "second", "note": "See the header."})
    assert (facts_of(document), queue.next_assignment(reviewer)) == ({"kind": ("one_person", ["lab"])}, None)
    shown = assignments.present_assignment(raters[1], queue.next_assignment(raters[1]))
    assert (shown["note"], shown["draft"]["kind"]["values"][0]["value"]) == ("See the header.", "letter")


def test_a_reviewer_who_may_yet_label_it_blind_sees_no_answer_until_they_ask(project, raters, reviewer, api_as):
    document = add_document(project)
    answer_next(raters[0], kind="lab")
    client = api_as(reviewer)
    hidden = client.get(url(document)).json()
    assert (hidden["is_withheld"], hidden["answers"], hidden["facts"]) == (True, [], {})
    assert len(client.get(url(document, "?reveal=true")).json()["answers"]) == 1
    assert queue.next_assignment(reviewer) is None


def test_a_reviewer_reaches_only_documents_that_the_team_has_had(project, dispute, reviewer, api_as):
    worked_on, untouched = dispute(), add_document(project)
    assert [api_as(reviewer).get(url(document)).status_code for document in (worked_on, untouched)] == [200, 404]
    assert list(Document.objects.visible_to(reviewer)) == [worked_on]


def test_resolving_a_flag_gives_the_item_back(project, annotator, manager, api_as):
    document = add_document(project)
    assignments.flag(annotator, queue.next_assignment(annotator).pk, comment="Is this one patient?")
    assert api_as(manager).get(url(document, "?reveal=true")).json()["flags"] == ["Is this one patient?"]
    assert api_as(manager).put(url(document, "state/"), {"state": "waiting"}).json()["flags"] == []
    assert queue.next_assignment(annotator).subject.document == document


def test_excluding_needs_a_reason_and_takes_the_pages_along(project, annotator, manager, api_as):
    add_question(project, "cover", "yes", "no", level="page")
    document = add_document(project, "one", "two")
    queue.next_assignment(annotator)
    client = api_as(manager)
    assert client.put(url(document, "state/"), {"state": "excluded"}).status_code == 400
    client.put(url(document, "state/"), {"state": "excluded", "reason": "Another clinic's"})
    assert queue.next_assignment(annotator) is None
    client.put(url(document, "state/"), {"state": "waiting"})
    assert set(document.subjects.values_list("state", "open_slots")) == {("waiting", 2)}


@pytest.mark.parametrize(("rows", "size"), [(2, ("adjudicated", ["5", "9"])), (1, ("disputed", "unanswered"))])
def test_a_pick_among_several_rows_takes_them_whole(project, dispute, reviewer, api_as, rows, size):
    add_question(project, "side", "left", "right", group="Specimen")
    add_question(project, "size", kind="number", group="Specimen")

    def form(*specimens):
        sides, sizes = ([InputValue(one[part], row) for row, one in enumerate(specimens[:rows])] for part in (0, 1))
        return {"kind": "lab", "side": sides, "size": sizes}

    document = dispute(form(("left", "4"), ("right", "9")), form(("right", "9"), ("left", "5")))
    api_as(reviewer).post(url(document, "adjudication/"), {"picks": [answer_of("second", document, "side")]})
    assert facts_of(document)["size"] == size


@pytest.fixture
def nodes(project):
    examined = add_question(project, "examined", kind="number")
    return examined, add_question(project, "positive", kind="number", at_most=examined)


def test_picks_from_two_people_must_meet_the_check_across_fields(nodes, dispute, reviewer, api_as):
    document = dispute(
        {"examined": "3", "positive": "1", "kind": "lab"}, {"examined": "9", "positive": "5", "kind": "lab"}
    )
    api, few, many = (
        api_as(reviewer),
        answer_of("first", document, "examined"),
        answer_of("second", document, "positive"),
    )
    assert api.post(url(document, "adjudication/"), {"picks": [few]}).status_code == 200
    refused = api.post(url(document, "adjudication/"), {"picks": [many]})
    assert (refused.status_code, "5 is beyond Examined, 3" in refused.text) == (400, True)
    assert facts_of(document)["positive"][0] == "disputed"


def test_a_pick_brings_its_author_s_reason_for_breaking_a_check(nodes, dispute, reviewer, api_as):
    excused = AnswerInput([InputValue("5")], override_reason="As reported.")
    document = dispute(
        {"examined": "3", "positive": excused, "kind": "lab"}, {"examined": "9", "positive": "1", "kind": "lab"}
    )
    for key in ("positive", "examined"):
        picks = {"picks": [answer_of("first", document, key)]}
        assert api_as(reviewer).post(url(document, "adjudication/"), picks).status_code == 200
    assert Answer.objects.filter(role="adjudication").last().override_reason == "As reported."


@pytest.mark.parametrize(
    ("positive", "facts"),
    [
        ("2", {"examined": ("auto_accepted", ["3"]), "positive": ("auto_accepted", ["2"])}),
        ("5", {"examined": ("suggested", ["3"])}),
    ],
)
def test_values_that_break_a_check_are_not_accepted_automatically(project, nodes, positive, facts):
    document = add_document(project)
    for question, value in zip(nodes, ("3", positive), strict=True):
        add_suggestion(document, question, value, is_accepted=True)
    assert facts_of(document) == facts


def test_a_reason_for_one_check_does_not_excuse_another(project, dispute, reviewer, api_as):
    add_question(project, "positive", kind="number", maximum="40", at_most=add_question(project, "seen", kind="number"))
    many = AnswerInput([InputValue("50")], override_reason="A large dissection.")
    document = dispute({"seen": "60", "positive": many, "kind": "lab"}, {"seen": "3", "positive": "1", "kind": "lab"})
    picks = [answer_of("second", document, "seen"), answer_of("first", document, "positive")]
    api_as(reviewer).post(url(document, "adjudication/"), {"picks": picks[:1]})
    refused = api_as(reviewer).post(url(document, "adjudication/"), {"picks": picks[1:]})
    assert (refused.status_code, "50 is beyond Seen, 3" in refused.text) == (400, True)


def test_values_that_come_with_a_pick_s_rows_must_meet_the_checks_too(project, dispute, reviewer, api_as):
    add_question(project, "side", "left", "right", group="Specimen")
    add_question(project, "size", kind="number", group="Specimen", at_most=add_question(project, "span", kind="number"))

    def form(span, sides, sizes):
        sides, sizes = ([InputValue(value, row) for row, value in enumerate(part)] for part in (sides, sizes))
        return {"kind": "lab", "span": span, "side": sides, "size": sizes}

    document = dispute(form("5", ["left", "right"], "45"), form("9", ["right", "left"], "94"))
    api_as(reviewer).post(url(document, "adjudication/"), {"picks": [answer_of("first", document, "span")]})
    refused = api_as(reviewer).post(url(document, "adjudication/"), {"picks": [answer_of("second", document, "side")]})
    assert (refused.status_code, "9 is beyond Span, 5" in refused.text) == (400, True)
