"""Every address that ChartSift serves."""

import re
from dataclasses import dataclass

from django.urls import URLResolver, get_resolver

METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
PART = re.compile(r"<\w+:(\w+)>")
# Parameters that are the same in every project. Any other is a row's id, from tests/populated_project.py.
NAMES = {"key": "type", "number": 1, "extension": "parquet", "secret": "unknown", "provider_id": "sso"}


@dataclass(frozen=True)
class Route:
    pattern: str
    view: object

    @property
    def audience(self):
        return getattr(self.view, "audience", None)

    @property
    def methods(self):
        """The HTTP methods that it may serve."""
        return [name for name in METHODS[:5] if hasattr(self.view, name)] or ["get", "post"]

    def address(self, ids):
        parts = {"project": "study", **NAMES, **ids}
        return "/" + PART.sub(lambda part: str(parts[part[1]]), self.pattern)


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            view = pattern.callback
            yield Route(
                prefix + str(pattern.pattern), view if hasattr(view, "audience") else getattr(view, "cls", view)
            )
