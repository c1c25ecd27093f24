"""The `chartsift` command.

Each module of `cli.commands` is one subcommand: its docstring is the help, and it defines
`add_arguments(parser)` and `run(options) -> int`.
"""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from chartsift import __version__
from chartsift.cli import commands
from chartsift.errors import UserError

# Exit statuses. 1 means that the command failed, and 2 is a usage error.
PROBLEMS_FOUND, INTERRUPTED = 3, 130


class ParagraphFormatter(argparse.HelpFormatter):
    """Keeps the paragraphs of a description, which argparse would join."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        return "\n\n".join(fill(paragraph, width, indent) for paragraph in text.split("\n\n"))


def build_parser(first_word: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="chartsift", description="Read, label, learn from and search records.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    modules = {found.name.rstrip("_"): found.name for found in pkgutil.iter_modules(commands.__path__)}
    # Load only the command that was asked for, so that none pays for another's imports.
    for name in [first_word] if first_word in modules else modules:
        command = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        about = command.__doc__ or ""
        subparser = subparsers.add_parser(
            name, help=about.partition("\n")[0], description=about, formatter_class=ParagraphFormatter
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        # Loading a command can read a setting that is wrong.
        options = build_parser(words[0] if words else None).parse_args(words)
        return int(options.run(options))
    except UserError as error:
        print(f"chartsift: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. This stops Python from complaining when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
