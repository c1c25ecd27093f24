"""The time and peak memory of each command that needs no database, as a whole process.

    python -m benchmarks.every_command --data DIR --documents N [--only COMMAND...]

The texts are those of `harness.documents`, 1.5 kB each. A learner has 200 answers, and labels all N texts; `simulate`
draws 25 and 100 answers from a pool of N; `compare` has N labelled rows. `read` and `split` get a folder of the texts:
the cost of reading pixels is the same for every page, and `benchmarks.ocr` has it.
The settings are the environment's, so `CHARTSIFT_ENCODER=off` leaves the pretrained network out.
"""

import argparse
import gzip
import itertools
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks import harness
from testing.server import CHARTSIFT

ANSWERS = 200


def write_lines(path: Path, rows: Iterable[dict]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def commands(data: Path, count: int, folder: Path) -> dict[str, object]:
    """For each command, a function that writes its files and gives its arguments."""
    made = harness.documents(data, count + ANSWERS)
    rows = [{"id": row["report_id"], "text": row["text"], "label": row["source"]} for row in made]
    taught, table = (
        write_lines(folder / "taught.jsonl", rows[:ANSWERS]),
        write_lines(folder / "all.jsonl", rows[ANSWERS:]),
    )
    rows, draw = rows[ANSWERS:], random.Random(0)

    def forms() -> list:
        with gzip.open(data / "extract/receipts.jsonl.gz", "rt") as lines:
            filled = write_lines(folder / "filled.jsonl", map(json.loads, itertools.islice(lines, ANSWERS)))
        return ["--fields", data / "extract/receipts.fields.json", "--train", filled, table]

    def mentions() -> list:
        spans = (row | {"span": draw.choice(list(re.finditer(r"\S+", row["text"]))).span()} for row in rows)
        return [write_lines(folder / "mentions.jsonl", spans)]

    def ratings() -> list:
        """Three of twenty raters answer each item, and a fifth of their answers are random."""
        given = (
            {"item": row["id"], "rater": rater, "answer": (row if draw.random() < 0.8 else draw.choice(rows))["label"]}
            for row in rows
            for rater in draw.sample(range(20), 3)
        )
        return [write_lines(folder / "ratings.jsonl", given)]

    def files() -> list:
        (texts := folder / "texts").mkdir(exist_ok=True)
        for row in rows:
            (texts / f"{row['id']}.txt").write_text(row["text"])
        return [texts]

    return {
        "agreement": ratings,
        "findings": mentions,
        "classify": lambda: ["--train", taught, table],
        "simulate": lambda: ["--train", table, taught],
        "compare": lambda: ["--train", table, "--model", "default", "--model", "naive-bayes"],
        "extract": forms,
        "read": files,
        "split": files,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, required=True)
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in commands(options.data, options.documents, Path(folder)).items():
            if name in (options.only or [name]):
                command, began = [*CHARTSIFT, name, *arguments()], time.perf_counter()
                process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
                with harness.peak_memory(process.pid) as peaks:
                    _, status, used = os.wait4(process.pid, 0)
                harness.report(
                    command=name,
                    documents=options.documents,
                    seconds=time.perf_counter() - began,
                    processor_seconds=used.ru_utime + used.ru_stime,
                    mib=max(peaks.values(), default=0),
                    status=os.waitstatus_to_exitcode(status),
                )


if __name__ == "__main__":
    main()
