"""A clinician finds the last creatinine, the medications and the echocardiogram in a fax of 14 pages."""

import pypdf
from playwright.sync_api import expect

from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.documents.models import Patient
from chartsift.jobs.worker import drain
from testing.factories import add_document
from testing.synthetic import outside_fax
from tests.browser_helpers import accessibility_violations


def test_an_outside_record_in_two_minutes(project, manager, clinician, visit):
    add_template(manager, "lab-results")
    add_template(manager, "medications")
    details = {"record_number": outside_fax.RECORD_NUMBER, "name": outside_fax.NAME, "birth_date": outside_fax.BORN}
    patient = Patient.objects.create(project=project, **details)
    add_document(project, *outside_fax.PAGES, patient=patient, title="Outside record")
    drain()

    tab = visit(clinician, f"patients/{patient.pk}/")
    latest = tab.locator("tr", has=tab.get_by_role("rowheader", name="Creatinine mg/dL", exact=True)).locator(".latest")
    expect(latest).to_contain_text("18 Jun 2025")
    expect(latest.get_by_role("link")).to_have_text(["1.62(a model's value)"])
    expect(tab.get_by_role("row", name="Creatinine, urine")).to_contain_text("88")
    expect(tab.get_by_role("row", name="Lisinopril").locator(".mention").first).to_contain_text("Stopped")
    assert accessibility_violations(tab) == []
    latest.get_by_role("link").click()
    expect(tab.locator(".text-sheet[data-number='7'] .current")).to_have_text("1.62")
    tab.get_by_role("region", name="Contents").get_by_role("link", name="DISCHARGE SUMMARY").click()
    expect(tab.get_by_text("HOSPITAL COURSE")).to_be_in_viewport()
    assert accessibility_violations(tab) == []

    tab.get_by_role("link", name="Linnet Alder").click()
    tab.get_by_role("combobox", name="Search this chart").fill("echo")
    tab.keyboard.press("Enter")
    expect(tab.locator(".hit mark")).to_have_text(["ECHOCARDIOGRAM"])
    tab.get_by_label("Choose page 5").check()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download the ticked pages").click()
    [page] = pypdf.PdfReader(download.value.path()).pages
    assert "Ejection fraction: 35%" in page.extract_text()
    tab.get_by_role("link", name="Turn synonyms off").click()
    expect(tab.get_by_role("heading", name="Found in 0 documents")).to_be_visible()
