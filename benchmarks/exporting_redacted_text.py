"""The time and memory that it takes to redact a dataset's text, and then to redact a new version of it.

    python -m benchmarks.exporting_redacted_text --data DATA --documents 1000 10000

Reports of about 1,500 characters go through the real import, into one project for each size. The second version has
1% more reports. Processor time is the worker's, with all its threads and without PostgreSQL's. With
CHARTSIFT_REDACTION_MODEL=off, the figures are those of everything but the tagger.
"""

import argparse
import atexit
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import harness
from chartsift.launcher.environment import start_django


@contextmanager
def timed(operation: str, documents: int) -> Iterator[None]:
    began, used = time.perf_counter(), time.process_time()
    yield
    seconds = {"seconds": time.perf_counter() - began, "processor_seconds": time.process_time() - used}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    harness.report(operation=operation, documents=documents, **seconds, peak_mib=peak)


def measure(data: Path, scratch: Path, count: int) -> None:
    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.datasets.definitions import DatasetDefinition
    from chartsift.apps.datasets.deidentification import preview, rare_words
    from chartsift.apps.datasets.versions import create_dataset
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.jobs import worker

    project = Project.objects.create(name=f"Size {count}", slug=f"size-{count}")
    manager = Member.objects.create(project=project, user=User.objects.create(username=project.slug), roles=["manager"])
    reports = list(harness.documents(data, count + count // 100))

    def run_jobs(kind_prefix: str) -> None:
        # The word index plays no part in a dataset without a search.
        while project.jobs.filter(state="waiting", kind__startswith=kind_prefix).exists():
            project.jobs.filter(state="waiting").exclude(kind__startswith=kind_prefix).delete()
            if job := worker.claim("benchmark", ["read"]):
                worker.run_job(job)

    for operation, rows in (("first version", reports[:count]), ("next version", reports[count:])):
        with harness.write_table(scratch / "reports.csv", rows).open("rb") as file:
            receive(manager, file, name="reports.csv", mapping={})
        run_jobs(project.jobs.latest("pk").kind)
        with timed(operation, count):
            dataset = create_dataset(manager, name="Texts", definition=DatasetDefinition(columns=["date", "text"]))
            run_jobs("dataset.")
    with timed("a page of the preview", count):
        preview.preview(manager, dataset.pk)
    with timed("a page of rare words", count):
        remaining = rare_words.list_rare_words(manager, dataset.pk).remaining
    dataset.refresh_from_db()
    harness.report(operation="rare words to review", documents=dataset.sheet["rows"], words=remaining)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, nargs="+", default=[1000, 10_000])
    options = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    atexit.register(scratch.cleanup)  # Registered first, so that it runs after the database stops.
    start_django(Path(scratch.name, "data"))
    for count in options.documents:
        measure(options.data, Path(scratch.name), count)


if __name__ == "__main__":
    main()
