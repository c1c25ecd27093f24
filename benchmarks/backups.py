"""Times backup, verify, restore and erase as commands, on a fresh installation of each size.

    python -m benchmarks.backups --data ../shared/data --documents 2000 20000

Every document has an imported answer. One in ten has a page image: 60 kB of random bytes, which compress as badly as a
scan does. Times include the start of Python. The database is running already, except for the restore's new one.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.environment import start_django
from chartsift.launcher.postgres import private_postgres
from testing.server import CHARTSIFT, clean_environment

IMAGE_BYTES = 60_000


def fill(data: Path, count: int, folder: Path) -> None:
    start_django(folder)
    from django.core.files.base import ContentFile

    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.documents import stored_files
    from chartsift.apps.documents.importing import uploads
    from chartsift.apps.documents.models import Page
    from chartsift.jobs.worker import claim, run_job
    from testing.factories import add_question

    project = Project.objects.create(name="Benchmark", slug="benchmark")
    manager = Member.objects.create(project=project, user=User.objects.create(username="manager"), roles=["manager"])
    add_question(project, "source")
    with harness.write_table(folder / "reports.csv", harness.documents(data, count)).open("rb") as table:
        uploads.receive(
            manager, table, name="reports.csv", mapping={"labels": {"source": "source"}, "add_options": True}
        )
    while job := claim("benchmark", ["read"]):
        run_job(job)
    for pk in Page.objects.order_by("pk").values_list("pk", flat=True)[::10]:
        image = stored_files.save_file(project.pk, "pages", ContentFile(random.randbytes(IMAGE_BYTES)), ".jpg")
        Page.objects.filter(pk=pk).update(image=image)


def timed(*arguments: object) -> dict[str, float]:
    began = time.perf_counter()
    process = subprocess.Popen([*CHARTSIFT, *map(str, arguments)], env=clean_environment(), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed.")
    return {"seconds": round(time.perf_counter() - began, 1), "mib": usage.ru_maxrss >> 10}


def measure(data: Path, count: int, scratch: Path) -> dict[str, object]:
    (folder := DataFolder(scratch / "data")).create()
    backup, first = scratch / "backup.tar", next(harness.documents(data, count))["mrn"]
    with private_postgres(folder):
        filling = ["-m", "benchmarks.backups", "--data", data, "--documents", str(count), "--fill", folder.path]
        subprocess.run([sys.executable, *filling], env=clean_environment(), check=True)
        return {
            "documents": count,
            "backup": timed("backup", backup, "--data", folder.path),
            "mb": round(backup.stat().st_size / 1e6),
            "verify": timed("verify", "--data", folder.path),
            "restore": timed("restore", backup, "--data", scratch / "restored"),
            "erase": timed("erase", "benchmark", first, "--confirm", first, "--data", folder.path),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--fill", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for count in options.documents:
        if options.fill:
            fill(options.data, count, options.fill)
            continue
        with tempfile.TemporaryDirectory(prefix="chartsift-benchmark-") as scratch:
            print(json.dumps(measure(options.data, count, Path(scratch))), flush=True)


if __name__ == "__main__":
    main()
