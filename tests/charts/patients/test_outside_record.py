"""A long upload's table of contents, the search within its patient, and its chosen pages."""

import io
import random

import pypdf
import pytest

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.models import Exposure, Subject
from chartsift.apps.charts.models import ContentsEntry
from chartsift.apps.documents.downloads import page_numbers
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patients import move_document
from chartsift.jobs.worker import drain
from chartsift.linkage.page_text.titles import page_title
from testing.factories import add_document, add_question, answer, set_labelling
from testing.synthetic import outside_fax

API = "/api/v1/projects/study"


@pytest.fixture
def fax(project):
    set_labelling(project, overlap_share=0)
    details = {"record_number": outside_fax.RECORD_NUMBER, "name": outside_fax.NAME, "birth_date": outside_fax.BORN}
    patient = Patient.objects.create(project=project, **details)
    document = add_document(project, *outside_fax.PAGES, patient=patient, title="Outside record")
    drain()
    return document


def pages_of(response):
    return [page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(response.getvalue())).pages]


def test_a_long_document_gets_its_contents_and_an_older_one_when_it_is_opened(project, fax, manager, api_as):
    def contents():
        return api_as(manager).get(f"{API}/documents/{fax.pk}/contents/").json()

    made = contents()
    assert [(one["first_page"], one["last_page"], one["title"], one["date"]) for one in made["entries"]] == [
        (1, 1, "Cover sheet", None),
        (2, 4, "DISCHARGE SUMMARY", "2025-01-17"),
        (5, 6, "TRANSTHORACIC ECHOCARDIOGRAM", "2025-01-14"),
        (7, 8, "LABORATORY REPORT", "2025-06-18"),
        (9, 10, "OFFICE VISIT NOTE", "2025-06-24"),
        (11, 12, "RADIOLOGY REPORT", "2025-01-13"),
        (13, 13, "LABORATORY REPORT", "2025-01-14"),
        (14, 14, "LABORATORY REPORT", "2025-03-19"),
    ]
    assert not any(one["other_patient_pages"] for one in made["entries"])
    ContentsEntry.objects.all().delete()
    assert contents() == {"is_pending": True, "entries": []}
    drain()
    assert contents() == made
    Patient.objects.create(project=project, record_number="2", name="Dunlin Birch", birth_date="1980-01-02")
    move_document(manager, fax.pk, record_number="2")
    drain()
    assert contents()["entries"][1]["other_patient_pages"] == [2, 3, 4]


def test_a_proposed_type_is_hidden_from_a_blind_labeller(project, fax, manager, api_as):
    add_question(project, "type", "lab", "echo")
    for text, label in ((outside_fax.PAGES[4], "echo"), (outside_fax.PAGES[6], "lab")) * 2:
        answer(manager, add_document(project, text), type=label)
    drain()
    ContentsEntry.objects.all().delete()
    client, url = api_as(manager), f"{API}/documents/{fax.pk}/contents/"
    client.get(url)
    drain()
    Subject.objects.filter(document=fax).update(is_audit=True)
    assert {one["type"] for one in client.get(url).json()["entries"]} == {None}
    Subject.objects.filter(document=fax).update(is_audit=False)
    assert [one["type"] for one in client.get(url).json()["entries"]][2:4] == ["echo", "lab"]
    assert Exposure.objects.filter(subject__document=fax, user=manager.user).exists()


def test_a_page_question_is_latest_by_its_reports_date(project, fax, manager, api_as):
    add_question(project, "creatinine", kind="number", level="page")
    drain()
    for page, value in ((7, "1.62"), (8, None), (10, None), (13, "1.9"), (14, "1.3")):
        answer(manager, fax, page=page, creatinine=value)
    [latest] = api_as(manager).get(f"{API}/patients/{fax.patient_id}/").json()["latest"]
    assert (latest["fact"]["values"][0]["value"], latest["date"]) == ("1.62", "2025-06-18")


def test_a_search_lists_this_patients_pages_newest_first(project, fax, clinician, api_as):
    add_document(project, "Cr 1.5", patient=fax.patient, clinical_date="2025-04-01")
    add_document(project, "Creatinine 9.9", patient=Patient.objects.create(project=project, record_number="2"))
    add_document(project, None, state="unreadable")
    drain()
    add_document(project, "Creatinine, still to be indexed")

    def search(q, **more):
        return api_as(clinician).get(f"{API}/patients/{fax.patient_id}/search/", {"q": q, **more}).json()

    def pages(q, **more):
        return [hit["report"]["page"] for hit in search(q, **more)["results"]]

    found = search("creatinine")
    assert pages("creatinine") == [10, 7, 8, 1, 14, 2, 13]
    assert found["results"][1]["snippets"][0]["text"] == "CREAT 1.62 H mg/dL 0.60-1.20"
    assert "Cr" in found["synonyms"][0]["added"]
    assert not any(found["unsearched"].values())
    assert (pages("creatinine", offset=2, limit=2), search("creatinine", limit=2)["next_offset"]) == ([8, 1], 2)
    assert pages("creatinine", synonyms="false") == [8, 14, 13]
    assert (pages("echo"), pages("MI"), pages("medications")) == ([5], [2], [9, 3])
    event = AuditEvent.objects.filter(action="search.run").last()
    assert (event.details["patients"], event.details["documents"]) == ([fax.patient_id], [fax.pk])


def test_a_search_reaches_the_last_page_however_common_the_word(project, patient, clinician, api_as):
    add_document(project, "Sodium is normal. " * 300, "Sodium is low.", patient=patient)
    drain()
    found = api_as(clinician).get(f"{API}/patients/{patient.pk}/search/", {"q": "sodium"}).json()["results"]
    assert [(len(hit["snippets"]), hit["more"]) for hit in found] == [(8, 292), (1, 0)]


def test_chosen_pages_download_as_one_pdf(project, patient, clinician, api_as):
    first, second = (add_document(project, *(f"{name}{n}" for n in range(1, 6)), patient=patient) for name in "ab")
    client, url = api_as(clinician), f"{API}/patients/{patient.pk}/pdf/"
    assert pages_of(client.get(f"{API}/documents/{first.pk}/pdf/", {"pages": ["4 – 5", "1;4", ""]})) == [
        "a1",
        "a4",
        "a5",
    ]
    both = client.get(url, {"pages": [f"{second.pk}:4-", f"{first.pk}:2", f"{second.pk}:1"]})
    assert pages_of(both) == ["b1", "b4", "b5", "a2"]
    events = AuditEvent.objects.filter(action="document.downloaded").order_by("pk")
    assert [(event.target_id, event.details["pages"]) for event in events][1:] == [
        (second.pk, [1, 4, 5]),
        (first.pk, [2]),
    ]
    for pages, problem in (
        ("6", "no page 6"),
        ("0-2", "no page 0"),
        ("7-", "no page 7"),
        ("x", "1-3, 7"),
        ("", "Choose"),
    ):
        assert problem in client.get(url, {"pages": f"{first.pk}:{pages}"}).text
    assert client.get(url, {"pages": f"{add_document(project).pk}:1"}).status_code == 404
    assert events.all().count() == 3


def test_any_list_of_ranges_gives_each_of_its_pages_once():
    chance = random.Random(0)
    for _ in range(200):
        ranges = [sorted(chance.choices(range(1, 41), k=2)) for _ in range(chance.randint(1, 5))]
        typed = chance.choice([",", " ", "; "]).join(
            f"{a}{chance.choice(['-', ' - ', '..', ' to '])}{b}" for a, b in ranges
        )
        assert page_numbers([typed], Document(page_count=40)) == sorted({n for a, b in ranges for n in range(a, b + 1)})


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (
            "06/25/2025 10:14 FAX 555 010 0142 P.003/014\nAlder Hospital\nOperative Rep0rt   Page 1 of 2",
            "Operative Rep0rt",
        ),
        ("Alder Radiology Associates\nExam: CT chest with contrast\nFindings", "CT chest with contrast"),
        ("Alder Clinic\n12 Elm Street\nDear Dr. Wren,\nThank you for the referral.", "Letter"),
        ("Alder Clinic\nLipid Panel\nTest\tResult\tUnits", "Lipid Panel"),
        ("Report date: 2025-01-01\nAlder Clinic", "Alder Clinic"),
        ("\n1\n", ""),
    ],
)
def test_a_title_is_the_heading_that_names_the_report(text, title):
    assert page_title(text) == title
