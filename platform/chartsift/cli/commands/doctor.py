"""Check this installation, and say what is wrong and how to fix it.

It installs and migrates nothing. It ends with status 1 if something is broken, and 0 if there are only warnings.
"""

import argparse
import json
from collections.abc import Callable, Iterator

from chartsift.cli.checks import CheckResult, installation, machine, network, problem, skipped
from chartsift.errors import UserError
from chartsift.launcher.environment import add_data_option, select_data_folder

# Each part's check, and the parts that must work before it can run.
CHECKS: dict[str, tuple[Callable[[], Iterator[CheckResult]], tuple[str, ...]]] = {
    "settings": (machine.settings, ()),
    "data folder": (machine.folder, ()),
    "disk": (machine.disk, ()),
    "database": (installation.database, ("data folder",)),
    "migrations": (installation.migrations, ("settings", "database")),
    "storage": (installation.storage, ("migrations",)),
    "workers": (installation.workers, ("migrations",)),
    "accounts": (installation.accounts, ("migrations",)),
    "Tesseract": (machine.tesseract, ()),
    "models": (machine.models, ()),
    "GPU": (machine.gpu, ()),
    "TLS": (network.tls, ()),
    "single sign-on": (network.single_sign_on, ()),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON line for each result")


def run(options: argparse.Namespace) -> int:
    select_data_folder(options.data)
    is_broken = False
    for part, result in run_checks():
        is_broken |= result.state == "problem"
        if options.json:
            print(json.dumps({"part": part, **vars(result)}), flush=True)
        else:
            print(f"{result.state:<9}{part:<16}{result.message}", flush=True)
    return int(is_broken)


def run_checks() -> Iterator[tuple[str, CheckResult]]:
    unusable: set[str] = set()
    for part, (check, needs) in CHECKS.items():
        lacking = [need for need in needs if need in unusable]
        for result in [skipped(f"See to the {lacking[0]} first.")] if lacking else _catch_errors(check):
            if result.state in ("problem", "skipped"):
                unusable.add(part)
            yield part, result


def _catch_errors(check: Callable[[], Iterator[CheckResult]]) -> Iterator[CheckResult]:
    try:
        yield from check()
    except UserError as error:
        yield problem(str(error))
    except Exception as error:  # One broken part must not hide the others. No record passes through here.
        yield problem(f"The check itself failed with {type(error).__name__}: {' '.join(str(error).split())}")
