from unittest.mock import ANY

import pytest
from playwright.sync_api import expect

from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.text import ReadingSpan
from testing.factories import add_document, add_question, answer, set_labelling
from tests.browser_helpers import accessibility_violations
from tests.datasets import helpers
from tests.datasets.helpers import add_patient

FIRST = "marisol quintero, 00417733, once known as ibarra. Seen by Dr. Okonkwo on 5 March 2024."
SECOND = "😀 The zither maker of Greywater has a nodule of 12 mm."


@pytest.fixture
def report(project, manager):
    set_labelling(project, overlap_share=0)
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "seen_by", kind="text")
    add_question(project, "site", kind="code", vocabulary=Vocabulary.objects.create(project=project, name="Sites"))
    patient = add_patient(project, "00417733@North", attributes={"Home town": "Greywater"})
    add_patient(project, "88", "Marisol Ibarra", merged_into=patient)
    document = add_document(project, FIRST, SECOND, patient=patient, title="quintero_00417733.pdf")
    start = SECOND.index("12 mm")
    size = InputValue("12", spans=(ReadingSpan(document.pages.get(number=2).reading_id, start, start + 5),))
    answer(manager, document, size=size, seen_by="Okonkwo", site="lung of Quintero")
    return document


def test_all_free_text_is_redacted_and_spans_still_fit(freeze, report):
    url = freeze(columns=["text", "title"], questions=["size", "seen_by", "site"], with_answers=True)
    (row,) = freeze.rows(url)
    for secret in ("marisol", "quintero", "00417733", "ibarra", "okonkwo", "march", "greywater"):
        assert secret not in str(row).casefold()
    assert (row["seen_by"], row["site"]) == ("[NAME]", "lung of [NAME]")
    spans = [*row["spans"], *(span for said in row["answers"] for span in said["spans"])]
    assert [row["text"][span["start"] : span["end"]] for span in spans] == ["12 mm", "12 mm"]
    assert "model was turned off" in " ".join(freeze.sheet(url)["de_identification"])


@pytest.mark.parametrize("definition", [{"columns": ["text"]}, {"questions": ["site"]}])
def test_redacted_text_waits_for_a_managers_preview(freeze, report, researcher, definition):
    api, url = freeze.api, freeze.start(**definition)
    helpers.drain()
    first = api.get(url).data["checksum"]
    assert api.put(f"{url}release/", {"researchers": ["researcher"]}).status_code == 409
    assert [api.get(url + path).status_code for path in ("data.parquet", "rows/")] == [409, 409]
    assert "Preview" in api.post(f"{url}approve/", {"checksum": first}).data["error"]["message"]

    assert len(api.get(f"{url}preview/?q=zither OR lung").data["results"]) == 1
    api.put(f"{url}phrases/", {"phrases": ["Zither  maker", "lung"]})
    helpers.drain()
    assert api.post(f"{url}approve/", {"checksum": first}).status_code == 409
    assert "[REDACTED]" in str(api.get(f"{url}preview/").data)
    assert api.post(f"{url}approve/", {"checksum": api.get(url).data["checksum"]}).data["state"] == "frozen"
    assert api.put(f"{url}phrases/", {"phrases": []}).status_code == 409
    assert "[REDACTED]" in str(freeze.rows(freeze(**definition)))


def test_the_preview_shows_what_only_a_rater_typed(freeze, report, manager):
    answer(manager, report, size="12", seen_by="the night porter", site="lung")
    url = freeze.start(questions=["size", "seen_by"], with_answers=True)
    helpers.drain()
    assert freeze.api.get(f"{url}preview/").data["results"][0]["answers"] == [ANY, "the night porter"]


def test_a_manager_adds_what_was_missed_in_the_browser(report, manager, visit, freeze):
    url = freeze.start(columns=["text"])
    helpers.drain()
    tab = visit(manager, f"datasets/{url.split('/')[-2]}/preview/")
    tab.get_by_text("zither").evaluate("""(text) => {
        const node = [...text.childNodes].find((node) => node.textContent.includes("zither"));
        const start = node.textContent.indexOf("zither");
        getSelection().setBaseAndExtent(node, start, node, start + 12);
    }""")
    tab.keyboard.press("a")
    assert accessibility_violations(tab) == []
    tab.get_by_label("Search the rows").fill("cello")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("No row matches")).to_be_visible()
    expect(tab.get_by_label("What was missed")).to_have_value("zither maker")
    expect(tab.get_by_role("button", name="Approve")).to_be_disabled()
    tab.get_by_role("button", name="Redact again").click()
    expect(tab.get_by_role("progressbar")).to_be_visible()
    helpers.drain()
    tab.get_by_role("link", name="Preview the text").click()
    expect(tab.get_by_text("The [REDACTED] of")).to_be_visible()
    tab.get_by_role("button", name="Approve").click()
    expect(tab.get_by_role("link", name="CoNLL")).to_be_visible()
