import io
from datetime import date, timedelta
from importlib import import_module

from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from django.utils.html import escape
from PIL import Image

from chartsift.apps.annotation.questions.editing import create_question
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document, Merge, Patient, Problem, Upload
from chartsift.apps.documents.patients import move_document, undo_merge
from chartsift.jobs.worker import drain
from chartsift.parsers.questions import parse_definition
from testing.factories import add_document, add_question, add_suggestion, answer

API = "/api/v1/projects/study"


def imported(manager, *rows):
    table = "\n".join(["report_id,mrn,birth_date,text", *rows])
    columns = {"text": ["text"], "source_id": "report_id", "record_number": "mrn", "birth_date": "birth_date"}
    receive(manager, io.BytesIO(table.encode()), name="reports.csv", mapping=columns)
    drain()


def filed():
    return dict(Document.objects.values_list("source_id", "patient__record_number"))


def test_a_chart_gives_latest_values_onsets_and_numbers_in_clinical_order(
    project, patient, manager, clinician, api_as, pages_as
):
    add_question(project, "type", "echo", "xray")
    fraction = add_question(project, "fraction", kind="number", is_required=False)
    create_question(manager, parse_definition({"name": "Pneumonia", "kind": "finding"}))
    documents = {
        month: add_document(project, patient=patient, clinical_date=month and date(2025, month, 1))
        for month in (6, None, 2, 4, 8)
    }
    answer(manager, documents[6], type="echo", fraction="40", pneumonia="positive")
    answer(manager, documents[None], type="echo", fraction="70", pneumonia="positive")
    answer(manager, documents[2], type="xray", fraction="55", pneumonia="negative")
    answer(manager, documents[4], type="xray", pneumonia="positive")
    add_suggestion(documents[8], fraction, "35", has_evidence=True)
    chart = api_as(clinician).get(f"{API}/patients/{patient.pk}/").json()
    assert [entry["id"] for entry in chart["documents"]] == [documents[month].pk for month in (8, 6, 4, 2, None)]
    latest = {
        one["fact"]["question"]: (one["fact"]["values"][0]["value"], one["fact"]["is_model"]) for one in chart["latest"]
    }
    assert latest == {"fraction": ("35", True), "pneumonia": ("positive", False)}
    assert [one["clinical_date"] for one in chart["onsets"]] == ["2025-04-01"]
    page = pages_as(clinician).get(f"/p/study/patients/{patient.pk}/?type=Xray")
    assert [name for name, _ in page.context["timeline"]["lanes"]] == ["Echo", "Xray", "No type"]
    assert [len(entries) for _, entries in page.context["groups"]] == [0, 2]
    assert all(words in page.content.decode() for words in ("01 Feb 2025: 55", "From a model"))


def test_patients_are_found_by_number_name_or_birth_date_and_added_once(patient, clinician, api_as):
    client = api_as(clinician)
    added = client.post(
        f"{API}/patients/", {"record_number": "0081", "name": "Dunlin Birch", "birth_date": "1950-03-04"}
    )
    assert client.post(f"{API}/patients/", {"record_number": "0081"}).status_code == 409
    for typed in ("008", "birch, dun", "4 March 1950", "03/04/1950"):
        assert [found["id"] for found in client.get(f"{API}/patients/", {"find": typed}).json()["results"]] == [
            added.json()["id"]
        ]
    assert client.get(f"{API}/patients/", {"find": "%"}).json()["results"] == []


def test_undoing_a_merge_gives_back_everything_even_what_arrived_meanwhile(manager, clinician, api_as, pages_as):
    imported(manager, "a,1,,first", "b,2,1950-03-04,second")
    kept, other = Patient.objects.order_by("record_number")
    url = f"{API}/patients/{kept.pk}/merges/"
    assert api_as(clinician).post(url, {"record_number": "2"}).status_code == 404
    api_as(manager).post(url, {"record_number": "2"})
    imported(manager, "b,2,,second", "c,2,,third", "d,1,,fourth")
    assert filed() == dict.fromkeys("abcd", "1")
    assert pages_as(clinician).get(f"/p/study/patients/{other.pk}/").url == f"/p/study/patients/{kept.pk}/"
    assert api_as(manager).post(url, {"record_number": "2"}).status_code == 400
    assert api_as(manager).delete(f"{url}{other.pk}/").status_code == 204
    assert filed() == {"a": "1", "b": "2", "c": "2", "d": "1"}
    assert Patient.objects.get(pk=kept.pk).birth_date is None


def test_a_moved_document_stays_moved_when_its_table_comes_again(manager, clinician, patient, api_as):
    imported(manager, "a,1,,first")
    url = f"{API}/documents/{Document.objects.get().pk}/filing/"
    assert api_as(clinician).patch(url, {"record_number": "nobody"}).status_code == 400
    assert api_as(clinician).patch(url, {"record_number": "007", "clinical_date": "2025-05-01"}).status_code == 204
    imported(manager, "a,1,,first")
    assert list(Document.objects.values_list("patient", "clinical_date")) == [(patient.pk, date(2025, 5, 1))]


def test_an_upload_from_the_chart_is_watched_until_it_is_read(patient, clinician, pages_as):
    browser, url = pages_as(clinician), f"/p/study/patients/{patient.pk}/"
    browser.post(
        url,
        {"files": [SimpleUploadedFile("letter.txt", b"Dear colleague"), SimpleUploadedFile("cut.pdf", b"%PDF-1.7")]},
    )
    assert b'hx-trigger="every 2s"' in browser.get(url).content
    drain()
    page = browser.get(url)
    assert [entry.document.title for entry in page.context["chart"].entries] == ["letter.txt"]
    assert b"cut.pdf</a>: failed" in page.content
    assert b"every 2s" not in page.content
    Upload.objects.update(created_at=timezone.now() - timedelta(days=2))
    assert b"cut.pdf</a>: failed" in browser.get(url).content
    Image.new("1", (850, 1100), 1).save(whole := io.BytesIO(), "PDF")
    browser.post(url, {"files": [SimpleUploadedFile("cut.pdf", whole.getvalue())]})
    drain()
    assert b"cut.pdf</a>: failed" not in browser.get(url).content


def test_the_chart_says_why_an_upload_added_nothing(project, patient, manager, clinician, pages_as):
    right = Patient.objects.create(project=project, record_number="right")
    Image.new("1", (850, 1100), 1).save(scan := io.BytesIO(), "PDF")
    browser = pages_as(clinician)

    def upload_to(owner):
        browser.post(f"/p/study/patients/{owner.pk}/", {"files": [SimpleUploadedFile("scan.pdf", scan.getvalue())]})
        drain()
        return browser.get(f"/p/study/patients/{owner.pk}/").text

    assert "nothing was added" not in upload_to(patient)
    move_document(manager, Document.objects.get().pk, record_number="right")
    assert "nothing was added, as it is on file already" in upload_to(right)
    upload_to(patient)
    Upload.objects.update(created_at=timezone.now() - timedelta(days=2))
    assert escape(Problem.objects.get().cause) in browser.get(f"/p/study/patients/{patient.pk}/").text
    assert "nothing was added" not in browser.get(f"/p/study/patients/{right.pk}/").text


def test_another_projects_patient_is_out_of_reach(patient, outsider, api_as):
    assert api_as(outsider).get(f"/api/v1/projects/other/patients/{patient.pk}/").status_code == 404
    theirs = Patient.objects.create(project=outsider.project, record_number="1")
    merging = api_as(outsider).post(f"/api/v1/projects/other/patients/{theirs.pk}/merges/", {"record_number": "007"})
    assert merging.status_code == 400


def test_undoing_a_merge_leaves_a_document_that_was_moved_here_before(manager, api_as):
    imported(manager, "a,1,,first", "b,2,,misfiled", "c,2,,third")
    (kept, other), client = Patient.objects.order_by("record_number"), api_as(manager)
    client.patch(f"{API}/documents/{Document.objects.get(source_id='b').pk}/filing/", {"record_number": "1"})
    client.post(f"{API}/patients/{kept.pk}/merges/", {"record_number": "2"})
    client.delete(f"{API}/patients/{kept.pk}/merges/{other.pk}/")
    assert filed() == {"a": "1", "b": "1", "c": "2"}


def test_a_date_set_by_hand_can_be_corrected_and_a_sources_cannot(project, clinician, api_as):
    def statuses(document):
        url = f"{API}/documents/{document.pk}/filing/"
        return [api_as(clinician).patch(url, {"clinical_date": d}).status_code for d in ("2024-05-01", "2025-05-01")]

    assert statuses(add_document(project, source_id="a")) == [204, 204]
    assert statuses(add_document(project, clinical_date=date(2025, 1, 1))) == [400, 400]


def test_the_latest_finding_is_that_of_the_whole_document(project, patient, manager, api_as):
    add_question(project, "pneumonia", "positive", "negative", kind="finding", level="page")
    fax = add_document(project, "New pneumonia.", "No pneumonia.", patient=patient)
    answer(manager, fax, page=1, pneumonia="positive")
    answer(manager, fax, page=2, pneumonia="negative")
    [latest] = api_as(manager).get(f"{API}/patients/{patient.pk}/").json()["latest"]
    assert latest["fact"]["values"][0]["value"] == "positive"


def test_a_tumours_type_is_a_value_and_not_the_documents_type(project, patient, manager, pages_as):
    add_question(project, "tumour_type", "ductal")
    add_question(project, "document_type", "pathology")
    answer(manager, add_document(project, patient=patient), tumour_type="ductal", document_type="pathology")
    chart = pages_as(manager).get(f"/p/study/patients/{patient.pk}/").context["chart"]
    assert (chart.entries[0].type.label, [one.fact.label for one in chart.latest]) == ("Pathology", ["Ductal"])


def test_a_document_taken_from_its_patient_does_not_return_with_its_table(manager, clinician, api_as):
    imported(manager, "a,1,,first")
    api_as(clinician).patch(f"{API}/documents/{Document.objects.get().pk}/filing/", {"record_number": ""})
    imported(manager, "a,1,,first")
    assert filed() == {"a": None}


def test_a_merge_carries_extra_columns_to_search_and_its_undoing_takes_them_back(manager, api_as):
    def describe(*rows):
        columns = {"of_patients": True, "record_number": "mrn"}
        receive(manager, io.BytesIO("\n".join(rows).encode()), name="people.csv", mapping=columns)
        drain()

    def found(query):
        return [
            row["patient"]["record_number"]
            for row in client.get(f"{API}/search/patients/", {"q": query}).json()["results"]
        ]

    imported(manager, "a,1,,first", "b,2,,second", "c,3,,third")
    describe("mrn,ward,cohort,site", "1,east,,", "2,west,trial,", "3,,control,north")
    (first, second, third), client = Patient.objects.order_by("record_number"), api_as(manager)
    client.post(f"{API}/patients/{second.pk}/merges/", {"record_number": "3"})
    client.post(f"{API}/patients/{first.pk}/merges/", {"record_number": "2"})
    assert found("patient.ward:east patient.cohort:trial patient.site:north") == ["1"]
    describe("mrn,cohort,site,arm", "3,,south,b", "1,trial,,")
    assert found("patient.site:south patient.arm:b") == ["1"]
    client.delete(f"{API}/patients/{first.pk}/merges/{second.pk}/")
    client.delete(f"{API}/patients/{second.pk}/merges/{third.pk}/")
    assert list(Patient.objects.order_by("record_number").values_list("attributes", flat=True)) == [
        {"ward": "east", "cohort": "trial"},
        {"ward": "west", "cohort": "trial"},
        {"cohort": "control", "site": "south", "arm": "b"},
    ]


def test_an_upgrade_carries_the_extra_columns_of_earlier_merges(project, patient, manager):
    other = Patient.objects.create(project=project, record_number="2", attributes={"ward": "west"})
    Patient.objects.filter(pk=other.pk).update(merged_into=patient)
    Merge.objects.create(kept=patient, merged=other, document_ids=[], filled=[])
    import_module("chartsift.apps.documents.migrations.0004_lent_attributes").lend(apps, None)
    assert Patient.objects.get(pk=patient.pk).attributes == {"ward": "west"}
    undo_merge(manager, patient.pk, other.pk)
    assert Patient.objects.get(pk=patient.pk).attributes == {}


def test_a_plot_draws_a_bound_as_an_arrow_and_a_range_as_a_bar(project, patient, manager, pages_as):
    add_question(project, "psa", kind="number")
    for day, value in enumerate(["8", "<0.01", "2-4", ">20"], 1):
        answer(manager, add_document(project, patient=patient, clinical_date=date(2025, 1, day)), psa=value)
    page = pages_as(manager).get(f"/p/study/patients/{patient.pk}/").content.decode()
    assert '<path class="arrow" d="M188.0 199.9h4.5l-4.5 8l-4.5 -8z"><title>02 Jan 2025: &lt;0.01<' in page
    assert '<path class="arrow" d="M464.0 10.0h4.5l-4.5 -8l-4.5 8z">' in page
    assert 'y1="181.0" y2="162.0"' in page
