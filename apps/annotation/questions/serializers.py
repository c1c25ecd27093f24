"""Describes question definitions in the API's schema. `parsers.questions` validates them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rest_framework import serializers

from chartsift.apps.annotation.models import Kind, Level, Rollup
from chartsift.errors import UserError
from chartsift.parsers.questions import CONDITION, OPTION, QUESTION, ROLLUP, Attribute, parse_definition


class _DefinitionSerializer(serializers.Serializer[Any]):
    attributes: ClassVar[Mapping[str, Attribute]]

    def get_fields(self) -> dict[str, Any]:
        declared = super().get_fields()
        return {name: declared.get(name) or _field(attribute) for name, attribute in self.attributes.items()}

    def to_internal_value(self, data: Any) -> Any:
        try:
            return parse_definition(data, self.attributes)
        except UserError as error:
            problems = {path or "non_field_errors": problem for path, problem in error.fields.items()}
            raise serializers.ValidationError(problems) from None


def _field(attribute: Attribute) -> serializers.Field[Any, Any, Any, Any]:
    shared: dict[str, Any] = {"help_text": attribute.help or None, "required": attribute.is_required}
    match attribute.type:
        case "text":
            return serializers.CharField(max_length=attribute.limit, allow_blank=not attribute.is_required, **shared)
        case "boolean":
            return serializers.BooleanField(**shared)
        case "choice":
            return serializers.ChoiceField(attribute.choices, allow_blank=True, **shared)
        case "mapping":
            return serializers.DictField(child=serializers.CharField(), **shared)
        case "options":
            return serializers.ListField(child=OptionSerializer(), **shared)
    return serializers.ListField(child=serializers.CharField(), max_length=attribute.limit, **shared)


class OptionSerializer(_DefinitionSerializer):
    """A bare name is short for `{"name": ...}`."""

    attributes = OPTION


class ConditionSerializer(_DefinitionSerializer):
    attributes = CONDITION


class RollupSerializer(_DefinitionSerializer):
    attributes = ROLLUP
    by = serializers.ChoiceField(Rollup.choices)


class QuestionSerializer(_DefinitionSerializer):
    attributes = QUESTION
    kind = serializers.ChoiceField(Kind.choices, default=Kind.CHOICE.value)
    level = serializers.ChoiceField(Level.choices, default=Level.DOCUMENT.value)
    when = ConditionSerializer(allow_null=True, default=None)
    rolls_up = RollupSerializer(allow_null=True, default=None, help_text=QUESTION["rolls_up"].help)
