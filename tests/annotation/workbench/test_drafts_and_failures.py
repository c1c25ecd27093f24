"""Drafts, retries, second tabs and network failures in the workbench."""

import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from chartsift.apps.annotation.models import Answer, Assignment, Question
from testing.factories import add_document, add_question, add_suggestion, answer_next, facts_of
from testing.server import wait_for
from tests.annotation.workbench.browser_steps import (
    cell,
    chosen,
    press,
    stored_span_texts,
    wait_for_empty_queue,
    wait_for_item,
)
from tests.browser_helpers import select_words, sign_in


@pytest.fixture
def two(project):
    question = add_question(project, "side", "left", "right")
    documents = [add_document(project, title=title) for title in ("First", "Second")]
    for document in documents:
        add_suggestion(document, question, "left")
    return documents


def draft_is_saved(tab):
    expect(tab.locator("#saving")).to_have_text("Draft saved")


def lose_the_reply(route):
    route.fetch()
    route.abort()


def test_an_answer_keeps_the_suggestion_of_its_own_tab(project, two, annotator, visit):
    first = wait_for_item(visit(annotator, "label/"), "First")
    press(first, "Escape")  # The person has begun, so this screen no longer changes.
    add_suggestion(two[0], Question.objects.get(key="side"), "right", 0.6)
    second = wait_for_item(visit(annotator, "label/"), "First")
    expect(chosen(second, "side")).to_contain_text(re.compile("right", re.IGNORECASE))
    press(first, "Enter")
    wait_for_item(first, "Second")
    saved = Answer.objects.get()
    assert facts_of(two[0]) == {"side": ("one_person", ["left"])}
    assert saved.took_suggestion
    assert saved.suggestion_shown["confidence"] != 0.6


def test_spans_hold_after_emoji_hangul_accents_and_crlf(project, annotator, visit):
    add_question(project, "words", kind="text", takes_many=True)
    text = "🙂👩‍⚕️ first 🫁\r\n폐렴 소견 second\r\ncafe\u0301 <b>third</b>\r\n𝔘 fourth\r\nfifth end"
    document = add_document(project, text)
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    wanted = ["first 🫁", "소견", "cafe\u0301", "<b>third</b>", "fourth\r\nfifth"]
    for count, words in enumerate(wanted, 1):
        select_words(tab, words)
        expect(tab.locator(".words mark")).to_have_count(count)
    assert tab.locator(".words mark").all_text_contents() == wanted
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert stored_span_texts(document, "words") == wanted


def test_a_highlight_that_is_hidden_or_scrolled_away_is_submitted(project, annotator, visit):
    add_question(project, "tumour", "yes", "no")
    add_question(project, "site", kind="text", takes_many=True, when=("tumour", "yes"))
    document = add_document(project, "Left kidney", *["Nothing.\n" * 60] * 28, "Right lung")
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    press(tab, "1")
    select_words(tab, "kidney")
    expect(tab.locator("mark")).to_be_visible()
    cell(tab, "tumour").get_by_role("option", name="No").click()
    expect(cell(tab, "site")).to_be_hidden()
    expect(tab.locator("mark")).to_have_count(0)
    press(tab, "1")
    tab.get_by_role("textbox", name="Page").fill("30")
    press(tab, "Enter")
    select_words(tab, "lung", page=30)
    expect(tab.locator("mark", has_text="lung")).to_be_in_viewport()
    expect(tab.locator("mark", has_text="kidney")).not_to_be_in_viewport()
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert stored_span_texts(document, "site") == ["kidney", "lung"]


def test_a_double_click_or_a_held_key_answers_one_item_once(two, annotator, visit):
    tab = wait_for_item(visit(annotator, "label/"), "First")
    tab.get_by_role("button", name="Accept").hover()
    tab.mouse.down()
    tab.mouse.up()
    wait_for_item(tab, "Second")
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)
    tab.dispatch_event("body", "keydown", {"key": "Enter", "repeat": True})
    wait_for_item(tab, "Second")
    assert [answer.subject.document for answer in Answer.objects.all()] == two[:1]

    tab.get_by_role("button", name="Accept").dblclick()
    wait_for_empty_queue(tab)
    assert Answer.objects.count() == 2


def test_a_late_autosave_does_not_touch_the_answer(two, annotator, visit):
    tab = wait_for_item(visit(annotator, "label/"), "First")
    held = []
    tab.route("**/draft/", lambda route: held.append(route))
    press(tab, "1")
    wait_for(lambda: tab.wait_for_timeout(50) or held)
    press(tab, "2", "Enter")
    wait_for_item(tab, "Second")
    with tab.expect_response("**/draft/") as late:
        held[0].continue_()
    assert late.value.status == 409
    assert facts_of(two[0])["side"] == ("one_person", ["right"])
    assert not Assignment.objects.exclude(draft=None).exists()
    expect(tab.locator("#errors")).to_be_empty()


def test_a_second_tab_overwrites_nothing_unless_the_person_chooses_to(two, annotator, visit):
    first, second = (wait_for_item(visit(annotator, "label/"), "First") for _ in range(2))
    press(first, "2", "Enter")
    wait_for_item(first, "Second")
    press(second, "1", "Enter")
    expect(second.locator("#errors")).to_contain_text("changed in another tab")
    assert facts_of(two[0])["side"] == ("one_person", ["right"])
    second.get_by_role("button", name="Show the newer work").click()
    expect(chosen(second, "side")).to_contain_text("Right")

    press(wait_for_item(second, "First"), "Enter")
    wait_for_item(second, "Second")
    press(first, "1")
    draft_is_saved(first)
    press(second, "2")
    second.get_by_role("button", name="Keep what is here").click()
    draft_is_saved(second)
    assert Assignment.objects.get(state="leased").draft["side"]["values"][0]["value"] == "right"


def test_a_failed_submit_stays_on_screen_and_its_retry_counts_once(two, annotator, visit):
    tab = wait_for_item(visit(annotator, "label/"), "First")
    tab.route("**/answers/", lose_the_reply, times=1)
    press(tab, "2", "Enter")
    expect(tab.locator("#errors")).to_contain_text("Saving your answer failed")
    expect(chosen(wait_for_item(tab, "First"), "side")).to_contain_text("Right")
    tab.get_by_role("button", name="Try again").click()
    wait_for_item(tab, "Second")
    expect(tab.locator("#errors")).to_be_empty()
    assert Answer.objects.count() == 1

    # A change made after a lost reply must not pass for a retry of the first answer.
    tab.route("**/answers/", lose_the_reply, times=1)
    press(tab, "Enter")
    expect(tab.locator("#errors")).to_contain_text("Saving your answer failed")
    press(tab, "2", "Enter")
    tab.get_by_role("button", name="Keep what is here").click()
    expect(tab.get_by_role("button", name="Save changes")).to_be_visible()
    press(wait_for_item(tab, "Second"), "Enter")
    wait_for_empty_queue(tab)
    assert facts_of(two[1])["side"] == ("one_person", ["right"])


def test_a_draft_survives_the_network_the_login_and_the_tab(project, annotator, visit, pages_as, live_server):
    add_question(project, "site", kind="text")
    add_document(project)
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    tab.route("**/draft/", lose_the_reply, times=1)
    tab.keyboard.type("left")
    expect(tab.locator("#errors")).to_contain_text("not saved yet")
    tab.keyboard.type(" upper")
    draft_is_saved(tab)

    Session.objects.all().delete()
    tab.keyboard.type(" lobe")
    expect(tab.locator("#errors").get_by_role("link", name="Sign in")).to_be_visible()
    sign_in(tab.context, pages_as(annotator), live_server.url)
    draft_is_saved(tab)
    expect(tab.locator("#errors")).to_be_empty()
    assert "lobe" not in tab.evaluate("JSON.stringify([localStorage, sessionStorage])")

    tab.keyboard.type(", apex")
    tab.close(run_before_unload=True)
    wait_for(lambda: "apex" in str(Assignment.objects.get().draft), seconds=10)
    expect(visit(annotator, "label/").get_by_role("textbox", name="Site")).to_have_value("left upper lobe, apex")


def test_a_question_added_meanwhile_is_asked_and_the_work_kept(project, two, annotator, visit):
    tab = wait_for_item(visit(annotator, "label/"), "First")
    press(tab, "2")
    add_question(project, "grade", "low", "high")
    visit(annotator, "label/").locator(".cell[data-question=grade]").wait_for()
    press(tab, "Enter")
    expect(cell(tab, "grade")).to_be_visible()
    assert facts_of(two[0]) == {"side": ("one_person", ["right"])}
    asked = {answer_next(annotator, side="right", grade="low").subject.document for _ in two}
    assert asked == set(two)
    assert facts_of(two[0])["grade"] == ("one_person", ["low"])


def test_time_counts_only_while_the_tab_is_visible(two, annotator, visit):
    tab = visit(annotator, "my-answers/")
    tab.clock.install()
    tab.get_by_role("link", name="Continue labelling").click()
    wait_for_item(tab, "First")
    set_hidden = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    tab.clock.fast_forward(100_000)
    tab.evaluate(set_hidden, True)
    tab.clock.fast_forward(300_000)
    tab.evaluate(set_hidden, False)
    press(tab, "2")
    draft_is_saved(tab)
    tab.reload()
    press(wait_for_item(tab, "First"), "Enter")
    wait_for_item(tab, "Second")
    assert 100 < Answer.objects.get().seconds < 200
