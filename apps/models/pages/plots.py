"""The model page's plots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from chartsift.apps.models.listings import MapPoint
from chartsift.apps.models.models import Version
from chartsift.apps.models.reports import TypingStep
from chartsift.web.plots import (
    COLOURS,
    PERCENT_AXIS,
    Axis,
    HeatMapCell,
    PlotPoint,
    Series,
    bar_chart,
    heat_map,
    line_chart,
    scatter_chart,
)

NOT_STATED = "Not stated"
MAX_CLASSES = 40


def _share(label: str) -> Axis:
    return replace(PERCENT_AXIS, label=label)


def learning_curve(versions: Sequence[Version]) -> str:
    series: dict[str, list[PlotPoint]] = {}
    for version in versions:
        if (accuracy := version.accuracy) and accuracy["value"] is not None:
            about = f"Version {version.number}: {accuracy['value']:.1%} of {accuracy['items']:,} evaluation answers"
            point = PlotPoint(version.answers, accuracy["value"], accuracy["low"], accuracy["high"], about)
            series.setdefault("default" if version.is_default else version.learner, []).append(point)
    drawn = [Series(name, points) for name, points in series.items()]
    x_axis = Axis("Training answers", low=0, least_step=1)
    return line_chart("Learning curve", drawn, x_axis, _share("Accuracy")) if drawn else ""


def loss_curves(epochs: Sequence[Mapping[str, Any]]) -> str:
    lines = {"Training": "loss", "Validation": "held_out_loss"}
    series = [
        Series(name, points)
        for name, loss in lines.items()
        if (points := [PlotPoint(epoch["number"], epoch[loss]) for epoch in epochs if epoch[loss] is not None])
    ]
    return line_chart("Loss", series, Axis("Epoch", low=0, least_step=1), Axis("Loss", low=0)) if series else ""


def calibration(evaluation: Mapping[str, Any]) -> str:
    points = [PlotPoint(b["confidence"], b["value"], b["low"], b["high"]) for b in evaluation["calibration"]["bins"]]
    return line_chart("Calibration", [Series("", points)], _share("Confidence"), _share("Accuracy"), diagonal=True)


def coverage(evaluation: Mapping[str, Any]) -> str:
    points = [PlotPoint(step["share"], step["precision"]) for step in evaluation["coverage"]]
    return line_chart("Accuracy by coverage", [Series("", points)], _share("Coverage"), _share("Accuracy"))


def precision_recall(level: Mapping[str, Any]) -> str:
    commonest = sorted((one for one in level["classes"] if one["curve"]), key=lambda one: -one["items"])[:COLOURS]
    series = [Series(one["name"], _steps(one["curve"])) for one in commonest]
    return line_chart("Precision and recall", series, _share("Recall"), _share("Precision"))


def _steps(curve: Sequence[Mapping[str, float]]) -> list[PlotPoint]:
    return [PlotPoint(0, curve[0]["precision"]), *(PlotPoint(step["recall"], step["precision"]) for step in curve)]


def names_in(level: Mapping[str, Any]) -> dict[str, str]:
    return {one["key"]: one["name"] for one in level["classes"]} | {"": NOT_STATED}


def confusion(level: Mapping[str, Any], link: Callable[[str, str], str]) -> str:
    counts = {(cell["true"], cell["predicted"]): len(cell["ids"]) for cell in level["confusion"]["cells"]}
    totals: Counter[str] = Counter()
    for (true, _), count in counts.items():
        totals[true] += count
    kept = sorted(level["confusion"]["keys"], key=lambda key: -totals[key])[:MAX_CLASSES]
    keys, names = [key for key in level["confusion"]["keys"] if key in kept], names_in(level)

    def cell(true: str, predicted: str) -> HeatMapCell:
        if not (count := counts.get((true, predicted))):
            return HeatMapCell()
        about = f"People said {names[true]}, and the model {names[predicted]}"
        return HeatMapCell(
            f"{count:,}", max(count / totals[true], 0.2), about, link(true, predicted), is_warning=true != predicted
        )

    rows = [(names[true], [cell(true, predicted) for predicted in keys]) for true in keys]
    return heat_map("Confusion matrix", [names[key] for key in keys], rows, "People ↓  Model →")


def typing_saved(steps: Sequence[TypingStep]) -> str:
    series = [Series("", [PlotPoint(step.forms, step.saved) for step in steps])]
    x_axis = Axis("Forms filled in", low=0, least_step=1)
    return line_chart("Typing saved", series, x_axis, _share("Already suggested")) if steps else ""


def document_map(mapped: Sequence[MapPoint], link: Callable[[int], str]) -> str:
    """The commonest answers get a colour each, and all the rest the last, which is grey."""
    names = [name for name, _ in Counter(one.answer for one in mapped if one.answer).most_common(COLOURS - 1)]
    points: dict[str, list[PlotPoint]] = {name: [] for name in [*names, ""]}
    for one in mapped:
        point = PlotPoint(one.x, one.y, title=one.answer or "Open", url=link(one.subject))
        points.get(one.answer, points[""]).append(point)
    rest = Series("Other or unanswered", points.pop(""), colour=COLOURS - 1)
    return scatter_chart("Document map", [rest, *(Series(n, points[n], c) for c, n in enumerate(names))])


def lengths(bins: Sequence[Sequence[int]]) -> str:
    bars = [(f"{fewest:,}+", count) for fewest, count in bins]
    return bar_chart("Document lengths", bars, "Words", "In the sample")
