"""Label Studio, over HTTP, in a database of its own on ChartSift's PostgreSQL. It makes no outside request."""

import argparse
import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.sax.saxutils import quoteattr

import httpx
import psycopg
from psycopg.conninfo import conninfo_to_dict

from benchmarks.harness import client
from chartsift.launcher.tools import cache_folder

VERSION = "1.23.2"
DATABASE = "label_studio"
TASKS_IN_A_REQUEST = 10_000
WORKERS, THREADS = min(max(os.cpu_count() or 1, 2), 8), 8  # as in ChartSift's web server
OFFLINE = {
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
}


@dataclass(frozen=True)
class LabelStudio:
    """`api` takes paths under /api/."""

    api: httpx.Client

    def new_project(self, options: Sequence[str] = ("yes", "no")) -> int:
        """With one choice, `label`, about the field `text`."""
        choices = "".join(f"<Choice value={quoteattr(option)}/>" for option in options)
        form = f'<View><Text name="text" value="$text"/><Choices name="label" toName="text">{choices}</Choices></View>'
        return self.api.post("projects/", json={"title": "Benchmark", "label_config": form}).json()["id"]

    def import_tasks(self, project: int, tasks: Iterator[dict]) -> None:
        """Each request returns when its tasks are ready to label."""
        while batch := list(islice(tasks, TASKS_IN_A_REQUEST)):
            assert self.api.post(f"projects/{project}/import", json=batch).json()["task_count"] == len(batch)


def choice_result(label: str) -> dict:
    return {"result": [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [label]}}]}


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label-studio", type=Path, metavar="FOLDER", help="its environment (default: install one)")


def installed() -> Path:
    folder = cache_folder() / f"label-studio-{VERSION}"
    if not (folder / "bin/gunicorn").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", f"label-studio=={VERSION}", "gunicorn"], check=True)
    return folder


@contextlib.contextmanager
def label_studio(environment: Path, database_url: str) -> Iterator[LabelStudio]:
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {DATABASE}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    token, server = secrets.token_hex(20), conninfo_to_dict(database_url)
    with tempfile.TemporaryDirectory(prefix="label-studio-") as data, Path(data, "log").open("w") as log:
        settings = OFFLINE | {"BASE_DATA_DIR": data, "DJANGO_DB": "default", "POSTGRE_NAME": DATABASE}
        settings |= {f"POSTGRE_{part.upper()}": str(server[part]) for part in ("user", "host", "port")}
        settings |= {"DEBUG": "false", "LOG_LEVEL": "ERROR", "ENABLE_LEGACY_API_TOKEN": "true"}
        variables = {"PATH": os.environ["PATH"], "HOME": data} | {f"LABEL_STUDIO_{k}": v for k, v in settings.items()}
        api = client(f"http://127.0.0.1:{port}/api/", f"Token {token}")

        @contextlib.contextmanager
        def serving(command: list) -> Iterator[None]:
            # In a session of its own, as ChartSift's services are, since Linux shares the processor out by session.
            process = subprocess.Popen(command, env=variables, cwd=data, stdout=log, stderr=log, start_new_session=True)
            try:
                while not _is_up(api):
                    if process.poll() is not None:
                        raise RuntimeError(f"Label Studio stopped: {Path(log.name).read_text()[-2000:]}")
                    time.sleep(1)
                yield
            finally:
                process.terminate()
                process.wait()

        start = [environment / "bin/label-studio", "start", "--no-browser", "--enable-legacy-api-token"]
        start += ["--internal-host", "127.0.0.1", "--port", str(port), "--data-dir", data, "--log-level", "ERROR"]
        start += ["--username", "manager@example.com", "--password", secrets.token_hex(), "--user-token", token]
        with serving(start):
            pass  # Its development server only creates the tables and the user.
        (package,) = environment.glob("lib/python*/site-packages/label_studio")
        gunicorn = [environment / "bin/gunicorn", "core.wsgi:application", "--pythonpath", package, "--timeout", "0"]
        gunicorn += ["--env", "DJANGO_SETTINGS_MODULE=core.settings.label_studio", "--bind", f"127.0.0.1:{port}"]
        with serving([*gunicorn, "--workers", str(WORKERS), "--threads", str(THREADS)]):
            yield LabelStudio(api)


def _is_up(api: httpx.Client) -> bool:
    try:
        return api.get("projects/").is_success
    except httpx.ConnectError:
        return False
