"""What is stored is what the person meant, by mouse, keyboard and touch."""

from playwright.sync_api import expect

from chartsift.apps.annotation.models import Assignment, Fact, Vocabulary
from chartsift.apps.annotation.review.adjudication import comment
from chartsift.apps.annotation.vocabularies.storage import store_terms
from chartsift.text.term_matcher import VocabularyEntry
from testing.factories import add_document, add_question, answer_next, facts_of
from tests.annotation.workbench.browser_steps import cell, press, stored_span_texts, wait_for_empty_queue, wait_for_item
from tests.browser_helpers import PLACE_OF_WORDS, add_scan, select_words


def test_selecting_typing_and_undoing_an_edit(project, annotator, visit):
    sites = Vocabulary.objects.create(project=project, name="Sites")
    store_terms(sites.pk, [VocabularyEntry(f"K{n}", f"Kidney part {n}") for n in range(40)])
    add_question(project, "site", kind="code", vocabulary=sites)
    add_question(project, "specimen", kind="text", group="Part")
    add_question(project, "size", kind="number", unit="mm", group="Part")
    document = add_document(project, "Kidney, 2 x 2 x 1.1 cm. Ureter of 8.0 cm, and a node.")
    tab = wait_for_item(visit(annotator, "label/"), "Report")

    def box(name):
        return tab.get_by_role("textbox", name=name)

    tab.keyboard.type("kid")
    expect(tab.get_by_text("Only the first 30 are shown")).to_be_in_viewport()
    select_words(tab, "Kidney,")
    expect(tab.get_by_role("combobox", name="Site")).to_have_value("Kidney")
    press(tab, "Enter")
    tab.locator(".viewer-bar .title").click()
    tab.keyboard.type("#1 node")
    press(tab, "Enter")
    tab.route("**/selection/", lambda route: route.abort(), times=1)
    select_words(tab, "2")
    expect(box("Size, Part 1")).to_have_value("2")
    assert not cell(tab, "size").get_by_text("mm", exact=True).is_visible()
    expect(box("Size, Part 1")).to_have_value("2 cm")
    expect(cell(tab, "size")).to_contain_text("Stored as 20 mm")
    tab.get_by_role("button", name="Add Part").dblclick()
    expect(tab.locator(".group-row")).to_have_count(2)
    tab.keyboard.type("?ureter")
    press(tab, "Control+Enter")
    expect(box("Size, Part 2")).to_be_focused()
    expect(cell(tab, "size").last).to_contain_text("It needs an answer")
    press(tab, ";", "Control+Enter")
    wait_for_empty_queue(tab)
    rows = {(0, "Kidney"), (0, "#1 node"), (0, "20"), (1, "?ureter")}
    assert (set(Fact.objects.values_list("row", "text")), stored_span_texts(document, "site")) == (rows, ["Kidney"])

    tab = wait_for_item(visit(annotator, f"label/{Assignment.objects.get().pk}/"), "Report")
    box("Size, Part 1").click()
    select_words(tab, "8.0 cm,")
    press(tab, "Control+Enter")
    wait_for_empty_queue(tab)
    assert facts_of(document)["size"][1] == ["80"]
    press(tab, "Control+z")
    expect(tab.get_by_text("Your earlier answers stand")).to_be_visible()
    assert set(Fact.objects.values_list("row", "text")) == rows


def test_selecting_by_touch_in_the_text_and_on_the_scan(project, annotator, visit):
    add_question(project, "site", kind="text")
    add_question(project, "grade", kind="text")
    document = add_document(project, "Left kidney, signed\nGrade two today")
    add_scan(document)
    tab = visit(annotator, "label/", viewport={"width": 1024, "height": 900}, has_touch=True, is_mobile=True)
    wait_for_item(tab, "Report")
    finger = tab.context.new_cdp_session(tab)

    left, top, *_ = tab.locator(".words").evaluate(PLACE_OF_WORDS, "Left")
    # Only this kind of emulation recognises a long press.
    finger.send("Emulation.setEmitTouchEventsForMouse", {"enabled": True})
    place = {"x": int(left) + 9, "y": int(top), "button": "left", "clickCount": 1}
    finger.send("Input.emulateTouchFromMouseEvent", {"type": "mousePressed", **place})
    expect(tab.get_by_role("textbox", name="Site")).to_have_value("Left")
    finger.send("Input.emulateTouchFromMouseEvent", {"type": "mouseReleased", **place})
    finger.send("Emulation.setEmitTouchEventsForMouse", {"enabled": False})
    # The selection's handles belong to the browser, and cannot be touched from a test.
    tab.evaluate("getSelection().modify('extend', 'forward', 'word')")
    expect(tab.get_by_role("textbox", name="Site")).to_have_value("Left kidney")

    cell(tab, "grade").get_by_text("Grade").tap()
    expect(tab.locator(".words mark")).to_have_text("Left kidney")
    sheet = tab.locator(".scan-sheet").bounding_box()
    for kind, across in (("touchStart", 0.15), ("touchMove", 0.3), ("touchMove", 0.45)):
        point = {"x": sheet["x"] + across * sheet["width"], "y": sheet["y"] + 0.165 * sheet["height"]}
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        tab.wait_for_timeout(400 if kind == "touchStart" else 0)
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(tab.get_by_role("textbox", name="Grade")).to_have_value("Grade two")
    tab.get_by_role("button", name="Submit").tap()
    wait_for_empty_queue(tab)
    assert (stored_span_texts(document, "site"), stored_span_texts(document, "grade")) == (
        ["Left kidney"],
        ["Grade two"],
    )


def test_an_open_workbench_tells_of_a_new_comment_and_of_a_skip(project, annotator, reviewer, visit):
    add_question(project, "side", "left", "right")
    for title in ("First", "Second"):
        add_document(project, title=title)
    answered = answer_next(annotator, side="left")
    tab = wait_for_item(visit(annotator, "label/"), "Second")
    comment(reviewer, answered.subject_id, text="See the header.")
    press(tab, "#")
    expect(tab.get_by_text("Skipped. Undo reopens it.")).to_be_visible()
    expect(tab.get_by_role("link", name="1 new comment")).to_be_visible()
