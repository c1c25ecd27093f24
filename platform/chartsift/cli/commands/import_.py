"""Add files, or all the files in folders, to a project.

It waits for each file to be complete, and then for the workers. If none is running, it starts its own. A table's
columns are read as proposed: see them with --preview, and change them with --mapping. The exit status is 1 if there is
a problem. With --watch it goes on, and takes each new or changed file. It never moves or deletes one.

Set --settle above the longest pause that your scanner makes within a file. Hidden files, links, and names such as .part
and .tmp are passed over. A watcher that starts again sends only what is new.
"""

import argparse
import json
from pathlib import Path

from chartsift.errors import UserError
from chartsift.launcher.environment import add_data_option, start_django


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", help="its name, or its name in addresses")
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--watch", action="store_true", help="keep taking new files until stopped")
    mode.add_argument("--preview", action="store_true", help="show how each table would be read, and import nothing")
    parser.add_argument(
        "--mail",
        action=argparse.BooleanOptionalAction,
        help="whether scans go to the mail room, to be split and filed (default: the project's setting)",
    )
    parser.add_argument("--mapping", metavar="JSON", help="roles of columns, as JSON or in a file of JSON")
    parser.add_argument("--user", metavar="NAME", help="the member who sends the files (default: the first manager)")
    parser.add_argument(
        "--settle",
        type=float,
        metavar="SECONDS",
        help="how long a file must stay the same to be complete (default: 2, or 15 with --watch)",
    )
    add_data_option(parser)


def run(options: argparse.Namespace) -> int:
    for path in options.paths:
        if not (path.is_file() or path.is_dir()):
            raise UserError(f"There is no file or folder {path}.")
    mapping = _mapping(options.mapping or "{}")
    start_django(options.data)
    from chartsift.cli import folder_imports

    member = folder_imports.sender(options.project, options.user)
    if options.preview:
        return folder_imports.preview(member, options.paths, mapping)
    act, usual = (folder_imports.watch, 15) if options.watch else (folder_imports.import_once, 2)
    return act(member, options.paths, mapping, usual if options.settle is None else options.settle, mail=options.mail)


def _mapping(written: str) -> dict[str, object]:
    try:
        return json.loads(written if written.lstrip().startswith("{") else Path(written).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"--mapping must be JSON, or a file of JSON: {error}") from error
