"""Optimistic concurrency for settings: a save is refused if someone else has saved since its author loaded them.

A page uses an `EditForm`, and an API view an `EditSerializer`. Both views take `@one_save_at_a_time`.
"""

import hashlib
import json
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django import forms
from django.db import transaction
from django.http import QueryDict
from rest_framework import serializers
from rest_framework.permissions import SAFE_METHODS

from chartsift.errors import ConflictError
from chartsift.sql import lock_until_commit

MAX_QUOTE_LENGTH = 2000
STALE_FORM = (
    "Someone else changed this after you opened it, so nothing was saved. What you typed is still here,"
    " and their changes are marked below. Check them, and save again."
)
STALE_REQUEST = "Someone has changed this since you read it, so nothing was saved. Read it again, and redo your change."


def etag_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def refuse_stale(sent_etag: str, current_etag: str) -> None:
    if sent_etag and sent_etag != current_etag:
        raise ConflictError(STALE_REQUEST, fields={"etag": "It is out of date."})


def one_save_at_a_time(view: Callable[..., Any]) -> Callable[..., Any]:
    """Lock a project's settings from the comparison to the commit. For a project's page, or an API view's method."""

    @wraps(view)
    def locked(request_or_view: Any, *args: Any, **parts: Any) -> Any:
        request = getattr(request_or_view, "request", request_or_view)
        if request.method in SAFE_METHODS:
            return view(request_or_view, *args, **parts)
        with transaction.atomic():
            lock_until_commit(f"settings:{request.member.project_id}")
            return view(request_or_view, *args, **parts)

    return locked


class EditForm(forms.Form):
    """Give it the stored values as `initial`. A template that lists its fields one by one must include `etag`."""

    etag = forms.CharField(required=False, widget=forms.HiddenInput)

    def get_initial_for_field(self, field: forms.Field, field_name: str) -> Any:
        if field_name != "etag":
            return super().get_initial_for_field(field, field_name)
        return " ".join(f"{each.name}:{_digest(each, each.initial)}" for each in self.visible_fields())

    def clean(self) -> None:
        loaded = dict(part.partition(":")[::2] for part in self.cleaned_data.pop("etag", "").split())
        # A field that already holds what was typed is no conflict. That is what a double click sends.
        changed = [
            field
            for field in self.visible_fields()
            if field.name in loaded
            and _digest(field, field.initial) not in (loaded[field.name], _digest(field, field.data))
        ]
        if not changed:
            return
        self.add_error(None, STALE_FORM)
        data = cast(QueryDict, self.data).copy()
        for field in changed:
            if _digest(field, field.data) == loaded[field.name]:
                data.setlist(field.html_name, _inputs(field, field.initial))
                self.errors.pop(field.name, None)
                self.add_error(field.name, "They changed this. It shows their value.")
            else:
                self.add_error(field.name, f"You both changed this. Saving replaces theirs: {_quote(field)}")
        data[self["etag"].html_name] = self["etag"].initial
        self.data = data


def _inputs(field: forms.BoundField, value: Any) -> list[str]:
    """The value as a browser would post it."""
    if isinstance(field.field, forms.BooleanField) and field.widget_type == "checkbox":
        return ["on"] if value else []
    shown: Any = field.field.widget.format_value(field.field.prepare_value(value))
    return shown if isinstance(shown, list) else [shown or ""]


def _digest(field: forms.BoundField, value: Any) -> str:
    return etag_of(sorted(text.strip().splitlines() for text in _inputs(field, value) if text.strip()))


def _quote(field: forms.BoundField) -> str:
    labels = {str(value): str(label) for value, label in getattr(field.field, "choices", ()) if isinstance(label, str)}
    lines = [line for text in _inputs(field, field.initial) for line in labels.get(text, text).splitlines()]
    text = "; ".join(lines) or "(empty)"
    if len(text) > MAX_QUOTE_LENGTH:
        return f"{text[:MAX_QUOTE_LENGTH]}… Open this page in a new tab for the rest."
    return text


def etag_field() -> serializers.CharField:
    about = "Send back the one that you read, and the write is refused if someone has saved since."
    return serializers.CharField(required=False, allow_blank=True, max_length=100, help_text=about)


class EditSerializer(serializers.Serializer[Any]):
    # Adds an `etag` to what is read, and checks the one that is sent back against `instance`.

    def get_fields(self) -> dict[str, serializers.Field[Any, Any, Any, Any]]:
        return {**super().get_fields(), "etag": etag_field()}

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return {**shown, "etag": etag_of({name: shown[name] for name in shown if not self.fields[name].read_only})}

    def to_internal_value(self, data: Any) -> Any:
        sent = super().to_internal_value(data)
        etag = sent.pop("etag", "")
        if self.instance is not None:
            refuse_stale(etag, self.to_representation(self.instance)["etag"])
        return sent
