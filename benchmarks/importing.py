"""The time from sending a table of reports until they are ready to label, and its memory.

    python -m benchmarks.importing --data ../shared/data --documents 100000

ChartSift also makes the patients, finds repeats, and draws the audit sample. What follows an import, such as indexing,
is timed apart. Memory is that of the largest process, apart from PostgreSQL.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--skip-indexing", action="store_true", help="cancel what follows an import")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, harness.chartsift() as ours:
        rows = list(harness.documents(options.data, max(options.documents)))
        for count in options.documents:
            table = harness.write_table(Path(scratch, "reports.csv"), rows[:count])
            project = ours.new_project()
            for operation, outcome in (("import", "added"), ("import again", "skipped")):
                before = harness.processor_seconds(ours)
                with harness.peak_memory(ours.server.process.pid) as peaks:
                    began = time.perf_counter()
                    upload = harness.finished(project, harness.send(project, table), pause=0.2)
                    ready = time.perf_counter()
                assert upload["counts"][outcome] == count, upload
                times = {"seconds": ready - began, "processor_seconds": harness.processor_seconds(ours) - before}
                if options.skip_indexing:
                    harness.cancel_jobs(project)
                else:
                    harness.wait_until_idle(project)
                    times["seconds_until_idle"] = time.perf_counter() - began
                harness.report(operation=operation, documents=count, **times, peak_mib=max(peaks.values(), default=0))


if __name__ == "__main__":
    main()
