from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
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
