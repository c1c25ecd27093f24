"""How long a browser takes to open documents of different sizes, and to go from Enter to the next item.

    python -m benchmarks.workbench --data FOLDER [--questions 20]

Items are scans of two pages. Questions after the first are those of `benchmarks.prediction`, with their suggestions.
The time runs from the Enter that submits until the next item's form, text and scan are painted.
"""

import argparse
import os
import shutil
import statistics
from dataclasses import astuple
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import harness, prediction
from chartsift.launcher.environment import start_django
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions
from testing.server import BROWSERS

PAINTED = """async (viewer) => {
    await viewer.ready;
    await viewer.querySelector(".scan-sheet img")?.decode();
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
}"""
OPEN = f"""async (outline) => {{
    const viewer = document.createElement("document-viewer");
    viewer.dataset.outline = outline;
    document.querySelector("main").replaceChildren();
    await new Promise((cleared) => setTimeout(cleared, 300));
    const start = performance.now();
    document.querySelector("main").replaceChildren(viewer);
    await ({PAINTED})(viewer);
    return performance.now() - start;
}}"""
ANSWER = f"""async () => {{
    const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
    const form = document.getElementById("form");
    const replaced = new Promise((seen) => new MutationObserver(seen).observe(form, {{ childList: true }}));
    const wait = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
    press("1");
    await wait(1300);
    while (document.getElementById("submit-label").textContent.startsWith("Check")) press("Enter"), await wait(400);
    const start = performance.now();
    press("Enter");
    await replaced;
    await ({PAINTED})(document.querySelector("document-viewer:not([inert])"));
    return performance.now() - start;
}}"""


def add_documents(scan: Path, rounds: int, *, with_large: bool) -> dict[str, int]:
    """Copies of one real page, stored directly, since reading is not what is measured."""
    from django.core.files.base import ContentFile
    from django.core.files.storage import default_storage
    from django.db import transaction

    from chartsift.accounts.models import Project
    from testing.factories import add_document, add_question

    with OcrClient() as reader:
        [read] = reader.read(scan, [1], ReadOptions())
    image = default_storage.save(f"page.{read.image_type.partition('/')[2]}", ContentFile(read.image))
    project = Project.objects.get()

    def scanned(count: int) -> int:
        document = add_document(project, *[None] * count)
        for page in document.pages.all():
            page.reading = page.readings.create(text=read.text, words=[astuple(word) for word in read.words])
            page.image, page.width, page.height, page.error = image, read.width, read.height, ""
            page.save()
        return document.pk

    with transaction.atomic():
        add_question(project, "side", "left", "right")
        two = [scanned(2) for _ in range(rounds + 2)]
        if not with_large:
            return {}
        long_text = add_document(project, read.text * (5_000_000 // len(read.text)))
        return {"2_pages": two[0], "500_pages": scanned(500), "5_megabytes_of_text": long_text.pk}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder that holds pathology-pdf/.")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--questions", type=int, default=1)
    options = parser.parse_args()
    with harness.chartsift() as ours:
        project = ours.new_project("Benchmark")
        os.environ["DATABASE_URL"] = ours.server.database_url
        start_django(ours.server.data)
        scan = min(options.data.glob("pathology-pdf/*.pdf"))
        documents = add_documents(scan, options.rounds, with_large=options.questions == 1)
        for question in prediction.form(options.questions)[1:]:
            project.post("questions/", json=question | {"required": False})
        harness.wait_until_idle(project)
        with sync_playwright() as playwright:
            path = next(filter(None, map(shutil.which, BROWSERS)), None)
            tab = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_page()
            tab.goto(f"{ours.server.url}/p/benchmark/label/")
            tab.fill("[name=username]", "manager")
            tab.fill("[name=password]", harness.PASSWORD)
            tab.keyboard.press("Enter")
            tab.locator(".cell").first.wait_for()
            times: dict[str, list[float]] = {name: [] for name in ("enter_to_next_item", *documents)}
            for _ in range(options.rounds):
                tab.wait_for_timeout(1000)  # the person reads
                times["enter_to_next_item"].append(tab.evaluate(ANSWER))
            harness.wait_until_idle(project)
            for _ in range(options.rounds):
                for name, document in documents.items():
                    times[name].append(tab.evaluate(OPEN, f"{project.base_url.path}documents/{document}/outline/"))
        harness.report(**{f"{name}_ms": round(statistics.median(taken)) for name, taken in times.items()})


if __name__ == "__main__":
    main()
