"""A chart's timeline, and its numbers over time."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date
from typing import Any

from django.utils.safestring import SafeString

from chartsift.apps.annotation.models import Fact
from chartsift.apps.charts.patients.chart import Chart, ChartEntry, DatedNumber
from chartsift.apps.charts.patients.flowsheet import TestResults
from chartsift.web.plots import Axis, PlotPoint, Series, line_chart, scatter_chart

NO_TYPE = "No type"
SPARKLINE_WIDTH, SPARKLINE_HEIGHT = 80, 16


def lane_of(chart: Chart, entry: ChartEntry) -> str:
    values = entry.type.reply.values if entry.type else ()
    return chart.form.resolve(values[0].option).name if values and values[0].option else NO_TYPE


def timeline(chart: Chart) -> dict[str, Any] | None:
    """A lane for each type, with each dated document's place along it from 0 to 100."""
    days = {entry.document.pk: entry.document.clinical_date for entry in chart.entries if entry.document.clinical_date}
    if len(set(days.values())) < 2:
        return None
    first, last = min(days.values()), max(days.values())
    lanes: dict[str, list[tuple[float, ChartEntry]]] = defaultdict(list)
    for entry in chart.entries:
        if day := days.get(entry.document.pk):
            lanes[lane_of(chart, entry)].append((round(100 * (day - first) / (last - first), 2), entry))
    return {
        "first": first,
        "last": last,
        "lanes": sorted(lanes.items(), key=lambda lane: (lane[0] == NO_TYPE, lane[0])),
    }


def number_plots(chart: Chart, link: Callable[[Fact], str]) -> list[tuple[str, SafeString]]:
    """A model's values are a series of their own. A bound is an arrow at its limit, and a range is a bar."""

    def point(one: DatedNumber) -> PlotPoint:
        fact, day = one.fact, one.date
        title, arrow = f"{day:%d %b %Y}: {fact.text}", (fact.high is None) - (fact.low is None)
        return PlotPoint(day.toordinal(), float(fact.quantity.midpoint), fact.low, fact.high, title, link(fact), arrow)

    time = Axis(show=lambda ordinal: f"{date.fromordinal(max(round(ordinal), 1)):%d %b %Y}", least_step=1)
    plots = []
    for question, measurements in chart.measurements.items():
        by_model = [point(one) for one in measurements if one.fact.state in Fact.BY_MODEL]
        settled = [point(one) for one in measurements if one.fact.state not in Fact.BY_MODEL]
        series = [Series("From people", settled), *([Series("◇ From a model", by_model)] if by_model else [])]
        draw = scatter_chart if by_model or question.takes_many or question.group else line_chart
        plots.append((question.name, draw(f"{question.name} over time", series, time, Axis(question.unit, low=0))))
    return plots


def sparkline(test: TestResults) -> list[dict[str, Any]]:
    """The points of a test's trend, scaled to its own dates and values. It is empty without two dates."""
    results = [(r, r.date.toordinal(), float(r.quantity.midpoint)) for r in test.trend if r.date and r.quantity]
    days, values = [day for _, day, _ in results], [value for _, _, value in results]
    if len(set(days)) < 2:
        return []
    # A change of a hundredth must not look like a doubling.
    middle = (min(values) + max(values)) / 2
    height = max(max(values) - min(values), abs(middle) / 5) or 1
    return [
        {
            "x": f"{SPARKLINE_WIDTH * (day - days[0]) / (days[-1] - days[0]):.1f}",
            "y": f"{SPARKLINE_HEIGHT * (0.5 - (value - middle) / height):.1f}",
            "result": result,
        }
        for result, day, value in results
    ]
