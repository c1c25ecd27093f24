"""Start ChartSift: the database, the web server and the workers.

Ctrl-C stops them all. DATABASE_URL replaces the private PostgreSQL, and CHARTSIFT_TESSERACT the private Tesseract.
"""

import argparse
import ipaddress
import os
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection

from chartsift.errors import UserError
from chartsift.jobs.clusters import CLUSTERS
from chartsift.launcher.environment import add_data_option, start_django, use_data_folder
from chartsift.launcher.services import LOOPBACK, allow_host, cluster_service, listen, only_server_of, web_service
from chartsift.launcher.supervisor import Service, supervised, until_stopped, warn
from chartsift.launcher.tools import tesseract_command

MOST_FALSE_STARTS = 3
say = partial(print, flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 takes any free port")
    parser.add_argument("--host", default=LOOPBACK, metavar="ADDRESS", help="default: this machine only")
    parser.add_argument("--demo", action="store_true", help="add a project of synthetic records, and logins for it")
    parser.add_argument("--no-workers", action="store_true", help="serve pages only; `chartsift worker` does the jobs")


def run(options: argparse.Namespace) -> int:
    from chartsift.launcher.postgres import revive

    folder = use_data_folder(options.data)
    with until_stopped(), only_server_of(folder), listen(options.host, options.port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{allow_host(options.host or address)}:{port}"
        public_url = os.environ.get("CHARTSIFT_PUBLIC_URL", "").rstrip("/")
        clusters = [] if options.no_workers else list(CLUSTERS)
        if clusters:
            prepare_tesseract()
        start_django()
        from chartsift.jobs.heartbeat import start_pulse

        start_pulse()
        warn_of_another_store()
        services = [web_service(listener), *map(cluster_service, clusters)]
        with supervised(services, folder.run, partial(revive, folder)):
            wait_until_healthy(services, clusters, address, port)
            say(f"Records are kept in {folder.path}")
            show_ways_in(public_url or url, demo=options.demo)
            if not ipaddress.ip_address(address).is_loopback and not public_url.startswith("https:"):
                say("Other machines can connect, and nothing is encrypted. Put a proxy with TLS in front.")
            if public_url:
                say(f"The web server listens at {url}/ for your proxy.")
            say(f"ChartSift is running at {public_url or url}/ (Ctrl-C stops it)")
            threading.Event().wait()
    return 0


def prepare_tesseract() -> None:
    try:
        tesseract_command()
    except UserError as error:
        if os.environ.get("CHARTSIFT_TESSERACT"):
            raise
        # Everything else works without it, and a job that needs it tries again.
        warn(str(error))


def warn_of_another_store() -> None:
    from chartsift.cli.storage_check import check_same_store

    try:
        check_same_store()
    except UserError as error:
        warn(str(error))  # Answers and search need no file.


def wait_until_healthy(services: Sequence[Service], clusters: Sequence[str], address: str, port: int) -> None:
    from django.db import connection

    from chartsift.jobs.presence import workers_by_cluster

    while not (all(map(workers_by_cluster().get, clusters)) and answers(address, port)):
        for service in services:
            if service.early_ends >= MOST_FALSE_STARTS:
                raise UserError(f"Could not start {service.name}. Its errors are above.")
        time.sleep(0.1)
    connection.close()


def answers(address: str, port: int) -> bool:
    own = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)
    with suppress(OSError), closing(HTTPConnection(own, port, timeout=2)) as web:
        web.request("GET", "/healthz?only=web", headers={"Host": "localhost"})
        return web.getresponse().status == 200
    return False


def show_ways_in(url: str, *, demo: bool) -> None:
    from django.db import connection

    from chartsift.accounts.invitations import first_account_path

    if demo:
        from chartsift.cli.demo import install_demo

        logins = install_demo()
        say("\nThe demo project holds synthetic records. Sign in as:")
        for role, username, password in logins:
            say(f"  {role:<12}{username:<20} {password}")
        say()
    if path := first_account_path():
        say(f"Create the first account with this one-time link: {url}{path}")
    connection.close()
