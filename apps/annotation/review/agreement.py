"""Computes inter-annotator agreement on one question."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from datetime import datetime

from django.http import Http404

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Question, Status
from chartsift.apps.annotation.review.ratings import NOT_STATED, Rating, as_categories, independent_ratings, rater_names
from chartsift.ml.agreement import cohen_kappa, field_f1, multi_rater
from chartsift.ml.agreement.ratings import Label, Ratings, format_label, options_in
from chartsift.ml.agreement.statistic import Statistic

TREND_STEPS = 10
MIN_SUBJECTS_PER_STEP = 10


@dataclass(frozen=True)
class AgreementRow:
    """A row of statistics for a pair of raters, an option or a level of the option tree."""

    name: str
    items: int
    figures: dict[str, Statistic]
    raters: tuple[int, int] | None = None


@dataclass(frozen=True)
class TrendStep:
    """A run of shared subjects, in the order in which they were finished."""

    items: int
    until: datetime
    figure: Statistic


@dataclass(frozen=True)
class AgreementReport:
    question: Question
    raters: dict[int, str]
    team: AgreementRow
    pairs: list[AgreementRow]
    trend: list[TrendStep]
    options: list[AgreementRow] = field(default_factory=list)
    levels: list[AgreementRow] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    """The names of the confusion matrix's rows and columns, by key."""
    confusion: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """The subjects of each cell."""

    @property
    def is_categorical(self) -> bool:
        return "krippendorff" in self.team.figures


def compute_agreement(
    member: Member, question: Question, *, depth: int | None = None, pair: tuple[int, int] | None = None
) -> AgreementReport:
    """`depth` cuts an option tree at that level, from 1. `pair` narrows the confusion matrix to two raters."""
    member.require(Right.REVIEW)
    if question.project_id != member.project_id:
        raise Http404
    form = form_of(member.project_id)
    ratings = independent_ratings(form, question)
    present = {rating.rater_id for rating in ratings}
    raters = {pk: name for pk, name in rater_names(member.project_id).items() if pk in present}
    if question.has_options and not question.group:
        return _choice_agreement(form, question, ratings, raters, depth, pair)
    return _field_agreement(question, ratings, raters)


def _choice_agreement(
    form: Form,
    question: Question,
    ratings: list[Rating],
    raters: dict[int, str],
    depth: int | None,
    pair: tuple[int, int] | None,
) -> AgreementReport:
    tree = form.tree(question)
    parents = {str(option.pk): str(option.parent_id) if option.parent_id else None for option in tree}

    def at_depth(part: list[Rating]) -> Ratings:
        categories = as_categories(question, part)
        return multi_rater.by_level(categories, parents)[: depth or 0][-1] if depth and part else categories

    def name(value: Label) -> str:
        return ", ".join(form.options[int(v)].name for v in sorted(options_in(value) - {NOT_STATED})) or "Not stated"

    def summary(title: str, categories: Ratings) -> AgreementRow:
        figures = multi_rater.team_agreement(categories)
        return AgreementRow(title, figures["observed"].items, figures)

    categories = at_depth(ratings)
    by_pair = {found.raters: {"kappa": found.kappa} for found in cohen_kappa.pairwise_kappa(categories)}
    if question.is_ordered and not question.takes_many:
        # "Not stated" has no place on a scale.
        stated = at_depth([rating for rating in ratings if rating.reply.status == Status.GIVEN])
        scale = [str(o.pk) for o in tree if not depth or len(form.lineage(o.pk)) <= depth]
        for found in cohen_kappa.pairwise_kappa(stated, scale):
            by_pair[found.raters if found.raters in by_pair else found.raters[::-1]] |= {
                "linear": found.linear,
                "quadratic": found.quadratic,
            }
    levels = multi_rater.by_level(as_categories(question, ratings), parents) if ratings else []
    table = cohen_kappa.confusion_matrix(categories, pair)
    place = {str(option.pk): n for n, option in enumerate(tree)}
    values = sorted({value for cell in table for value in cell}, key=format_label)
    in_order = sorted(values, key=lambda value: sorted(place.get(v, len(place)) for v in options_in(value)))
    return AgreementReport(
        question,
        raters,
        summary("Everyone", categories),
        _pair_rows(by_pair, raters),
        _trend(ratings, lambda part: multi_rater.krippendorff_alpha(at_depth(part))),
        [
            AgreementRow(name(found.option), found.uses, {"kappa": found.kappa})
            for found in multi_rater.by_option(categories)
        ],
        [summary(f"Level {n}", level) for n, level in enumerate(levels, 1)] if len(levels) > 1 else [],
        {_cell_key(value): name(value) for value in in_order},
        {(_cell_key(row), _cell_key(column)): items for (row, column), items in table.items()},
    )


def _field_agreement(question: Question, ratings: list[Rating], raters: dict[int, str]) -> AgreementReport:
    def value_f1(part: list[Rating]) -> field_f1.FieldAgreement:
        return field_f1.value_f1(
            (r.subject_id, r.rater_id, [f"{v.row} {v.option or v.key(question)}" for v in r.reply.values]) for r in part
        )

    spans = [(r.subject_id, r.rater_id, [astuple(s) for v in r.reply.values for s in v.spans]) for r in ratings]
    measures = {
        "value_f1": value_f1(ratings),
        "span_f1": field_f1.span_f1(spans, exact=True),
        "overlap_f1": field_f1.span_f1(spans, exact=False),
    }
    by_pair: dict[tuple[int, int], dict[str, Statistic]] = {}
    for measure, found in measures.items():
        for two, figure in found.pairs.items():
            by_pair.setdefault((min(two), max(two)), {})[measure] = figure
    team = AgreementRow("Everyone", len({r.subject_id for r in ratings}), {m: f.overall for m, f in measures.items()})
    trend = _trend(ratings, lambda part: value_f1(part).overall)
    return AgreementReport(question, raters, team, _pair_rows(by_pair, raters), trend)


def _pair_rows(by_pair: dict[tuple[int, int], dict[str, Statistic]], raters: dict[int, str]) -> list[AgreementRow]:
    rows = [
        AgreementRow(f"{raters[a]} and {raters[b]}", next(iter(figures.values())).items, figures, (a, b))
        for (a, b), figures in by_pair.items()
    ]
    return sorted(rows, key=lambda row: row.name)


def _trend(ratings: Sequence[Rating], statistic: Callable[[list[Rating]], Statistic]) -> list[TrendStep]:
    """Split the subjects into equal runs by finishing time, so that short and long studies both get a trend."""
    last_rated = {r.subject_id: r.at for r in sorted(ratings, key=lambda r: r.at)}
    finished = sorted(last_rated, key=last_rated.__getitem__)
    steps = min(len(finished) // MIN_SUBJECTS_PER_STEP, TREND_STEPS)
    if steps < 2:
        return []
    step_of = {subject_id: math.floor(n * steps / len(finished)) for n, subject_id in enumerate(finished)}
    parts: list[list[Rating]] = [[] for _ in range(steps)]
    for rating in ratings:
        parts[step_of[rating.subject_id]].append(rating)
    return [
        TrendStep(math.ceil((n + 1) * len(finished) / steps), max(r.at for r in part), statistic(part))
        for n, part in enumerate(parts)
    ]


def _cell_key(value: Label) -> str:
    return "-".join(sorted(options_in(value))) or NOT_STATED
