"""How often the mail room proposes the right patient and date, and knows a repeat, on synthetic faxes.

    python -m benchmarks.patient_matching --data ../shared/data [--half tuning --show] [--drawn 40]

The prose is that of real reports. Everything else is made up by `testing/synthetic/faxes.py`. So are the OCR errors,
unless --drawn is given: then the pages are drawn at fax resolution and read by OCR. Tune on `--half tuning` only.
"""

import argparse
import gzip
import json
import tempfile
import time
import tracemalloc
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from chartsift.linkage.duplicate_pages import is_repeat, lookup_keys, match_pages
from chartsift.linkage.patients.aliases import LinkageModel
from chartsift.linkage.patients.index import CandidateIndex
from chartsift.linkage.patients.matching import find_patient, names_another_patient
from chartsift.linkage.service_date import find_service_date
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions
from testing.synthetic.faxes import HALVES, RECEIVED, Faxes, drawn, is_registered, make_people, save_fax

FONTS = ("LiberationSans-Regular.ttf", "LiberationSerif-Regular.ttf", "DejaVuSansCondensed.ttf")


class Tally:
    def __init__(self, show):
        self.show, self.outcomes, self.seconds = show, {}, {}

    def add(self, row, outcome, *details):
        self.outcomes.setdefault(row, Counter())[outcome] += 1
        if self.show and details and self.outcomes[row][outcome] <= self.show:
            print(f"--- {row}: {outcome}", *details, sep="\n")

    def timed(self, work, *arguments, **options):
        started = time.process_time()
        result = work(*arguments, **options)
        self.seconds.setdefault(work.__name__, []).append(time.process_time() - started)
        return result

    def print(self):
        for row, counts in self.outcomes.items():
            shares = (f"{outcome} {count} ({count / counts.total():.2%})" for outcome, count in sorted(counts.items()))
            print(f"{row}: {', '.join(shares)}")
        for name, seconds in self.seconds.items():
            print(f"{name}: {1000 * sum(seconds) / len(seconds):.1f} ms on average, {1000 * max(seconds):.0f} at most")


def real_prose(data):
    with gzip.open(data / "classify/organ-system.jsonl.gz") as lines:
        text = " ".join(json.loads(line)["text"] for line, _ in zip(lines, range(300), strict=False))
    return " ".join(text.translate(str.maketrans("{}|", "   ")).split())


def read_drawn(reader, faxes, pages):
    with tempfile.TemporaryDirectory() as folder:
        fine, path = faxes.chance.random() < 0.5, Path(folder) / "fax.tif"
        save_fax(path, [drawn(page, faxes.chance, FONTS, fine=fine) for page in faxes.stamped(pages)])
        return [page.text for page in reader.read(path, range(1, len(pages) + 1), ReadOptions(), images=False)]


def judge_patient(tally, faxes, model, paper, texts):
    patient, found = paper.patient, tally.timed(find_patient, texts, model)
    details = (patient.row, found, found.chosen and faxes.people[found.chosen.id].row, texts[0][:420])
    if not is_registered(patient):
        tally.add("unregistered patient", *(("wrong", *details) if found.chosen else ("none",)))
        return
    if found.chosen:
        tally.add("patient", *(("right",) if found.chosen.id == patient.id else ("wrong", *details)))
    else:
        is_offered = patient.id in [match.id for match in found.runners_up]
        tally.add("patient", "none, but a runner-up" if is_offered else "none", *details)
    flagged = any(names_another_patient(text, patient.id, model) for text in texts)
    tally.add("the right patient chosen", *(("flagged", *details) if flagged else ("not flagged",)))
    other = faxes.patient() if patient.relative is None else faxes.people[patient.relative]
    if is_registered(other) and other != patient:
        flagged = names_another_patient(texts[0], other.id, model)
        tally.add("another patient chosen", *(("flagged",) if flagged else ("not flagged", other.row, *details)))


def judge_date(tally, paper, texts):
    for row, day_first in (("date, order set", paper.day_first), ("date, order not set", None)):
        found = tally.timed(
            find_service_date, texts, received=RECEIVED, day_first=day_first, birth_date=paper.patient.birth
        )
        if found.date == paper.service or paper.service in found.choices:
            tally.add(row, "right" if found.date else "one of two choices")
        else:
            details = (paper.service, found, texts[0][:520]) if day_first is not None else ()
            tally.add(row, "wrong" if found.date else "none", *details)


def judge_repeats(tally, faxes, send, paper, texts):
    keys = set(tally.timed(lookup_keys, texts))
    twin = faxes.patient(latin=True) if paper.patient.relative is None else faxes.people[paper.patient.relative]
    again = partial(faxes.paper, recipe=paper.recipe, latin=send != faxes.sent)
    others = {"sent again": paper, "the next visit": again(paper.patient, visit=1), "another patient": again(twin)}
    for row, other in others.items():
        if row == "sent again" or other.pages != paper.pages:
            later = send([faxes.cover()] * (send == faxes.sent) + other.pages)
            is_candidate = not keys.isdisjoint(lookup_keys(later))
            first_page = len(later) - len(other.pages)
            flagged = is_candidate and first_page in tally.timed(match_pages, later, texts)
            outcome = "looked up, not flagged" if is_candidate else "not looked up"
            if flagged:
                outcome = "flagged as the same" if is_repeat(later, texts) else "flagged with differences"
            tally.add(row, outcome, *(() if flagged == (other is paper) else (texts, later[-len(texts) :])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--documents", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=400, help="how many of them to send again")
    parser.add_argument("--drawn", type=int, default=0, metavar="N", help="draw and read N documents instead")
    parser.add_argument("--seed", type=int, default=0, help="draws other documents and slips")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print N misses of each kind")
    parser.add_argument("--memory", action="store_true", help="also weigh the index")
    options = parser.parse_args()
    people, tally = make_people(round(options.patients / 0.9)), Tally(options.show)
    registered = list(filter(is_registered, people))
    lookup = tally.timed(CandidateIndex, [someone.row for someone in registered])
    tally.timed(lookup.update, [registered[0].row])
    if options.memory:
        tracemalloc.start()
        second = CandidateIndex(someone.row for someone in registered)
        print(f"{len(second)} patients: {tracemalloc.get_traced_memory()[0] / 2**20:.0f} MiB")
        tracemalloc.stop()
    faxes = Faxes(options.half, people, options.seed, prose=real_prose(options.data))
    holders, shared, model = defaultdict(list), 0, LinkageModel(lookup)
    with OcrClient() as reader:
        send = partial(read_drawn, reader, faxes) if options.drawn else faxes.sent
        for at in range(options.drawn or options.documents):
            paper = faxes.paper(latin=bool(options.drawn))
            texts = send(paper.pages)
            judge_patient(tally, faxes, model, paper, texts)
            judge_date(tally, paper, texts)
            keys = lookup_keys(texts)
            shared += len({other for key in keys for other in holders[key] if other[1] != paper.patient.id})
            for key in keys:
                holders[key].append((at, paper.patient.id))
            if at < options.repeats:
                judge_repeats(tally, faxes, send, paper, texts)
    tally.print()
    print(f"pairs of faxes for two patients that share a key: {shared} of {at * (at + 1) // 2}")


if __name__ == "__main__":
    main()
