"""A project's questions as one YAML file, and the templates that ship in that format."""

from functools import cache
from importlib import resources
from typing import Any

import yaml

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_for_settings, load_form
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.questions.definitions import definition_of
from chartsift.apps.annotation.questions.editing import editing_questions, reorder_questions, write_questions
from chartsift.apps.annotation.vocabularies.storage import seed_vocabularies
from chartsift.errors import UserError
from chartsift.parsers.questions import Definition, QuestionFile, parse_definition, read_question_file

DEFAULTS = parse_definition({"name": "-"})


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def write_file(member: Member) -> str:
    member.require(Right.MANAGE)
    settings = LabellingSettings.of(member.project_id)
    form = form_for_settings(settings)
    questions = [_without_defaults(definition_of(form, question)) for question in form.questions.values()]
    content = {**({"guidelines": settings.guidelines} if settings.guidelines else {}), "questions": questions}
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def load_file(member: Member, file: QuestionFile) -> int:
    """Add its questions, and update those that exist. Questions that it does not list stay as they are."""
    if file.is_field_form and any(question["vocabulary"] or "day_first" in question for question in file.questions):
        raise UserError("In a project, vocabularies and the order of dates are set on their own pages. Remove them.")
    with editing_questions(member, "questions.loaded") as settings:
        written = write_questions(member, file.questions)
        seed_vocabularies(written)
        listed = [question.pk for question in written]
        # They take the file's order, in the places that they hold among the others.
        in_order = iter(listed)
        reorder_questions([next(in_order) if pk in listed else pk for pk in load_form(member.project_id).questions])
        settings.guidelines = file.guidelines or settings.guidelines
    return len(listed)


@cache
def templates() -> dict[str, QuestionFile]:
    files = sorted((resources.files(__package__) / "templates").iterdir(), key=lambda file: file.name.split("."))
    return {file.name.removesuffix(".yaml"): read_question_file(file.read_bytes()) for file in files}


def add_template(member: Member, name: str) -> int:
    """Add the template's questions, skipping any whose key the project already has."""
    if name not in templates():
        raise UserError(f"There is no such template. Choose from: {', '.join(templates())}.")
    with editing_questions(member, "questions.template_used"):
        form = load_form(member.project_id)
        new = [definition for definition in templates()[name].questions if not form.question(definition["key"])]
        added = write_questions(member, new)
        seed_vocabularies(added)
        return len(added)


def _without_defaults(definition: Definition) -> Definition:
    """Drop the attributes that have their default value."""
    kept = {
        attribute: value
        for attribute, value in definition.items()
        if value != DEFAULTS.get(attribute, type(value)()) or attribute == "kind"
    }
    return {**kept, "options": [_without_defaults(option) for option in kept["options"]]} if "options" in kept else kept
