"""Serializers for replies that are dataclasses, so that their fields are declared once."""

from datetime import date, datetime
from functools import cache
from types import NoneType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from rest_framework import serializers

_FIELDS = {
    bool: serializers.BooleanField,
    int: serializers.IntegerField,
    float: serializers.FloatField,
    str: serializers.CharField,
    date: serializers.DateField,
    datetime: serializers.DateTimeField,
}


@cache
def serializer_for(dataclass: type) -> Any:
    """It shows every field. The text of an `Annotated` type is the field's help in the API's schema."""
    fields = {name: _field(hint) for name, hint in get_type_hints(dataclass, include_extras=True).items()}
    return type(f"{dataclass.__name__}Serializer", (serializers.Serializer,), fields)


def _field(hint: Any, **options: Any) -> Any:
    kind, inner = get_origin(hint), get_args(hint)
    if kind is Annotated:
        return _field(inner[0], help_text=inner[1], **options)
    if NoneType in inner:
        return _field(inner[0], allow_null=True, **options)
    if kind in (list, tuple):
        return serializers.ListField(child=_field(inner[0]), **options)
    if kind is dict:
        return serializers.DictField(child=_field(inner[1]), **options)
    return (_FIELDS.get(hint) or serializer_for(hint))(**options)
