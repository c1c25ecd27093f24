import uuid

import pytest
from django.db import DatabaseError, transaction

from chartsift.apps.annotation.answers import ImportedLabel, import_labels
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Fact, Source
from chartsift.apps.annotation.validation import AnswerInput, InputParser, InputValue
from chartsift.apps.documents import signals
from testing.factories import (
    add_document,
    add_question,
    add_suggestion,
    answer,
    answer_next,
    facts_of,
    set_labelling,
    subject_of,
)

API = "/api/v1/projects/study"


@pytest.fixture(autouse=True)
def kind(project):
    set_labelling(project, overlap_share=0)
    return add_question(project, "kind", "radiology", "radiology/ct", "lab")


class AssignmentClient:
    """An annotator's calls on their next item."""

    def __init__(self, client):
        self.client = client
        self.item = client.post(f"{API}/queue/next/").json()["next"]
        self.url = f"{API}/assignments/{self.item['id']}"

    def submit(self, version=0, request_id=None, **answers):
        body = {"version": version, "answers": answers, **({"request_id": request_id} if request_id else {})}
        return self.client.post(f"{self.url}/answers/", body)

    def draft(self, draft, version=0, draft_version=0):
        body = {"version": version, "draft_version": draft_version, "draft": draft}
        return self.client.put(f"{self.url}/draft/", body)

    def problems(self, **answers):
        response = self.submit(**answers)
        assert response.status_code == 400
        assert not Answer.objects.filter(role="label").exists()
        return response.json()["error"]["fields"]


@pytest.fixture
def open_assignment(api_as, annotator):
    return lambda: AssignmentClient(api_as(annotator))


def test_an_answer_becomes_a_fact_and_keeps_the_suggestion_shown(project, kind, open_assignment):
    document = add_document(project)
    add_suggestion(document, kind, "lab", 0.8)
    assert facts_of(document) == {"kind": ("suggested", ["lab"])}
    mine = open_assignment()
    assert mine.item["suggestions"]["kind"]["values"][0]["value"] == "lab"
    add_suggestion(document, kind, "radiology")
    assert mine.submit(kind="CT").status_code == 200
    add_suggestion(document, kind, "lab", is_accepted=True)
    assert facts_of(document) == {"kind": ("one_person", ["ct"])}
    saved = Answer.objects.get()
    assert (saved.suggestion_shown["confidence"], saved.is_independent) == (0.8, False)


@pytest.mark.parametrize(("screen", "confidence", "took"), [(None, 0.8, False), (0, 0.8, False), (1, 0.6, True)])
def test_an_answer_keeps_the_suggestion_of_its_own_screen(project, kind, open_assignment, screen, confidence, took):
    add_suggestion(document := add_document(project), kind, "lab", 0.8)
    mine = open_assignment()
    screens = [mine.item]
    for value, newer in (("radiology", 0.6), ("lab", 0.7)):
        add_suggestion(document, kind, value, newer)
        screens.append(mine.client.get(f"{mine.url}/").json())
    body = {"version": 0, "answers": {"kind": "radiology"}}
    if screen is not None:
        body["shown"] = screens[screen]["shown"]
        open_assignment()  # Another tab is handed the same item.
    assert mine.client.post(f"{mine.url}/answers/", body).status_code == 200
    saved = Answer.objects.get()
    assert (saved.suggestion_shown["confidence"], saved.took_suggestion) == (confidence, took)


def test_another_items_screen_is_refused(project, kind, open_assignment):
    add_document(project, "One"), add_document(project, "Two")
    mine = open_assignment()
    other = mine.client.post(f"{API}/queue/next/", {"holding": [mine.item["id"]]}).json()["next"]
    body = {"version": 0, "answers": {"kind": "lab"}, "shown": other["shown"]}
    assert mine.client.post(f"{mine.url}/answers/", body).json()["error"]["fields"].keys() == {"shown"}
    assert not Answer.objects.exists()


def test_the_suggestion_of_a_hidden_question_is_not_kept_as_shown(project, kind, open_assignment):
    side = add_question(project, "side", "left", "right", when=("kind", "radiology"))
    add_suggestion(add_document(project), side, "left")
    mine = open_assignment()
    assert "side" in mine.item["suggestions"]
    assert mine.submit(kind="lab").status_code == 200
    assert Answer.objects.get(question=side).suggestion_shown is None


def test_a_blind_item_carries_no_suggestion_and_nobody_elses_answer(project, kind, open_assignment, manager):
    set_labelling(project, overlap_share=1)
    document = add_document(project)
    add_suggestion(document, kind, "lab")
    answer(manager, document, kind="radiology")
    mine = open_assignment()
    for shown in (str(mine.item), mine.client.get(f"{mine.url}/").content.decode()):
        assert "lab'" not in shown.replace('"', "'")
        assert "radiology" not in shown
    mine.submit(kind="lab")
    assert facts_of(document) == {"kind": ("disputed", "unanswered")}
    assert subject_of(document).state == "disputed"


@pytest.mark.parametrize(
    ("answers", "where"),
    [
        ({"kind": "invoice"}, "kind"),
        ({"kind": ["ct", "lab"]}, "kind"),
        ({"kind": {"values": [{"value": "ct", "row": 1}]}}, "kind"),
        ({"kind": {"label": "ct"}}, "answers.kind"),
        ({"kind": "ct", "colour": "red"}, "colour"),
        ({}, "kind"),
    ],
)
def test_an_answer_that_the_question_does_not_allow_is_refused(project, open_assignment, answers, where):
    add_document(project)
    assert list(open_assignment().problems(**answers)) == [where]


def test_a_retry_or_a_double_click_makes_one_answer(project, open_assignment):
    add_document(project)
    mine, request_id = open_assignment(), str(uuid.uuid4())
    assert [mine.submit(kind="lab", request_id=request_id).status_code for _ in range(2)] == [200, 200]
    assert mine.submit(kind="lab").status_code == 409
    assert Answer.objects.count() == 1


def test_a_late_autosave_or_a_second_tab_overwrites_nothing(project, open_assignment):
    document = add_document(project)
    first, second = open_assignment(), open_assignment()
    assert first.draft({"kind": "lab"}).json() == {"draft_version": 1}
    assert second.draft({"kind": "ct"}).status_code == 409
    first.submit(kind="lab")
    assert first.draft({"kind": "ct"}, draft_version=1).status_code == 409
    assert second.submit(kind="ct").status_code == 409
    assert first.client.get(f"{first.url}/").json()["draft"] is None
    assert facts_of(document) == {"kind": ("one_person", ["lab"])}


def test_revising_and_undoing_keep_the_history(project, open_assignment):
    document = add_document(project)
    mine = open_assignment()
    mine.submit(kind="lab")
    mine.submit(version=1, kind="ct")
    assert facts_of(document) == {"kind": ("one_person", ["ct"])}
    restored = mine.client.post(f"{mine.url}/undo/", {"version": 2}).json()
    assert (restored["state"], facts_of(document)) == ("done", {"kind": ("one_person", ["lab"])})
    reopened = mine.client.post(f"{mine.url}/undo/", {"version": 3}).json()
    assert (reopened["state"], reopened["draft"]["kind"]["values"][0]["value"]) == ("leased", "lab")
    assert (facts_of(document), subject_of(document).open_slots) == ({}, 0)
    assert list(Answer.objects.order_by("pk").values_list("standing", flat=True)) == ["withdrawn", "withdrawn"]


def test_the_database_refuses_to_alter_or_delete_an_answer(project, annotator):
    add_document(project)
    answer_next(annotator, kind="lab")
    for change in (lambda: Answer.objects.update(values=[]), Answer.objects.all().delete):
        with pytest.raises(DatabaseError), transaction.atomic():
            change()


def test_spans_count_code_points_and_must_lie_in_the_document(project, open_assignment):
    add_question(project, "site", kind="text")
    text = "😀 폐렴 e\u0301\r\nleft lung"
    reading = add_document(project, text).pages.get().reading_id
    elsewhere = add_document(project, text).pages.get().reading_id
    mine, start = open_assignment(), text.index("left")

    def site(reading, end):
        return {"value": "left lung", "spans": [{"reading": reading, "start": start, "end": end}]}

    assert "site" in mine.problems(kind="ct", site=site(reading, len(text) + 1))
    assert "site" in mine.problems(kind="ct", site=site(elsewhere, len(text)))
    mine.submit(kind="ct", site=site(reading, len(text)))
    [span] = Fact.objects.get(question__key="site").spans
    assert text[span["start"] : span["end"]] == "left lung"


def test_two_spellings_of_one_value_agree(project, manager, annotator):
    set_labelling(project, overlap_share=1)
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "seen", kind="date")
    document = add_document(project)
    answer(manager, document, kind="ct", size="2,5 cm", seen="3 Mar 25")
    answer_next(annotator, kind="ct", size="25 mm", seen="2025-03-03")
    assert facts_of(document) == {
        "kind": ("agreed", ["ct"]),
        "size": ("agreed", ["25"]),
        "seen": ("agreed", ["2025-03-03"]),
    }


def test_a_range_and_a_check_across_fields_take_a_reason_to_override(project, open_assignment):
    examined = add_question(project, "examined", kind="number", minimum="0", maximum="100")
    add_question(project, "positive", kind="number", at_most=examined)
    add_document(project)
    mine = open_assignment()
    assert list(mine.problems(kind="lab", examined="120", positive="3")) == ["examined.override_reason"]
    assert list(mine.problems(kind="lab", examined="9", positive="10")) == ["positive.override_reason"]
    overridden = {"values": ["10"], "override_reason": "The report says so."}
    assert mine.submit(kind="lab", examined="9", positive=overridden).status_code == 200
    assert Answer.objects.get(question__key="positive").override_reason == "The report says so."


def test_a_repeating_group_keeps_its_values_paired(project, annotator):
    add_question(project, "side", "left", "right", group="Specimen")
    add_question(project, "size", kind="number", group="Specimen")
    document = add_document(project)
    answer_next(
        annotator,
        kind="lab",
        side=[InputValue("right"), InputValue("left", 1)],
        size=[InputValue("4"), InputValue("4", 1)],
    )
    assert facts_of(document)["side"][1] == ["right", "left"]
    assert facts_of(document)["size"][1] == ["4", "4"]


def test_a_question_applies_under_its_condition_and_takes_its_default_elsewhere(project, open_assignment, annotator):
    add_question(project, "contrast", "yes", "no", when=("kind", "radiology"), default="no")
    scan, lab = add_document(project), add_document(project)
    mine = open_assignment()
    assert "needs an answer" in mine.problems(kind="ct")["contrast"]
    assert "does not apply" in mine.problems(kind="lab", contrast="yes")["contrast"]
    mine.submit(kind="ct", contrast="yes")
    answer_next(annotator, kind="lab")
    assert facts_of(scan)["contrast"] == ("one_person", ["yes"])
    assert facts_of(lab)["contrast"] == ("rule", ["no"])


@pytest.mark.parametrize(
    ("pages", "is_by_rule"),
    [
        (["FINDINGS: The lungs are clear."], True),
        (["HISTORY: pneumonia.\nFINDINGS: The lungs are clear."], True),
        (["FINDINGS: Right bronchoPNEUMONIA."], False),
        (["Patchy inﬁl-\ntration."], False),
        (["FINDINGS: The lungs are clear.", None], False),
        ([" "], False),
    ],
)
def test_a_text_without_a_stem_takes_the_default_unless_some_of_it_is_unread(project, pages, is_by_rule):
    before = add_document(project, *pages)
    add_question(project, "pneumonia", "yes", "no", stems=["pneumoni", "infiltra"], section="Findings", default="no")
    for document in (before, add_document(project, *pages)):
        assert facts_of(document) == ({"pneumonia": ("rule", ["no"])} if is_by_rule else {})


def test_imported_raters_settle_a_subject_and_importing_again_adds_nothing(project, kind):
    document = add_document(project)
    reply = InputParser(project.pk, form_of(project.pk)).reply(kind, AnswerInput([InputValue("lab")]))
    raters = [Source.named(project.pk, Source.Type.RATER, name) for name in "AB"]
    labels = [ImportedLabel(subject_of(document).pk, kind, rater, reply) for rater in raters]
    assert [import_labels(project.pk, labels) for _ in range(2)] == [2, 0]
    assert (facts_of(document), subject_of(document).state) == ({"kind": ("agreed", ["lab"])}, "complete")


def test_a_superseded_document_keeps_its_answers_and_loses_its_facts(project, annotator):
    document = add_document(project)
    answer_next(annotator, kind="lab")
    signals.documents_superseded.send(None, project_id=project.pk, document_ids=[document.pk])
    assert (facts_of(document), Answer.objects.count()) == ({}, 1)


def test_nobody_else_reaches_an_assignment(project, open_assignment, api_as, manager, outsider):
    add_document(project)
    url = open_assignment().url
    for client in (api_as(manager), api_as(outsider)):
        assert client.get(f"{url}/").status_code == 404
        assert client.post(f"{url}/answers/", {"version": 0, "answers": {"kind": "lab"}}).status_code == 404
