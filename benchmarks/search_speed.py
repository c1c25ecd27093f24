"""How long search results, the inbox and a chart take over HTTP.

    python -m benchmarks.search_speed --folder FOLDER

FOLDER is made by `benchmarks.search_corpus`. A page has 25 documents and a count, and its time also
covers snippets, facts and the audit trail. Each query is asked once before it is timed.
"""

import argparse
import contextlib
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import psycopg

from benchmarks import harness
from testing.server import Server, running_server

WORDS = {
    "very common words": ["the", "was", "patient", "with", "of"],
    "common words": ["carcinoma", "effusion", "tumor", "lymph", "pneumonia"],
    "rare words": ["pheochromocytoma", "sarcoidosis", "tamponade", "acc5012345", "xylophone"],
}
OTHERS = {
    "phrases": ['"pleural effusion"', '"renal cell carcinoma"', '"of the"', '"lymph node"', '"no evidence of"'],
    "affirmed words": ["affirmed:pneumonia", "affirmed:pneumothorax", 'affirmed:"pleural effusion"'],
    "common words that seldom meet": ["carcinoma receipt", "the -of", '"the of"', "pneumothorax margin"],
    "no query": [""],
}
THREE_FIELDS = [
    "type:radiology pneumonia:positive age>=65",
    "type:pathology size>=2cm date:2024-01..2024-06",
    "type:note,letter pneumonia:uncertain size:10..30",
    "type:lab sex:female date:2022",
    'type:radiology pneumonia:positive age>=65 date:2025-01..2025-06 "pleural effusion" -source:model',
]
TRIAGE = [
    ("Pneumonia", "pneumonia:positive", "urgent"),
    ("Large tumours", "type:pathology size>=5cm", "raise"),
    ("Letters", "type:letter", "fold"),
]


@dataclass(frozen=True)
class Timer:
    roots: Sequence[int]
    """The web server's process and PostgreSQL's. Their processor time depends little on what else the machine does."""
    rounds: int
    only: str = ""

    def __call__(self, name: str, ask: Callable[[str], object], queries: Sequence[str]) -> None:
        if not re.search(self.only, name):
            return
        times, used = [], {}
        for query in queries:
            ask(query)
            before = self.processor_seconds()
            for _ in range(self.rounds):
                began = time.perf_counter()
                ask(query)
                times.append(1000 * (time.perf_counter() - began))
            used[query] = round(1000 * (self.processor_seconds() - before) / self.rounds)
        p95 = sorted(times)[int(0.95 * len(times))]
        harness.report(operation=name, median_ms=statistics.median(times), p95_ms=p95, processor_ms=used)

    def processor_seconds(self) -> float:
        seconds = 0.0
        for root in map(psutil.Process, self.roots):
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4])
        return seconds


def postgres_pid(folder: Path) -> int:
    return int((folder / "postgres/postmaster.pid").read_text().split()[0])


def signed_in(url: str, username: str = "clinician") -> httpx.Client:
    client = httpx.Client(base_url=url, timeout=None, trust_env=False)
    form = client.get("/", follow_redirects=True).url
    login = {"username": username, "password": harness.PASSWORD}
    client.post(form, data=login | {"csrfmiddlewaretoken": client.cookies["chartsift_csrf"]})
    return client


def time_searches(server: Server, rounds: int, only: str) -> None:
    client = signed_in(server.url)
    web = next(child for child in psutil.Process(server.process.pid).children() if "gunicorn" in child.cmdline())
    timed = Timer([web.pid, postgres_pid(server.data)], rounds, only)

    def asking(path: str, **parameters: str) -> Callable[[str], object]:
        def ask(query: str) -> None:
            reply = client.get(path, params={"q": query, **parameters})
            assert reply.is_success or "was stopped after" in reply.text, reply.text

        return ask

    page, facets = "/p/benchmark/documents/", "/p/benchmark/documents/facets/"
    for name, queries in (WORDS | OTHERS).items():
        timed(name, asking("/api/v1/projects/benchmark/documents/"), queries)
    timed("words, as a page", asking(page), [word for words in WORDS.values() for word in words])
    timed("three fields: results", asking(page), THREE_FIELDS)
    timed("three fields: facets", asking(facets), THREE_FIELDS)
    timed("three fields: missing values", asking(f"{page}gaps/"), THREE_FIELDS)
    timed("patients", asking(page, view="patients"), ["carcinoma effusion", *THREE_FIELDS[:2]])
    time_the_clinic(server, client, timed)


def time_the_clinic(server: Server, client: httpx.Client, timed: Timer) -> None:
    """Nothing is signed off, so the inbox sorts every document."""
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        connection.execute("DELETE FROM charts_triagerule")
        for rule in TRIAGE:
            connection.execute(
                "INSERT INTO charts_triagerule (project_id, name, query, action, overdue_hours, position)"
                " SELECT id, %s, %s, %s, 24, 0 FROM accounts_project WHERE slug = 'benchmark'",
                rule,
            )
        fullest = "SELECT patient_id FROM documents_document GROUP BY 1 ORDER BY count(*) DESC LIMIT 5"
        charts = [f"patients/{patient}/" for (patient,) in connection.execute(fullest)]

    def get(path: str) -> None:
        client.get(f"/p/benchmark/{path}").raise_for_status()

    timed("inbox", get, ["inbox/", "inbox/?new=1", "inbox/?tray=rest"])
    timed("chart", get, charts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names of the operations")
    options = parser.parse_args()
    with running_server(options.folder) as server:
        time_searches(server, options.rounds, options.only)


if __name__ == "__main__":
    main()
