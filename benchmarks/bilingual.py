"""What subwords, and mapping Korean onto English, each add to the Bi-LSTM, on SYNTHETIC chest reports.

    python -m benchmarks.bilingual [--results FOLDER] [--jobs 8] [--seeds 5]

Each seed holds other sentence patterns out of the labelled and the unlabelled reports, and tests on those alone.

There are 1,000 labelled reports, 10,000 unlabelled and 1,000 to test. A word counts as translated if the nearest of
about 104 English words is its meaning. Terms are easy, because Korean sentences write 60% of them in English, and the
misspellings, endings and missing spaces favour subwords.
"""

import argparse
import random
import sys
from functools import partial

import torch

from benchmarks import trials
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.neural.word_vectors.alignment import csls
from chartsift.ml.neural.word_vectors.options import WordOptions
from chartsift.ml.neural.word_vectors.sources import make_vectors
from chartsift.ml.neural.word_vectors.words import WORD, fold, is_korean
from chartsift.ml.protocol import Example, Item, Task, TaskOption
from testing.synthetic.bilingual_reports import (
    LABELS,
    PATTERNS,
    TERMS,
    WORDINGS,
    split_patterns,
    translations,
    write_reports,
)

TASK = Task("pneumonia", options=tuple(TaskOption(label, label) for label in LABELS))
UNLABELLED, TESTED = 10_000, 1000
# The share of Korean sentences in the labelled reports, and in the tested ones.
CASES = {"mixed labels, mixed test": (0.5, 0.5), "English labels, Korean test": (0.0, 1.0)}
BILSTM = "bilstm-attention words={} korean={}".format
VECTORS = [BILSTM(words, korean) for words in ("word2vec", "subwords") for korean in ("together", "map")]
MODELS = [*VECTORS, "bilstm-attention words=learned", "svm+characters"]
GAINS = {
    "subwords, without the mapping": (BILSTM("subwords", "together"), BILSTM("word2vec", "together")),
    "subwords, with the mapping": (BILSTM("subwords", "map"), BILSTM("word2vec", "map")),
    "the mapping, on word2vec": (BILSTM("word2vec", "map"), BILSTM("word2vec", "together")),
    "the mapping, on subwords": (BILSTM("subwords", "map"), BILSTM("subwords", "together")),
}
FIGURES = ("accuracy", "macro_f1")
TRANSLATING = "translating"


def examples(part: str, count: int, korean_share: float, seed: int) -> list[Example]:
    patterns = split_patterns(seed)[part == "test"]
    reports = write_reports(patterns, count, korean_share, random.Random(f"{part} {seed}"))
    return [Example(Item(f"{part} {at}", report.text), (report.label,)) for at, report in enumerate(reports)]


def classify(model: str, case: str, seed: int, options: argparse.Namespace) -> dict:
    train = examples("train", options.labels, CASES[case][0], seed)
    test = examples("test", TESTED, CASES[case][1], seed)
    pool = [example.item for example in examples("pool", UNLABELLED, 0.5, seed)]
    return trials.measure(model, TASK, train, test, pool, seed=seed, device=options.device)


def translate(model: str, seed: int) -> dict:
    """Of the Korean words that the generator's dictionary has, the share whose nearest English word is right."""
    texts = [[*map(fold, WORD.findall(example.item.text))] for example in examples("pool", UNLABELLED, 0.5, seed)]
    switches = dict(switch.split("=") for switch in model.split()[1:])
    vectors = make_vectors(texts, WordOptions.read(TrainingSettings(switches=switches)), seed)
    spelled = {*TERMS, *WORD.findall(" ".join((PATTERNS | WORDINGS).values()).lower())}
    english = [word for word in vectors.words if word in spelled and word.isalpha() and not is_korean(word)]
    korean = [word for word in vectors.words if is_korean(word)]
    nearest = csls(torch.tensor(vectors.look_up(korean) @ vectors.look_up(english).T)).argmax(dim=1).tolist()
    right: dict[str, list[bool]] = {"term": [], "cue": []}
    for word, at in zip(korean, nearest, strict=True):
        kind, meanings = translations(word)
        if meanings := meanings.intersection(english):
            right[kind].append(english[at] in meanings)
    found = {"English words": len(english)}
    for kind, hits in right.items():
        found |= {f"{kind}s": len(hits), f"{kind}s right": sum(hits)}
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=1000)
    trials.add_arguments(parser, seeds=5)
    options = parser.parse_args()
    models, seeds, labels = options.model or MODELS, range(options.seeds), options.labels
    mapped = [model for model in models if model in VECTORS]
    wanted = {
        (model, case, labels, seed): partial(classify, model, case, seed, options)
        for seed in seeds
        for model in models
        for case in CASES
    }
    wanted |= {
        (model, TRANSLATING, labels, seed): partial(translate, model, seed) for seed in seeds for model in mapped
    }
    results = trials.run(wanted, options.results, options.jobs)
    if len(results) < len(wanted):
        print(f"{len(wanted) - len(results)} of {len(wanted)} results are missing.", file=sys.stderr)
        return 1

    def values(model: str, case: str, figure: str) -> list[float]:
        return [results[model, case, labels, seed][figure] for seed in seeds]

    def gain(better: str, plain: str, *column: str) -> str:
        pairs = zip(values(better, *column), values(plain, *column), strict=True)
        return trials.spread([first - second for first, second in pairs], "+.3f")

    columns = [(case, figure) for case in CASES for figure in FIGURES]
    rows = [[f"`{model}`", *(trials.spread(values(model, *column)) for column in columns)] for model in models]
    rows += [
        [f"added by {name}", *(gain(*pair, *column) for column in columns)]
        for name, pair in GAINS.items()
        if set(pair) <= set(models)
    ]
    title = f"SYNTHETIC reports, {labels:,} labelled: mean ± standard deviation over {len(seeds)} seeds"
    trials.print_markdown(title, ["method", *map(": ".join, columns)], rows)
    counts = ["terms right", "terms", "cues right", "cues", "English words"]
    rows = [[f"`{model}`", *(trials.spread(values(model, TRANSLATING, c), ".0f") for c in counts)] for model in mapped]
    trials.print_markdown("Korean words whose nearest English word is their translation", ["vectors", *counts], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
