"""Browser fixtures, and helpers for selecting text and regions in the document viewer."""

import os
import re
import shutil
import threading
from io import BytesIO

import pytest
from django.db import connections

from testing.server import BROWSERS

SCAN_SIZE = (850, 1100)
PLACE_OF_WORDS = """(body, words) => {
    const nodes = [];
    for (const walk = document.createTreeWalker(body, NodeFilter.SHOW_TEXT); walk.nextNode(); ) {
        nodes.push(walk.currentNode);
    }
    const start = body.textContent.indexOf(words);
    const point = (offset, slack) => {
        for (const node of nodes) {
            if (offset < node.length + slack) return [node, offset];
            offset -= node.length;
        }
    };
    const range = new Range();
    range.setStart(...point(start, 0));
    range.setEnd(...point(start + words.length, 1));
    body.closest(".pane").scrollTop += range.getBoundingClientRect().top - 400;
    const boxes = [...range.getClientRects()];
    const middle = (box) => box.top + box.height / 2;
    return [boxes[0].left + 1, middle(boxes[0]), boxes.at(-1).right - 1, middle(boxes.at(-1))];
}"""


@pytest.fixture(scope="module")
def browser():
    """Chromium: the one that CHARTSIFT_TEST_BROWSER names, else the machine's, else Playwright's own."""
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHARTSIFT_TEST_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright's event loop makes Django think that the test is asynchronous.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()
        connections.close_all()  # Inside that loop, Django opens connections of its own.


@pytest.fixture
def visit(live_server, browser, pages_as):
    """`visit(member, "label/")` opens a page of their project in a new tab. An error in a script fails the test."""
    contexts, errors = [], []

    def visit(member, path, **options):
        context = browser.new_context(**{"viewport": {"width": 1400, "height": 900}, **options})
        contexts.append(context)
        collect_errors(context, errors)
        sign_in(context, pages_as(member), live_server.url)
        tab = context.new_page()
        tab.goto(f"{live_server.url}/p/{member.project.slug}/{path}")
        return tab

    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    visit.errors = errors
    yield visit
    for context in contexts:
        context.close()
    wait_for_requests()
    assert not errors


def collect_errors(context, errors):
    """Those of scripts, and whatever the content security policy refused."""
    context.on("weberror", lambda error: errors.append(error.error.stack))
    context.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))


def wait_for_requests():
    """A request that is still being served would lock the tables that the next test empties."""
    for thread in threading.enumerate():
        if "process_request_thread" in thread.name:
            thread.join(10)


def sign_in(context, client, url):
    context.add_cookies([{"name": name, "value": cookie.value, "url": url} for name, cookie in client.cookies.items()])


def drag(tab, left, top, right, bottom):
    tab.mouse.move(left, top)
    tab.mouse.down()
    tab.mouse.move(right, bottom, steps=2)
    tab.mouse.up()


def select_words(tab, words, page=1):
    """With the mouse, in the text."""
    body = tab.locator(f"document-viewer:not([inert]) .text-sheet[data-number='{page}'] .words")
    drag(tab, *body.evaluate(PLACE_OF_WORDS, words))


def drag_over_scan(tab, left, top, right, bottom):
    """In shares of the first page as it lies on the screen."""
    sheet = tab.locator("document-viewer:not([inert]) .scan-sheet").first.bounding_box()
    x, y, width, height = sheet["x"], sheet["y"], sheet["width"], sheet["height"]
    drag(tab, x + left * width, y + top * height, x + right * width, y + bottom * height)


def add_scan(document, number=1):
    """Give a page an image. Word `w` of line `l` lies from 0.1 + 0.2w across and from 0.1 + 0.05l down."""
    from django.core.files.base import ContentFile
    from PIL import Image

    page = document.pages.get(number=number)
    text, words, offset = page.reading.text, [], 0
    for down, line in enumerate(text.splitlines(keepends=True)):
        for across, word in enumerate(re.finditer(r"\S+", line)):
            left, top = 0.1 + 0.2 * across, 0.1 + 0.05 * down
            words.append([offset + word.start(), offset + word.end(), left, top, left + 0.17, top + 0.03, 0.9])
        offset += len(line)
    page.reading = page.readings.create(text=text, words=words, method="fast", quality=0.9)
    page.width, page.height = SCAN_SIZE
    saved = BytesIO()
    Image.new("1", SCAN_SIZE, 1).save(saved, "PNG")
    page.image.save("page.png", ContentFile(saved.getvalue()))
    return page.reading


def accessibility_violations(tab):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(tab).response["violations"]
    return [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")]
