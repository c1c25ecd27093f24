"""Searching through the pages and the API."""

import datetime as dt

import pytest
from django.db import connection

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import Exposure, Subject, Term, TermName, Vocabulary
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.annotation.vocabularies.lookup import term_key
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.search import exposure, facets, results
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.index.indexing import index_slice
from chartsift.apps.search.query.syntax import QueryError
from chartsift.errors import UserError
from testing.factories import add_document, add_question, add_suggestion, answer, facts_of, set_labelling

API, PAGES = "/api/v1/projects/study/", "/p/study/"


@pytest.fixture
def study(project, manager):
    """Kim's CT is answered, her note has a model's value, and Lee's note has none."""
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "type", "radiology", "radiology/ct", "note")
    add_question(project, "size", kind="number", unit="mm", is_required=False)
    kim = Patient.objects.create(project=project, record_number="007", name="Kim <Ha>", birth_date=dt.date(1950, 1, 1))
    lee = Patient.objects.create(project=project, record_number="A 8@NORTH", name="Lee")
    ct = add_document(project, "Chest. A 12 mm <i>nodule</i> is seen.", patient=kim, title="CT")
    note = add_document(project, "Cough for a week.", patient=kim, title="Note", metadata={"Ward": "ICU"})
    other = add_document(project, "A nodule was felt.", patient=lee, title="Other")
    answer(manager, ct, type="ct", size=InputValue("12", spans=(ReadingSpan(ct.pages.get().reading_id, 9, 14),)))
    add_suggestion(note, kind, "note", confidence=0.7)
    index_slice(project.pk)
    return ct, note, other


def titles(api, query):
    return [hit["title"] for hit in api.get(f"{API}documents/", {"q": query}).json()["results"]]


def test_the_api_gives_documents_with_marked_facts_and_snippets(study, clinician, api_as):
    api = api_as(clinician)
    note, ct = api.get(f"{API}documents/", {"q": "has:type"}).json()["results"]
    assert [
        (f["question"], f["state"], f["is_model"], f["values"][0]["value"]) for f in ct["facts"] + note["facts"]
    ] == [
        ("type", "one_person", False, "ct"),
        ("size", "one_person", False, "12"),
        ("type", "suggested", True, "note"),
    ]
    assert titles(api, "has:type -source:model") == titles(api, "Type:Radiology size>1cm nodules") == ["CT"]
    [hit] = api.post(f"{API}search/", {"q": "size:12"}).json()["results"]
    assert hit["snippets"][0]["text"] == "A 12 mm <i>nodule</i> is seen."
    assert api.get(f"{API}documents/{hit['id']}/").json()["queue_state"] == "complete"


def test_without_words_a_document_shows_the_opening_of_its_first_page_with_text(project, clinician, api_as):
    add_document(project, " \n")
    add_document(project, "\n", "Größe 12 mm. " * 40, "Signed.")
    long, blank = api_as(clinician).get(f"{API}documents/").json()["results"]
    assert [(one["page"], one["text"]) for one in long["snippets"]] == [(2, ("Größe 12 mm. " * 17)[:-1])]
    assert blank["snippets"] == []


@pytest.mark.parametrize(("most", "walk"), [(2, 1), (2, 100), (100, 100)])
def test_paging_reaches_each_document_once_whether_or_not_the_count_stops(
    study, clinician, api_as, monkeypatch, most, walk
):
    monkeypatch.setattr(results, "MAX_SCANNED_IDS", walk)
    monkeypatch.setattr(results, "MAX_COUNT", most)
    api, link, seen = api_as(clinician), f"{API}documents/?limit=1", []
    while link:
        page = api.get(link).json()
        link, seen = page["next"], seen + [hit["title"] for hit in page["results"]]
    assert (seen, page["count"], page["is_capped"]) == (["Other", "Note", "CT"], min(most, 3), most < 3)


def test_at_patient_level_conditions_may_hold_in_different_documents(study, clinician, api_as):
    def found(query):
        rows = api_as(clinician).get(f"{API}search/patients/", {"q": query}).json()["results"]
        return {row["patient"]["record_number"]: {d["title"] for d in row["documents"]} for row in rows}

    assert found("nodule cough") == {"007": {"CT", "Note"}}
    assert found("age>60 cough") == {"007": {"Note"}}
    assert found("{nodule cough}") == {}
    assert found("nodule -cough") == {"A 8@NORTH": {"Other"}}


def test_results_say_what_could_not_be_searched(study, project, clinician, api_as, pages_as):
    add_document(project, "Not indexed")
    add_document(project, None, state="unreadable")
    add_document(project, state="reading")
    study[1].pages.update(trouble="failed")
    study[0].pages.update(has_unread_ink=True)
    page = api_as(clinician).get(f"{API}documents/", {"q": "nodule"}).json()
    assert (page["unread"], page["unreadable"], page["unindexed"], page["partly_read"]) == (1, 1, 3, 1)
    assert (page["unread_ink"], titles(api_as(clinician), "unread:ink")) == (1, [study[0].title])
    assert titles(api_as(clinician), "unread:page") == [study[1].title]
    gaps = api_as(clinician).get(f"{API}search/facets/", {"q": "nodule type:ct age>1"}).json()["gaps"]
    assert [(gap["name"], gap["count"]) for gap in gaps] == [("type", 1), ("age", 1)]
    assert [titles(api_as(clinician), gap["query"]) for gap in gaps] == [["Other"], ["Other"]]
    assert "1 with no value for Type" in pages_as(clinician).get(f"{PAGES}documents/gaps/?q=nodule+type:ct").text


def test_facets_build_and_across_fields_and_or_within_one(study, clinician, api_as, pages_as, monkeypatch):
    def choices(query):
        listed = api_as(clinician).get(f"{API}search/facets/", {"q": query}).json()["facets"]
        return {c["value"]: (c["count"], c["is_capped"], c["query"]) for c in listed[0]["choices"]}

    assert choices("type:CT age>1") == {
        "radiology": (1, False, "type:CT,radiology age>1"),
        "ct": (1, False, "age>1"),
        "note": (1, False, "type:CT,note age>1"),
    }
    assert choices("cough OR chest")["note"][2] == "(cough OR chest) type:note"
    asked = {"q": "size>1 cough", "field": "size", "low": "1 cm", "high": "20"}
    refined = pages_as(clinician).get(f"{PAGES}documents/", asked, follow=True).context["q"]
    assert refined == 'size:"1 cm"..20 cough same:document'
    monkeypatch.setattr(facets, "MAX_COUNT", 2)
    assert choices("")["ct"][1]


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("a typ:ct", "Did you mean type?"),
        ("a ward:icu", "meta.ward"),
        ("a meta.wart:icu", "meta.ward"),
        ("a type:radiolgy", "Did you mean radiology?"),
        ("a type>ct", "no order"),
        ("a size>2kg", "is in mm"),
        ("a size:9..1", "backwards"),
        ("a size:1,000", "1000"),
        ("a size:1,500", "1000"),
        ("a date:03/04/2025", "not one date"),
        ("a date:2025-13", "not a date"),
        ("a age>99999999999", "between 0 and 200"),
        ("a confidence>90", "between 0 and 1"),
        ("a source:robot", "Choose from model"),
        ("a title>3", "not a range"),
        ("a list:1", "no list"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused_at_its_place(project, clinician, query, problem):
    add_question(project, "type", "radiology", "ct")
    add_question(project, "size", kind="number", unit="mm")
    add_document(project, metadata={"Ward": "ICU"})
    with pytest.raises(QueryError, match=problem) as raised:
        Search(clinician, query).documents()
    assert raised.value.at == (2, len(query))


def test_users_text_stays_text(study, clinician, pages_as, api_as):
    client = pages_as(clinician)
    for view in ("documents", "table", "patients"):
        html = client.get(f"{PAGES}documents/", {"q": "nodule", "view": view}).text
        assert "Kim &lt;Ha&gt;" in html
        assert "<i>" not in html
    refused = client.get(f"{PAGES}documents/", {"q": '<b>x type:"<u>"'})
    assert refused.status_code == 400
    assert "&lt;b&gt;x <mark>type:&quot;&lt;u&gt;&quot;</mark>" in refused.text
    for query in ("title:%", "name:_im", 'meta.ward:"\') OR 1=1 --"', "id:99999999999999999999", "%s%(a)s"):
        assert titles(api_as(clinician), query) == []


def test_a_vocabulary_s_term_finds_its_synonyms_and_descendants(project, manager):
    vocabulary = Vocabulary.objects.create(project=project, name="Tumours")
    for code, name, synonyms, parents in (
        ("G", "Glioma", ["glial tumour"], ["B"]),  # a cycle, as a careless file may have
        ("A", "Astrocytoma", [], ["G"]),
        ("B", "Glioblastoma", ["GBM"], ["A"]),
        ("M", "Meningioma", [], []),
        ("X", "Atypical meningioma", [], ["M"]),
    ):
        term = Term.objects.create(vocabulary=vocabulary, code=code, name=name, synonyms=synonyms, parents=parents)
        for spelling in (code, name, *synonyms):
            TermName.objects.create(vocabulary=vocabulary, term=term, key=term_key(spelling))
    add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)
    for value in ("gbm", "Atypical meningioma", "Odd lesion"):
        answer(manager, add_document(project, title=value), diagnosis=value)
    for query, title in (
        ('diagnosis:"Glial Tumour"', "gbm"),
        ("diagnosis:M", "Atypical meningioma"),
        ("diagnosis:odd-lesion", "Odd lesion"),
        ("diagnosis:*blast*", "gbm"),
    ):
        assert [document.title for document in Search(manager, query).documents()] == [title]


def test_a_question_takes_a_column_s_short_name(project, manager):
    add_question(project, "sex", "female", "male")
    patient = Patient.objects.create(project=project, record_number="1", sex="male", attributes={"Care team": "Blue"})
    answer(manager, add_document(project, patient=patient), sex="female")
    assert Search(manager, "sex:female patient.sex:male patient.care_team:blue").documents().count() == 1


def test_facts_stay_hidden_from_a_blind_labeller_until_a_search_on_them_lists_the_document(project, manager, api_as):
    kind = add_question(project, "type", "ct", "note")
    document = add_document(project, is_audit=True)
    add_suggestion(document, kind, "ct")
    api = api_as(manager)
    for shown in (api.get(f"{API}documents/").json()["results"][0], api.get(f"{API}documents/{document.pk}/").json()):
        assert (shown["facts"], shown["is_withheld"]) == ([], True)
    assert "type" not in [facet["name"] for facet in api.get(f"{API}search/facets/").json()["facets"]]
    assert not Exposure.objects.exists()
    assert titles(api, "-type:note") == ["Report"]
    assert Exposure.objects.get().user == manager.user


def test_one_document_s_facts_can_be_revealed(project, manager, api_as):
    document = add_document(project, is_audit=True)
    add_suggestion(document, add_question(project, "type", "ct", "note"), "ct")
    shown = api_as(manager).get(f"{API}documents/{document.pk}/?reveal=true").json()
    assert (len(shown["facts"]), shown["is_withheld"]) == (1, False)
    assert Exposure.objects.get().user == manager.user


@pytest.mark.parametrize("path", ["documents/", "search/patients/", "spreadsheet/", "search/facets/"])
@pytest.mark.parametrize("query", ["title:Blind type:note", "-(type:ct OR -title:Blind) OR title:Other"])
def test_an_empty_result_for_one_document_records_exposure(project, manager, api_as, path, query):
    kind = add_question(project, "type", "ct", "note")
    for title in ("Blind", "Unrelated"):
        patient = Patient.objects.create(project=project, record_number=title)
        add_suggestion(add_document(project, title=title, patient=patient, is_audit=True), kind, "ct")
    assert api_as(manager).get(API + path, {"q": query}).status_code == (400 if path == "spreadsheet/" else 200)
    assert Exposure.objects.get().subject.document.title == "Blind"


def test_a_wide_search_on_facts_exposes_only_leased_documents(project, manager, api_as, monkeypatch):
    monkeypatch.setattr(exposure, "SMALL_RESULT", 1)
    kind = add_question(project, "type", "ct", "note")
    for _ in range(2):
        add_suggestion(add_document(project, is_audit=True), kind, "ct")
    held = queue.next_assignment(manager)
    titles(api_as(manager), "report")
    assert not Exposure.objects.exists()
    assert titles(api_as(manager), "type:note") == []
    assert Exposure.objects.get().subject == held.subject


def test_searches_are_audited_without_their_text(study, clinician, api_as):
    titles(api_as(clinician), "cough name:Kim")
    noted = AuditEvent.objects.get(action="search.run").details
    assert noted == {"found": 1, "documents": [study[1].pk], "fields": ["name", "text"]}


def test_only_those_who_may_browse_search_count_or_complete(
    study, annotator, clerk, researcher, outsider, api_as, pages_as
):
    paths = ["documents/", f"documents/{study[0].pk}/"]
    for member in (annotator, clerk, researcher, outsider):
        api, client = api_as(member), pages_as(member)
        for path in (*paths, "search/patients/", "search/facets/", "search/completions/", "search/saved/"):
            assert api.get(API + path).status_code == 404
        for path in (*paths, "documents/facets/", "documents/gaps/", "documents/list/"):
            assert client.get(PAGES + path).status_code == 404
    elsewhere = api_as(outsider)
    assert elsewhere.get(f"/api/v1/projects/other/documents/{study[0].pk}/").status_code == 404
    assert elsewhere.get("/api/v1/projects/other/search/completions/?q=patient:0").json()["choices"] == []


def test_completion_offers_fields_and_values(study, clinician, api_as):
    def offered(query, **caret):
        reply = api_as(clinician).get(f"{API}search/completions/", {"q": query, **caret}).json()
        return reply["start"], [choice["text"] for choice in reply["choices"]], reply["error"] and reply["error"]["at"]

    assert offered("😀a (-ty") == (5, ["type:"], [3, 4])
    assert offered("type:note,ra x", caret=12)[:2] == (10, ["radiology", "ct"])
    assert offered("missing:war")[:2] == (8, ["meta.ward"])
    assert offered("patient:A") == (8, ['"A 8@NORTH"'], None)
    assert offered('"a ty')[1] == []


def test_a_slow_search_is_stopped_with_a_message_and_harms_nothing_after_it(study, clinician, monkeypatch):
    with pytest.raises(UserError, match=r"stopped after 0\.05 seconds"), time_limit(0.05):
        connection.cursor().execute("SELECT pg_sleep(5)")
    with time_limit(0.05):
        pass
    connection.cursor().execute("SELECT pg_sleep(0.1)")
    assert Search(clinician, "cough").documents().count() == 1
    monkeypatch.setattr("chartsift.apps.search.engine.TIME_LIMIT", 0.001)
    with pytest.raises(UserError, match="stopped after"):
        Search(clinician, f"patient:{','.join(map(str, range(300)))}").documents()


def test_a_saved_search_is_private_unless_shared(study, clinician, manager, join, api_as, pages_as):
    mine, colleague = api_as(clinician), api_as(join("colleague", "clinician"))
    assert mine.post(f"{API}search/saved/", {"name": "Broken", "query": "("}).status_code == 400
    private = mine.post(f"{API}search/saved/", {"name": "Mine", "query": "cough"}).json()
    for query in ("chest", "nodule"):
        sent = {"name": "Ours", "q": query, "is_shared": "on", "view": "table", "columns": "size", "replace": "Ours"}
        assert pages_as(clinician).post(f"{PAGES}documents/saved/", sent).status_code == 302
    [shared] = colleague.get(f"{API}search/saved/").json()["results"]
    assert (shared["query"], shared["view"], shared["columns"]) == ("nodule", "table", ["size"])
    assert colleague.delete(f"{API}search/saved/{shared['id']}/").status_code == 404
    assert api_as(manager).delete(f"{API}search/saved/{private['id']}/").status_code == 404
    assert api_as(manager).delete(f"{API}search/saved/{shared['id']}/").status_code == 204


def test_a_pasted_list_limits_a_search_and_names_what_it_could_not_use(study, project, clinician, api_as, pages_as):
    for number in ("5@NORTH", "5@SOUTH"):
        Patient.objects.create(project=project, record_number=number)
    Patient.objects.create(project=project, record_number="OLD", merged_into=study[0].patient)
    api = api_as(clinician)
    pasted = api.post(f"{API}search/lists/", {"numbers": '\ufeffMRN\r\n"old";7\t5\r\n\r\na 8\r\n'}).json()
    assert (pasted["patients"], pasted["unknown"], pasted["ambiguous"]) == (2, ["MRN", "7"], ["5"])
    assert titles(api, f"list:{pasted['id']} nodule") == ["Other", "CT"]
    assert "leading zeros" in api.post(f"{API}search/lists/", {"numbers": "7"}).json()["error"]["message"]
    page = pages_as(clinician).post(f"{PAGES}documents/list/?q=nodule", {"numbers": "007"}, follow=True)
    assert [hit.document.title for hit in page.context["page"].rows] == ["CT"]


def test_a_manager_makes_a_batch_of_a_search(study, project, manager, clinician, annotator, api_as, pages_as):
    sent = {"name": "Nodules", "query": "nodule", "people": ["annotator"]}
    assert api_as(clinician).post(f"{API}search/batches/", sent).status_code == 404
    assert api_as(manager).post(f"{API}search/batches/", sent).json()["size"] == 1
    assert Subject.objects.get(batch__name="Nodules").document == study[2]
    client, address = pages_as(manager), f"{PAGES}progress/batches/new/"
    assert "never closed" in client.post(address, {"name": "Bad", "q": "(a"}).text
    assert client.post(address, {"name": "Charts", "q": "type:ct", "of_patients": "on"}).status_code == 302
    assert Subject.objects.get(batch__name="Charts").document == study[1]
    assert Exposure.objects.filter(user=manager.user, subject__document=study[1]).exists()
    add_document(project, "A late nodule.")
    assert api_as(manager).post(f"{API}search/batches/", sent).status_code == 409


def test_a_document_s_page_shows_evidence_and_takes_a_dispute(study, clinician, pages_as):
    ct, client = study[0], pages_as(clinician)
    address = f"{PAGES}documents/{ct.pk}/"
    page = client.get(address, {"q": "nodules"})
    assert "A <mark>12 mm</mark> &lt;i&gt;nodule" in page.text
    assert [(mark["start"], mark["end"]) for mark in page.context["highlights"]] == [(18, 24), (9, 14)]
    assert client.get(address, {"q": "gone:1", "page": "x"}).status_code == 200
    client.post(address, {"subject": ct.subjects.get().pk, "question": "size", "comment": "It is 21."})
    assert facts_of(ct)["size"][0] == "disputed"
    assert list(Search(clinician, "size:disputed missing:size").documents()) == [ct]


def test_a_superseded_document_opens_but_is_never_found(study, project, clinician, pages_as, api_as):
    old = add_document(project, "Cough, first draft.", superseded_at="2026-01-01T00:00Z")
    study[1].supersedes.add(old)
    assert titles(api_as(clinician), "-has:size title:*") == ["Other", "Note"]
    assert f"documents/{study[1].pk}/" in pages_as(clinician).get(f"{PAGES}documents/{old.pk}/").text
    assert api_as(clinician).get(f"{API}documents/{study[1].pk}/").json()["supersedes"] == [old.pk]


def test_a_page_of_results_takes_a_fixed_number_of_queries(
    study, project, clinician, pages_as, django_assert_max_num_queries
):
    for _ in range(12):
        add_document(project, "A nodule.", patient=study[0].patient)
    index_slice(project.pk)
    client = pages_as(clinician)
    with django_assert_max_num_queries(24):
        assert len(client.get(f"{PAGES}documents/?q=nodule").context["page"].rows) == 14


def test_counting_missing_values_of_one_document_records_exposure(project, manager, pages_as):
    kind = add_question(project, "type", "ct", "note")
    for title in ("Blind", "Unrelated"):
        add_suggestion(add_document(project, title=title, is_audit=True), kind, "ct")
    pages_as(manager).get("/p/study/documents/gaps/", {"q": "title:Blind type:note"})
    assert Exposure.objects.get().subject.document.title == "Blind"


def test_a_search_on_a_patient_summary_exposes_its_source_document(project, manager, api_as):
    kind = add_question(project, "type", "ct", "note")
    add_question(project, "ever", level="patient", rollup_of=kind, rollup="any")
    patient = Patient.objects.create(project=project, record_number="1")
    add_document(project, title="Asked", patient=patient)
    add_suggestion(blind := add_document(project, patient=patient, is_audit=True), kind, "ct")
    assert titles(api_as(manager), "title:Asked ever:note") == []
    assert Exposure.objects.filter(subject__document=blind).exists()
