"""Template filters and tags that every page may use."""

from datetime import date, datetime, timedelta

from django import template
from django.urls import reverse
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.safestring import mark_safe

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


@register.simple_tag(takes_context=True)
def tab(context: template.RequestContext, name: str, label: str, *parts: object) -> str:
    """A link to one of the project's pages, marked while it is the open one."""
    url = reverse(name, args=[context["project"].slug, *parts])
    current = mark_safe(' aria-current="page"' if context.request.path == url else "")
    return format_html('<a href="{}"{}>{}</a>', url, current, label)
