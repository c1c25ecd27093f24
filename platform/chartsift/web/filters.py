"""Template filters that every page may use."""

from datetime import date, datetime, timedelta

from django import template
from django.utils import dateformat, timezone

register = template.Library()
UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


@register.filter
def percent(share: float | None, places: int = 0) -> str:
    return f"{share:.{places}%}" if isinstance(share, int | float) else "–"


@register.filter
def duration(length: float | timedelta | None) -> str:
    if isinstance(length, timedelta):
        length = length.total_seconds()
    if not isinstance(length, int | float):
        return "–"
    name, size = next(((name, size) for name, size in UNITS if length >= 2 * size), UNITS[-1])
    return f"{length / size:.0f} {name}"


@register.filter(expects_localtime=True)
def when(moment: date | None) -> str:
    """Spells the month, so that nobody has to guess which number is the day."""
    if not moment:
        return "–"
    return dateformat.format(moment, "j M Y, H:i" if isinstance(moment, datetime) else "j M Y")


@register.filter
def age(moment: datetime) -> str:
    return duration(timezone.now() - moment)
