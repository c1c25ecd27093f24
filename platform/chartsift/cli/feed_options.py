"""What `chartsift listen` and `chartsift pull` share."""

import argparse
import itertools
import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from chartsift.errors import UserError
from chartsift.launcher.environment import add_data_option
from chartsift.launcher.services import cluster_service
from chartsift.launcher.supervisor import supervised, warn

if TYPE_CHECKING:
    from chartsift.accounts.models import Member


def minutes(written: str) -> float:
    if not 0 <= float(written) <= 10**6:
        raise ValueError
    return float(written)


def _enter(directory: str) -> str:
    os.chdir(directory)
    return directory


def add_feed_options(parser: argparse.ArgumentParser, *, silence: int) -> None:
    parser.add_argument(
        "--silence",
        type=minutes,
        default=silence,
        metavar="MINUTES",
        help=f"alert the managers after so long without a message (default: {silence}; 0 never does)",
    )
    parser.add_argument("--user", metavar="NAME", help="the member who sends the uploads (default: the first manager)")
    parser.add_argument("--no-workers", action="store_true", help="start no workers, even if none is running")
    # `chartsift up` runs its services in another folder than the one that their paths start from.
    parser.add_argument("--directory", type=_enter, help=argparse.SUPPRESS)
    add_data_option(parser)


def service_arguments(command: str, words: list[str]) -> list[str]:
    return ["chartsift", command, *words, "--no-workers", f"--directory={Path.cwd()}"]


def sender(options: argparse.Namespace) -> "Member":
    """Under `chartsift up`, it waits until someone has made the project."""
    from chartsift.cli import folder_imports

    for attempt in itertools.count() if options.directory else ():
        try:
            return folder_imports.sender(options.project, options.user)
        except UserError as error:
            if not attempt:
                warn(f"A feed waits to start. {error}")
            time.sleep(1)
    return folder_imports.sender(options.project, options.user)


def workers(options: argparse.Namespace) -> AbstractContextManager[None]:
    """Keeps the private database running, and a `read` cluster unless there is one."""
    from chartsift.jobs.clusters import with_companions
    from chartsift.jobs.liveness import workers_by_cluster

    if options.no_workers:
        return nullcontext()
    return supervised([] if workers_by_cluster()["read"] else list(map(cluster_service, with_companions(["read"]))))
