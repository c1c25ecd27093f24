"""A frozen deep model's predictions, joined to those of the default learner. This does not load torch.

The two sides' probabilities are multiplied, each raised to a power that is fitted on held-out answers. They mostly err
on the same documents, so the gain is small. Longer training, noise, layout marks, a masked-word loss, stacking and an
ensemble of ten runs did not raise it to a tenth of the errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.protocol import Candidate, Example, Prediction, Task, TaskOption

_FLOOR = 1e-4
_PRIOR_STD = 0.2
_RUNNERS_UP = 3


@dataclass(frozen=True)
class EnsembleWeights:
    """The power to which each side's probabilities are raised. For a field, each side's share of the vote."""

    quick: float = 0.7
    deep: float = 0.35


def combine(
    task: Task, quick: Sequence[Prediction], deep: Sequence[Prediction | None], blend: EnsembleWeights | None = None
) -> list[Prediction]:
    """Where the deep model has said nothing yet, the quick prediction stands.

    For a choice or a finding, a deep prediction needs only its `probabilities`.
    """
    blend = blend or EnsembleWeights()
    found = [
        _vote_on_values(task, q, d, blend) if d and d.confidence and not d.probabilities else q
        for q, d in zip(quick, deep, strict=True)
    ]
    if pairs := _pairs(quick, deep):
        tree = _tree(task, pairs)
        for (at, pair), row in zip(pairs.items(), _probabilities(tree, _logits(tree, pairs), blend), strict=True):
            said = tree.predict(row)
            found[at] = replace(said, chosen=tuple(_with_evidence(task, one, pair) for one in said.chosen))
    return found


def fit_ensemble_weights(
    task: Task, quick: Sequence[Prediction], deep: Sequence[Prediction], examples: Sequence[Example]
) -> EnsembleWeights:
    """The most probable blend, given answers that neither side learned from. With few, it stays near the usual."""
    pairs = _pairs(quick, deep)
    if not pairs:
        return EnsembleWeights()
    tree, usual = _tree(task, pairs), np.array([EnsembleWeights.quick, EnsembleWeights.deep])
    logits, targets = _logits(tree, pairs), tree.targets(tree.named([examples[at].values for at in pairs]))

    def surprise(powers: np.ndarray) -> float:
        fit = tree.likelihood(_probabilities(tree, logits, EnsembleWeights(*powers)), targets)
        return -np.log(fit.clip(1e-12)).sum() + (((powers - usual) / _PRIOR_STD) ** 2).sum() / 2

    # The quick side keeps a say, so that new answers always move suggestions.
    return EnsembleWeights(*minimize(surprise, usual, method="L-BFGS-B", bounds=[(0.3, 2), (0, 2)]).x.tolist())


Pairs = dict[int, tuple[Prediction, Prediction]]


def _pairs(quick: Sequence[Prediction], deep: Sequence[Prediction | None]) -> Pairs:
    both = enumerate(zip(quick, deep, strict=True))
    return {at: (q, d) for at, (q, d) in both if d and d.probabilities and q.probabilities}


def _tree(task: Task, pairs: Pairs) -> OptionTree:
    if task.kind == "finding":
        task = replace(task, options=tuple(TaskOption(key, key) for key in next(iter(pairs.values()))[0].probabilities))
    return OptionTree(task)


def _logits(tree: OptionTree, pairs: Pairs) -> np.ndarray:
    """[side, item, option]. On an option added after its training, the deep model follows the quick one."""
    quick = np.array([[q.probabilities.get(key, 0.0) for key in tree.keys] for q, _ in pairs.values()])
    deep = np.array([[d.probabilities.get(key, np.nan) for key in tree.keys] for _, d in pairs.values()])
    new = np.isnan(deep)
    if tree.many:
        return logit(np.array([quick, np.where(new, quick, deep)]).clip(_FLOOR, 1 - _FLOOR))
    # Siblings compete only with each other, so each option's log probability serves as its logit.
    depth = tree.within.sum(axis=1)
    siblings = (tree.within.astype(np.float32) @ tree.within.T >= depth - 1) & (depth[:, None] == depth)
    left = (quick * ~new) @ siblings / (np.nan_to_num(deep) @ siblings).clip(_FLOOR)
    return np.log(np.array([quick, np.where(new, quick, deep * left)]) + _FLOOR)


def _probabilities(tree: OptionTree, logits: np.ndarray, blend: EnsembleWeights) -> np.ndarray:
    return tree.probabilities(blend.quick * logits[0] + blend.deep * logits[1], ignorance=0)


def _with_evidence(task: Task, candidate: Candidate, pair: tuple[Prediction, Prediction]) -> Candidate:
    same = [one for said in pair for one in said.chosen if one.value == candidate.value and one.evidence]
    uncertain = task.kind == "finding" and candidate.value == "uncertain"
    return replace(candidate, evidence=same[0].evidence if same else (), uncertain=uncertain)


def _vote_on_values(task: Task, quick: Prediction, deep: Prediction, blend: EnsembleWeights) -> Prediction:
    """A weighted vote. The deep side alone cannot add a value unless it is surer than the quick side is of none."""
    share = blend.deep / (blend.quick + blend.deep)
    votes: dict[str, Candidate] = {}
    nothing = 0.0
    for said, weight in ((quick, 1 - share), (deep, share)):
        offered = {one.value.casefold(): one for one in (*said.runners_up, *said.chosen)}
        nothing += weight * (
            max(0, 1 - sum(c.confidence for c in offered.values())) if said.chosen else said.confidence
        )
        for key, one in offered.items():
            known = votes.get(key, replace(one, confidence=0))
            votes[key] = replace(known, confidence=known.confidence + weight * one.confidence)
    ranked = sorted(votes.values(), key=lambda one: -one.confidence)
    if task.many:
        # The quick learner sets its own bar for a value, often under a half.
        bar = min([0.5, *(one.confidence for one in quick.chosen)]) * (1 - share)
        chosen = [one for one in ranked if one.confidence >= bar]
        confidence = float(np.prod([one.confidence if one in chosen else 1 - one.confidence for one in ranked]))
        confidence = confidence if ranked else nothing
    else:
        chosen = [one for one in ranked[:1] if quick.chosen or one.confidence > nothing]
        confidence = chosen[0].confidence if chosen else nothing
    return Prediction(tuple(chosen), confidence, tuple(ranked[len(chosen) :][:_RUNNERS_UP]), quick.probabilities)
