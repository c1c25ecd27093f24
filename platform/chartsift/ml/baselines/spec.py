"""One readable name for a method, its features and its cleaning, such as `svm+characters+ocr-repair`."""

import re
from dataclasses import dataclass
from typing import Self

from chartsift.errors import UserError

METHODS = {
    "naive-bayes": "Multinomial naive Bayes",
    "logistic-regression": "Logistic regression",
    "pca-logistic-regression": "Logistic regression after PCA",
    "svm": "Linear SVM",
    "random-forest": "Random forest",
    "shallow-forest": "Random forest of depth 4",
    "decision-tree": "Decision tree",
    "nearest-neighbours": "Nearest neighbours",
}
FEATURES = {
    "counts": "Word counts",
    "tfidf": "Word TF-IDF",
    "word-ngrams": "TF-IDF of runs of two and three words",
    "characters": "TF-IDF of runs of two and three characters",
}
CLEANING = {
    "ocr-repair": "Turn digits inside words back into letters",
    "no-numbers": "Drop numbers and punctuation",
    "spelling": "Correct English spelling",
    "no-stop-words": "Drop English stop words",
    "lemmas": "Reduce English words to their lemmas",
}
"""In the order in which they run."""
SHORTHANDS = {
    "pp1": ("ocr-repair", "no-numbers", "no-stop-words"),
    "pp2": ("spelling",),
    "medicai": ("no-numbers", "no-stop-words", "lemmas"),
}
_ON_COUNTS = ("naive-bayes", "random-forest")
HELP = (
    f"A name is a method ({', '.join(METHODS)}), then, each after a +, at most one kind of features "
    f"({', '.join(FEATURES)}) and any cleaning ({', '.join([*CLEANING, *SHORTHANDS])})."
)


@dataclass(frozen=True)
class BaselineSpec:
    method: str
    features: str
    cleaning: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> Self:
        written = [re.sub(r"[\s_]+", "-", part.strip()) for part in name.lower().split("+")]
        parts = {step for part in written for step in SHORTHANDS.get(part, (part,))}
        if unknown := sorted(parts - {*METHODS, *FEATURES, *CLEANING}):
            raise UserError(f"There is no model or step called {unknown[0]!r}. {HELP}")
        methods, features, cleaning = (
            [key for key in table if key in parts] for table in (METHODS, FEATURES, CLEANING)
        )
        if len(methods) != 1 or len(features) > 1:
            raise UserError(f"{name!r} must name one method and at most one kind of features. {HELP}")
        usual = "counts" if methods[0] in _ON_COUNTS else "tfidf"
        return cls(methods[0], features[0] if features else usual, tuple(cleaning))

    def __str__(self) -> str:
        return "+".join([self.method, self.features, *self.cleaning])
