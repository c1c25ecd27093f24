"""How filing teaches the mail room to find patients: right and wrong proposals after so many synthetic documents.

    python -m benchmarks.patient_learning --data ../shared/data [--half tuning --show 3] [--usual]

The same later documents are scored each time, and teach nothing. Work with `--half tuning` only, and score a
`--seed` whose misses have not been studied.
"""

import argparse
import random
from pathlib import Path

from benchmarks.patient_matching import Tally, real_prose
from benchmarks.senders import Senders, Sent
from chartsift.linkage.patients.aliases import LinkageModel
from chartsift.linkage.patients.index import CandidateIndex
from chartsift.linkage.patients.matching import find_patient
from chartsift.linkage.training_examples import MAX_EXAMPLES, FilingExample
from testing.synthetic.faxes import HALVES, RECEIVED, Faxes, is_registered, make_people


def filed(documents, people, mistaken):
    """A mistake is the likeliest one: the twin or namesake, or else the payer, or else anyone."""
    chance = random.Random(0)
    for at, one in enumerate(documents):
        patient = one.patient
        # Evenly spread, and the first among the first ten.
        if mistaken and at % round(1 / mistaken) == 4:
            likely = [people[patient.relative]] if patient.relative is not None else []
            others = (*likely, one.payer, *chance.sample(people, 20))
            patient = next(other for other in others if other != one.patient and is_registered(other))
        yield FilingExample(one.pages[0], RECEIVED, patient=patient.id if is_registered(patient) else None, fax=at)


def judge(tally, row, lookup, examples, documents, people):
    model = LinkageModel(lookup, examples[-MAX_EXAMPLES:], lambda ids: [one for one in examples if one.patient in ids])
    for one in documents:
        patient, found = one.patient, tally.timed(find_patient, one.pages, model)
        details = (
            patient.row,
            found.reason,
            model.labels.on(one.pages),
            found.chosen and people[found.chosen.id].row,
            one.pages[0][:400],
        )
        is_wrong = bool(found.chosen and found.chosen.id != patient.id)
        tally.add(f"{row}, all", *(("wrong", *details) if is_wrong else ("not wrong",)))
        if is_registered(patient):
            is_first = [match.id for match in found.runners_up[:1]] == [patient.id]
            outcome = "wrong" if is_wrong else "right" if found.chosen else "offered first" if is_first else "none"
            tally.add(f"{row}, registered", outcome)
            is_miss = one.is_telling and not found.chosen
            tally.add(f"{row}, {'two details' if one.is_telling else 'fewer'}", outcome, *(details if is_miss else ()))
            if patient.relative is not None:
                tally.add(f"{row}, twins and namesakes", outcome)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--senders", type=int, default=20)
    parser.add_argument("--documents", type=int, default=1000)
    parser.add_argument("--filed", type=int, nargs="+", default=[0, 10, 50, 200])
    parser.add_argument("--mistaken", type=float, nargs="+", default=[0, 0.02], help="shares of the filings")
    parser.add_argument("--usual", action="store_true", help="the forms of `patient_matching`, with known labels")
    parser.add_argument("--seed", type=int, default=0, help="draws other forms, patients and slips")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print N misses of each kind")
    options = parser.parse_args()
    people, tally = make_people(round(options.patients / 0.9)), Tally(options.show)
    lookup = CandidateIndex(someone.row for someone in people if is_registered(someone))
    faxes = Faxes(options.half, people, options.seed, prose=real_prose(options.data))

    def usual():
        paper = faxes.paper()
        return Sent(faxes.sent(paper.pages), paper.patient, paper.patient, True)

    make = usual if options.usual else Senders(options.half, faxes, options.senders, options.seed).document
    later = [make() for _ in range(options.documents)]
    earlier = [make() for _ in range(max(options.filed))]
    for mistaken in options.mistaken:
        examples = list(filed(earlier, people, mistaken))
        for count in (count for count in options.filed if count or not mistaken):
            judge(tally, f"{count} filed, {mistaken:.0%} mistaken", lookup, examples[:count], later, people)
    tally.print()


if __name__ == "__main__":
    main()
