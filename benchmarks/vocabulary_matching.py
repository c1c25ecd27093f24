"""Build time, memory and speed of the term matcher on a large vocabulary, beside spaCy's PhraseMatcher.

    python -m benchmarks.vocabulary_matching --data ../shared/data --terms 500000 --peers PYTHON

The vocabulary is the Disease Ontology's cancer names, filled up with synthetic phrases of two to five words from those
names and from case reports. The text is scanned pathology reports. PYTHON has `spacy` installed.
"""

import argparse
import gzip
import json
import random
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

MISREADINGS = (("m", "rn"), ("l", "1"), ("o", "0"), ("e", "c"), ("i", "l"), ("n", "h"), ("a", "a-\n"))


def chartsift():
    from chartsift.text.term_matcher import TermMatcher, VocabularyEntry

    def build(names):
        matcher = TermMatcher(VocabularyEntry(name, name) for name in names)
        return lambda text: [match.term.code for match in matcher.find(text)], lambda new: matcher.add(
            VocabularyEntry(new, new)
        )

    return build


def spacy():
    import spacy.matcher

    nlp = spacy.blank("en")

    def build(names):
        matcher = spacy.matcher.PhraseMatcher(nlp.vocab, attr="LOWER")

        def add(name):
            matcher.add(name, [nlp.make_doc(name)])

        for name in names:
            add(name)
        return lambda text: [nlp.vocab.strings[key] for key, _, _ in matcher(nlp.make_doc(text))], add

    return build


def texts(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line)["text"] for line in file]


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--terms", type=int, default=500_000)
    parser.add_argument("--peers")
    parser.add_argument("--matcher", choices=("chartsift", "spacy"), default="chartsift")
    options = parser.parse_args()
    chance = random.Random(0)
    real = re.findall(r"^name: (.+)", (options.data / "vocabularies/DO_cancer_slim.obo").read_text("utf-8"), re.M)
    prose = " ".join(texts(options.data / "extract/case-reports.jsonl.gz") + real).lower()
    words = sorted(set(re.findall("[a-z]{3,}", prose)))
    names = real + [" ".join(chance.choices(words, k=chance.randint(2, 5))) for _ in range(options.terms - len(real))]
    reports = texts(options.data / "extract/breast.jsonl.gz")[:200]

    build = {"chartsift": chartsift, "spacy": spacy}[options.matcher]()
    before = peak_megabytes()
    (find, add), building = timed(lambda: build(names))
    memory = peak_megabytes() - before
    _, matching = timed(lambda: [find(report) for report in reports])
    _, adding = timed(lambda: [add(f"new {word}") for word in words[:1000]])
    misread = {name: name.replace(*chance.choice([m for m in MISREADINGS if m[0] in name]), 1) for name in real}
    recovered = sum(name in find(text) for name, text in misread.items()) / len(real)
    print(
        f"{options.matcher}, {len(names):,} terms: built in {building:.1f} s and {memory:.0f} MB; "
        f"{sum(map(len, reports)) / matching / 1e6:.2f} million characters a second; {adding:.2f} ms to add a term; "
        f"finds {recovered:.1%} of names with one misreading",
        flush=True,
    )
    if options.peers:
        subprocess.run([options.peers, "-P", __file__, *sys.argv[1:], "--matcher", "spacy", "--peers", ""], check=True)


if __name__ == "__main__":
    main()
