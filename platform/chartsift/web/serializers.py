"""Id fields, and serializers for replies that are dataclasses, so that their fields are declared once."""

from copy import copy, deepcopy
from datetime import date, datetime
from functools import cache, cached_property
from operator import attrgetter
from types import NoneType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from django.db.models import Model
from rest_framework import serializers

MAX_ID = 2**63 - 1
_FIELDS = {
    bool: serializers.BooleanField,
    int: serializers.IntegerField,
    float: serializers.FloatField,
    str: serializers.CharField,
    date: serializers.DateField,
    datetime: serializers.DateTimeField,
}


def id_field(**options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=MAX_ID, **options)


class IdField(serializers.IntegerField):
    """Shows a row as its id."""

    def to_representation(self, value: Any) -> int:
        return int(value.pk)


class RowSerializer(serializers.Serializer[Any]):
    # For replies with many rows, in a third of the usual time. Each field's source must be a plain attribute.
    def get_fields(self) -> dict[str, Any]:
        """Only a field that holds other fields needs the usual deep copy."""
        return {
            name: deepcopy(one) if isinstance(one, serializers.Serializer) or hasattr(one, "child") else copy(one)
            for name, one in self._declared_fields.items()
        }

    @cached_property
    def _readers(self) -> list[tuple[Any, Any, Any]]:
        fields: Any = self._readable_fields
        return [
            (one.field_name, one.get_attribute if one.source == "*" else attrgetter(one.source), one.to_representation)
            for one in fields
        ]

    def to_representation(self, instance: Any) -> dict[str, Any]:
        try:
            return {name: None if (one := read(instance)) is None else show(one) for name, read, show in self._readers}
        except AttributeError:  # A source leads through None.
            return super().to_representation(instance)


@cache
def serializer_for(dataclass: type) -> Any:
    """It shows every field. The text of an `Annotated` type is the field's help in the API's schema."""
    return reply_of(dataclass.__name__, **get_type_hints(dataclass, include_extras=True))


def reply_of(name: str, /, **hints: Any) -> Any:
    """The serializer of a reply with these fields and types."""
    return type(f"{name}Serializer", (serializers.Serializer,), {key: _field(hint) for key, hint in hints.items()})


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
    return (IdField if issubclass(hint, Model) else _FIELDS.get(hint) or serializer_for(hint))(**options)
