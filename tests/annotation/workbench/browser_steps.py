"""What the workbench's browser tests share."""

from playwright.sync_api import expect

from chartsift.apps.annotation.answer_values import Reply, Value
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.suggestions import NewSuggestion
from chartsift.apps.documents.models import Reading
from testing.factories import store_suggestion

ACCEPT_DELAY_MS = 350


def wait_for_item(tab, title):
    """Wait until this document's item is open, and has been so for long enough to be accepted."""
    expect(tab.locator("document-viewer:not([inert]) .title")).to_have_text(title)
    expect(tab.locator(".workbench")).to_have_attribute("aria-busy", "false")
    tab.wait_for_timeout(ACCEPT_DELAY_MS)
    return tab


def wait_for_empty_queue(tab):
    expect(tab.locator("#nothing")).to_be_visible()


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def cell(tab, key):
    return tab.locator(f".cell[data-question={key}]")


def chosen(tab, key):
    return cell(tab, key).get_by_role("option", selected=True)


def current_answer(document, key):
    return Answer.objects.get(subject__document=document, question__key=key, standing="current")


def stored_span_texts(document, key):
    """The words behind each span of the stored answer."""
    spans = [span for value in current_answer(document, key).values for span in value.get("spans", [])]
    return [Reading.objects.get(pk=span["reading"]).text[span["start"] : span["end"]] for span in spans]


def option(question, key, **parts):
    return Value(option=form_of(question.project_id).find_options(question, key)[0].pk, **parts)


def add_suggestion(document, question, *values, confidence=0.9, runners_up=()):
    store_suggestion(document, question, NewSuggestion(Reply("given", values), confidence, runners_up))
