"""How the mail room copes with one very long fax in a browser: opening it, scrolling, keys, and filing.

python -m benchmarks.mailroom --data FOLDER [--pages 12 --on-file 100000]
"""

import argparse
import os
import shutil
import statistics
import time
import timeit
import uuid
from dataclasses import astuple
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import harness
from chartsift.launcher.environment import start_django
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions
from testing.server import BROWSERS
from testing.synthetic.filed_faxes import ON_FILE

READ_PAGES = 12
# From the start of the navigation until the large page, and then every thumbnail in view, is painted.
OPENED = """async () => {
    const until = async (holds) => {
        while (!holds()) await new Promise(requestAnimationFrame);
        return performance.now();
    };
    const page = await until(() => document.querySelector("#page-view img")?.naturalWidth);
    const thumbnails = () => [...document.querySelectorAll("#thumbnails img")];
    return [page, await until(() => thumbnails().every((image) => image.naturalWidth))];
}"""
SCROLLED = """async (step) => {
    const [list, times] = [document.getElementById("thumbnails"), []];
    list.scrollTop = 0;
    for (let frame = 0; frame <= 300; frame++) {
        times.push(await new Promise(requestAnimationFrame));
        list.scrollTop += step || list.scrollHeight / 300;
    }
    return times.slice(1).map((time, frame) => time - times[frame]);
}"""
PRESSED = """async (key) => {
    const start = performance.now();
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - start;
}"""


def add_fax(bundle: Path, count: int) -> None:
    """The first pages of a real bundle over and over, stored directly, since reading is not what is measured."""
    from django.core.files.base import ContentFile
    from django.db import transaction

    from chartsift.accounts.models import Project
    from chartsift.apps.documents import signals, stored_files
    from chartsift.apps.documents.models import Document, Page, Reading
    from testing.factories import add_question

    project, identity = Project.objects.get(), uuid.uuid4()
    with OcrClient() as reader:
        read = list(reader.read(bundle, range(1, READ_PAGES + 1), ReadOptions()))
    stored = [(page, stored_files.save_file(project.pk, "pages", ContentFile(page.image), ".png")) for page in read]
    with transaction.atomic():
        add_question(project, "type", "letter", "form", "report")
        columns = {"title": bundle.name, "state": "ready", "is_audit": False, "page_count": count}
        document = Document.objects.create(project=project, identity=identity, content_hash=identity, **columns)
        for number, (one, image) in zip(range(1, count + 1), cycle(stored)):
            page = Page.objects.create(
                document=document, number=number, image=image, width=one.width, height=one.height
            )
            page.reading = Reading.objects.create(page=page, text=one.text, words=list(map(astuple, one.words)))
            page.save()
        for signal in (signals.mail_arrived, signals.documents_ready):
            signal.send(None, project_id=project.pk, document_ids=[document.pk])


def time_look_up(count: int) -> dict[str, float]:
    """Of repeats, among that many faxes. One in ten shares a key with the last, as faxes without a patient may."""
    from django.db import connection

    from chartsift.apps.mailroom import duplicate_matching
    from chartsift.apps.mailroom.models import Fax

    fax, figures, signature = Fax.objects.get(), {}, [-key for key in range(2**40, 2**40 + 32)]
    with connection.cursor() as cursor:
        cursor.execute(ON_FILE, [signature[0], count])
        for statistics_are in ("stale", "fresh"):
            for name, keys in (("rare", signature[1:]), ("common", signature)):
                one = Fax(pk=fax.pk, project_id=fax.project_id, signature=keys)
                taken = timeit.repeat(lambda one=one: list(duplicate_matching.similar_faxes(one)), number=1, repeat=7)
                figures[f"{name}_keys_{statistics_are}_statistics_ms"] = round(1000 * statistics.median(taken), 1)
            cursor.execute("ANALYZE mailroom_fax")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder that holds bundles/.")
    parser.add_argument("--pages", type=int, default=2565)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--on-file", type=int, metavar="N", help="Time the look-up of repeats among N faxes instead.")
    options = parser.parse_args()
    with harness.chartsift() as ours:
        project = ours.new_project("Benchmark")
        os.environ["DATABASE_URL"] = ours.server.database_url
        start_django(ours.server.data)
        add_fax(max(options.data.glob("bundles/*.tif"), key=lambda path: path.stat().st_size), options.pages)
        began = time.monotonic()
        while not (waiting := project.get("mail/faxes/", params={"state": "waiting"}).json()["results"]):
            time.sleep(0.5)
        figures = {"read_to_ready_s": round(time.monotonic() - began)}
        harness.wait_until_idle(project)
        if options.on_file:
            harness.report(**figures, **time_look_up(options.on_file))
            return
        fax_id = waiting[0]["id"]
        with sync_playwright() as playwright:
            path = next(filter(None, map(shutil.which, BROWSERS)), None)
            browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
            tab = browser.new_page(viewport={"width": 1400, "height": 900})
            tab.goto(f"{ours.server.url}/p/benchmark/mail/")
            tab.fill("[name=username]", "manager")
            tab.fill("[name=password]", harness.PASSWORD)
            tab.keyboard.press("Enter")
            tab.get_by_role("heading", name="Mail room").wait_for()
            opened = []
            for _ in range(options.rounds):
                tab.goto(f"{ours.server.url}/p/benchmark/mail/")
                tab.wait_for_timeout(1000)
                tab.goto(f"{ours.server.url}/p/benchmark/mail/{fax_id}/", wait_until="commit")
                opened.append(tab.evaluate(OPENED))
            for name, taken in zip(("open", "open_with_thumbnails"), zip(*opened, strict=True), strict=True):
                figures |= {f"{name}_ms": round(statistics.median(taken)), f"{name}_slowest_ms": round(max(taken))}
            for name, step in (("wheel", 60), ("end_to_end", 0)):
                frames = tab.evaluate(SCROLLED, step)
                figures[f"{name}_frames_a_second"] = round(1000 / statistics.fmean(frames))
                figures[f"{name}_slowest_frame_ms"] = round(max(frames))
            for name, key in (("next_page", "j"), ("split", "c")):
                figures[f"{name}_ms"] = round(statistics.median(tab.evaluate(PRESSED, key) for _ in range(20)))
            tab.get_by_text("Draft saved").wait_for()
        harness.wait_until_idle(project)
        fax = project.get(f"mail/faxes/{fax_id}/").json()
        parts = [{"pages": part["pages"], "patient": None, "type": "letter"} for part in fax["plan"]["parts"]]
        began = time.monotonic()
        project.post(f"mail/faxes/{fax_id}/file/", json={**fax, "plan": {**fax["plan"], "parts": parts}})
        harness.report(**figures, documents=len(parts), filing_s=round(time.monotonic() - began, 1))


if __name__ == "__main__":
    main()
