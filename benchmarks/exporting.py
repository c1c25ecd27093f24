"""The time to freeze and download a dataset with identified text, beside Label Studio's export.

    python -m benchmarks.exporting --folder FOLDER [--data ../shared/data --label-studio FOLDER]

FOLDER is made by `benchmarks.search_corpus`. ChartSift's rows hold the text, the patient, the date and three facts;
Label Studio's tasks hold the same text and columns, and no annotation. Processor time includes PostgreSQL's. Memory is
that of the largest process apart from PostgreSQL.
"""

import argparse
import contextlib
import hashlib
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import psutil
import psycopg
import pyarrow.parquet as pq

from benchmarks import harness
from benchmarks.label_studio import DATABASE, LabelStudio, add_option, label_studio
from chartsift.launcher.environment import start_django, use_data_folder
from chartsift.launcher.postgres import private_postgres
from tests.server import running_server

IDENTIFIED = {"is_identified": True, "columns": ["source_id", "record_number", "date", "text"]}
RECIPES = {
    "identified text": IDENTIFIED,
    "de-identified facts": {"columns": ["date", "age", "sex"]},
}


def export(project: httpx.Client, folder: Path, recipe: dict = IDENTIFIED) -> float:
    """Seconds until the Parquet file is on the disk, as `folder / "ours"`."""
    began = time.perf_counter()
    named = {"name": f"Benchmark {time.time()}", "provenance": "suggested", **recipe}
    path = f"datasets/{project.post('datasets/', json=named).json()['id']}/"
    while (dataset := project.get(path).json())["state"] == "freezing":
        time.sleep(max(0.1, (time.perf_counter() - began) / 30))  # The wait adds at most a thirtieth.
    _download(project, f"{path}data.parquet", folder / "ours")
    seconds = time.perf_counter() - began
    with (folder / "ours").open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == dataset["checksum"]
    return seconds


def their_export(theirs: LabelStudio, number: int, folder: Path) -> float:
    began = time.perf_counter()
    _download(theirs.api, f"projects/{number}/export?exportType=JSON&download_all_tasks=true", folder / "theirs")
    return time.perf_counter() - began


def _download(client: httpx.Client, path: str, target: Path) -> None:
    with client.stream("GET", path) as response, target.open("wb") as file:
        file.writelines(response.iter_bytes())


def measured(root: int, database_url: str, run: Callable[[], float]) -> dict[str, float]:
    with psycopg.connect(database_url) as connection:
        postgres = psutil.Process(connection.info.backend_pid).parent()
    own = psutil.Process(root)

    def processor_seconds() -> float:
        total = 0.0
        for process in {own, postgres, *own.children(recursive=True), *postgres.children()}:
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    with harness.peak_memory(root) as peaks:
        before, seconds = processor_seconds(), run()
        used = processor_seconds() - before
    databases = {postgres.pid, *(process.pid for process in postgres.children())}
    peak = max(mib for pid, mib in peaks.items() if pid not in databases and psutil.pid_exists(pid))
    return {"seconds": seconds, "processor_seconds": used, "peak_mib": peak}


def time_ours(folder: Path, scratch: Path, recipes: list[str], rounds: int) -> None:
    with running_server(folder) as server:
        start_django(folder)
        from chartsift.accounts.models import User
        from chartsift.accounts.tokens import create_token
        from chartsift.apps.annotation.models import Exposure

        token = create_token(User.objects.get(username="manager"), name="benchmark")
        project = harness.client(f"{server.url}/api/v1/projects/benchmark/", f"Bearer {token}")
        for name in recipes * rounds:
            Exposure.objects.all().delete()  # A manager's first download also records what they have seen.
            figures = measured(
                server.process.pid, server.database_url, partial(export, project, scratch, RECIPES[name])
            )
            rows, size = pq.read_metadata(scratch / "ours").num_rows, (scratch / "ours").stat().st_size
            harness.report(operation=f"export: {name}", documents=rows, **figures, file_mib=size / 2**20)


def time_theirs(environment: Path, data: Path, scratch: Path, count: int) -> None:
    folder = use_data_folder(scratch / "data")
    database_url = folder.private_database_url()
    with private_postgres(folder), label_studio(environment, database_url) as theirs:
        number = theirs.new_project()
        theirs.import_rows(number, harness.documents(data, count))
        with psycopg.connect(database_url, dbname=DATABASE, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
        figures = measured(theirs.pid, database_url, partial(their_export, theirs, number, scratch))
        tasks = len(json.loads((scratch / "theirs").read_bytes()))
        harness.report(operation="Label Studio's export", documents=tasks, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--documents", type=int, default=100_000, help="how many Label Studio gets")
    add_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            time_ours(options.folder, Path(scratch), options.recipes, options.rounds)
        if options.label_studio:
            time_theirs(options.label_studio, options.data, Path(scratch), options.documents)


if __name__ == "__main__":
    main()
