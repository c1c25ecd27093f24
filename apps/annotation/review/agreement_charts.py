"""The agreement page's plots and tables."""

from collections.abc import Callable, Sequence
from typing import Any

from django.utils.safestring import SafeString

from chartsift.apps.annotation.review.agreement import AgreementReport, AgreementRow
from chartsift.web.plots import Axis, HeatMapCell, PlotPoint, Series, heat_map, line_chart

MEASURE_NAMES = {
    "observed": "Raw agreement",
    "kappa": "Cohen's κ",
    "linear": "Linear κ",
    "quadratic": "Quadratic κ",
    "fleiss": "Fleiss' κ",
    "krippendorff": "Krippendorff's α",
    "value_f1": "Value F1",
    "span_f1": "Span F1, exact match",
    "overlap_f1": "Span F1, partial match",
}
MAX_CATEGORIES = 40


def table(rows: Sequence[AgreementRow], **renamed: str) -> dict[str, Any]:
    measures = [measure for measure in MEASURE_NAMES if any(measure in row.figures for row in rows)]
    return {
        "headings": [renamed.get(measure, MEASURE_NAMES[measure]) for measure in measures],
        "rows": [(row, [row.figures.get(measure) for measure in measures]) for row in rows],
    }


def pairwise_heat_map(report: AgreementReport, link: Callable[..., str]) -> SafeString | None:
    if len(report.raters) < 3:
        return None
    by_pair = {frozenset(row.raters or ()): row for row in report.pairs}

    def cell(first: int, second: int) -> HeatMapCell:
        row = by_pair.get(frozenset((first, second)))
        if row is None:
            return HeatMapCell(title="" if first == second else "No items in common")
        figure = next(iter(row.figures.values()))
        text = "–" if figure.value is None else f"{figure.value:.2f}"
        title = f"{figure}, n = {row.items}"
        return HeatMapCell(text, max(figure.value or 0, 0), title, link(pair=f"{first}-{second}"))

    rows = [(name, [cell(pk, other) for other in report.raters]) for pk, name in report.raters.items()]
    return heat_map("Agreement of each pair", list(report.raters.values()), rows)


def trend_chart(report: AgreementReport) -> SafeString | None:
    name = MEASURE_NAMES["krippendorff" if report.is_categorical else "value_f1"]
    points = [
        PlotPoint(step.items, figure.value, figure.low, figure.high, f"Until {step.until:%d %b %Y}: {figure}")
        for step in report.trend
        if (figure := step.figure).value is not None
    ]
    x, y = Axis("Items with two or more raters, in order of completion", low=0, least_step=1), Axis(name, low=0, high=1)
    return line_chart("Trend of agreement", [Series(name, points)], x, y) if len(points) > 1 else None


def confusion_heat_map(report: AgreementReport, link: Callable[..., str]) -> SafeString | None:
    if not report.confusion:
        return None
    names, cells = report.categories, report.confusion
    sizes = {key: sum(len(items) for place, items in cells.items() if key in place) for key in names}
    commonest = set(sorted(sizes, key=sizes.__getitem__, reverse=True)[:MAX_CATEGORIES])
    kept = [key for key in names if key in commonest]
    largest = max(map(len, cells.values()))

    def cell(row: str, column: str) -> HeatMapCell:
        if not (count := len(cells.get((row, column), ()))):
            return HeatMapCell()
        title = f"{names[row]} and {names[column]}"
        return HeatMapCell(f"{count:,}", (count / largest) ** 0.5, title, link(row=row, column=column), row != column)

    rows = [(names[row], [cell(row, column) for column in kept]) for row in kept]
    return heat_map("Confusion matrix", [names[key] for key in kept], rows)
