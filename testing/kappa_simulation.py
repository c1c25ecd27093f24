"""Populations with a known κ, on which the coverage of its interval is checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from chartsift.ml.agreement.confidence_intervals import kappa_and_variance, kappa_with_interval
from chartsift.ml.agreement.ratings import Numbers

PREVALENCES = (0.02, 0.05, 0.1, 0.2, 0.5)
KAPPAS = (0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95)
SIZES = (50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class StudyDesign:
    answers: int
    power: int = 0
    bias: float = 1
    """The second rater's prevalence, as a multiple of the first's."""
    near_misses: bool = False
    """Whether disagreements fall on neighbouring answers, rather than anywhere."""
    uniform: bool = False
    """Whether all answers are equally common, whatever the prevalence."""


DESIGNS = {
    "2 answers": StudyDesign(2),
    "2 answers, one rater finds 1.5 times as many": StudyDesign(2, bias=1.5),
    "2 answers, one rater finds a third as many": StudyDesign(2, bias=1 / 3),
    "3 answers": StudyDesign(3),
    "5 answers": StudyDesign(5),
    "5 answers, unequal marginals": StudyDesign(5, bias=1.5),
    "3 answers, quadratic": StudyDesign(3, 2),
    "5 answers, linear": StudyDesign(5, 1),
    "5 answers, quadratic": StudyDesign(5, 2),
    "5 answers, linear, near misses": StudyDesign(5, 1, near_misses=True),
    "5 answers, quadratic, near misses": StudyDesign(5, 2, near_misses=True),
    "5 answers, quadratic, near misses, unequal marginals": StudyDesign(5, 2, 1.5, near_misses=True),
    "10 answers, quadratic": StudyDesign(10, 2),
    "5 equally common answers": StudyDesign(5, uniform=True),
    "5 equally common answers, linear": StudyDesign(5, 1, uniform=True),
    "5 equally common answers, quadratic": StudyDesign(5, 2, uniform=True),
    "5 equally common answers, linear, near misses": StudyDesign(5, 1, near_misses=True, uniform=True),
    "5 equally common answers, quadratic, near misses": StudyDesign(5, 2, near_misses=True, uniform=True),
}


@dataclass(frozen=True)
class CoverageResult:
    prevalence: float
    kappa: float
    items: int
    coverage: float
    usual_coverage: float
    width: float
    usual_width: float


def population(design: StudyDesign, prevalence: float, kappa: float) -> Numbers | None:
    """The table of shares that has this κ, or None if the raters' marginals do not allow one."""
    steps = np.arange(design.answers)
    apart = np.abs(steps[:, None] - steps)
    distance = (apart > 0) * apart**design.power
    first, second = (
        np.full(design.answers, 1 / design.answers)
        if design.uniform
        else np.where(steps == 0, 1 - positive, positive / (design.answers - 1))
        for positive in (prevalence, prevalence * design.bias)
    )

    def table(association: float) -> Numbers:
        cells = np.exp(-association * (apart**2 if design.near_misses else apart > 0))
        for _ in range(200):  # Iterative proportional fitting.
            cells *= (first / cells.sum(axis=1))[:, None]
            cells *= second / cells.sum(axis=0)
        return cells

    def gap(association: float) -> float:
        return kappa_of(table(association), distance) - kappa

    return table(brentq(gap, -0.01, 12, xtol=1e-6)) if gap(12) > 0 else None


def kappa_of(table: Numbers, distance: Numbers) -> float:
    return 1 - (table * distance).sum() / (table.sum(axis=1) @ distance @ table.sum(axis=0))


def simulate(
    design: StudyDesign,
    runs: int,
    prevalences: Sequence[float] = PREVALENCES,
    kappas: Sequence[float] = KAPPAS,
    sizes: Sequence[int] = SIZES,
) -> Iterator[CoverageResult]:
    random, points = np.random.default_rng(0), np.arange(design.answers, dtype=float)
    rows, columns = np.divmod(np.arange(design.answers**2), design.answers)
    for prevalence, kappa in product([0.5] if design.uniform else prevalences, kappas):
        if (table := population(design, prevalence, kappa)) is None:
            continue
        for items in sizes:
            counts = random.multinomial(items, table.ravel(), runs)
            counts = counts[counts[:, rows == columns].max(axis=1) < items]
            _, *ours = kappa_with_interval(points, rows, columns, counts, design.power)
            estimate, variance = (
                one.ravel() for one in kappa_and_variance(points, rows, columns, counts, design.power)
            )
            usual = np.clip(estimate + np.outer(norm.ppf([0.025, 0.975]), variance**0.5), -1, 1)
            covered = (np.mean((low - 1e-9 <= kappa) & (kappa <= high + 1e-9)) for low, high in (ours, usual))
            yield CoverageResult(
                prevalence, kappa, items, *covered, *(np.mean(high - low) for low, high in (ours, usual))
            )
