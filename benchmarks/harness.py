"""What the platform's benchmarks share: a fresh installation, a client for its API, and documents to fill it with."""

import contextlib
import csv
import datetime as dt
import gzip
import json
import os
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from testing.server import CHARTSIFT, Server, running_server

TEXT_SETS = ("classify/*.jsonl.gz", "extract/*.jsonl.gz")
COLUMNS = ("report_id", "mrn", "date", "source", "text")
PASSWORD = "only for this benchmark"


@dataclass(frozen=True)
class Installation:
    """`api` takes paths under /api/v1/, as the user `manager`."""

    server: Server
    api: httpx.Client

    def new_project(self, name: str = "Benchmark") -> httpx.Client:
        """A client whose paths lie under a new project. Its slug is the name in lower case."""
        slug = self.api.post("projects/", json={"name": name}).json()["slug"]
        return client(f"{self.api.base_url}projects/{slug}/", self.api.headers["Authorization"])

    def annotators(self, project: httpx.Client, count: int) -> list[httpx.Client]:
        links = [project.post("invitations/", json={"roles": ["annotator"]}).json()["link"] for _ in range(count)]
        tokens = [_join(self.server, link, f"annotator{number}") for number, link in enumerate(links)]
        return [client(str(project.base_url), token) for token in tokens]


def _join(server: Server, link: str, username: str) -> str:
    """Make an account, and return its Authorization header."""
    account = {"link": link, "username": username, "password": PASSWORD}
    url = f"{server.url}/api/v1/join/"
    while (reply := httpx.post(url, json=account, timeout=60, trust_env=False)).status_code == 429:
        time.sleep(1)
    return f"Bearer {reply.raise_for_status().json()['token']}"


def client(url: str, authorization: str) -> httpx.Client:
    """It raises on any status of 400 or over."""

    def check(response: httpx.Response) -> None:
        if response.is_error:
            raise RuntimeError(f"{response.request.url.path}: {response.status_code} {response.read()[:500]!r}")

    headers = {"Authorization": authorization}
    return httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False, event_hooks={"response": [check]})


@contextlib.contextmanager
def chartsift(command=CHARTSIFT, **environment: str) -> Iterator[Installation]:
    """`chartsift up` on a fresh folder, which is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="chartsift-benchmark-") as data, contextlib.ExitStack() as stack:
        server = stack.enter_context(running_server(data, command=command, env=environment))
        try:
            yield Installation(
                server, client(f"{server.url}/api/v1/", _join(server, server.first_account_link, "manager"))
            )
        finally:
            with contextlib.redirect_stdout(sys.stderr):  # Stopping prints the server's log.
                stack.close()


def send(project: httpx.Client, path: Path, mapping: dict | None = None) -> int:
    """Upload a file, and return the upload's id. A table takes the proposed mapping."""
    with path.open("rb") as file:
        return project.post("uploads/", files={"file": file}, data={"mapping": json.dumps(mapping or {})}).json()["id"]


def finished(project: httpx.Client, upload_id: int, pause: float = 0.1) -> dict:
    """The upload, once its documents are ready to label."""
    while (upload := project.get(f"uploads/{upload_id}/").json())["state"] in ("waiting", "reading"):
        time.sleep(pause)
    if upload["state"] != "done":
        raise RuntimeError(f"The upload is {upload['state']}: {upload['error']}")
    return upload


def wait_until_idle(project: httpx.Client) -> None:
    """Indexing and learning follow an import."""
    while project.get("jobs/progress/").json():
        time.sleep(0.5)


def cancel_jobs(project: httpx.Client) -> None:
    for state in ("waiting", "running"):
        project.post("jobs/cancel/", json={"state": state})


def documents(data: Path, count: int, *, size: int = 1500, seed: int = 0) -> Iterator[dict[str, str]]:
    """Rows of `COLUMNS`. Each text is a run of sentences from one real text, then a few from another of its set.

    `source` names the set, which makes a label that can be learned. Patients and dates are synthetic.
    """
    sets = {}
    for path in sorted(path for pattern in TEXT_SETS for path in data.glob(pattern)):
        with gzip.open(path, "rt") as lines:
            texts = [json.loads(line)["text"].replace("\0", " ") for line in lines]
        sets[path.name.partition(".")[0]] = [re.split(r"(?<=[.\n])\s+", text) for text in texts if text.strip()]
    if not sets:
        raise SystemExit(f"{data} has none of {', '.join(TEXT_SETS)}.")
    draw, names = random.Random(seed), list(sets)
    for number in range(count):
        name, wanted, text = draw.choice(names), int(size * draw.uniform(0.5, 1.5)), ""
        while len(text) < wanted:
            sentences = draw.choice(sets[name])
            start = draw.randrange(len(sentences))
            text += " ".join(sentences[start : start + 30])[: wanted * 3 // 4] + "\n"
        yield {
            "report_id": f"R{number:08d}",
            "mrn": f"{draw.randrange(count // 5 + 1):08d}",
            "date": str(dt.date(2020, 1, 1) + dt.timedelta(draw.randrange(2000))),
            "source": name,
            "text": text[:wanted].rpartition(" ")[0] or text,
        }


def write_table(path: Path, rows: Iterable[dict[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
    return path


@contextlib.contextmanager
def peak_memory(root: int, *, with_reader: bool = False) -> Iterator[dict[int, float]]:
    """Fills with the most MiB that each process under `root` held, by its id.

    `with_reader` adds to a worker the processes that read pages for it.
    """
    peaks: dict[int, float] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(2):
            held: Counter[int] = Counter()
            owners = {}
            for process in (psutil.Process(root), *psutil.Process(root).children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    parent = process.ppid()
                    if with_reader and (parent in owners or "ocr.server" in " ".join(process.cmdline())):
                        owners[process.pid] = owners.get(parent, parent)
                    if process.name() != "postgres":
                        held[owners.get(process.pid, process.pid)] += process.memory_info().rss >> 20
            peaks.update({pid: mib for pid, mib in held.items() if mib > peaks.get(pid, 0)})

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def processor_seconds(ours: Installation) -> float:
    """Used so far by ChartSift and its PostgreSQL."""
    postmaster = int(next(ours.server.data.rglob("postmaster.pid")).read_text().split()[0])
    roots = [psutil.Process(pid) for pid in (ours.server.process.pid, postmaster)]
    total = 0.0
    for process in {process for top in roots for process in (top, *top.children(recursive=True))}:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def report(**figures: object) -> None:
    """One JSON line, with the machine's load."""
    rounded = {name: round(value, 4) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded | {"load": round(os.getloadavg()[0], 1)}), flush=True)
