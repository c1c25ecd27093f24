"""Negation F1 and speed beside medspaCy and negspaCy, then the finding learner on pathology reports.

    python -m benchmarks.findings --data ../shared/data --peers PYTHON

PYTHON is the interpreter of another environment, with `medspacy` and `negspacy` installed. Times are processor
seconds after loading, and include tokenising.

The learner is asked whether any lymph node is involved, and judged by the cancer registry's counts.
"""

import argparse
import gzip
import json
import subprocess
import sys
import time
from pathlib import Path


def chartsift():
    from chartsift.text.assertion.rules import detect_assertions

    return lambda text, span: detect_assertions(text, [span])[0].label == "negative"


def with_mention(nlp, text, span):
    document = nlp.make_doc(text)
    document.ents = [document.char_span(*span, label="FINDING", alignment_mode="expand")]
    return nlp(document).ents[0]


def medspacy():
    import medspacy
    from loguru import logger

    logger.remove()
    nlp = medspacy.load(medspacy_enable=["medspacy_pyrush", "medspacy_context"])
    return lambda text, span: with_mention(nlp, text, span)._.is_negated


def negspacy():
    import negspacy.negation  # noqa: F401 (registers the pipe)
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("negex")
    return lambda text, span: with_mention(nlp, text, span)._.negex


JUDGES = {detect_assertions.__name__: detect_assertions for detect_assertions in (chartsift, medspacy, negspacy)}


def load(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def measure(name, rows):
    is_negated = JUDGES[name]()
    is_negated("No fever.", (3, 8))
    start = time.process_time()
    found = [is_negated(row["text"], row["span"]) for row in rows]
    seconds = time.process_time() - start
    wanted = [row["label"] == "negative" for row in rows]
    right = sum(one and other for one, other in zip(found, wanted, strict=True))
    print(f"{name}: F1 {2 * right / (sum(found) + sum(wanted)):.3f}, {len(rows) / seconds:,.0f} mentions a second")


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
    parser.add_argument("--only", choices=JUDGES)
    options = parser.parse_args()
    measure(options.only or "chartsift", load(options.data / "findings/case-reports.jsonl.gz"))
    if options.only:
        return
    sys.stdout.flush()
    for peer in ("medspacy", "negspacy") if options.peers else ():
        subprocess.run([options.peers, "-P", __file__, "--data", options.data, "--only", peer], check=True)
    refit([row["text"] for row in load(options.data / "extract/breast.jsonl.gz")[:300]])
    for name in ("breast", "colon"):
        replay(name, load(options.data / f"extract/{name}.jsonl.gz"))


if __name__ == "__main__":
    main()
