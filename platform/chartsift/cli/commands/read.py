"""Print the text of scans, faxes, PDFs and reports, page by page.

It needs no database, and runs the code that the workers run, on every core. A file or page that cannot be read is
reported with its cause, and the exit status is 1 once the rest are read.

Into a pipe it prints a JSON line for each page, with file, page, text, quality, blank and method, or error. The text is
in reading order, with a tab between a table's cells. quality is the words' mean confidence, where unread print counts
as 0: below 0.85, look at the page. method is text, pdf, the profile, or both, as in pdf+fast. A word's offsets are in
code points, and its box in shares of the upright page. not_read, if present, lists what the text lacks. doubtful
has the offsets of numbers that may be misread, and unread_ink the boxes of handwriting, stamps and the like.
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from chartsift.apps.documents.importing.watched_folders import expand_folders
from chartsift.cli.output import print_rows, with_progress
from chartsift.ocr.pages import PROFILES, FailedPage, ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="or a folder of files")
    parser.add_argument("--profile", choices=PROFILES, default="fast", help="how to read pixels (default: fast)")
    parser.add_argument("--languages", default="eng", help="codes such as kor,eng (default: eng)")
    parser.add_argument("--encoding", default="", help="of text files, such as windows-1250 (default: detected)")
    parser.add_argument("--words", action="store_true", help="also print each word's offsets, box and confidence")
    parser.add_argument("--jobs", type=int, metavar="N", help="pages to read at once (default: one for each core)")


def run(options: argparse.Namespace) -> int:
    from chartsift.ocr.parallel import read_files

    reading = ReadOptions(options.profile, tuple(re.findall(r"\w+", options.languages.lower())), options.encoding)
    failed = False

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal failed
        for file, page in with_progress(read_files(expand_folders(options.files), reading, options.jobs), "Reading"):
            if isinstance(page, str | FailedPage):
                failed = True
                failure = {"error": page} if isinstance(page, str) else {"page": page.number, "error": page.error}
                yield {"file": file, **failure}
                continue
            row = {"file": file, "page": page.number, "text": page.text, "quality": page.quality}
            row |= {"blank": page.is_blank, "method": page.method}
            row |= {"not_read": list(page.not_read)} if page.not_read else {}
            row |= {"doubtful": page.doubtful} if page.doubtful else {}
            row |= {"unread_ink": page.unread_ink} if page.unread_ink else {}
            yield row | ({"words": [asdict(word) for word in page.words]} if options.words else {})

    print_rows(rows(), ["file", "page", "quality", "text", "error"])
    return int(failed)
