"""A question written out. The file, the API, the editor and each revision all use this one shape."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Level, Option, Question, Rollup
from chartsift.errors import UserError
from chartsift.web.api import problems_in
from chartsift.web.concurrency import etag_field

MAX_QUESTIONS = 200
MAX_OPTIONS = 5000
MAX_OPTION_DEPTH = 8
MAX_HELP_LENGTH = 20_000

Definition = dict[str, Any]
# A definition's plain parts, and the columns that hold them.
COLUMNS = {
    "name": "name",
    "kind": "kind",
    "level": "level",
    "help": "help",
    "required": "is_required",
    "many": "takes_many",
    "ordered": "is_ordered",
    "group": "group",
    "section": "section",
    "unit": "unit",
    "minimum": "minimum",
    "maximum": "maximum",
    "mappings": "mappings",
    "terms": "terms",
    "stems": "stems",
    "default": "default",
    "retired": "is_retired",
}


def _text(longest: int, about: str | None = None) -> serializers.CharField:
    return serializers.CharField(max_length=longest, allow_blank=True, default="", help_text=about)


class _Words(serializers.ListField):
    child = serializers.CharField(max_length=2000)

    def to_internal_value(self, data: Any) -> list[str]:
        return super().to_internal_value([data] if isinstance(data, str) else data)


class _Strict(serializers.Serializer[Any]):
    """A misspelt key is an error, where ignoring it would drop a rule without a word."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            data = {str(key).strip().lower(): part for key, part in data.items() if part not in ("", None)}
            if unknown := sorted(data.keys() - self.fields.keys()):
                raise serializers.ValidationError({unknown[0][:60]: f"Unknown. Use {', '.join(self.fields)}."})
        return super().to_internal_value(data)


class OptionSerializer(_Strict):
    """A bare name is short for `{"name": ...}`."""

    key = _text(100, "How the API, search and exports name it. Made from the name if left out.")
    name = serializers.CharField(max_length=200)
    shortcut = _text(1, "The letter or digit that chooses it.")
    help = _text(MAX_HELP_LENGTH)
    examples = _Words(default=list, max_length=100)
    retired = serializers.BooleanField(default=False)

    def get_fields(self) -> dict[str, serializers.Field[Any, Any, Any, Any]]:
        return {**super().get_fields(), "options": serializers.ListField(child=OptionSerializer(), default=list)}

    def to_internal_value(self, data: Any) -> Any:
        depth, above = 0, self.parent
        while above is not None:
            depth, above = depth + isinstance(above, OptionSerializer), above.parent
        if depth >= MAX_OPTION_DEPTH:
            raise serializers.ValidationError(f"Options may be nested {MAX_OPTION_DEPTH} deep at most.")
        return super().to_internal_value(data if isinstance(data, Mapping) else {"name": data})


class ConditionSerializer(_Strict):
    question = serializers.CharField(help_text="The key of an earlier choice or finding.")
    options = _Words(allow_empty=False, help_text="Any of these, or of their descendants.")


class RollupSerializer(_Strict):
    question = serializers.CharField(help_text="The key of a question about documents or pages.")
    by = serializers.ChoiceField(Rollup.choices)


class QuestionSerializer(_Strict):
    key = _text(60, "How the API, search and exports name it. Made from the name if left out.")
    name = serializers.CharField(max_length=200)
    kind = serializers.ChoiceField(Kind.choices, default=Kind.CHOICE.value)
    level = serializers.ChoiceField(Level.choices, default=Level.DOCUMENT.value)
    help = _text(MAX_HELP_LENGTH, "The guideline for this question.")
    required = serializers.BooleanField(default=True)  # type: ignore[assignment]
    many = serializers.BooleanField(default=False)  # type: ignore[assignment]
    ordered = serializers.BooleanField(default=False, help_text="Its options form a scale.")
    group = _text(100, "Questions of one group repeat together.")
    section = _text(100, "Rules and models look only here, or at the whole text where it is missing.")
    unit = _text(20)
    minimum = _text(40)
    maximum = _text(40)
    at_most = _text(60, "The key of a question whose value this one may not exceed.")
    mappings = serializers.DictField(child=serializers.CharField(max_length=2000), default=dict)
    vocabulary = _text(100)
    terms = _Words(default=list, max_length=1000, help_text="The words that name a finding.")
    when = ConditionSerializer(allow_null=True, default=None)
    stems = _Words(default=list, max_length=1000, help_text="It applies only to a text that holds one.")
    default = _text(2000, "Its value where it does not apply.")
    rolls_up = RollupSerializer(allow_null=True, default=None, help_text="Sets the level, kind, unit and options.")
    retired = serializers.BooleanField(default=False)
    options = serializers.ListField(child=OptionSerializer(), required=False, help_text="Those left out are retired.")
    etag = etag_field()

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            data = {
                k: v.lower() if str(k).lower() in ("kind", "level") and isinstance(v, str) else v
                for k, v in data.items()
            }
        return super().to_internal_value(data)


def parse_definition(
    written: Any, serializer_class: type[serializers.Serializer[Any]] = QuestionSerializer
) -> Definition:
    """With every part that was left out filled in."""
    serializer = serializer_class(data=written)
    if not serializer.is_valid():
        problems = problems_in(serializer.errors)
        raise UserError(" ".join(f"{where}: {what}".lstrip(": ") for where, what in problems.items()), fields=problems)
    return dict(serializer.validated_data)


def definition_of(form: Form, question: Question) -> Definition:
    links = question.depends_on_id, question.at_most_id, question.rollup_of_id
    parent, limit, source = (form.questions.get(pk or 0) for pk in links)
    opening = list(dict.fromkeys(form.resolve(pk).key for pk in question.depends_on_options))
    defaults = form.find_options(question, question.default)  # what it became, if it was merged
    children: dict[int | None, list[Option]] = {}
    for option in form.options_of(question):
        children.setdefault(option.parent_id, []).append(option)

    def options_under(parent_id: int | None) -> list[Definition]:
        return [{**option_definition(o), "options": options_under(o.pk)} for o in children.get(parent_id, [])]

    return {
        "key": question.key,
        **{part: getattr(question, column) for part, column in COLUMNS.items()},
        "default": defaults[0].key if defaults and question.has_options else question.default,
        "at_most": limit.key if limit else "",
        "vocabulary": question.vocabulary.name if question.vocabulary else "",
        "when": {"question": parent.key, "options": opening} if parent else None,
        "rolls_up": {"question": source.key, "by": question.rollup} if source else None,
        "options": options_under(None) if question.has_options and not source else [],
    }


def option_definition(option: Option) -> Definition:
    plain = {part: getattr(option, part) for part in ("key", "name", "shortcut", "help", "examples")}
    return {**plain, "retired": option.is_retired}
