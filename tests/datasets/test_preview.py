from unittest.mock import ANY

import pytest
from playwright.sync_api import expect

from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.datasets.models import DatasetFile, RedactedRow, RedactionCache
from chartsift.apps.documents.text import ReadingSpan
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, answer, set_labelling
from tests.browser_helpers import accessibility_violations
from tests.datasets import helpers
from tests.datasets.helpers import add_patient

FIRST = "marisol quintero, 00417733, once known as ibarra. Seen by Dr. Ada Okonkwo on 5 March 2024."
SECOND = "😀 The zither maker of Greywater has a nodule of 12 mm."


@pytest.fixture
def report(project, manager):
    set_labelling(project, overlap_share=0)
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "seen_by", kind="text")
    add_question(project, "site", kind="code", vocabulary=Vocabulary.objects.create(project=project, name="Sites"))
    patient = add_patient(project, "00417733@North", attributes={"Home town": "Greywater"})
    add_patient(project, "88", "Marisol Ibarra", merged_into=patient)
    document = add_document(
        project, FIRST, SECOND, patient=patient, title="quintero_00417733.pdf", metadata={"Doctor": "Ada Okonkwo"}
    )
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
    assert "learned tagger" in " ".join(freeze.sheet(url)["de_identification"])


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


@pytest.mark.usefixtures("without_tagger")
def test_the_preview_shows_what_only_a_rater_typed(freeze, report, manager):
    answer(manager, report, size="12", seen_by="Okonkwo", site="the left lung")
    url = freeze.start(questions=["size", "site"], with_answers=True)
    helpers.drain()
    assert freeze.api.get(f"{url}preview/").data["results"][0]["answers"] == [ANY, "the left lung"]


@pytest.mark.usefixtures("without_tagger")
def test_the_likeliest_misses_come_first_and_verdicts_carry_over(freeze, project):
    for text in ("All is well.", "Takes zorblatinib.", "Ask Plughwick, or Xyzzerly.", "Plughwick rang."):
        add_document(project, text)
    api, url = freeze.api, freeze.start(columns=["text"])
    helpers.drain()
    first = api.get(f"{url}preview/?limit=3").data
    assert [row["text"].split()[0] for row in first["results"]] == ["Ask", "Plughwick", "Takes"]
    assert [mark["words"] for mark in first["results"][0]["_marks"]] == ["Plughwick", "Xyzzerly"]
    assert [row["text"] for row in api.get(first["next"]).data["results"]] == ["All is well."]

    def rare_words(url):
        return [(word["word"], word["rows"]) for word in api.get(f"{url}rare-words/").data["results"]]

    assert rare_words(url) == [("Plughwick", 2), ("Xyzzerly", 1), ("zorblatinib", 1)]
    marked = api.post(f"{url}marks/", {"identifiers": ["Plughwick"], "harmless": ["Zorblatinib"]}).data
    assert rare_words(url) == [("Xyzzerly", 1)]
    assert "Redact it again" in api.post(f"{url}approve/", {"checksum": marked["checksum"]}).data["error"]["message"]

    other = freeze.start("Another study", columns=["text"])
    helpers.drain()
    assert rare_words(other) == [("Xyzzerly", 1)]
    texts = str(api.get(f"{other}preview/").data)
    assert ("Plughwick" in texts, "zorblatinib" in texts) == (False, True)
    # A phrase that is taken off a dataset's list stays off it.
    freeze.redact_again(other, [])
    assert api.get(freeze.start("Another study")).data["phrases"] == []


def test_erasure_removes_a_patients_cached_tags_and_the_drafts_word_list(freeze, report, manager):
    freeze.start(columns=["text"])
    helpers.drain()
    stored = [RedactionCache.objects, RedactedRow.objects, DatasetFile.objects.filter(format="rare_words")]
    assert [rows.count() for rows in stored] == [1, 1, 1]
    reply = freeze.api.post(f"{helpers.API}patients/{report.patient_id}/erasure/", {"record_number": "00417733@North"})
    assert reply.status_code == 202, reply.data
    drain()
    assert [rows.count() for rows in stored] == [0, 0, 0]


@pytest.mark.usefixtures("without_tagger")
def test_a_manager_clears_a_draft_in_the_browser(project, report, manager, visit, freeze):
    add_document(project, "Plughwick takes zorblatinib.")
    url = freeze.start(columns=["text"])
    helpers.drain()
    tab = visit(manager, f"datasets/{url.split('/')[-2]}/preview/")
    tab.locator(".redacted", has_text="zither").evaluate("""(text) => {
        const walk = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
        while (!walk.nextNode().textContent.includes("maker"));
        const start = walk.currentNode.textContent.indexOf("maker");
        getSelection().setBaseAndExtent(walk.currentNode, start, walk.currentNode, start + 5);
    }""")
    tab.keyboard.press("a")
    expect(tab.get_by_label("All missed identifiers")).to_have_value("maker")
    expect(tab.get_by_role("button", name="Approve")).to_be_disabled()
    assert accessibility_violations(tab) == []
    tab.get_by_label("Search the rows").fill("cello")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("No row matches")).to_be_visible()

    tab.get_by_role("link", name="Rare words").click()
    tab.get_by_role("checkbox", name="Plughwick").check()
    assert accessibility_violations(tab) == []
    tab.get_by_role("button", name="Mark the ticked").click()
    expect(tab.get_by_text("No rare words left")).to_be_visible()
    tab.get_by_role("button", name="Redact again").click()
    expect(tab.get_by_role("progressbar")).to_be_visible()
    helpers.drain()
    tab.get_by_role("link", name="Preview the text").click()
    expect(tab.get_by_text("[REDACTED] takes zorblatinib")).to_be_visible()

    tab.get_by_role("link", name="Sample check").click()
    tab.get_by_role("button", name="Draw the sample").click()
    for number, key in ((1, "n"), (2, "y")):
        expect(tab.get_by_text(f"Row {number} of 2")).to_be_visible()
        tab.wait_for_load_state()
        tab.keyboard.press(key)
    tab.get_by_role("button", name="Approve").click()
    expect(tab.get_by_text("1 (50.0%)")).to_be_visible()
    expect(tab.get_by_role("link", name="CoNLL")).to_be_visible()


@pytest.mark.usefixtures("without_tagger")
def test_a_name_that_was_removed_elsewhere_comes_first_and_clearing_can_be_undone(freeze, project, manager, pages_as):
    patient = add_patient(project, name="Ada Plughwick")
    for text in ("Plughwick rang.", "Plughwick came."):
        add_document(project, text, patient=patient)
    for text in ("Xyzzerly, Zorblat and Quuxley.", "ask plughwick."):
        add_document(project, text)
    api, url = freeze.api, freeze.start(columns=["text"])
    helpers.drain()
    assert api.get(f"{url}preview/").data["results"][0]["text"] == "ask plughwick."
    first = api.get(f"{url}rare-words/").data["results"][0]
    assert (first["word"], first["rows"], first["removed_from"]) == ("plughwick", 1, 2)

    api.post(f"{url}marks/", {"harmless": ["plughwick", "Zorblat"]})
    freeze.redact_again(url)
    assert api.get(f"{url}rare-words/").data["remaining"] == 2
    assert api.delete(f"{url}marks/").data["needs_redaction"]
    freeze.redact_again(url)
    api.post(f"{url}marks/", {"harmless": ["Zorblat"]})
    freeze.approve(url)
    page = pages_as(manager).get(f"/p/study/datasets/{url.split('/')[-2]}/").content.decode()
    assert "approved with 3 rare words that nobody had reviewed" in page
