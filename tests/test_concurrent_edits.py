"""Two managers edit the same settings. Neither may undo the other's change without being told."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chartsift.apps.annotation.models import Option, Question
from chartsift.apps.annotation.vocabularies.editing import import_vocabulary, save_term
from chartsift.apps.models.models import QuestionModel
from chartsift.web.concurrency import STALE_FORM

API = "/api/v1/projects/study"
PAGES = "/p/study"


@pytest.fixture
def ids(project, manager, annotator, api_as):
    api = api_as(manager)
    api.post(f"{API}/questions/", {"name": "Effusion", "kind": "finding", "terms": ["effusion"]})
    api.post(f"{API}/questions/", {"name": "Type", "options": ["Lab", "Letter"]})
    vocabulary = import_vocabulary(manager, name="Organs")
    return {
        "option": Option.objects.get(key="lab").pk,
        "term": f"{vocabulary.pk}/terms/{save_term(manager, vocabulary, name='Kidney').pk}",
    }


@pytest.fixture
def colleague(join):
    return join("colleague", "manager")


def shown(response):
    """What a browser would post from the page's form."""
    values = {field.name: field.value() for field in response.context["form"]}
    return {name: value for name, value in values.items() if value is not None and value is not False}


FORMS = [
    ("questions/effusion/", {"terms": "effusion\nfluid"}, {"help": "Either side."}),
    ("questions/type/options/{option}/", {"examples": "sodium"}, {"name": "Laboratory"}),
    ("vocabularies/{term}/", {"synonyms": "ren"}, {"code": "K1"}),
    ("settings/labelling/", {"overlap_share": "50"}, {"guidelines": "Read it all."}),
    ("settings/", {"name": "Trial"}, {"description": "Kidneys."}),
    ("settings/reading/", {"headings": "Gross"}, {"profile": "careful"}),
    ("settings/mail/", {"pattern": "{type}"}, {"type_question": "type"}),
    ("settings/learning/", {"method": "svm", "features": "characters"}, {"method": "naive-bayes"}),
]


@pytest.mark.parametrize(("path", "first", "second"), FORMS)
def test_a_stale_form_is_refused_and_then_saves_both_changes(ids, manager, colleague, pages_as, path, first, second):
    url, one, other = f"{PAGES}/{path.format(**ids)}", pages_as(manager), pages_as(colleague)
    loaded = shown(other.get(url))
    assert [one.post(url, loaded | first).status_code for _ in range(2)] == [302, 302]
    refused = other.post(url, loaded | second)
    assert STALE_FORM in refused.text
    assert 'name="etag"' in refused.text
    assert other.post(url, shown(refused)).status_code == 302
    saved = shown(one.get(url))
    assert {name: str(saved[name]) for name in first | second} == first | second


def test_a_field_that_both_changed_keeps_what_was_typed_and_quotes_the_other(ids, manager, colleague, pages_as):
    url = f"{PAGES}/questions/effusion/"
    loaded = shown(pages_as(colleague).get(url))
    pages_as(manager).post(url, loaded | {"terms": "effusion\r\nfluid"})
    refused = pages_as(colleague).post(url, loaded | {"terms": "effusion\r\nhydrothorax"})
    assert "replaces theirs: effusion; fluid" in refused.text
    assert shown(refused)["terms"] == "effusion\r\nhydrothorax"
    assert Question.objects.get(key="effusion").terms == ["effusion", "fluid"]


ENDPOINTS = [
    ("put", "questions/effusion/", {"terms": ["effusion", "fluid"]}, {"help": "Either side."}),
    ("patch", "settings/labelling/", {"overlap_share": 0.5}, {"guidelines": "Read it all."}),
]


@pytest.mark.parametrize(("method", "path", "first", "second"), ENDPOINTS)
def test_a_stale_write_gets_409(ids, manager, api_as, method, path, first, second):
    api, url = api_as(manager), f"{API}/{path}"
    read, write = api.get(url).json(), getattr(api, method)
    saved = write(url, read | first).json()
    assert write(url, read | second).status_code == 409
    assert write(url, saved | second).json().items() >= (first | second).items()


def test_a_stale_change_to_a_patient_or_a_model_gets_409(ids, manager, api_as):
    api = api_as(manager)
    patient = api.post(f"{API}/patients/", {"record_number": "1", "name": "Ada Park"}).json()
    model = api.get(f"{API}/models/type/").json()
    other = next(method for method in QuestionModel.Method.values if method != model["method"])
    for path, read, change in (
        (f"patients/{patient['id']}/", patient, {"name": "Ada Parker"}),
        ("models/type/", model, {"method": other}),
    ):
        saved = api.patch(f"{API}/{path}", {"etag": read["etag"], **change}).json()
        assert [api.patch(f"{API}/{path}", {"etag": one["etag"]}).status_code for one in (read, saved)] == [409, 200]


def test_a_put_without_an_etag_removes_only_what_its_sender_has_seen(ids, manager, colleague, api_as):
    mine, theirs = api_as(manager), api_as(colleague)
    theirs.post(f"{API}/questions/type/options/", {"options": ["X-ray"]})
    theirs.put(f"{API}/questions/effusion/", {"name": "Effusion", "kind": "finding", "terms": ["effusion", "fluid"]})

    refused = mine.put(f"{API}/questions/effusion/", {"name": "Effusion", "kind": "finding", "terms": ["effusion"]})
    assert (refused.status_code, "the term “fluid”" in refused.json()["error"]["message"]) == (409, True)
    assert mine.put(f"{API}/questions/type/", {"name": "Type", "options": ["Lab", "Letter"]}).status_code == 409
    assert not Option.objects.filter(is_retired=True).exists()

    options = ["Lab", {"name": "X-ray", "retired": True}]
    assert mine.put(f"{API}/questions/type/", {"name": "Type", "options": options}).status_code == 200
    assert set(Option.objects.filter(is_retired=True).values_list("key", flat=True)) == {"letter", "x_ray"}


def test_a_put_without_an_etag_keeps_a_colleagues_synonym_and_finer_option(ids, manager, colleague, api_as):
    mine, theirs, term = api_as(manager), api_as(colleague), f"{API}/vocabularies/{ids['term']}/"
    etag = theirs.put(term, {"name": "Kidney", "synonyms": ["ren"]}).json()["etag"]
    assert [mine.put(term, {"name": "Kidney", **sent}).status_code for sent in ({}, {"etag": etag})] == [409, 200]
    theirs.post(f"{API}/questions/type/options/", {"options": ["Blood"], "under": "lab"})
    retiring = {"key": "lab", "under": "", "option": {"name": "Lab", "retired": True}}
    assert mine.put(f"{API}/questions/type/options/", retiring).status_code == 409


def test_loading_a_file_says_what_it_removed(ids, manager, pages_as):
    file = SimpleUploadedFile("questions.yaml", b"- {name: Type, options: [Lab]}")
    page = pages_as(manager).post(f"{PAGES}/questions/", {"file": file}, follow=True)
    assert "It removed the option “letter” from Type." in page.text
