"""The identifiers that redaction misses, the other words that it removes, and its speed, beside Presidio.

    python -m benchmarks.redaction --data DATA [--presidio ENVIRONMENT/bin/python] [--half tuning --show]

The sets are two public ones, as written and in lower case, and real reports with planted synthetic identifiers, a
quarter in capitals and with about 1% of all characters misread. A planted identifier is missed if any of its letters
or digits is left. The reports' own dates and names count as other words. Nothing is on file about the patient, except
in the last row. Times are processor seconds on one thread, after loading.

Work on the redactor with `--half tuning`, which leaves out the public sets.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.synthetic_identifiers import HALVES, Planter
from chartsift.deid.known_identifiers import Known
from chartsift.deid.redactor import OFF, Redactor
from chartsift.deid.replacements import replace as replace_spans
from chartsift.deid.token_classifier import load_token_classifier

REPORTS = ["classify/organ-system", "classify/chest-xray", "extract/case-reports"]
REPORTS += ["extract/breast", "extract/colon", "extract/kidney"]
WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Document:
    text: str
    identifiers: list[tuple[str, range, set[int]]]
    """The kind, the extent, and the offsets that must be removed."""
    known: Known = field(default_factory=Known)


def read(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def public_documents(data, name, change_case):
    for row in read(data / f"redact/{name}.jsonl.gz"):
        if len(text := change_case(row["text"])) == len(row["text"]):
            marks = [(mark, {at for word in mark["words"] for at in range(*word)}) for mark in row["identifiers"]]
            yield Document(text, [(mark["kind"], range(*mark["span"]), offsets) for mark, offsets in marks])


def planted_documents(options, is_english_only):
    planter = Planter(options.half, options.noise, options.seed)
    if is_english_only:
        planter.wordings = [(group, wording) for group, wording in planter.wordings if group != "Korean"]
    each = options.reports // len(REPORTS)
    for name in REPORTS:
        rows = read(options.data / f"{name}.jsonl.gz")[HALVES.index(options.half) :: 2]
        for row in rows[:: max(1, len(rows) // each)][:each]:
            planted = planter.plant(row["text"])
            extents = [(kind, range(start, end)) for start, end, kind, _ in planted.identifiers]
            marks = [(kind, extent, {at for at in extent if planted.text[at].isalnum()}) for kind, extent in extents]
            yield Document(planted.text, marks, planted.known)


def run_chartsift(sets, model, instead=None):
    redactor = Redactor(OFF if instead else model)
    classifier = instead and load_token_classifier(instead)

    def find(text, known):
        tagged = classifier and [*redactor.tag([text])[0], *classifier.tag(text)]
        return [one[:2] for one in replace_spans(text, redactor.find(text, known, tagged=tagged).spans).replacements]

    find("Call 404-555-0199 or a@example.org to warm up.", Known())
    for documents in sets:
        started = time.process_time()
        spans = [find(each.text, each.known) for each in documents]
        yield spans, time.process_time() - started


def run_presidio(sets, python):
    texts = json.dumps([[document.text for document in documents] for documents in sets])
    command = [python, "-I", Path(__file__).with_name("presidio_peer.py")]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, input=texts.encode(), env=environment))


def score(documents, spans, seconds, show):
    """The cells of one row of the table."""
    missed, lost, identifiers, words, leaking = Counter(), Counter(), 0, 0, 0
    for document, found in zip(documents, spans, strict=True):
        text, removed = document.text, {at for span in found for at in range(*span)}
        left = [(kind, extent) for kind, extent, offsets in document.identifiers if not offsets <= removed]
        missed.update(kind for kind, _ in left)
        identifiers += sum(bool(offsets) for *_, offsets in document.identifiers)
        leaking += bool(left)
        marked = {at for _, extent, _ in document.identifiers for at in extent}
        others = [word for word in WORD.finditer(text) if marked.isdisjoint(range(*word.span()))]
        lost.update(word[0] for word in others if not removed.isdisjoint(range(*word.span())))
        words += len(others)
        for kind, extent in left if show else ():
            around = range(max(0, extent.start - 25), min(len(text), extent.stop + 12))
            shown = "".join("█" if at in removed else text[at] for at in around)
            print(f"{kind}: {text[extent.start : extent.stop]!r} in {shown!r}")
    if show:
        print("Lost most:", lost.most_common(100))
    return [
        f"{missed.total():,} of {identifiers:,} ({missed.total() / identifiers:.1%})",
        f"{leaking / len(documents):.1%}",
        f"{lost.total() / words:.1%}",
        f"{sum(len(document.text) for document in documents) / seconds:,.0f}",
        f"{len(documents) / seconds:,.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--presidio", metavar="PYTHON", help="the interpreter of an environment that has Presidio")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--sets", default="", metavar="PATTERN", help="only the sets whose names match")
    parser.add_argument("--reports", type=int, default=300)
    parser.add_argument("--noise", type=float, default=0.02, help="each character's chance of being open to misreading")
    parser.add_argument("--model", help="a value of CHARTSIFT_REDACTION_MODEL")
    parser.add_argument("--instead", metavar="NAME", help="a token-classification model to run in place of the tagger")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--show", action="store_true", help="print what ChartSift misses and what it loses")
    options = parser.parse_args()

    shared = {
        f"{name}, {case}": list(public_documents(options.data, name, change))
        for name in (("questions", "contacts") if options.half == "held-out" else ())
        for case, change in (("as written", str), ("lower case", str.lower))
    }
    shared["reports, English"] = [replace(one, known=Known()) for one in planted_documents(options, True)]
    sets = shared | {"reports, with Korean and the patient's details": list(planted_documents(options, False))}
    sets = {name: documents for name, documents in sets.items() if re.search(options.sets, name)}
    shared = {name: documents for name, documents in shared.items() if name in sets}
    results = {"ChartSift": dict(zip(sets, run_chartsift(sets.values(), options.model, options.instead), strict=True))}
    if options.presidio:
        results["Presidio"] = dict(zip(shared, run_presidio(shared.values(), options.presidio), strict=True))
    rows = [
        [name, tool, *score(documents, *by_set[name], options.show and tool == "ChartSift")]
        for name, documents in sets.items()
        for tool, by_set in results.items()
        if name in by_set
    ]
    header = ["set", "tool", "missed", "texts with a miss", "other words lost", "characters a second", "texts a second"]
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
