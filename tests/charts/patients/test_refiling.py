from datetime import date

import pytest

from chartsift.apps.documents.models import Document, Patient
from testing.factories import add_document, add_question, answer, set_labelling


@pytest.fixture
def patient(project):
    set_labelling(project, overlap_share=0)
    return Patient.objects.create(
        project=project, record_number="007", name="Linnet Alder", birth_date=date(1950, 3, 4)
    )


def refile(browser, document, **sent):
    return browser.post(f"/p/study/documents/{document.pk}/filing/", sent, follow=True).text


def test_an_undated_value_is_flagged_until_the_printed_date_is_confirmed(project, patient, manager, pages_as):
    add_question(project, "pneumonia", "positive", "negative", "not_mentioned", kind="finding")
    older = add_document(project, patient=patient, clinical_date=date(2025, 1, 1))
    scan = add_document(project, "DOB: 4 March 1950\nExam date: 12 June 2025\nPneumonia.", patient=patient)
    unclear = add_document(project, "Exam date: 05/06/2025", patient=patient)
    for document, value in {older: "negative", scan: "positive", unclear: "not_mentioned"}.items():
        answer(manager, document, pneumonia=value)
    browser, address = pages_as(manager), f"/p/study/patients/{patient.pk}/"

    def latest():
        rows = browser.get(address).context["chart"].latest_with_undated
        return [(one.fact.label, [other.fact.label for other in undated]) for one, undated in rows]

    assert latest() == [("Negative", ["Positive"])]
    page = browser.get(address).text
    for words in ("May be newer", "<q>Exam date: 12 June 2025</q>", "Date it 12 Jun 2025", "it 5 Jun", "it 6 May"):
        assert words in page
    assert "Date it 12 Jun 2025" in browser.post(f"/p/study/documents/{scan.pk}/triage/").text
    assert "Latest values" in refile(browser, scan, clinical_date="2025-06-12", to_chart="")
    assert latest() == [("Positive", [])]


def test_an_impossible_date_is_refused(project, patient, clinician, pages_as, api_as):
    document, browser = add_document(project, patient=patient), pages_as(clinician)
    refile(browser, document, clinical_date="2025-06-12")
    refusals = {"2962-01-01": "in the future", "1950-03-03": "before the patient", "0025-01-01": "four", "": "give a"}
    for day, cause in refusals.items():
        assert cause in refile(browser, document, clinical_date=day)
    address = f"/api/v1/projects/study/documents/{document.pk}/filing/"
    assert api_as(clinician).patch(address, {"clinical_date": "1950-03-03"}).status_code == 400
    assert Document.objects.get().clinical_date == date(2025, 6, 12)
    refile(browser, document, clinical_date="2025-06-12", undate="")
    assert Document.objects.get().clinical_date is None


def test_a_move_shows_the_patient_first_and_an_empty_box_moves_nothing(project, patient, clinician, pages_as):
    other = Patient.objects.create(project=project, record_number="008", name="Bo Birch", birth_date=date(2026, 1, 1))
    document, browser = add_document(project, patient=patient, clinical_date=date(2025, 1, 1)), pages_as(clinician)
    found = browser.get(f"/p/study/documents/{document.pk}/filing/", {"q": "8"}).text
    assert "Bo Birch" in found
    assert "before the patient was born" in found
    assert "Nothing was changed" in refile(browser, document, record_number="")
    assert Document.objects.get().patient == patient
    assert "It was under Linnet Alder" in refile(browser, document, record_number="008", patient_shown=patient.pk)
    assert "Someone has moved" in refile(browser, document, detach="", patient_shown=patient.pk)
    assert Document.objects.get().patient == other
    refile(browser, document, detach="", patient_shown=other.pk)
    assert Document.objects.get().patient is None


def test_the_patients_page_asks_before_adding_a_likely_duplicate(patient, clinician, pages_as):
    browser, new = pages_as(clinician), {"record_number": "70", "name": "Alder, Linnet", "birth_date": "1950-03-04"}
    assert browser.post("/p/study/patients/", new).context["duplicates"] == [patient]
    assert Patient.objects.count() == 1
    browser.post("/p/study/patients/", {**new, "anyway": ""})
    found = browser.get("/p/study/patients/", {"q": "7"}).context["page"].rows
    assert [one.record_number for one in found] == ["007", "70"]
