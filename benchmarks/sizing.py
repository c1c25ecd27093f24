"""What one scanned page costs in each part of the platform, and what a year of them needs.

    python -m benchmarks.sizing --data DATA [--documents 50]

Fax pages are cut into documents of three, and each is uploaded by itself. A question has answers already, so every
document is read, indexed and given a suggestion. What each part uses while idle is taken off.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil
from PIL import Image, ImageSequence

from benchmarks import harness
from testing.faults.consistency_checks import query

# Goodrum et al.: the documents of 2018, and the mean of their Table 1's pages.
DOCUMENTS_A_YEAR, PAGES_A_DOCUMENT = 3_574_783, 3.03
PAGES_IN_A_FILE, ANSWERED, IDLE_SECONDS = 3, 16, 10
PARTS = {"gunicorn": "web", "read": "read", "learn": "learn", "train": "train"}
SIZES = """
    SELECT sum(pg_total_relation_size(relid)) FILTER (WHERE relname <> 'jobs_job')::bigint,
        (pg_current_wal_lsn() - '0/0')::bigint, (SELECT count(*) FROM annotation_suggestion)
    FROM pg_stat_user_tables
"""


def faxes(data: Path, folder: Path) -> Iterator[Path]:
    bundles = sorted(data.glob("bundles/*.tif"))
    pages = (page.copy() for bundle in bundles for page in ImageSequence.Iterator(Image.open(bundle)))
    for number in itertools.count():
        first, *rest = itertools.islice(pages, PAGES_IN_A_FILE)
        path = folder / f"{number}.tif"
        first.save(path, compression="group4", dpi=(200, 200), save_all=True, append_images=rest)
        yield path


def seconds_by_part(ours: harness.Installation) -> Counter[str]:
    postmaster = int((ours.server.data / "postgres/postmaster.pid").read_text().split()[0])
    tops = {"database": psutil.Process(postmaster)}
    for child in psutil.Process(ours.server.process.pid).children():
        tops |= {part: child for word, part in PARTS.items() if word in child.cmdline()}
    seconds: Counter[str] = Counter()
    for part, top in tops.items():
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                seconds[part] += sum(process.cpu_times()[:4])
    return seconds


def bytes_by_part(ours: harness.Installation) -> Counter[str]:
    query(
        ours.server,
        "SELECT gin_clean_pending_list(oid) FROM pg_class WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'gin')",
    )
    ((database, log, suggestions),) = query(ours.server, SIZES)
    folders = {"uploads": "files/projects/*/uploads", "images": "files/projects/*/pages", "cache": "cache/models"}
    stored = {
        name: sum(path.stat().st_size for path in ours.server.data.glob(f"{folder}/**/*") if path.is_file())
        for name, folder in folders.items()
    }
    return Counter(**stored, database=database, write_ahead_log=log, suggestions=suggestions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, harness.chartsift() as ours:
        files = list(itertools.islice(faxes(options.data, Path(folder)), ANSWERED + options.documents))
        project = ours.new_project()

        def take_in(some: list[Path]) -> None:
            for upload in [harness.send(project, file) for file in some]:
                harness.finished(project, upload, pause=5)
            wait_for_due_jobs()

        def wait_for_due_jobs() -> None:
            while query(ours.server, "SELECT FROM jobs_job WHERE finished_at IS NULL AND run_after < now() + '30s'"):
                time.sleep(2)

        project.post("questions/", json={"name": "Type", "options": ["Letter", "Memo"]})
        take_in(files[:ANSWERED])
        for value in ["letter", "memo"] * (ANSWERED // 2):  # What they say does not change the cost.
            item = project.post("queue/next/").json()["next"]
            project.post(
                f"assignments/{item['id']}/answers/", json={"version": item["version"], "answers": {"type": value}}
            )
        wait_for_due_jobs()
        rested = seconds_by_part(ours)
        time.sleep(IDLE_SECONDS)
        began, seconds, sizes = time.monotonic(), seconds_by_part(ours), bytes_by_part(ours)
        idle = {part: (seconds[part] - rested[part]) / IDLE_SECONDS for part in seconds}
        take_in(files[ANSWERED:])
        elapsed, used, grown = time.monotonic() - began, seconds_by_part(ours) - seconds, bytes_by_part(ours) - sizes
    pages, a_year = options.documents * PAGES_IN_A_FILE, DOCUMENTS_A_YEAR * PAGES_A_DOCUMENT
    harness.report(pages=pages, suggestions=grown.pop("suggestions", 0))
    for part in idle:
        each = (used[part] - idle[part] * elapsed) / pages
        harness.report(part=part, processor_seconds_a_page=each, processor_hours_a_year=round(each * a_year / 3600))
    for part, size in grown.items():
        harness.report(part=part, bytes_a_page=size // pages, gigabytes_a_year=round(size / pages * a_year / 1e9))


if __name__ == "__main__":
    main()
