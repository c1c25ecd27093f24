"""Synthetic reports: a few keywords among many filler words."""

import numpy as np

from chartsift.ml.protocol import Example, Item, Task, TaskOption

KEYWORDS = {
    "ct": ["contrast", "axial", "slices", "hounsfield"],
    "mri": ["gadolinium", "weighted", "sequence", "tesla"],
    "lab": ["serum", "sodium", "potassium", "creatinine"],
    "bill": ["invoice", "amount", "payable", "copay"],
}
OPTIONS = (
    TaskOption("scan", "Imaging"),
    TaskOption("ct", "CT", "scan"),
    TaskOption("mri", "MRI", "scan"),
    TaskOption("lab", "Laboratory"),
    TaskOption("bill", "Billing"),
)
TASK = Task("type", options=OPTIONS)
MANY = Task("types", many=True, options=OPTIONS)
FILLER = ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfghjk"), (60, 5))]


def examples(labels, seed=0, signs=KEYWORDS):
    """An example for each of `labels`. Spaces separate several keys."""
    random = np.random.default_rng(seed)
    found = []
    for i, keys in enumerate(map(str.split, labels)):
        words = [*random.choice(FILLER, 12), *(word for key in keys for word in random.permutation(signs[key])[:3])]
        found.append(Example(Item(f"{seed}-{i}", " ".join(random.permutation(words))), tuple(keys)))
    return found


def items(given):
    return [example.item for example in given]


def chosen(learner, given):
    return [
        tuple(sorted(one.value for one in predicted.chosen))
        for predicted in learner.predict(items(given), evidence=False)
    ]


def truth(given):
    return [tuple(sorted(example.values)) for example in given]


def without_networks(monkeypatch):
    monkeypatch.setenv("CHARTSIFT_ENCODER", "off")
    monkeypatch.setenv("CHARTSIFT_PAGE_NETWORK", "off")
