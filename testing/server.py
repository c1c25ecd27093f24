"""Runs a real `chartsift up`."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chartsift.launcher.data_folder import DataFolder

CHARTSIFT = (sys.executable, "-P", "-m", "chartsift")
NOT_INHERITED = ("DATABASE_URL", "CHARTSIFT_DATA", "CHARTSIFT_HOSTS", "CHARTSIFT_S3_", "DJANGO_SETTINGS_MODULE")
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def wait_for(condition, seconds=90, pause=0.05):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} seconds."
        time.sleep(pause)
    return value


def clean_environment(**added):
    return {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)} | added


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    data: Path
    log: Path

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def url(self):
        """The web server's own address, not a proxy's, without a trailing slash."""
        return re.search(r"(?:listens|running) at (\S+)/ ", self.output)[1]

    @property
    def first_account_link(self):
        found = re.search(r"one-time link: (\S+)", self.output)
        return found and found[1]

    @property
    def logins(self):
        """With `--demo`, each role's username and password."""
        return {role: (name, word) for role, name, word in re.findall(r"(?m)^  (\w+) +(\S+) +(\S+)$", self.output)}

    @property
    def database_url(self):
        return DataFolder(self.data).private_database_url()


@contextmanager
def running_server(data, *options, command=CHARTSIFT, env=None, **popen):
    """Start `chartsift up` on a free port, wait until it is ready, and stop it afterwards."""
    # Opened again to append, which a temporary file does not: others may write into the same log.
    with tempfile.NamedTemporaryFile(prefix="chartsift-up-") as made, Path(made.name).open("a") as log:
        arguments = [*command, "up", "--data", data, "--port", "0", *options]
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=clean_environment(**env or {}), **popen)
        server = Server(process, Path(data).resolve(), Path(log.name))
        try:
            wait_for(lambda: "is running at" in server.output or process.poll() is not None, seconds=600)
            assert process.poll() is None, server.output
            yield server
        finally:
            process.terminate()
            process.wait(60)
            print(server.output)  # pytest shows it beside a failure.
