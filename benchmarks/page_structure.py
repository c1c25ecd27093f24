"""Tables and tick boxes on synthetic scans and faxes, beside img2table and RapidTable.

    python -m benchmarks.page_structure --peer-python /tmp/peers/bin/python

A row is right if it has the true cells in the true columns. Cells are compared loosely, so that a misread letter does
not count against the table's structure. The peers get ChartSift's words and straightened page, and only their own
time is counted. See `table_peers.py` for their installation.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from rapidfuzz import fuzz

from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions, ReadPage
from testing.synthetic.sheets import MODES, Sheet, form_sheet, table_sheet

Tally = defaultdict[tuple[str, str], Counter]


def is_same_cell(found: str, wanted: str) -> bool:
    found = re.sub(r"^[x×✓√]$", "X", re.sub("[–—−]", "-", "".join(found.split())))
    return fuzz.ratio(found, wanted.replace(" ", "")) >= (85 if len(wanted) > 12 else 60)


def right_rows(found: list[list[str]], wanted: list[list[str]]) -> int:
    return sum(any(len(one) == len(row) and all(map(is_same_cell, one, row)) for one in found) for row in wanted)


def is_chosen(option: str, text: str) -> bool | None:
    question, _, answer = option.rpartition(" ")
    if answer in ("Yes", "No"):
        found = re.search(rf"{question}[^\n]*?([☐☑☒]) ?{answer}", text, re.IGNORECASE)
    else:
        found = re.search(rf"([☐☑☒]) ?{option}", text, re.IGNORECASE)
    return found and found[1] != "☐"


def read(sheet: Sheet, seed: int, reader: OcrClient, folder: Path) -> tuple[ReadPage, str]:
    mode = list(MODES)[seed % len(MODES)]
    image, density = sheet.scanned(mode)
    image.save(path := folder / f"{seed}.tif", dpi=density)
    (page,) = reader.read(path, [1], ReadOptions())
    return page, mode


def for_peers(page: ReadPage, image: Path) -> dict:
    """The table is what lies between the page's first line and its last. A word's group is its cell."""
    image.write_bytes(page.image)
    words, table = [], []
    for word in page.words:
        sides = (word.left, page.width), (word.top, page.height), (word.right, page.width), (word.bottom, page.height)
        box = [round(share * whole) for share, whole in sides]
        is_next = (
            words
            and box[0] >= words[-1][1]
            and box[0] - words[-1][3] < box[3] - box[1] > 2 * abs(box[1] - words[-1][2])
        )
        words.append([page.text[word.start : word.end], *box, words[-1][5] if is_next else len(words)])
        if page.text.index("\n") < word.start < page.text.rindex("\n"):
            table.append(box)
    margin, (lefts, tops, rights, bottoms) = table[0][3] - table[0][1], zip(*table, strict=True)
    bounds = (
        max(0, min(lefts) - 2 * margin),
        min(tops) - margin * 2 // 3,
        max(rights) + 2 * margin,
        max(bottoms) + margin * 2 // 3,
    )
    return {"image": str(image), "words": words, "table": bounds}


def tables(seeds: range, reader: OcrClient, folder: Path, peer_python: str | None) -> Tally:
    tally, truths, sent = Tally(Counter), [], []

    def count(name: str, found: list[list[str]], cells: list[list[str]], ruling: str, seconds: float = 0) -> None:
        right = right_rows(found, cells)
        for kind in ruling, "all":
            tally[name, kind].update(rows=len(cells), right=right, tables=1, whole=right == len(cells), seconds=seconds)

    for seed in seeds:
        sheet, cells, ruling = table_sheet(seed)
        page, _ = read(sheet, seed, reader, folder)
        count("ChartSift", [line.split("\t") for line in page.text.split("\n")], cells, ruling)
        truths.append((cells, ruling))
        sent.append(json.dumps(for_peers(page, folder / f"{seed}.image")))
    if peer_python and sent:
        command = [peer_python, "-I", Path(__file__).with_name("table_peers.py")]
        printed = subprocess.check_output(command, input="\n".join(sent), text=True)
        for line, truth in zip(printed.splitlines(), truths, strict=True):
            for name, (found, seconds) in json.loads(line).items():
                count(name, found, *truth, seconds)
    return tally


def forms(seeds: range, reader: OcrClient, folder: Path) -> Tally:
    tally = Tally(Counter)
    for seed in seeds:
        sheet, chosen, style = form_sheet(seed)
        page, mode = read(sheet, seed, reader, folder)
        for option, wanted in chosen.items():
            found = is_chosen(option, page.text)
            for kind in mode, style.partition(",")[0], "all":
                tally["options", kind].update(options=1, right=found == wanted, inverted=found == (not wanted))
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=32, metavar="PAGES")
    parser.add_argument("--forms", type=int, default=40, metavar="PAGES")
    parser.add_argument("--seed", type=int, default=1000, help="the first page's; those under 1,000 were studied")
    parser.add_argument("--peer-python")
    options = parser.parse_args()
    table_seeds, form_seeds = (range(options.seed, options.seed + count) for count in (options.tables, options.forms))
    with OcrClient() as reader, tempfile.TemporaryDirectory() as folder:
        tally = tables(table_seeds, reader, Path(folder), options.peer_python)
        tally |= forms(form_seeds, reader, Path(folder))
    for (name, kind), counts in sorted(tally.items()):
        print(json.dumps({"of": name, "kind": kind, **{key: round(value, 1) for key, value in counts.items()}}))


if __name__ == "__main__":
    main()
