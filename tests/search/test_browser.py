import datetime as dt

from playwright.sync_api import expect

from chartsift.apps.annotation.checking import Typed
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.text import Span
from chartsift.apps.search.words.indexing import index_slice
from tests.browsing import add_scan, serious_faults
from tests.building import add_document, add_question, add_suggestion, answer, facts_of, set_labelling

TABLET = {"width": 820, "height": 1100}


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
    answer(manager, ct, type="ct", size=Typed("12", spans=(Span(add_scan(ct, 2).pk, 12, 17),)))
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
    assert serious_faults(tab) == []

    tab.set_viewport_size(TABLET)
    for view in ("Table", "Patients"):
        tab.get_by_label("Views").get_by_role("link", name=view).click()
        tab.locator(".facet").first.wait_for()
        assert tab.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    tab.get_by_role("link", name="Leave out a model's").click()
    expect(box).to_have_value('"pleural effusion" type:radiology -source:model')

    tab.set_viewport_size({"width": 1400, "height": 900})
    tab.emulate_media(color_scheme="dark")
    tab.locator(".snippet", has_text="effusi0ns").click()
    expect(tab.locator("document-viewer mark[data-highlight=found]")).to_have_text("pleural effusi0ns")
    expect(tab.locator(".scan-sheet i[data-highlight=found]").first).to_be_in_viewport()
    tab.locator(".evidence").click()
    expect(tab.locator("document-viewer mark", has_text="12 mm")).to_be_in_viewport()
    tab.get_by_label("Dispute Size").click()
    assert serious_faults(tab) == []
    tab.get_by_role("button", name="Send to the reviewers").locator("visible=true").click()
    expect(tab.locator(".fact .chip.bad")).to_have_text("Disputed")
    assert facts_of(ct)["size"][0] == "disputed"
