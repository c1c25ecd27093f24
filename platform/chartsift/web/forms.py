from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from django.forms import BaseForm, ChoiceField, FloatField
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict

from chartsift.errors import UserError

MOVE_STEPS = {"up": -1, "down": 1}  # the values of the buttons that reorder a list


class FormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data. Unlike `request.POST or None`, it binds a form whose boxes are all unticked."""
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_on(form: BaseForm) -> Iterator[None]:
    """Show a `UserError` on the form, so that what was typed stays."""
    try:
        yield
    except UserError as error:
        known = {name: problem for name, problem in error.fields.items() if name in form.fields}
        for name, problem in known.items():
            form.add_error(name, problem)
        if not known:
            form.add_error(None, str(error))


def set_choices(form: BaseForm, name: str, choices: Mapping[Any, str] | Iterable[tuple[Any, Any]]) -> None:
    """It does nothing if the form has dropped that field."""
    if name in form.fields:
        cast(ChoiceField, form.fields[name]).choices = choices


class PercentField(FloatField):
    """Typed as a percentage, and held as a share."""

    def prepare_value(self, value: Any) -> Any:
        return f"{value * 100:g}" if isinstance(value, float) else value

    def clean(self, value: Any) -> float:
        return float(super().clean(value)) / 100
