"""Every kind of question, answered in a browser."""

from datetime import date

from django.db import transaction
from playwright.sync_api import expect

from chartsift.apps.annotation.answer_values import Value
from chartsift.apps.annotation.form import changing_form
from chartsift.apps.annotation.models import Answer, Fact, Vocabulary
from chartsift.apps.annotation.vocabularies.storage import store_terms
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.text import ReadingSpan
from chartsift.text.term_matcher import VocabularyEntry
from testing.factories import add_document, add_question, facts_of
from tests.annotation.workbench.browser_steps import (
    add_suggestion,
    cell,
    chosen,
    current_answer,
    option,
    press,
    stored_span_texts,
    wait_for_empty_queue,
    wait_for_item,
)
from tests.browser_helpers import accessibility_violations, add_scan, drag_over_scan, select_words


def values_of(document):
    return {key: values for key, (_, values) in facts_of(document).items()}


def test_choices_by_shortcut_type_ahead_and_condition(project, annotator, visit):
    side = add_question(project, "side", "left", "right", "both")
    with changing_form(project.pk):
        side.options.filter(key="left").update(shortcut="z")
        side.options.filter(key="both").update(shortcut="1")
    add_question(project, "type", *[f"form{n}" for n in range(12)], "imaging", "imaging/échographie", "imaging/ct")
    add_question(project, "contrast", "with", "without", when=("type", "imaging"))
    add_question(project, "signed", "yes", "no", when=("type", "form1"))
    add_question(project, "signs", "cough", "fever", "pain", takes_many=True)
    add_question(project, "pneumonia", "positive", "negative", "uncertain", "not_mentioned", kind="finding")
    document = add_document(project, "Ultrasound with no fever.")
    tab = wait_for_item(visit(annotator, "label/"), "Report")

    press(tab, "Alt+z")
    expect(chosen(tab, "side")).to_have_count(0)
    tab.dispatch_event("body", "keydown", {"key": "?", "modifierAltGraph": True})
    expect(tab.get_by_role("heading", name="Guidelines")).to_be_visible()
    press(tab, "Escape")
    for key, name in (("z", "Left"), ("1", "Both"), ("2", "Right")):
        press(tab, key, "ArrowUp")
        expect(chosen(tab, "side")).to_contain_text(name)
    press(tab, "Enter")
    expect(cell(tab, "type")).to_contain_text("It needs an answer.")
    select_words(tab, "Ultrasound")
    expect(cell(tab, "type").get_by_role("button", name="Ultrasound")).to_be_visible()
    tab.keyboard.type("ECHO")
    press(tab, "Enter", "2", "1", "2", "3", "2", "Tab", ";", "Enter")
    wait_for_empty_queue(tab)
    assert values_of(document) == {
        "side": ["right"],
        "type": ["échographie"],
        "contrast": ["without"],
        "signed": "not_applicable",
        "signs": ["cough", "pain"],
        "pneumonia": ["not_mentioned"],
    }
    assert stored_span_texts(document, "type") == ["Ultrasound"]


def test_fields_are_normalised_checked_and_never_guessed(project, annotator, visit):
    sites = Vocabulary.objects.create(project=project, name="Sites")
    store_terms(sites.pk, [VocabularyEntry("C64", "Kidney"), VocabularyEntry("C34", "Lung")])
    add_question(project, "site", kind="code", vocabulary=sites)
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "seen", kind="date")
    examined = add_question(project, "examined", kind="number")
    add_question(project, "positive", kind="number", at_most=examined)
    add_question(project, "marker", kind="text")
    document = add_document(project, "Tumour of 2,5 cm, seen 3 Mxr 2025.")
    tab = wait_for_item(visit(annotator, "label/"), "Report")

    tab.keyboard.type("kid")
    expect(tab.get_by_role("option", name="Kidney C64")).to_be_visible()
    press(tab, "ArrowDown", "Enter")
    select_words(tab, "2,5 cm")
    expect(cell(tab, "size")).to_contain_text("Stored as 25 mm")
    press(tab, "Enter")
    select_words(tab, "3 Mxr 2025")
    expect(cell(tab, "seen").locator(".note .problem")).to_contain_text("3 Mxr 2025")
    press(tab, "Enter", "3", "Enter", "5", "Enter", ";", "Enter")
    expect(cell(tab, "positive")).to_contain_text("5 is beyond Examined, 3.")
    assert not Answer.objects.exists()
    assert accessibility_violations(tab) == []

    expect(tab.get_by_role("textbox", name="Seen")).to_be_focused()
    press(tab, "Home", "ArrowRight", "ArrowRight", "ArrowRight", "Delete", "a")
    tab.get_by_placeholder("Reason to keep this value").locator("visible=true").fill("As reported")
    press(tab, "Control+Enter")
    wait_for_empty_queue(tab)
    assert values_of(document) == {
        "site": ["Kidney"],
        "size": ["25"],
        "seen": ["2025-03-03"],
        "examined": ["3"],
        "positive": ["5"],
        "marker": "not_stated",
    }
    assert Fact.objects.get(question__key="site").code == "C64"
    assert current_answer(document, "size").values[0]["raw"] == "2,5 cm"
    assert current_answer(document, "positive").override_reason == "As reported"
    assert stored_span_texts(document, "seen") == ["3 Mxr 2025"]


def test_rows_of_a_group_stay_paired(project, annotator, visit):
    add_question(project, "side", "left", "right", group="Specimen")
    add_question(project, "size", kind="number", group="Specimen")
    document = add_document(project)
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    press(tab, "1", "7", "Escape", "*", "1", "8", "Escape", "*", "*", "2", "9")
    tab.get_by_role("button", name="Remove Specimen 1").click()
    expect(tab.locator(".group-row")).to_have_count(3)
    press(tab, "Control+Enter")
    wait_for_empty_queue(tab)
    facts = Fact.objects.filter(document=document)
    assert {(f.row, f.text or f.option.key) for f in facts} == {(0, "left"), (0, "8"), (1, "right"), (1, "9")}


def test_dragging_over_the_scan_fills_the_field_however_it_is_turned(project, annotator, visit):
    add_question(project, "site", kind="text")
    add_question(project, "grade", kind="text")
    document = add_document(project, "🙂 Left kidney Signed\nwith adrenal gland today\nGrade two")
    add_scan(document)
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    expect(tab.locator(".words")).to_contain_text("kidney")
    drag_over_scan(tab, 0.29, 0.09, 0.68, 0.19)
    expect(tab.get_by_role("textbox", name="Site")).to_have_value("Left kidney adrenal gland")
    drag_over_scan(tab, 0.15, 0.21, 0.15, 0.21)
    expect(tab.get_by_role("textbox", name="Site")).to_have_value("Left kidney adrenal gland")
    press(tab, "Tab", "\\")
    drag_over_scan(tab, 0.785, 0.4, 0.785, 0.4)
    expect(tab.locator(".scan-sheet i")).to_have_count(3)
    press(tab, "Enter")
    wait_for_empty_queue(tab)
    assert (stored_span_texts(document, "site"), stored_span_texts(document, "grade")) == (
        ["Left kidney", "adrenal gland"],
        ["two"],
    )


def test_suggestions_show_their_evidence_and_runners_up(project, annotator, visit):
    size = add_question(project, "size", kind="number", unit="mm")
    side = add_question(project, "side", "left", "right")
    document = add_document(project, "Perhaps 2,5 cm\nor 4 cm left")
    reading = add_scan(document).pk
    first = Value(text="25", raw="2,5 cm", spans=(ReadingSpan(reading, 8, 14),), is_uncertain=True)
    second = Value(text="40", raw="4 cm", spans=(ReadingSpan(reading, 18, 22),), confidence=0.2)
    add_suggestion(document, size, first, confidence=0.62, runners_up=(second,))
    add_suggestion(document, side, option(side, "left", spans=(ReadingSpan(reading, 23, 27),)))
    tab = wait_for_item(visit(annotator, "label/", color_scheme="dark"), "Report")

    for words in ("62% unsure", "Hedged", "“2,5 cm”"):
        expect(cell(tab, "size")).to_contain_text(words)
    expect(tab.locator("mark.by-model")).to_have_text(["2,5 cm", "left"])
    expect(tab.locator(".scan-sheet i.by-model")).to_have_count(2)
    assert accessibility_violations(tab) == []
    box = tab.get_by_role("textbox", name="Size")
    for key, value in ((",", "40"), (",", "25"), ("7", "7"), ("Control+z", "25"), (",", "40")):
        press(tab, key)
        expect(box).to_have_value(value)
    press(tab, "Control+Enter")
    wait_for_empty_queue(tab)
    assert values_of(document) == {"size": ["40"], "side": ["left"]}
    assert (stored_span_texts(document, "size"), stored_span_texts(document, "side")) == (["4 cm"], ["left"])


def test_newer_suggestions_arrive_only_until_the_person_begins(project, annotator, visit):
    side = add_question(project, "side", "left", "right")
    documents = [add_document(project, title=title) for title in "ABC"]
    for document in documents:
        add_suggestion(document, side, option(side, "left"))
    tab = visit(annotator, "my-answers/")
    tab.clock.install(time=0)
    tab.get_by_role("link", name="Continue labelling").click()
    wait_for_item(tab, "A")
    tab.clock.pause_at(300)
    press(tab, "Enter")
    wait_for_item(tab, "B")
    with tab.expect_response(lambda response: response.request.method == "GET" and "/assignments/" in response.url):
        tab.clock.run_for(1200)
    tab.wait_for_timeout(300)
    # A slow model misses the first look.
    add_suggestion(documents[1], side, option(side, "right"))
    tab.clock.run_for(1200)
    expect(chosen(tab, "side")).to_contain_text("Right")
    press(tab, "Enter")
    expect(tab.get_by_text("A suggestion has just changed")).to_be_visible()
    tab.clock.run_for(1300)
    press(tab, "Enter")

    wait_for_item(tab, "C")
    add_suggestion(documents[2], side, option(side, "right"))
    press(tab, "ArrowDown")
    tab.clock.run_for(5000)
    press(wait_for_item(tab, "C"), "Enter")
    wait_for_empty_queue(tab)
    assert [values_of(document)["side"] for document in documents] == [["left"], ["right"], ["left"]]
    assert current_answer(documents[2], "side").suggestion_shown["values"] == [option(side, "left").stored()]


def test_a_question_about_each_page_opens_at_that_page(project, annotator, visit):
    add_question(project, "starts", "yes", "no", level="page")
    add_document(project, "One.\n" * 80, "Two.\n" * 80)
    tab = wait_for_item(visit(annotator, "label/"), "Report")
    for number, key in ((1, "1"), (2, "2")):
        expect(tab.get_by_role("button", name=f"About page {number}")).to_be_visible()
        expect(tab.get_by_text(f"Page {number}", exact=True)).to_be_in_viewport()
        press(wait_for_item(tab, "Report"), key, "Enter")
    wait_for_empty_queue(tab)
    assert set(Fact.objects.values_list("subject__page__number", "option__key")) == {(1, "yes"), (2, "no")}


def test_a_question_about_a_patient_takes_spans_from_each_document(project, annotator, visit):
    add_question(project, "sites", kind="text", level="patient", takes_many=True)
    patient = Patient.objects.create(project=project, record_number="S-1")
    with transaction.atomic():
        later = add_document(project, "Spread to liver", title="Later", patient=patient, clinical_date=date(2025, 3, 1))
        earlier = add_document(project, "Colon mass", title="Earlier", patient=patient, clinical_date=date(2024, 3, 1))
    tab = wait_for_item(visit(annotator, "label/"), "Earlier")
    for words, key, then in (("Colon", "}", "Later"), ("liver", "{", "Earlier")):
        select_words(tab, words)
        expect(tab.locator("mark", has_text=words)).to_be_visible()
        press(tab, key)
        wait_for_item(tab, then)
    press(tab, "Enter")
    tab.get_by_role("link", name="See your answers").click()
    expect(tab.get_by_role("row", name="Chart of S-1")).to_contain_text("Colon, liver")
    readings = [value["spans"][0]["reading"] for value in Answer.objects.get().values]
    assert readings == [document.pages.get().reading_id for document in (earlier, later)]
