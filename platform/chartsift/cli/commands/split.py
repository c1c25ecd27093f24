"""Say where each document starts in a fax or scan that holds several.

It needs no database, and runs the code that the mail room runs. Without --train it uses built-in rules. T has the
columns file and first_pages, such as "1, 4, 9", and its files are found from its own folder. A file or page that
cannot be read is reported with its cause, and the exit status is 1 once the rest are done.

Into a pipe it prints a JSON line for each file, with first_pages, cover_pages and blank_pages, or error. A cover sheet
is a document of its own. For each page, chances and reasons say how likely it is to start one, and why.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from chartsift.apps.documents.importing.watched_folders import expand_folders
from chartsift.cli.output import print_rows, with_progress
from chartsift.errors import UserError
from chartsift.ocr.pages import FailedPage, ReadOptions

FaxFeatures = tuple[list[dict[str, float]], str]
"""Each page's features, and what could not be read."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="or a folder of files")
    parser.add_argument("--train", type=Path, metavar="T", help="a table of files that have been split")
    parser.add_argument("--languages", default="eng", help="codes such as kor,eng (default: eng)")
    parser.add_argument("--jobs", type=int, metavar="N", help="pages to read at once (default: one for each core)")


def run(options: argparse.Namespace) -> int:
    from chartsift.linkage.splitting.page_classifier import COVER, STARTS, PageClassifier

    reading = ReadOptions(languages=tuple(re.findall(r"\w+", options.languages.lower())))
    known = _read_table(options.train) if options.train else {}
    files = expand_folders(options.files)
    faxes = dict(_read_faxes([*known, *files], reading, options.jobs))
    examples = []
    for file, firsts in known.items():
        pages, error = faxes[file]
        if error:
            print(f"chartsift: {file!r} was left out of the training. {error}", file=sys.stderr)
        elif max(firsts) > len(pages):
            raise UserError(f"{options.train.name}: {file} has {len(pages)} pages, so no page {max(firsts)}.")
        else:
            examples += [(page, at in firsts) for at, page in enumerate(pages, 1)]
    starts, covers = PageClassifier(STARTS), PageClassifier(COVER)
    starts.fit(examples)

    def row(file: str) -> dict[str, Any]:
        pages, error = faxes[file]
        probabilities = [starts.probability(page) for page in pages]
        found = {
            "first_pages": [at for at, probability in enumerate(probabilities, 1) if probability > 0.5],
            "cover_pages": [at for at, page in enumerate(pages, 1) if covers.probability(page) > 0.5],
            "blank_pages": [at for at, page in enumerate(pages, 1) if page.get("blank")],
            "chances": [round(probability, 3) for probability in probabilities],
            "reasons": [starts.reason(page) for page in pages],
        }
        return {"file": file} | (found if pages else {}) | ({"error": error} if error else {})

    print_rows(map(row, files), ("file", "first_pages", "cover_pages", "blank_pages", "error"))
    return int(any(error for _, error in faxes.values()))


def _read_table(table: Path) -> dict[str, set[int]]:
    from chartsift.parsers.tables.reader import read_rows

    known: dict[str, set[int]] = {}
    for number, row in enumerate(read_rows(table, ("file", "first_pages")), 1):
        cell, where = row["first_pages"], f"{table.name}, row {number}"
        written = re.findall(r"[^\s,;|\[\]]+", " ".join(map(str, cell)) if isinstance(cell, list) else str(cell))
        if not all(re.fullmatch(r"[1-9][0-9]{0,8}", page) for page in written):
            raise UserError(f"{where}: first_pages must be page numbers that count from 1, such as “1, 4, 9”.")
        if not isinstance(row["file"], str) or not row["file"].strip():
            raise UserError(f"{where}: It names no file.")
        # An empty cell says nothing. A file may have a row for each of its documents.
        if written or isinstance(cell, list):
            known.setdefault(str(table.parent / row["file"].strip()), {1}).update(map(int, written))
    if not known:
        raise UserError(f"{table.name} gives no first pages to learn from.")
    return known


def _read_faxes(files: Sequence[str], reading: ReadOptions, jobs: int | None) -> Iterator[tuple[str, FaxFeatures]]:
    from chartsift.linkage.splitting.boundary_features import fax_features
    from chartsift.linkage.splitting.page_features import FaxPageInput
    from chartsift.ocr.parallel import Outcome, read_files

    def page_inputs(outcomes: Iterator[tuple[str, Outcome]], errors: dict[int, str]) -> Iterator[FaxPageInput]:
        for _, page in outcomes:
            if isinstance(page, str):
                errors[0] = page
            elif isinstance(page, FailedPage):
                errors[page.number] = f"Page {page.number}: {page.error}"
                yield FaxPageInput("")
            else:
                image = partial(bytes, page.image) if page.image else None
                yield FaxPageInput(page.text, [astuple(word) for word in page.words], image)

    outcomes = with_progress(read_files(dict.fromkeys(files), reading, jobs, images=True), "Reading")
    for file, pages in groupby(outcomes, key=lambda outcome: outcome[0]):
        errors: dict[int, str] = {}
        features = fax_features(page_inputs(pages, errors))
        for number in filter(None, errors):
            del features[number - 1]["blank"]  # A page that could not be read may not be blank.
        yield file, (features, " ".join(list(errors.values())[:3]))
