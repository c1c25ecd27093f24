"""What everybody else waits for while many people ask at once for a huge PDF, or a huge table's preview.

    python -m benchmarks.large_files [--pages 2565] [--rows 30000] [--people 16]

One scanned page is read, and stands for every page of the document. Two web processes serve.
"""

import argparse
import io
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import xlsxwriter
from PIL import Image, ImageDraw, ImageFont

from benchmarks import harness
from testing.faults.consistency_checks import query
from testing.faults.injection import LIGHT

WORDS = ["chest", "clear", "normal", "heart", "sodium", "level", "stable", "review", "blood", "count"]
LENGTHEN = """
    WITH longer AS (UPDATE documents_document SET page_count = %s RETURNING id)
    INSERT INTO documents_page (document_id, number, image, width, height, reading_id, error)
    SELECT document_id, generate_series(2, %s), image, width, height, reading_id, '' FROM documents_page
    RETURNING document_id
"""


def scanned_page(draw):
    sheet, file = Image.new("1", (1700, 2200), 1), io.BytesIO()
    text = "\n".join(" ".join(draw.choices(WORDS, k=12)) for _ in range(40))
    ImageDraw.Draw(sheet).multiline_text((120, 120), text, font=ImageFont.load_default(32), spacing=16)
    sheet.save(file, "PNG", dpi=(200, 200))
    return file.getvalue()


def workbook(draw, rows):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["mrn", "date", "text"])
        for row in range(1, rows + 1):
            sheet.write_row(row, 0, [f"P{row}", f"{row % 28 + 1}/3/2025", " ".join(draw.choices(WORDS, k=150))])
    return file.getvalue()


def crowd(name, ours, project, path, people):
    def ask(_):
        with httpx.stream("GET", f"{project.base_url}{path}", **direct) as response:
            sum(map(len, response.iter_raw()))
            return response.status_code, time.perf_counter() - began

    direct, waits, most = {"headers": project.headers, "timeout": None, "trust_env": False}, [], 0
    web = next(child for child in psutil.Process(ours.server.process.pid).children() if "gunicorn" in child.cmdline())
    with ThreadPoolExecutor(people) as pool:
        began = time.perf_counter()
        asked = [pool.submit(ask, person) for person in range(people)]
        while not all(one.done() for one in asked):
            waits.append(project.get("uploads/", headers={"Connection": "close"}).elapsed.total_seconds())
            most = max(most, held_by(web))
            time.sleep(0.2)
    outcomes = [one.result() for one in asked]
    harness.report(
        operation=name,
        statuses=Counter(status for status, _ in outcomes),
        first_served_seconds=min(seconds for status, seconds in outcomes if status == 200),
        others_median_seconds=statistics.median(waits),
        others_longest_seconds=max(waits),
        web_peak_mib=most,
    )


def held_by(web):
    try:
        return sum(process.memory_info().rss for process in web.children(recursive=True)) >> 20
    except psutil.NoSuchProcess:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=2565)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--people", type=int, default=16)
    options, draw = parser.parse_args(), random.Random(0)
    with harness.chartsift(**LIGHT) as ours:
        project = ours.new_project()
        harness.finished(project, project.post("uploads/", files={"file": ("a.png", scanned_page(draw))}).json()["id"])
        harness.wait_until_idle(project)
        document = query(ours.server, LENGTHEN, options.pages, options.pages)[0][0]
        crowd(f"PDF of {options.pages} pages", ours, project, f"documents/{document}/pdf/", options.people)
        upload = project.post("uploads/", files={"file": ("a.xlsx", workbook(draw, options.rows))}).json()["id"]
        harness.wait_until_idle(project)
        crowd(f"preview of {options.rows} rows", ours, project, f"uploads/{upload}/preview/", options.people)


if __name__ == "__main__":
    main()
