"""What Enter shows before it accepts, calculations on the form, subjects, and the offer of evidence."""

from dataclasses import replace

from playwright.sync_api import expect

from chartsift.apps.annotation.answer_values import Value
from chartsift.apps.annotation.models import Answer
from testing.factories import add_document, add_question, facts_of
from tests.annotation.workbench.browser_steps import (
    ACCEPT_DELAY_MS,
    add_suggestion,
    cell,
    chosen,
    option,
    press,
    stored_span_texts,
    wait_for_empty_queue,
    wait_for_item,
)
from tests.browser_helpers import accessibility_violations


def test_enter_shows_what_is_unsure_or_off_screen_before_it_accepts(project, annotator, visit):
    questions = [add_question(project, f"q{number}", "yes", "no") for number in range(12)]
    document = add_document(project)
    for number, question in enumerate(questions):
        add_suggestion(document, question, option(question, "yes"), confidence=0.5 if number == 2 else 0.9)
    tab = wait_for_item(visit(annotator, "label/", viewport={"width": 1200, "height": 640}), "Report")
    expect(cell(tab, "q11")).not_to_be_in_viewport()
    press(tab, "Enter")
    expect(cell(tab, "q2").get_by_role("listbox")).to_be_focused()
    tab.wait_for_timeout(ACCEPT_DELAY_MS)
    press(tab, "Enter")
    expect(cell(tab, "q11")).to_be_in_viewport()
    expect(tab.locator("#submit-label")).to_have_text("Accept 12")
    tab.wait_for_timeout(ACCEPT_DELAY_MS)
    assert not Answer.objects.exists()
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert Answer.objects.filter(took_suggestion=True).count() == 12


def test_a_correction_is_recalculated_before_submit_and_can_be_marked_with_one_key(project, annotator, visit):
    size = add_question(project, "size", kind="number", unit="mm")
    add_question(project, "category", "t1", "t2", formula='if size <= 20 then "T1" else "T2"', is_also_asked=True)
    add_question(project, "double", kind="number", unit="mm", formula="size * 2")
    document = add_document(project, "Margin 15 mm. Skin of 30 mm.\nTumour size: 3 cm.")
    add_suggestion(document, size, Value(text="15"))
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    expect(chosen(tab, "category")).to_contain_text("T1")
    press(tab, "3", "0", "Control+Enter")
    expect(chosen(tab, "category")).to_contain_text("T2")
    expect(tab.get_by_label("Double")).to_have_text("60 mm")
    expect(tab.locator("#offer b")).to_have_text("3")
    assert not Answer.objects.exists()
    press(tab, "@", "Enter", "1")
    expect(cell(tab, "category")).to_contain_text("By Size, it would be T2.")
    assert accessibility_violations(tab) == []
    press(tab, ",")
    expect(cell(tab, "category")).not_to_contain_text("it would be")
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert [facts_of(document)[key][1] for key in ("size", "category", "double")] == [["30"], ["t2"], ["60"]]
    assert stored_span_texts(document, "size") == ["3"]


def test_options_that_are_all_unlikely_are_not_listed_again(project, annotator, visit):
    document = add_document(project)
    for key, confidence in (("sure", 0.01), ("unsure", 0.3)):
        question = add_question(project, key, "yes", "no")
        rival = replace(option(question, "no"), confidence=confidence)
        add_suggestion(document, question, option(question, "yes"), runners_up=(rival,))
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    expect(cell(tab, "unsure").locator(".guess")).to_contain_text("30%")
    expect(cell(tab, "sure").locator(".guess")).to_have_count(0)


def test_each_value_names_its_side_and_one_click_takes_a_whole_side(project, annotator, visit):
    document = add_document(project)
    for key, left, right in (("size", "12", "30"), ("nodes", "2", "9")):
        rival = Value(text=right, subject="Right", confidence=0.4)
        question = add_question(project, key, kind="number")
        add_suggestion(document, question, Value(text=left, subject="Left"), runners_up=(rival,))
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    expect(cell(tab, "size").locator(".subject")).to_have_text("For: Left")
    expect(cell(tab, "size").locator(".guess")).to_contain_text("30Right")
    expect(tab.locator("#submit-label")).to_have_text("Check 1")
    tab.locator("#about").get_by_role("button", name="Right").click()
    press(tab, "Enter")
    tab.wait_for_timeout(ACCEPT_DELAY_MS)
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert [facts_of(document)[key][1] for key in ("size", "nodes")] == [["30"], ["9"]]
