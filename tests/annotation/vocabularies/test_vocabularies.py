import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chartsift.apps.annotation.labelling import assignments
from chartsift.apps.annotation.models import Assignment, Fact, Term
from chartsift.apps.annotation.vocabularies import editing
from chartsift.apps.annotation.vocabularies.storage import imported_terms, plain_terms, withheld_values
from chartsift.apps.integrations.labelling_tools.label_studio_export import tasks_json
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from chartsift.web.paging import PAGE_SIZE
from testing.factories import add_document, add_question, add_suggestion, answer, answer_next, set_labelling

API = "/api/v1/projects/study"
TERMS = """code,name,synonyms,parents
C1,Carcinoma,,
C2,Renal cell carcinoma,RCC|Hypernephroma,C1
C3,Multiple sclerosis,MS,
C4,Mitral stenosis,MS,
"""


def upload(text, name="terms.csv"):
    return SimpleUploadedFile(name, text.encode())


@pytest.fixture
def vocabulary(manager):
    return editing.import_vocabulary(manager, name="Diagnoses", file=upload(TERMS))


@pytest.fixture
def diagnosis(project, vocabulary):
    set_labelling(project, overlap_share=0)
    return add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)


@pytest.fixture
def offered(annotator, api_as, diagnosis):
    def offered(letters):
        drain()
        return [term["name"] for term in api_as(annotator).get(f"{API}/questions/diagnosis/terms/?q={letters}").json()]

    return offered


def test_a_synonym_or_a_code_becomes_its_term_and_an_ambiguous_one_is_not_guessed(project, manager, diagnosis):
    for typed in ("hypernephroma", "c2"):
        answer(manager, add_document(project), diagnosis=typed)
    assert set(Fact.objects.values_list("text", "code")) == {("Renal cell carcinoma", "C2")}
    with pytest.raises(UserError, match="several terms"):
        answer(manager, add_document(project), diagnosis="MS")


def test_it_grows_from_answers_puts_them_first_and_forgets_an_undone_answer(project, manager, offered):
    assert offered("carc") == ["Carcinoma", "Renal cell carcinoma"]
    answer(manager, add_document(project), diagnosis="Small cell carcinoma")
    assert offered("carc") == ["Small cell carcinoma", "Carcinoma", "Renal cell carcinoma"]
    assignments.undo(manager, Assignment.objects.get().pk, version=1)
    assert offered("small") == []


def test_a_blind_or_evaluation_answer_does_not_show_in_completions(project, manager, offered):
    answer(manager, add_document(project, is_audit=True), diagnosis="Melanoma")
    set_labelling(project, overlap_share=1)
    answer(manager, add_document(project), diagnosis="Melanosis")
    assert offered("mela") == []


def test_it_stops_offering_what_people_keep_rejecting_until_someone_gives_it(project, manager, diagnosis, offered):
    for _ in range(3):
        assert offered("mitral") == ["Mitral stenosis"]
        document = add_document(project)
        add_suggestion(document, diagnosis, "Mitral stenosis")
        answer(manager, document, diagnosis=None)
    assert (offered("mitral"), withheld_values(diagnosis.vocabulary_id)) == ([], ("C4", "Mitral stenosis"))
    answer(manager, add_document(project), diagnosis="C4")
    assert offered("mitral") == ["Mitral stenosis"]


def test_a_later_import_replaces_a_learned_term(project, manager, vocabulary, offered):
    answer(manager, add_document(project), diagnosis="wilms tumour")
    drain()
    editing.import_vocabulary(
        manager, name="diagnoses", file=upload("code,name,synonyms\nC5,Nephroblastoma,Wilms Tumour\n")
    )
    assert (offered("wilms"), Term.objects.get(code="C5").accepted) == (["Nephroblastoma"], 1)


def test_editing_keeps_the_old_name_and_the_children_and_refuses_a_loop(manager, vocabulary, api_as):
    before = imported_terms(vocabulary.pk)
    url = f"{API}/vocabularies/{vocabulary.pk}/terms/{Term.objects.get(code='C1').pk}/"
    assert api_as(manager).put(url, {"name": "Carcinoma", "code": "C1", "parents": ["C2"]}).status_code == 400
    assert imported_terms(vocabulary.pk) is before
    assert api_as(manager).put(url, {"name": "Epithelial cancer", "code": "E1"}).json()["synonyms"] == ["Carcinoma"]
    assert [term.parents for term in imported_terms(vocabulary.pk) if term.code == "C2"] == [("E1",)]


def test_an_export_imports_the_same_terms_into_another_project(manager, outsider, vocabulary, api_as, monkeypatch):
    monkeypatch.setattr(editing, "CHUNK_SIZE", 3)
    monkeypatch.setattr(editing, "MAX_INLINE_BYTES", 0)
    exported = b"".join(api_as(manager).get(f"{API}/vocabularies/{vocabulary.pk}/").streaming_content)
    sent = {"name": "Copied", "file": SimpleUploadedFile("diagnoses.csv", exported)}
    copy = api_as(outsider).post("/api/v1/projects/other/vocabularies/", sent, format="multipart").json()
    drain()
    assert list(plain_terms(copy["id"])) == list(plain_terms(vocabulary.pk))
    assert api_as(outsider).get(f"/api/v1/projects/other/vocabularies/{vocabulary.pk}/").status_code == 404


@pytest.mark.parametrize("typed", ["Carcinoma", "Wilms tumour"])
def test_a_renamed_term_keeps_one_count(project, manager, annotator, vocabulary, diagnosis, typed):
    answer(manager, add_document(project), diagnosis=typed)
    drain()
    term = Term.objects.get(name=typed)
    set_labelling(project, overlap_share=1)
    answer(manager, add_document(project), diagnosis=typed)
    for name in ("Tumour", "Neoplasm"):
        editing.save_term(manager, vocabulary, term.pk, name=name, code="N1")
    answer_next(annotator, diagnosis="Neoplasm")
    drain()
    facts = Fact.objects.order_by("subject").values_list("text", "code", "state")
    assert list(facts) == [("Neoplasm", "N1", "one_person"), ("Neoplasm", "N1", "agreed")]
    assert list(Term.objects.filter(accepted__gt=0).values_list("name", "accepted")) == [("Neoplasm", 2)]


def test_a_file_that_renames_a_code_renames_its_facts(project, manager, diagnosis):
    answer(manager, add_document(project), diagnosis="C1")
    editing.import_vocabulary(manager, name="Diagnoses", file=upload("code,name\nC1,Epithelial cancer\n"))
    assert Fact.objects.get().text == "Epithelial cancer"
    [task] = json.loads(b"".join(tasks_json(manager)))
    assert task["annotations"][0]["result"][0]["value"] == {"text": ["Epithelial cancer"]}


def test_a_search_of_terms_says_when_there_are_more(manager, vocabulary, pages_as):
    synonyms = "|".join(f"Aa {n}" for n in range(300))
    rows = "".join(f"T{n},Ab {n},\n" for n in range(PAGE_SIZE))
    editing.import_vocabulary(manager, name="Diagnoses", file=upload(f"code,name,synonyms\nA,Aa,{synonyms}\n{rows}"))
    found = [pages_as(manager).get(f"/p/study/vocabularies/{vocabulary.pk}/", {"q": q}).text for q in ("a", "ab")]
    assert [f"Only the first {PAGE_SIZE}" in page for page in found] == [True, False]
