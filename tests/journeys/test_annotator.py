"""An annotator works through the queue by keyboard."""

from playwright.sync_api import expect

from chartsift.apps.annotation.models import Flag
from chartsift.apps.annotation.review.adjudication import return_to_annotator
from testing.factories import add_document, add_question, add_suggestion, facts_of, set_labelling, subject_of
from tests.annotation.workbench.browser_steps import chosen, press, wait_for_item
from tests.browser_helpers import accessibility_violations, add_scan


def test_an_annotator_works_through_the_queue(project, annotator, manager, visit):
    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0, guidelines="Go by the <heading>.")
    question = add_question(project, "type", "letter", "report")
    documents = {name: add_document(project, f"Fax {name}", title=name) for name in "ABCD"}
    documents["Audit"] = add_document(project, title="Audit", is_audit=True)
    for document in documents.values():
        add_scan(document)
        add_suggestion(document, question, "letter")

    tab = wait_for_item(visit(annotator, "label/"), "A")
    expect(tab.get_by_role("img", name="Scan of page 1").first).to_be_visible()
    expect(tab.locator("document-viewer[inert] .words")).to_have_text("Fax B")
    press(tab, "?")
    expect(tab.get_by_text("Go by the <heading>.")).to_be_visible()
    assert accessibility_violations(tab) == []
    press(tab, "Escape", "Enter")
    wait_for_item(tab, "B")
    assert facts_of(documents["A"]) == {"type": ("one_person", ["letter"])}

    press(tab, "Control+z")
    wait_for_item(tab, "A")
    assert facts_of(documents["A"])["type"][0] == "suggested"
    press(tab, "2", "Enter")
    wait_for_item(tab, "B")
    tab.go_back()
    expect(chosen(wait_for_item(tab, "A"), "type")).to_contain_text("Report")
    tab.go_forward()

    press(wait_for_item(tab, "B"), "#")
    press(wait_for_item(tab, "C"), "Control+z")
    press(wait_for_item(tab, "B"), "#")
    press(wait_for_item(tab, "C"), "!")
    tab.keyboard.type("Is #1 the wrong patient?\n")
    press(wait_for_item(tab, "D"), "Enter")
    assert Flag.objects.get().comment == "Is #1 the wrong patient?"

    expect(chosen(wait_for_item(tab, "Audit"), "type")).to_have_count(0)
    press(tab, "2", "Enter")
    expect(tab.get_by_text("3 done today")).to_be_visible()
    tab.get_by_role("link", name="See what you skipped").click()
    tab.get_by_role("link", name="B", exact=True).click()
    press(wait_for_item(tab, "B"), "Enter")
    expect(tab.get_by_role("heading", name="Nothing is left to label")).to_be_visible()

    return_to_annotator(manager, subject_of(documents["D"]).pk, username="annotator", note="This is a report.")
    tab.get_by_role("link", name="See your answers").click()
    assert accessibility_violations(tab) == []
    tab.get_by_role("link", name="D", exact=True).click()
    expect(wait_for_item(tab, "D").get_by_text("This is a report.")).to_be_visible()
    press(tab, "2", "Enter")
    expect(tab.get_by_role("heading", name="Nothing is left to label")).to_be_visible()
    final = {name: facts_of(document)["type"][1] for name, document in documents.items() if name != "C"}
    assert final == {"A": ["report"], "B": ["letter"], "D": ["report"], "Audit": ["report"]}
