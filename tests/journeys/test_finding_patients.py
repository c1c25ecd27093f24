"""A clerk who is about to add a patient a second time."""

from datetime import date

from playwright.sync_api import expect

from chartsift.apps.documents.models import Patient
from tests.mailroom.fax_factories import add_fax, report


def test_the_mail_room_finds_a_patient_and_warns_of_a_duplicate(project, clerk, visit):
    Patient.objects.create(project=project, record_number="0000731", name="Ana O'Brien", birth_date=date(1948, 3, 4))
    tab = visit(clerk, f"mail/{add_fax(project, report('ada')).pk}/")
    expect(tab.locator("#patient-value")).not_to_be_empty()
    tab.keyboard.type("pO’Brien 1948")
    expect(tab.locator("#picker .pointed")).to_contain_text("0000731")
    tab.get_by_role("option", name="Add a patient").click()
    dialog = tab.get_by_role("dialog", name="Add a patient")
    dialog.get_by_label("Record number").fill("731")
    dialog.get_by_label("Birth date").fill("0072-03-04")
    tab.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("all four digits")
    dialog.get_by_label("Birth date").fill("1972-03-04")
    tab.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("on file already: Ana O'Brien (0000731")
    assert Patient.objects.count() == 1
    dialog.get_by_role("button", name="Add as another person").click()
    expect(tab.locator("#patient-value")).to_contain_text("731")
    assert Patient.objects.count() == 2
