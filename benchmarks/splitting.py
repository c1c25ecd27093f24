"""How well faxes are cut into documents, before and after learning, and how long that takes.

    python -m benchmarks.splitting --data ../shared/data --cache FOLDER [--half tuning --show] [--again 40]

The figure is the F1 of the cuts, where a fax's first page is no cut. The cache keeps what OCR read, for the next run.
With --again, real scans are also faxed anew and read again, to see whether they are known as repeats.
"""

import argparse
import base64
import io
import json
import random
import time
from dataclasses import astuple
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path

from PIL import Image

from benchmarks.patient_matching import real_prose
from chartsift.linkage.duplicate_pages import is_repeat, match_pages, signature
from chartsift.linkage.splitting.boundary_features import fax_features
from chartsift.linkage.splitting.page_classifier import COVER, STARTS, PageClassifier
from chartsift.linkage.splitting.page_features import FaxPageInput
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions
from testing.synthetic.faxes import HALVES, Faxes, faxed, make_people, save_fax

LARGEST = 2565  # pages


def sheets_of(path, cache):
    if not (kept := cache / f"{path.name}.json").exists():
        with OcrClient() as reader:
            pages = reader.read(path, range(1, reader.count_pages(path) + 1), ReadOptions())
            rows = [(one.text, [*map(astuple, one.words)], base64.b64encode(one.image).decode()) for one in pages]
        kept.write_text(json.dumps(rows))
    return [
        FaxPageInput(text, words, partial(base64.b64decode, image))
        for text, words, image in json.loads(kept.read_text())
    ]


def labelled(sheets, pages):
    """An example for each page, which says yes for these page numbers."""
    return [(features, at in pages) for at, features in enumerate(fax_features(sheets), 1)]


def joined(documents):
    firsts = {1 + sum(map(len, documents[:at])) for at in range(len(documents))}
    return [sheet for document in documents for sheet in document], firsts


def score(name, task, trials, show=False):
    """A trial is the faxes to learn from, and those to judge on."""
    right = extra = missed = 0
    for taught, asked in trials:
        learner = PageClassifier(task)
        learner.fit([example for fax in taught for example in fax])
        for features, wanted in (example for fax in asked for example in fax[task == STARTS :]):
            found = learner.probability(features) > 0.5
            right, extra, missed = right + (found and wanted), extra + (found > wanted), missed + (found < wanted)
            if show and found != wanted:
                print(wanted, list(features))
    print(f"{name}: F1 {2 * right / (2 * right + extra + missed):.3f} ({right} right, {extra} extra, {missed} missed)")


def synthetic(faxes):
    """One fax, labelled for its cuts and for its cover. Half hold one patient's records, and some have blank backs."""
    chance = faxes.chance
    patient, has_backs = faxes.patient() if chance.random() < 0.5 else None, chance.random() < 0.1
    has_cover = chance.random() < 0.7
    documents = [[faxes.cover()]] * has_cover + [faxes.paper(patient).pages for _ in range(chance.randrange(1, 8))]
    pages, firsts = joined([[side for page in one for side in [page, ""][: 1 + has_backs]] for one in documents])
    cuts = labelled([FaxPageInput(text) for text in faxes.sent(pages)], firsts)
    return cuts, [(features, has_cover and not at) for at, (features, _) in enumerate(cuts)]


def sent_again(sheets, cache):
    chance = random.Random(0)
    pages = [faxed(Image.open(io.BytesIO(sheet.image())).convert("L"), chance, fine=True) for sheet in sheets]
    save_fax(path := cache / f"again-{len(sheets)}.tif", pages)
    pairs = [(one.text, other.text) for one, other in zip(sheets, sheets_of(path, cache), strict=True)]
    found = [not set(signature([one])).isdisjoint(signature([other])) for one, other in pairs]
    flagged = sum(
        is_found and 0 in match_pages([other], [one]) for is_found, (one, other) in zip(found, pairs, strict=True)
    )
    print(f"real scans faxed anew: {sum(found)} of {len(pairs)} looked up, {flagged} shown beside their copy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--show", action="store_true", help="print the misses on clinical faxes")
    parser.add_argument("--again", type=int, default=0, metavar="N")
    parser.add_argument("--timing", action="store_true")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    truth = [json.loads(line) for line in (options.data / "bundles/truth.jsonl").read_text().splitlines()]
    scans = [sheets_of(options.data / "bundles" / row["file"], options.cache) for row in truth]
    bundles = [labelled(sheets, row["first_pages"]) for sheets, row in zip(scans, truth, strict=True)]
    score("business papers, untaught", STARTS, [([], bundles)])
    folds = [(bundles[:at] + bundles[at + 1 :], [bundle]) for at, bundle in enumerate(bundles)]
    score("business papers, taught the other bundles", STARTS, folds)

    reports = [sheets_of(path, options.cache) for path in sorted(options.data.glob("pathology-pdf/*.pdf"))]
    orders = [labelled(*joined(random.Random(seed).sample(reports, len(reports)))) for seed in range(5)]
    score("pathology reports in five orders, untaught", STARTS, [([], orders)], options.show)

    faxes = Faxes(options.half, make_people(2000), prose=real_prose(options.data))
    made = [synthetic(faxes) for _ in range(80)]
    for task, kind in zip((STARTS, COVER), zip(*made, strict=True), strict=True):
        for count in (0, 5, 20):
            trials = [(kind[:count], kind[20:])]
            score(f"synthetic, {task}, taught {count} faxes", task, trials, options.show and not count)

    every = [sheet for sheets in scans for sheet in sheets]
    worded = [sheet for sheet in every if signature([sheet.text])]
    if options.again:
        sent_again(random.Random(0).sample(worded, options.again), options.cache)
        wrong = sum(is_repeat([one.text], [other.text]) for one, other in pairwise(worded))
        print(f"real scans taken for the one before: {wrong} of {len(worded) - 1}")
    for count in (LARGEST // 10, LARGEST) if options.timing else ():
        started = time.process_time()
        examples = labelled(list(islice(cycle(every), count)), range(1, count, 3))
        between = time.process_time()
        PageClassifier(STARTS).fit(examples)
        print(f"{count} pages: features {between - started:.1f} s, fit {time.process_time() - between:.2f} s")


if __name__ == "__main__":
    main()
