"""The viewer in a browser, included as any page includes it."""

import random

import pytest
from django.template.loader import render_to_string
from playwright.sync_api import expect

from chartsift.apps.documents.models import Page, Reading
from chartsift.text.tables import find_tables
from testing.factories import add_document
from tests.browser_helpers import accessibility_violations, add_scan

HEAD = '<!doctype html><html lang="en"><title>Viewer</title><link rel="stylesheet" href="/static/css/chartsift.css">'


@pytest.fixture
def view(visit, clinician):
    def view(document, page=None, **parts):
        context = {"project": document.project, "document": document, "page": page, **parts}
        included = render_to_string("documents/viewer.html", context)
        tab = visit(clinician, "viewer/")
        body = f'{HEAD}<main class="full">{included}</main>'
        tab.route("**/viewer/", lambda route: route.fulfill(body=body, content_type="text/html; charset=utf-8"))
        tab.asked = []
        tab.on("request", lambda request: "/api/" in request.url and tab.asked.append(request.url))
        tab.reload()
        return tab

    return view


def test_500_pages_open_at_the_highlight_and_load_only_those_near(project, view):
    document = add_document(project, "Page one")
    add_scan(document)
    first = document.pages.get()
    pages = Page.objects.bulk_create(
        Page(document=document, number=number, image=first.image.name, width=850, height=1100)
        for number in range(2, 501)
    )
    words = [[0, 1, 0.1, 0.1, 0.2, 0.12, 1], [2, 7, 0.3, 0.9, 0.5, 0.92, 1]]
    readings = (Reading(page=page, text=f"🙂 p{page.number:04}" + "\nMore." * 70, words=words) for page in pages)
    for page, reading in zip(pages, Reading.objects.bulk_create(readings), strict=True):
        page.reading = reading
    Page.objects.bulk_update(pages, ["reading"])

    tab = view(document, highlights=[{"reading": pages[398].reading_id, "start": 2, "end": 7, "label": "</script>"}])
    expect(tab.locator("mark")).to_have_text("p0400")
    tab.wait_for_load_state("networkidle")
    expect(tab.locator("mark")).to_be_in_viewport()
    expect(tab.locator(".scan-sheet i")).to_be_in_viewport()
    assert len(tab.asked) < 15

    tab.keyboard.press("/")
    tab.keyboard.type("P0077")
    expect(tab.locator("mark.found")).to_be_in_viewport()
    expect(tab.get_by_role("textbox", name="Page")).to_have_value("77")
    tab.get_by_role("button", name="Thumbnails").click()
    tab.get_by_role("button", name="Page 78", exact=True).click()
    expect(tab.get_by_text("p0078")).to_be_in_viewport()
    scan = tab.get_by_role("img", name="Scan of page 78")
    width = scan.bounding_box()["width"]
    tab.keyboard.press("+")
    assert scan.bounding_box()["width"] == pytest.approx(width * 1.25, rel=0.03)
    expect(scan).to_be_in_viewport()

    tab.get_by_role("group", name="Scan").hover()
    tab.mouse.wheel(0, 2 * scan.bounding_box()["height"])
    expect(tab.get_by_role("textbox", name="Page")).to_have_value("80")
    expect(tab.locator(".text-sheet[data-number='80']")).to_be_in_viewport()


def test_find_reaches_the_end_of_a_text_of_megabytes(project, view):
    tab = view(add_document(project, "A line 🙂 of a very long report.\n" * 100_000 + "The needle."), find="NEEDLE")
    expect(tab.locator("mark")).to_have_text("needle")
    expect(tab.locator("mark")).to_be_in_viewport()


def test_pages_say_what_is_wrong_and_old_spans_keep_their_words(project, view):
    document = add_document(project, "Lcft kldney", None, "", None)
    old = add_scan(document)
    poor, _, blank, waiting = document.pages.order_by("number")
    poor.reading = poor.readings.create(text="The left kidney", quality=0.5)
    blank.reading = blank.readings.create(text="", is_blank=True)
    waiting.error = ""
    Page.objects.bulk_update([poor, blank, waiting], ["reading", "error"])

    tab = view(document, highlights=[{"reading": old.pk, "start": 5, "end": 11, "colour": 2}])
    expect(tab.locator(".notice", has_text="earlier reading").locator("mark")).to_have_text("kldney")
    expect(tab.locator(".scan-sheet i")).to_have_count(1)
    said = ["hard to read", "could not be read. Damaged.", "is blank", "not been read yet"]
    expect(tab.locator(".text-sheet")).to_contain_text(said)
    assert accessibility_violations(tab) == []
    waiting.reading = waiting.readings.create(text="Read at last")
    waiting.save()
    expect(tab.get_by_text("Read at last")).to_be_visible()


def test_a_table_is_shown_as_one_with_its_highlights(project, view):
    document = add_document(project, "🙂 Results\n\tToday\tBefore\nPotassium\t\t6.4\nUrea\t9.2\t\nEnd")
    tab = view(document, find="6.4")
    expect(tab.get_by_role("columnheader")).to_have_text(["Today", "Before"])
    expect(tab.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(["Potassium", "", "6.4"])
    expect(tab.locator("td:nth-child(3) mark")).to_have_text("6.4")
    assert accessibility_violations(tab) == []


ROUND_TRIP = """async (cases) => {
    const { Reading } = await import("/static/js/viewer/reading.js");
    const { TextSheet } = await import("/static/js/viewer/text.js");
    return cases.map(({ text, tables, spans }) => {
        const sheet = new TextSheet(1, true);
        sheet.show(new Reading({ id: 1, text, tables }));
        sheet.draw(spans.map((span, key) => ({ ...span, key })), new Map());
        return spans.map((span, key) => {
            const marks = [...sheet.node.querySelectorAll(`[data-highlight="${key}"]`)];
            const range = new Range();
            range.setStartBefore(marks[0]);
            range.setEndAfter(marks.at(-1));
            return [marks.map((mark) => mark.textContent).join("").replace(/\\s/g, ""), sheet.spanIn(range)];
        });
    });
}"""


def test_any_span_is_drawn_on_its_words_and_selected_back_as_itself(project, view):
    draw, cases = random.Random(0), []
    letters = ["a", "🙂", "𝔘", "폐", "e\u0301", "\u200d", "<"]
    for gaps in ([], [" "], ["\r\n", " ", "\n", "\t"], ["\t\r\n\t", "\t\n\t"]):
        for length in (5, 300, 20_000):
            text = "a" + "".join(draw.choices(letters + gaps, k=length))
            ends = [place for place, character in enumerate(text) if not character.isspace()]
            pairs = (sorted(draw.choices(ends, k=2)) for _ in range(8))
            tables = [{"start": one.start, "end": one.end, "has_header": True} for one in find_tables(text)]
            spans = [{"reading": 1, "start": a, "end": b + 1} for a, b in pairs]
            cases.append({"text": text, "tables": tables, "spans": spans})
    wanted = [
        [["".join(case["text"][span["start"] : span["end"]].split()), span] for span in case["spans"]] for case in cases
    ]
    assert view(add_document(project)).evaluate(ROUND_TRIP, cases) == wanted


def test_doubtful_numbers_and_unread_ink_are_marked(project, view):
    document = add_document(project, "")
    add_scan(document)
    page = document.pages.get()
    words = [[0, 1, 0.1, 0.1, 0.2, 0.12, 1], [2, 5, 0.3, 0.1, 0.4, 0.12, 0.6]]
    marks = {"doubtful": [[2, 5]], "unread_ink": [[0.5, 0.3, 0.8, 0.4]]}
    page.reading = Reading.objects.create(page=page, text="🙂 5.7 and 12", words=words, **marks)
    page.save()
    tab = view(document)
    expect(tab.locator("mark.doubtful")).to_have_text("5.7")
    expect(tab.locator(".scan-sheet i.doubtful")).to_be_visible()
    expect(tab.locator(".scan-sheet").get_by_title("Not read")).to_be_visible()
    expect(tab.locator(".text-sheet .notice")).to_contain_text("1 number was hard to read")
    expect(tab.locator(".text-sheet .notice")).to_contain_text("no search finds it")
    assert not accessibility_violations(tab)
