"""Negation F1 and speed beside medspaCy and negspaCy, then the finding learner on X-ray and pathology reports.

    python -m benchmarks.findings --data FOLDER --peers PYTHON

PYTHON is the interpreter of another environment, with `medspacy` and `negspacy` installed. Times are processor
seconds after loading, and include tokenising.

The triggers were tuned on the first 70% of the rows, so F1 is scored on the case reports that come after those.

Ten findings are asked of each X-ray report, and judged by Open-i's coders, who marked few hedged findings as present.
So only `positive` counts as found. The rules were tuned on the first half of the reports, and the second is scored.

The learner is also asked whether any lymph node is involved, and judged by the cancer registry's counts.
"""

import argparse
import gzip
import json
import subprocess
import sys
import time
from pathlib import Path

TUNED_SHARE = 0.7
# The terms that a manager might type for each of the coders' labels.
X_RAY_TERMS = {
    "Cardiomegaly": ("cardiomegaly", "enlarged heart"),
    "Effusion": ("pleural effusion",),
    "Infiltration": ("infiltrate",),
    **dict.fromkeys(("Atelectasis", "Nodule", "Emphysema", "Edema", "Pneumonia", "Consolidation", "Pneumothorax"), ()),
}


def chartsift():
    from chartsift.text.assertion.rules import AssertionDetector

    return lambda text, span: AssertionDetector(text).assertion_at(span).label


def with_mention(nlp, text, span):
    document = nlp.make_doc(text)
    document.ents = [document.char_span(*span, label="FINDING", alignment_mode="expand")]
    return nlp(document).ents[0]


def medspacy():
    import medspacy
    from loguru import logger

    logger.remove()
    nlp = medspacy.load(medspacy_enable=["medspacy_pyrush", "medspacy_context"])
    return lambda text, span: "negative" if with_mention(nlp, text, span)._.is_negated else "positive"


def negspacy():
    import negspacy.negation  # noqa: F401 (registers the pipe)
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("negex")
    return lambda text, span: "negative" if with_mention(nlp, text, span)._.negex else "positive"


DETECTORS = {detector.__name__: detector for detector in (chartsift, medspacy, negspacy)}


def load(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def f1(pairs, label):
    right = sum(found == wanted == label for found, wanted in pairs)
    return 2 * right / sum((found == label) + (wanted == label) for found, wanted in pairs)


def measure(name, rows):
    detect = DETECTORS[name]()
    detect("No fever.", (3, 8))
    start = time.process_time()
    pairs = [(detect(row["text"], row["span"]), row["label"]) for row in rows]
    print(f"{name}: {len(rows) / (time.process_time() - start):,.0f} mentions a second")
    tuned = {row["group"] for row in rows[: int(TUNED_SHARE * len(rows))]}
    held_out = [pair for pair, row in zip(pairs, rows, strict=True) if row["group"] not in tuned]
    for label in ("negative", "uncertain") if name == "chartsift" else ("negative",):
        count = sum(wanted == label for _, wanted in held_out)
        print(f"  {label}: F1 {f1(held_out, label):.3f} on {len(held_out)} held-out mentions, {count} of them {label}")
    print(f"  negative, with the rows used for tuning: F1 {f1(pairs, 'negative'):.3f} on {len(pairs)} mentions")


def x_ray_reports(rows):
    from chartsift.ml.findings.learner import FindingLearner
    from chartsift.ml.protocol import Example, Item, Task

    reports = [(Item(row["id"], row["text"]), row["present"]) for row in rows]
    held_out = reports[len(reports) // 2 :]
    for count, quote in ((0, '"'), (0, ""), (100, "")):
        learners = {}
        for name, terms in X_RAY_TERMS.items():
            terms = tuple(f"{quote}{term}{quote}" for term in terms or [name])
            learners[name] = FindingLearner(Task(name, "finding", terms=terms))
            learners[name].fit(
                [Example(item, ("positive" if name in p else "negative",)) for item, p in reports[:count]]
            )
        start = time.process_time()
        pairs = [
            (learner.predict([item])[0].values[0], "positive" if name in present else "")
            for item, present in held_out
            for name, learner in learners.items()
        ]
        speed = len(held_out) / (time.process_time() - start)
        present = [found for found, wanted in pairs if wanted]
        missed = sum(found not in ("positive", "uncertain") for found in present) / len(present)
        hedged = sum(found == "uncertain" for found, _ in pairs) / len(present)
        print(
            f"terms {'as typed' if quote else 'expanded'}, {count} answers: F1 {f1(pairs, 'positive'):.3f}, "
            f"{missed:.1%} of {len(present)} present not flagged, {hedged:.2f} uncertain to each present, "
            f"in {len(held_out)} reports at {speed:,.0f} a second"
        )


def refit(texts):
    """The answers follow a rule that the learner does not start with, so that it has something to fit."""
    from chartsift.ml.findings.learner import FindingLearner
    from chartsift.ml.protocol import Example, Item, Task

    examples = [
        Example(Item(str(number), text), ("positive" if "invasive" in text.lower() else "negative",))
        for number, text in enumerate(texts)
    ]
    learner = FindingLearner(Task("carcinoma", "finding"))
    for name, known in (("first fit", examples[:-1]), ("refit", examples)):
        start = time.process_time()
        learner.fit(known)
        print(f"{name} on {len(known)} pathology reports: {time.process_time() - start:.2f} s")


def replay(name, rows):
    """Learn whether any lymph node is involved from a registry's counts, and test on the reports after the 60th."""
    from chartsift.ml.findings.learner import FindingLearner
    from chartsift.ml.protocol import Example, Item, Task, TaskOption

    examples = [
        Example(Item(row["id"], row["text"]), ("positive" if float(counts[0]) else "negative",))
        for row in rows
        if (counts := row["fields"].get("nodes_positive"))
    ]
    options, held = (TaskOption("positive", "Yes"), TaskOption("negative", "No")), examples[60:]
    for terms in (("metasta-",), ()):
        learner = FindingLearner(Task("Nodal spread", "finding", options=options, terms=terms))
        for count in (0, 25, 60):
            learner.fit(examples[:count])
            found = learner.predict([example.item for example in held])
            right = sum(one.chosen[0].value == other.values[0] for one, other in zip(found, held, strict=True))
            print(
                f"{name}, terms {terms}, {count} answers: accuracy {right / len(held):.2f} on {len(held)} reports, "
                f"mean confidence {sum(one.confidence for one in found) / len(held):.2f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers")
    parser.add_argument("--only", choices=DETECTORS)
    options = parser.parse_args()
    measure(options.only or "chartsift", load(options.data / "findings/case-reports.jsonl.gz"))
    if options.only:
        return
    sys.stdout.flush()
    for peer in ("medspacy", "negspacy") if options.peers else ():
        subprocess.run([options.peers, "-P", __file__, "--data", options.data, "--only", peer], check=True)
    x_ray_reports(load(options.data / "reports/chest-xray.jsonl.gz"))
    refit([row["text"] for row in load(options.data / "extract/breast.jsonl.gz")[:300]])
    for name in ("breast", "colon"):
        replay(name, load(options.data / f"extract/{name}.jsonl.gz"))


if __name__ == "__main__":
    main()
