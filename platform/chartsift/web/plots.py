"""Plots as inline SVG, which follows the page's colours and needs no script. Put one in a template as it is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

WIDTH, HEIGHT = 480, 240
LEFT, RIGHT, TOP, BOTTOM = 50, 464, 10, 200
COLOURS = 8
DASHES = ("", "6 3", "2 3", "8 3 2 3")  # so that colour is not the only difference
MAX_DOTS = 40
CHARACTER_WIDTH = 6


@dataclass(frozen=True)
class PlotPoint:
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    title: str = ""
    url: str = ""
    arrow: int = 0
    """1 if the true value lies above `y`, and -1 if below."""


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[PlotPoint]
    colour: int | None = None
    """Defaults to its index among the series."""


def _short(value: float) -> str:
    return f"{value / 1e6:,.7g}M" if abs(value) >= 1e6 else f"{value:,.10g}"


@dataclass(frozen=True)
class Axis:
    label: str = ""
    low: float | None = None
    high: float | None = None
    show: Callable[[float], str] = _short
    least_step: float = 0
    """1 for counts and days, which have no halves."""


PERCENT_AXIS = Axis(low=0, high=1, show="{:.0%}".format)


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float
    axis: Axis

    @classmethod
    def over(cls, values: Sequence[float], axis: Axis, start: float, end: float) -> "_Scale":
        low = min([*values, *([] if axis.low is None else [axis.low])], default=0)
        high = max([*values, *([] if axis.high is None else [axis.high])], default=1)
        return cls(low, high, start, end, axis) if high > low else cls(low - 1, high + 1, start, end, axis)

    def at(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = max(next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * 0.999), self.axis.least_step)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self.at(n * step), self.axis.show(n * step)) for n in steps]


def line_chart(title: str, series: Sequence[Series], x: Axis, y: Axis, *, diagonal: bool = False) -> SafeString:
    """A point's `low` and `high` are drawn as its interval."""
    return _plot(title, series, x, y, is_joined=True, diagonal=diagonal)


def scatter_chart(title: str, series: Sequence[Series], x: Axis | None = None, y: Axis | None = None) -> SafeString:
    """Without axes, no scales are drawn."""
    return _plot(title, series, x or Axis(), y or Axis(), is_joined=False, is_map=x is None)


def bar_chart(title: str, bars: Sequence[tuple[str, float]], x_label: str = "", y_label: str = "") -> SafeString:
    ys = _Scale.over([height for _, height in bars], Axis(y_label, low=0, high=1, least_step=1), BOTTOM, TOP)
    width = (RIGHT - LEFT) / max(len(bars), 1)
    drawn = [
        {"x": round(LEFT + (n + 0.1) * width, 1), "y": ys.at(height), "height": round(BOTTOM - ys.at(height), 1)}
        | {"width": round(0.8 * width, 1), "title": f"{label}: {height:,.10g}"}
        for n, (label, height) in enumerate(bars)
    ]
    ticks = [(round(LEFT + (n + 0.5) * width, 1), label) for n, (label, _) in enumerate(bars)]
    return _draw(title, x_label, ys, bars=drawn, x_ticks=ticks[:: max(math.ceil(len(bars) / 7), 1)])


def _plot(title: str, series: Sequence[Series], x: Axis, y: Axis, *, is_joined: bool, **more: bool) -> SafeString:
    points = [point for one in series for point in one.points]
    xs = _Scale.over([point.x for point in points], x, LEFT, RIGHT)
    ys = _Scale.over([v for point in points for v in (point.y, point.low, point.high) if v is not None], y, BOTTOM, TOP)

    def dot(one: Series, point: PlotPoint) -> dict[str, Any]:
        interval = None if point.low is None or point.high is None else (ys.at(point.low), ys.at(point.high))
        about = point.title or f"{one.name} {x.show(point.x)}: {y.show(point.y)}".strip()
        place = {"x": xs.at(point.x), "y": ys.at(point.y), "interval": interval, "arrow": point.arrow}
        return {**place, "title": about, "url": point.url}

    has_all_dots = not is_joined or any(point.url for point in points)
    drawn = [
        {
            "name": one.name,
            "colour": n % COLOURS if one.colour is None else one.colour,
            "dash": DASHES[n % len(DASHES)],
            "line": " ".join(f"{xs.at(p.x)},{ys.at(p.y)}" for p in one.points) if is_joined else "",
            "dots": [dot(one, p) for p in one.points if has_all_dots or len(one.points) <= MAX_DOTS],
        }
        for n, one in enumerate(series)
    ]
    ticks = [(at, text) for at, text in xs.ticks() if at + len(text) * CHARACTER_WIDTH / 2 <= WIDTH]
    return _draw(
        title, x.label, ys, series=drawn, x_ticks=ticks, has_arrows=any(point.arrow for point in points), **more
    )


def _draw(title: str, x_label: str, ys: _Scale, **parts: Any) -> SafeString:
    frame = {"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM}
    labels = {"title": title, "x_label": x_label, "y_label": ys.axis.label, "y_ticks": ys.ticks()}
    return render_to_string("parts/chart.html", {**frame, **labels, **parts})


@dataclass(frozen=True)
class HeatMapCell:
    text: str = ""
    heat: float = 0
    """From 0 to 1."""
    title: str = ""
    url: str = ""
    is_warning: bool = False


def heat_map(
    title: str, columns: Sequence[str], rows: Sequence[tuple[str, Sequence[HeatMapCell]]], corner: str = ""
) -> SafeString:
    return render_to_string("parts/heat_map.html", {"title": title, "columns": columns, "rows": rows, "corner": corner})
