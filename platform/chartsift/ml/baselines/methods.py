"""Trains the scikit-learn classifiers, with the papers' settings."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from chartsift.ml.baselines.spec import BaselineSpec

FloatArray = NDArray[np.float64]
MAX_TERMS = 50_000
MAX_PCA_TEXTS = 3000
PCA_VARIANCE = 0.95
BATCH = 1000
_MIN_PROBABILITY = 1e-3
# Each takes the number of examples.
_ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "naive-bayes": lambda _: MultinomialNB(),
    "logistic-regression": lambda _: LogisticRegression(solver="liblinear", random_state=0),
    "pca-logistic-regression": lambda _: LogisticRegression(max_iter=1000),
    "svm": lambda _: LinearSVC(random_state=0),
    "random-forest": lambda _: RandomForestClassifier(250, random_state=0),
    "shallow-forest": lambda _: RandomForestClassifier(150, max_depth=4, random_state=0),
    "decision-tree": lambda _: DecisionTreeClassifier(random_state=0),
    "nearest-neighbours": lambda n: KNeighborsClassifier(min(5, n), weights="distance", metric="cosine"),
}
_ONE_VS_REST = ("logistic-regression", "svm")
_VECTORIZER_OPTIONS: dict[str, dict[str, Any]] = {
    "counts": {},
    "tfidf": {},
    "word-ngrams": {"ngram_range": (2, 3)},
    "characters": {"analyzer": "char", "ngram_range": (2, 3)},
}


@dataclass
class BaselineClassifier:
    spec: BaselineSpec
    terms: list[str]
    steps: list[Any]
    heads: list[Any]
    """One estimator for all classes, or one for each. A list of constant scores replaces one with a single class."""
    separate: bool

    @cached_property
    def _vectorizer(self) -> CountVectorizer:
        return CountVectorizer(
            vocabulary=self.terms or [" "], dtype=np.float64, **_VECTORIZER_OPTIONS[self.spec.features]
        )

    def scores(self, texts: Sequence[str]) -> FloatArray:
        """A row for each text: log odds, log probabilities or margins."""
        rows = []
        for start in range(0, len(texts), BATCH):
            features = self._vectorizer.transform(texts[start : start + BATCH])
            for step in self.steps:
                features = step.transform(features)
            rows.append(np.column_stack([self._head_scores(head, features) for head in self.heads]))
        return np.vstack(rows)

    def _head_scores(self, head: Any, features: Any) -> FloatArray:
        if isinstance(head, list):
            return np.tile(head, (features.shape[0], 1))
        if hasattr(head, "decision_function"):
            margins = head.decision_function(features)
            return margins if self.separate or margins.ndim == 2 else np.c_[-margins, margins] / 2
        if isinstance(head, MultinomialNB):
            logs = head.predict_log_proba(features)
        else:
            logs = np.log(head.predict_proba(features) + _MIN_PROBABILITY)
        return logs[:, 1] - logs[:, 0] if self.separate else logs


def train(
    spec: BaselineSpec, texts: Sequence[str], indicators: NDArray[np.bool_], weights: FloatArray, many: bool
) -> BaselineClassifier:
    """`indicators` holds a row for each text and a column for each class. Unless `many`, every class must occur."""
    separate = many or spec.method in _ONE_VS_REST
    share = (indicators.sum(axis=0) + 0.5) / (len(indicators) + 1)
    constants = np.log(share / (1 - share)).tolist()
    vectorizer = CountVectorizer(max_features=MAX_TERMS, dtype=np.float64, **_VECTORIZER_OPTIONS[spec.features])
    try:
        features = vectorizer.fit_transform(texts)
    except ValueError:  # No text holds a term.
        return BaselineClassifier(spec, [], [], [constants], separate)
    steps = []
    if spec.features != "counts":
        steps.append(TfidfTransformer().fit(features))
        features = steps[-1].transform(features)
    if spec.method == "pca-logistic-regression" and (pca := _principal_components(features)):
        steps.append(pca)
        features = pca.transform(features)

    def head(labels: NDArray[Any], constant: list[float]) -> Any:
        if (labels == labels[0]).all():
            return constant
        estimator = _ESTIMATORS[spec.method](len(texts))
        weighted = {"sample_weight": weights} if has_fit_parameter(estimator, "sample_weight") else {}
        with warnings.catch_warnings():
            # A new project has about as many classes as examples, which scikit-learn warns about.
            warnings.filterwarnings("ignore", "The number of unique classes")
            return estimator.fit(features, labels, **weighted)

    if separate:
        heads = [head(column, [constant]) for column, constant in zip(indicators.T, constants, strict=True)]
    else:
        heads = [head(indicators.argmax(axis=1), constants)]
    return BaselineClassifier(spec, vectorizer.get_feature_names_out().tolist(), steps, heads, separate)


def _principal_components(features: Any) -> KernelPCA | None:
    """A linear kernel gives plain PCA without a dense table of texts by terms. None if the texts do not vary."""
    sample = features[np.random.default_rng(0).permutation(features.shape[0])[:MAX_PCA_TEXTS]]
    if (sample.max(axis=0) - sample.min(axis=0)).max() < 1e-6:
        return None
    pca = KernelPCA(kernel="linear").fit(sample)
    kept = np.searchsorted(pca.eigenvalues_.cumsum(), PCA_VARIANCE * pca.eigenvalues_.sum()) + 1
    pca.eigenvalues_, pca.eigenvectors_ = pca.eigenvalues_[:kept], pca.eigenvectors_[:, :kept].copy()
    return pca
