import pytest

from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import Answer, Option, Question
from chartsift.apps.annotation.questions.definitions import key_for
from chartsift.errors import UserError
from testing.factories import add_document, answer, answer_next, facts_of, set_labelling, subject_of

API = "/api/v1/projects/study/questions"
PAGES = "/p/study/questions"
TYPES = ["Drivers Liscense", "Driver's License", {"name": "Radiology", "options": ["CT"]}]


@pytest.fixture
def api(project, manager, api_as):
    set_labelling(project, overlap_share=0)
    client = api_as(manager)
    assert client.post(f"{API}/", {"name": "Type", "options": TYPES}).status_code == 201
    return client


def change_option(api, key, under="", /, **option):
    return api.put(f"{API}/type/options/", {"key": key, "under": under, "option": option})


def test_renaming_keeps_the_answers(api, project, manager):
    document = add_document(project)
    answer(manager, document, type="CT")
    assert change_option(api, "ct", "radiology", name="Computed tomography", key="cat").status_code == 200
    assert facts_of(document) == {"type": ("one_person", ["cat"])}
    assert (Answer.objects.get().revision, Question.objects.get().revision) == (1, 2)


def test_merging_settles_a_dispute_over_spelling_and_can_be_undone(api, project, manager, annotator):
    set_labelling(project, overlap_share=1)
    document = add_document(project)
    answer(manager, document, type="Drivers Liscense")
    answer_next(annotator, type="Driver's License")
    api.post(f"{API}/type/merge/", {"option": "drivers_liscense", "into": "drivers_license"})
    assert (facts_of(document), subject_of(document).state) == ({"type": ("agreed", ["drivers_license"])}, "complete")
    api.post(f"{API}/type/merge/", {"option": "drivers_liscense", "into": None})
    assert subject_of(document).state == "disputed"


def test_a_retired_option_keeps_its_answers_and_takes_no_more(api, project, manager):
    old, new = add_document(project), add_document(project)
    answer(manager, old, type="ct")
    change_option(api, "radiology", name="Radiology", retired=True)
    assert facts_of(old) == {"type": ("one_person", ["ct"])}
    with pytest.raises(UserError, match="retired"):
        answer(manager, new, type="ct")


def test_splitting_and_sending_back_asks_only_the_affected_again(api, project, annotator):
    scan, card = add_document(project), add_document(project)
    answer_next(annotator, type="radiology")
    answer_next(annotator, type="drivers_license")
    api.post(f"{API}/type/options/", {"options": ["MRI"], "under": "radiology"})
    assert facts_of(scan) == {"type": ("one_person", ["radiology"])}
    assert api.post(f"{API}/type/send-back/", {"options": ["radiology"]}).json() == {"subjects": 1}
    assert (facts_of(scan), subject_of(card).state) == ({}, "complete")
    answer_next(annotator, type="mri")
    assert queue.next_assignment(annotator) is None
    history = Answer.objects.filter(subject__document=scan).order_by("pk").values_list("standing", "revision")
    assert list(history) == [("withdrawn", 1), ("current", 2)]


def test_sending_back_by_revision_and_by_words(api, project, manager):
    for text in ("With contrast", "Plain"):
        answer(manager, add_document(project, text), type="ct")
    api.put(f"{API}/type/", {"name": "Type", "help": "A new guideline."})
    answer(manager, add_document(project, "contrast"), type="ct")

    def count(**conditions):
        return api.post(f"{API}/type/send-back/", {**conditions, "count_only": True}).json()["subjects"]

    assert [count(), count(before_revision=2), count(before_revision=2, containing="CONTRAST")] == [3, 2, 1]


def test_retiring_a_question_and_asking_it_again_brings_its_facts_back(api, project, manager, pages_as):
    document = add_document(project)
    answer(manager, document, type="ct")
    pages_as(manager).post(f"{PAGES}/type/rearrange/", {"retire": ""})
    assert facts_of(document) == {}
    pages_as(manager).post(f"{PAGES}/type/rearrange/", {"restore": ""})
    assert facts_of(document) == {"type": ("one_person", ["ct"])}


def test_a_change_that_would_alter_what_answers_mean_is_refused(api, project, manager):
    size = {"name": "Size", "kind": "number", "unit": "cm"}
    api.post(f"{API}/", size)
    assert api.put(f"{API}/size/", {**size, "unit": "mm"}).status_code == 200
    answer(manager, add_document(project), type="ct", size="25")
    assert "has answers" in api.put(f"{API}/size/", size).json()["error"]["message"]


@pytest.mark.parametrize(
    ("definition", "part"),
    [
        ({"options": []}, "options"),
        ({"options": ["Yes", "yes"]}, "options"),
        ({"options": [{"name": "A", "shortcut": "a"}, {"name": "B", "shortcut": "A"}]}, "shortcut"),
        ({"options": ["Yes"], "when": {"question": "type", "options": ["mri"]}}, "when"),
        ({"options": ["Yes"], "level": "page", "when": {"question": "type", "options": ["ct"]}}, "when"),
        ({"options": ["Yes"], "stems": ["x"], "default": "No"}, "default"),
        ({"options": ["Yes"], "requierd": False}, "requierd"),
        ({"kind": "number", "minimum": "5", "maximum": "2"}, "minimum"),
        ({"kind": "number", "at_most": "type"}, "at_most"),
        ({"kind": "date", "minimum": "soon"}, "minimum"),
        ({"kind": "finding", "many": True}, "many"),
        ({"kind": "text", "key": "a/b"}, "key"),
    ],
)
def test_a_question_that_cannot_work_is_refused_whole(api, definition, part):
    response = api.post(f"{API}/", {"name": "New", **definition})
    assert (response.status_code, list(response.json()["error"]["fields"])) == (400, [part])
    assert len(api.get(f"{API}/").json()["questions"]) == 1


def test_no_change_makes_a_loop_or_strands_a_condition(api, manager, pages_as):
    api.post(f"{API}/", {"name": "Contrast", "options": ["Yes"], "when": {"question": "type", "options": ["ct"]}})
    assert change_option(api, "radiology", "ct", name="Radiology").status_code == 400
    assert api.post(f"{API}/type/merge/", {"option": "radiology", "into": "ct"}).status_code == 400
    for step in ({"move": "down"}, {"retire": ""}):
        assert pages_as(manager).post(f"{PAGES}/type/rearrange/", step).status_code == 400


def test_only_a_manager_edits_and_a_researcher_cannot_read(api, api_as, annotator, researcher):
    assert api_as(annotator).get(f"{API}/").status_code == 200
    assert api_as(annotator).put(f"{API}/type/", {"name": "Mine"}).status_code == 404
    assert api_as(researcher).get(f"{API}/").status_code == 404


def test_the_editor_builds_a_tree_from_indented_lines_and_saves_what_it_shows(manager, pages_as):
    browser = pages_as(manager)
    browser.post(f"{PAGES}/+/", {"name": "Type", "level": "document", "options": "Radiology\r\n  CT\r\n\r\nLab"})
    assert list(Option.objects.order_by("pk").values_list("key", "parent__key")) == [
        ("radiology", None),
        ("ct", "radiology"),
        ("lab", None),
    ]
    typed = {
        "name": "Dose",
        "level": "document",
        "when": "type:ct",
        "unit": "mg",
        "maximum": "1 g",
        "mappings": "nil=0",
    }
    browser.post(f"{PAGES}/+/?kind=number", typed)
    shown = browser.get(f"{PAGES}/dose/").context["form"]
    assert (shown["maximum"].value(), shown["when"].value(), shown["mappings"].value()) == (
        "1000",
        ["type:ct"],
        "nil = 0",
    )
    browser.post(f"{PAGES}/dose/", {field.name: field.value() or "" for field in shown})
    assert Question.objects.get(key="dose").revision == 1


def test_keys_keep_the_signs_that_tell_options_apart():
    names = ["HER2+", "HER2-", "X-Ray", "< 5", "폐렴", "?"]
    assert [key_for(name, (), 60) for name in names] == [
        "her2_plus",
        "her2_minus",
        "x_ray",
        "under_5",
        "폐렴",
        "unnamed",
    ]
