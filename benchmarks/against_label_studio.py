"""Five everyday operations in ChartSift and in Label Studio, over HTTP, on one PostgreSQL, in one run.

    python -m benchmarks.against_label_studio --documents 100000 --data DIR

It prints a JSON line for each, in seconds. Both products get the same rows, and never work at the same time.

import   from sending the rows until they are ready to label. ChartSift indexes words afterwards: see `indexing`.
answer   save an answer and get the next item: the median. ChartSift's learner is at work meanwhile.
list     a page of 25 documents with a count: the median over the first pages.
search   the same, of documents that hold a word: the median over very common, common and rare words.
export   every document with its text, until the file is on the disk.

It installs Label Studio, and runs it as `label-studio start` does. ChartSift exports Parquet, and Label Studio JSON.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import psycopg
import pyarrow.parquet as pq

from benchmarks import answering, exporting, harness
from benchmarks.label_studio import DATABASE, add_option, installed, label_studio

WORDS = ("the", "patient", "with", "carcinoma", "effusion", "pneumonia", "sarcoidosis", "tamponade", "xylophone")
PAGE_SIZE, PAGES, ROUNDS, ANSWERS, PAUSE = 25, 4, 3, 60, 0.3


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(pairs: Iterable[tuple[Callable[[], object], Callable[[], object]]]) -> dict[str, float]:
    """The products take turns, so that a busy moment costs both. The first round only warms them up."""
    pairs = list(pairs)
    times = [[timed(action) for action in pair] for _ in range(1 + ROUNDS) for pair in pairs][len(pairs) :]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return {"ours": ours, "theirs": theirs}


def compare(running, studio, rows, scratch):
    labels, figures = sorted({row["source"] for row in rows}), {}
    project, number = running.new_project(), studio.new_project(labels)
    table = harness.write_table(scratch / "reports.csv", rows)
    figures["import"] = {
        "theirs": timed(lambda: studio.import_rows(number, rows)),
        "ours": timed(lambda: harness.finished(project, harness.send(project, table))),
        "indexing": timed(lambda: harness.wait_until_idle(project)),
    }
    for database in ({}, {"dbname": DATABASE}):
        with psycopg.connect(running.server.database_url, autocommit=True, **database) as connection:
            connection.execute("VACUUM ANALYZE")

    def our_page(address="documents/", **asked):
        page = project.get(address, params=asked or None).json()
        assert page["results"] or asked["q"]
        return page

    def their_page(page=1, **asked):
        asked = {"project": number, "page": page, "page_size": PAGE_SIZE, **asked}
        assert studio.api.get("tasks/", params=asked).json()["tasks"] or asked["query"]

    def holding(word):
        holds = {"filter": "filter:tasks:data.text", "operator": "contains", "type": "String", "value": word}
        return json.dumps({"filters": {"conjunction": "and", "items": [holds]}})

    addresses = ["documents/"]
    while len(addresses) < PAGES and (following := our_page(addresses[-1])["next"]):
        addresses.append(following)
    figures["list"] = medians(
        (partial(our_page, address), partial(their_page, page)) for page, address in zip(itertools.count(1), addresses)
    )
    figures["search"] = medians((partial(our_page, q=word), partial(their_page, query=holding(word))) for word in WORDS)

    their_export = f"projects/{number}/export?exportType=JSON&download_all_tasks=true"
    figures["export"] = {
        "ours": exporting.export(project, scratch),
        "theirs": timed(lambda: exporting.download(studio.api, their_export, scratch / "theirs")),
    }
    exported = pq.read_metadata(scratch / "ours").num_rows, len(json.loads((scratch / "theirs").read_bytes()))
    assert exported == (len(rows), len(rows)), exported

    theirs = statistics.median(their_answers(studio, number, labels))
    project.post("questions/", json={"name": "Source", "options": labels})
    figures["answer"] = {"ours": statistics.median(answering.answer(project, labels, ANSWERS, PAUSE)), "theirs": theirs}
    return figures


def their_answers(studio, number, labels):
    task, seconds = studio.api.get(f"projects/{number}/next/").json(), []
    for turn in range(answering.WARM_UP + ANSWERS):
        choice = {"choices": [labels[turn % len(labels)]]}
        result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": choice}]
        began = time.perf_counter()
        studio.api.post(f"tasks/{task['id']}/annotations/", json={"result": result})
        task = studio.api.get(f"projects/{number}/next/").json()
        seconds.append(time.perf_counter() - began)
        time.sleep(PAUSE)
    return seconds[answering.WARM_UP :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=100_000, help="at least 100")
    add_option(parser)
    options = parser.parse_args()
    rows, environment = list(harness.documents(options.data, options.documents)), options.label_studio or installed()
    with (
        harness.chartsift() as running,
        label_studio(environment, running.server.database_url) as studio,
        tempfile.TemporaryDirectory() as scratch,
    ):
        figures = compare(running, studio, rows, Path(scratch))
    for operation in ("import", "answer", "list", "search", "export"):
        found = figures[operation]
        times = {"ours": found.pop("ours"), "theirs": found.pop("theirs")}
        harness.report(operation=operation, **times, times_faster=times["theirs"] / times["ours"], **found)


if __name__ == "__main__":
    main()
