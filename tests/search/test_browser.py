import datetime as dt
import re

from playwright.sync_api import expect

from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.search.index.indexing import index_slice
from testing.factories import add_document, add_question, add_suggestion, answer, facts_of, set_labelling
from tests.browser_helpers import accessibility_violations, add_scan
from tests.search.test_filters import add_reports

TABLET = {"width": 820, "height": 1100}
OVERFLOWING = """() => {
    for (const menu of document.querySelectorAll("details.menu")) menu.open = true;
    const sticksOut = ({ left, right }) => left < 0 || right > innerWidth;
    const menus = [...document.querySelectorAll(".menu > .sheet")].filter((m) => sticksOut(m.getBoundingClientRect()));
    const page = document.documentElement.scrollWidth > innerWidth ? ["page"] : [];
    return [...page, ...menus.map((menu) => menu.previousElementSibling.textContent)];
}"""


def test_a_search_is_typed_refined_and_opened_at_its_words(project, manager, visit):
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "type", "radiology", "radiology/ct", "radiology/xray", "note")
    add_question(project, "size", kind="number", unit="mm", is_required=False)
    kim = Patient.objects.create(
        project=project, record_number="00731", name="Kim Synthetic", sex="female", birth_date=dt.date(1950, 1, 9)
    )
    filed = {"patient": kim, "clinical_date": dt.date(2025, 3, 4), "metadata": {"Ward": "ICU"}}
    ct = add_document(
        project, "Fax cover sheet", "CT chest.\nA 12 mm nodule.\nSmall pleural effusi0ns.", title="CT", **filed
    )
    add_scan(ct)
    answer(manager, ct, type="ct", size=InputValue("12", spans=(ReadingSpan(add_scan(ct, 2).pk, 12, 17),)))
    add_suggestion(
        add_document(project, "Heart normal. No pleural effusion.", title="X-ray", **filed), kind, "xray", 0.8
    )
    add_document(project, "She was told of the pleural effusion, and will return in a week.", title="Letter")
    index_slice(project.pk)

    tab = visit(manager, "documents/")
    box = tab.get_by_role("combobox", name="Search")
    tab.locator(".facet").first.wait_for()
    tab.keyboard.press("/")
    box.press_sequentially('"pleural effusion" ty')
    tab.get_by_role("option", name="type:").click()
    expect(tab.get_by_role("option")).to_have_count(4)
    for key in ("ArrowDown", "Enter", "Enter"):
        box.press(key)
    expect(tab.locator(".count")).to_have_text("2 documents")
    expect(tab.locator("#gaps")).to_have_text("1 with no value for Type")
    assert accessibility_violations(tab) == []

    tab.set_viewport_size(TABLET)
    for view in ("Table", "Patients"):
        tab.get_by_label("Views").get_by_role("link", name=view).click()
        tab.locator(".facet").first.wait_for()
        assert tab.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    tab.get_by_role("link", name="Exclude model values").click()
    expect(box).to_have_value('"pleural effusion" type:radiology -source:model')

    tab.set_viewport_size({"width": 1400, "height": 900})
    tab.emulate_media(color_scheme="dark")
    tab.locator(".snippet", has_text="effusi0ns").click()
    expect(tab.locator("document-viewer mark[data-highlight=found]")).to_have_text("pleural effusi0ns")
    expect(tab.locator(".scan-sheet i[data-highlight=found]").first).to_be_in_viewport()
    tab.locator(".evidence").click()
    expect(tab.locator("document-viewer mark", has_text="12 mm")).to_be_in_viewport()
    tab.get_by_label("Dispute Size").click()
    assert accessibility_violations(tab) == []
    tab.get_by_role("button", name="Send to the reviewers").locator("visible=true").click()
    expect(tab.locator(".fact .chip.bad")).to_have_text("Disputed")
    assert facts_of(ct)["size"][0] == "disputed"


def test_filters_work_together_on_a_phone(project, manager, clinician, visit):
    add_reports(project, manager)
    add_document(project, "x" * 300, title="y" * 200)
    tab = visit(clinician, "documents/", viewport={"width": 390, "height": 800})
    box, filters = tab.get_by_role("combobox", name="Search"), tab.get_by_role("button", name="Filters")
    expect(filters).to_be_in_viewport()
    filters.click()
    box.fill("cough")
    tab.get_by_label("Age from").fill("66")
    tab.get_by_role("link", name="Positive").click()
    expect(box).to_have_value("cough age>=66 pneumonia:positive same:document")

    box.fill("cough pneumonia:positive")
    box.blur()
    filters.click()
    tab.get_by_label("Clinical date from").fill("Jan 2026")
    tab.get_by_label("Clinical date to").fill("Jun 2026")
    tab.keyboard.press("Enter")
    expect(box).to_have_value('cough pneumonia:positive date:"Jan 2026".."Jun 2026" same:document')
    tab.get_by_label("Views").get_by_role("link", name="Patients").click()
    expect(tab.locator(".count")).to_have_text("1 patient")
    tab.get_by_role("link", name="Allow different documents").click()
    expect(tab.locator(".count")).to_have_text("2 patients")
    tab.locator(".order summary").click()
    tab.get_by_role("link", name="Latest report date").click()
    expect(tab.locator(".branch summary").first).to_contain_text("Ana")

    box.fill("fever")
    box.blur()
    filters.click()
    tab.get_by_role("link", name="Exclude model values").click()
    expect(box).to_have_value(re.compile("^fever -source:model"))
    box.fill("rash")
    box.blur()
    tab.get_by_label("Views").get_by_role("link", name="Table").click()
    tab.wait_for_url("**q=rash*view=table*")

    for query in ("Saved", "Replaced"):
        box.fill(query)
        box.press("Enter")
        tab.wait_for_url(f"**q={query}*")
        tab.get_by_text("Save or share").click()
        tab.get_by_label("Name of the search").fill("Mine")
        tab.keyboard.press("Enter")
        expect(tab.locator(".notice").first).to_be_visible()
    tab.get_by_role("button", name="Replace the old search").click()
    expect(tab.get_by_text("The search is saved.")).to_be_visible()

    address = tab.url.partition("?")[0]
    for width in (390, 768):
        tab.set_viewport_size({"width": width, "height": 800})
        for view in ("documents", "table", "patients"):
            tab.goto(f"{address}?view={view}")
            tab.locator(".facet").first.wait_for(state="attached")
            assert tab.evaluate(OVERFLOWING) == [], (width, view)
