"""How many lab results and medications are wholly right in synthetic outside records, read through OCR.

    python -m benchmarks.outside_records --records 42
    python -m benchmarks.outside_records --folder DIR --show

A folder holds files and `truth.jsonl`, which has a line for each: `file`, `results` and `medications`, as
`testing/synthetic/outside_records.py` writes them. A row is right only if every part is. One that is not in the truth
is silently wrong unless it carries a doubt. Both are shares of the truth's rows. Names and units are compared through
the product's vocabulary, and frequencies by their meaning. The faxes need the Liberation fonts.
"""

import argparse
import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from chartsift.ocr.pages import ReadOptions, ReadPage
from chartsift.ocr.parallel import read_files
from testing.record_scoring import Row, compared, extracted
from testing.synthetic.outside_records import Record


def report(truths: Sequence[Row], pages: dict[str, list[ReadPage]], *, show: bool) -> None:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for truth in truths:
        for kind, found in extracted(pages[truth["file"]]).items():
            for true, row, parts in compared(truth[kind], found):
                is_marked = bool(row and row["doubt"])
                outcome = {"rows": bool(true), "right": not parts, "right but marked": not parts and is_marked}
                outcome |= {"silently wrong": bool(parts and row and not is_marked), "missed": not row}
                for files in (Path(truth["file"]).suffix, "all"):
                    counts[kind, files].update(outcome)
                if show and parts:
                    print(truth["file"], parts, true and list(true.values()), "->", row and list(row.values()))
    for (kind, files), count in sorted(counts.items()):
        rows = count.pop("rows")
        print(
            json.dumps(
                {"kind": kind, "files": files, "rows": int(rows)} | {k: round(n / rows, 4) for k, n in count.items()}
            )
        )


def write_records(folder: Path, seeds: range) -> None:
    """A third each of PDFs, fine faxes and standard faxes."""
    with (folder / "truth.jsonl").open("w") as truth:
        for seed in seeds:
            record = Record(seed)
            path = folder / f"{seed}-{record.layout}.{'tif' if seed % 3 else 'pdf'}"
            record.save_fax(path, fine=seed % 3 == 1) if seed % 3 else record.save_pdf(path)
            print(
                json.dumps({"file": path.name, "results": record.results, "medications": record.medications}),
                file=truth,
            )


def read_folder(folder: Path) -> tuple[list[Row], dict[str, list[ReadPage]]]:
    truths = [json.loads(line) for line in (folder / "truth.jsonl").read_text("utf-8").splitlines()]
    pages = defaultdict(list)
    for file, page in read_files([str(folder / truth["file"]) for truth in truths], ReadOptions(), 1):
        if isinstance(page, ReadPage):
            pages[Path(file).name].append(page)
    return truths, pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=42)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="score these records instead")
    parser.add_argument("--show", action="store_true", help="list every row that is not right")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.folder:
            write_records(Path(scratch), range(options.seed, options.seed + options.records))
        truths, pages = read_folder(options.folder or Path(scratch))
    report(truths, pages, show=options.show)
    start = time.process_time()
    for some in pages.values():
        extracted(some)
    print(
        json.dumps(
            {
                "milliseconds a page, after OCR": round(
                    1000 * (time.process_time() - start) / sum(map(len, pages.values())), 1
                )
            }
        )
    )


if __name__ == "__main__":
    main()
