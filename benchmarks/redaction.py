"""How many planted identifiers redaction removes from real reports, how many other words it loses, and its speed.

    python -m benchmarks.redaction --data ../shared/data [--half tuning --show]

An identifier counts as removed only if none of its letters and digits is left. The reports' own dates and names count
as other words. Work on the redactor with `--half tuning` only. Times are processor seconds, after loading.

Each report gets about 16 identifiers. A quarter are in capitals, and about 1% of all characters are misread.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from pathlib import Path

from benchmarks.synthetic_identifiers import HALVES, KINDS, WORDINGS, Planter
from chartsift.deid.redactor import DEFAULT_MODEL, OFF, Redactor

SETS = ["classify/organ-system", "classify/chest-xray", "extract/case-reports"]
SETS += ["extract/breast", "extract/colon", "extract/kidney"]
WORD = re.compile(r"[^\W_]+")


def reports(data, half, count):
    for name in SETS:
        with gzip.open(data / f"{name}.jsonl.gz") as lines:
            rows = list(lines)[HALVES.index(half) :: 2]
        each = count // len(SETS)
        yield from (json.loads(row)["text"] for row in rows[:: max(1, len(rows) // each)][:each])


def measure(redactor, documents, show=False):
    """The hits and the totals, by row of the table, and the seconds."""
    hits, totals, lost, seconds = Counter(), Counter(), Counter(), 0.0

    def count(row, hit):
        hits[row] += hit
        totals[row] += 1

    for document in documents:
        text, started = document.text, time.process_time()
        redacted = redactor.redact(text, document.known)
        seconds += time.process_time() - started
        gone = {at for found in redacted.replacements for at in range(found.start, found.end)}
        planted, any_left = set(), False
        for start, end, kind, group in document.identifiers:
            planted.update(range(start, end))
            removed = [at in gone for at in range(start, end) if text[at].isalnum()]
            for row in ("identifiers removed", kind, f"{group} wordings"):
                count(row, all(removed))
            count("identifiers at least partly removed", any(removed))
            any_left |= not all(removed)
            if show and not all(removed):
                shown = redacted.text[slice(*redacted.move(max(0, start - 22), end + 10))]
                print(f"{kind}: {text[start:end]!r} in {shown!r}")
        count("documents with an identifier left", any_left)
        for word in WORD.finditer(text):
            if planted.isdisjoint(range(*word.span())):
                count("other words lost", is_lost := not gone.isdisjoint(range(*word.span())))
                lost[word[0]] += is_lost
    if show:
        print("Lost most:", (+lost).most_common(150))
    return hits, totals, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--reports", type=int, default=300)
    parser.add_argument("--noise", type=float, default=0.02, help="each character's chance of being open to misreading")
    parser.add_argument("--models", nargs="+", default=[DEFAULT_MODEL, OFF])
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--show", action="store_true", help="print what is missed and what is lost")
    options = parser.parse_args()

    planter = Planter(options.half, options.noise, options.seed)
    documents = [planter.plant(report) for report in reports(options.data, options.half, options.reports)]
    results = [measure(Redactor(model), documents, options.show) for model in options.models]
    rows = ["identifiers removed", "identifiers at least partly removed", "other words lost"]
    rows += ["documents with an identifier left", *KINDS, *(f"{group} wordings" for group in WORDINGS)]
    print("| | of |", " | ".join(options.models), "|\n|---|---|" + "---|" * len(results))
    for row in rows:
        shares = " | ".join(f"{hits[row] / max(1, totals[row]):.1%}" for hits, totals, _ in results)
        print(f"| {row} | {results[0][1][row]:,} | {shares} |")
    characters = sum(len(document.text) for document in documents)
    for unit, amount in (("documents", len(documents)), ("characters", characters)):
        speeds = " | ".join(f"{amount / seconds:,.1f}" for *_, seconds in results)
        print(f"| {unit} a second | {amount:,} | {speeds} |")


if __name__ == "__main__":
    main()
