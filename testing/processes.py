"""What the launcher's tests observe from outside."""

import subprocess
from contextlib import suppress

import httpx
import psutil

from testing.server import CHARTSIFT, clean_environment


def processes_of(data):
    """Every living process that works in a data folder, whoever its parent is."""
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if str(data) in (process.info["cmdline"] or []) or (process.info["cwd"] or "").startswith(f"{data}/")
    ]


def health(server):
    with suppress(httpx.TransportError):
        return httpx.get(f"{server.url}/healthz", timeout=30, trust_env=False).status_code
    return None


def startup_error(*arguments, **environment):
    """The one line with which a command fails."""
    done = subprocess.run(
        [*CHARTSIFT, *arguments], env=clean_environment(**environment), capture_output=True, text=True, timeout=300
    )
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Installing"))
    assert done.returncode == 1
    return line


def make_first_account(server):
    account = {"link": server.first_account_link, "username": "admin", "password": "a long pass phrase"}
    return httpx.post(f"{server.url}/api/v1/join/", json=account, timeout=30, trust_env=False)
