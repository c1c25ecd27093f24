"""A clinician's two minutes, on a tablet; and the reviewer who settles their objection."""

from datetime import date

from playwright.sync_api import expect

from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search.index import indexing
from testing.factories import add_document, add_question, add_suggestion, facts_of, set_labelling
from tests.browser_helpers import accessibility_violations

TABLET = {"width": 820, "height": 1100}


def test_a_clinician_triages_and_a_reviewer_settles_their_dispute(project, manager, clinician, reviewer, visit):
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "type", "echo", "card")
    save_rule(manager, name="Echoes", query="type:echo", action="urgent", overdue_hours=0)
    save_rule(manager, name="Cards", query="type:card", action="fold")
    patient = Patient.objects.create(project=project, record_number="007", name="Linnet Alder (synthetic)")
    documents = {}
    for month, (title, value) in enumerate({"Outside echo": "echo", "Misread": "echo", "Card": "card"}.items(), 1):
        documents[title] = add_document(project, title=title, patient=patient, clinical_date=date(2025, month, 1))
        add_suggestion(documents[title], kind, value, 0.95)
    indexing.index_slice(project.pk)

    tab = visit(clinician, "", viewport=TABLET)
    echoes = tab.get_by_role("region", name="Echoes")
    expect(echoes.get_by_text("Overdue")).to_have_count(2)
    expect(tab.get_by_role("link", name="Card", exact=True)).to_have_count(0)
    assert accessibility_violations(tab) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    tab.keyboard.type("js")
    expect(tab.get_by_role("link", name="Misread")).to_be_focused()
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("button", name="Sign off")).to_be_visible()
    tab.get_by_label("Dispute Type").click()
    tab.get_by_label("What is wrong").fill("This is a card.")
    tab.get_by_role("button", name="Send to the reviewers").click()
    tab.get_by_role("link", name="Linnet Alder").click()
    expect(tab.get_by_role("row", name="Misread")).to_contain_text("Disputed")
    assert accessibility_violations(tab) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    tab.get_by_role("link", name="Inbox").click()
    expect(tab.get_by_role("region", name="Possibly urgent")).to_contain_text("Misread")
    expect(tab.get_by_role("img", name="New to you")).to_have_count(0)

    tab = visit(reviewer, "review/")
    tab.keyboard.press("o")
    expect(tab.get_by_text("This is a card.")).to_be_visible()
    assert accessibility_violations(tab) == []
    tab.get_by_text("Give another value").click()
    tab.get_by_role("combobox", name="Type").select_option("card")
    tab.get_by_role("button", name="Settle").click()
    expect(tab.get_by_role("heading", name="No disagreements")).to_be_visible()
    assert facts_of(documents["Misread"]) == {"type": ("adjudicated", ["card"])}


def overflows(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_a_clinician_undoes_moves_and_dates_on_a_phone(project, manager, clinician, visit):
    set_labelling(project, overlap_share=0)
    finding = add_question(project, "pneumonia", "positive", "negative", kind="finding")
    save_rule(manager, name="Pneumonia", query="pneumonia:positive", action="urgent")
    wrong, right = (
        Patient.objects.create(project=project, record_number=number, name=name, birth_date=date(1948, 3, 4))
        for number, name in (("0000730", "Linnet Alder (synthetic)"), ("0000731", "Siobhán O'Brien (synthetic)"))
    )
    scan = add_document(
        project, "Exam date: 12 June 2025\nNew pneumonia.", title="outside_chest_xray.pdf", patient=wrong
    )
    older = add_document(project, "No pneumonia.", patient=right, clinical_date=date(2025, 1, 1))
    add_suggestion(scan, finding, "positive", 0.95, has_evidence=True)
    add_suggestion(older, finding, "negative", 0.95, has_evidence=True)
    indexing.index_slice(project.pk)

    tab = visit(clinician, "inbox/", viewport={"width": 390, "height": 800})
    urgent = tab.get_by_role("region", name="Pneumonia")
    tab.keyboard.type("js")
    expect(tab.get_by_text("You signed off outside_chest_xray.pdf for Linnet Alder")).to_be_visible()
    tab.keyboard.press("u")
    urgent.get_by_role("button", name="Sign off").click()
    expect(urgent).to_have_count(0)
    tab.get_by_role("link", name="Signed off").click()
    assert tab.get_by_role("link", name="Linnet Alder").bounding_box()["height"] < 50
    assert not overflows(tab)

    tab.get_by_role("link", name="outside_chest_xray.pdf").click()
    tab.get_by_text("Wrong patient").click()
    tab.keyboard.type("731\n")
    expect(tab.get_by_text("Siobhán O'Brien (synthetic)")).to_be_visible()
    assert (accessibility_violations(tab), overflows(tab)) == ([], False)
    tab.get_by_role("button", name="Move here").click()
    expect(tab.get_by_text("It needs a new sign-off")).to_be_visible()
    tab.get_by_role("link", name="Siobhán").click()
    expect(tab.get_by_role("row", name="May be newer")).to_contain_text("Positive")
    assert (accessibility_violations(tab), overflows(tab)) == ([], False)
    tab.get_by_role("button", name="Date it 12 Jun 2025").click()
    expect(tab.get_by_text("May be newer")).to_have_count(0)
    assert Document.objects.get(pk=scan.pk).clinical_date == date(2025, 6, 12)
