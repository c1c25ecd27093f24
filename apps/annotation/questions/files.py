"""A project's questions as one YAML file, and the templates that ship in that format."""

from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import yaml

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_for_settings, load_form
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.questions.definitions import MAX_QUESTIONS, Definition, definition_of, parse_definition
from chartsift.apps.annotation.questions.editing import editing_questions, reorder_questions, write_questions
from chartsift.errors import UserError
from chartsift.parsers.decoding import decode

MAX_FILE_BYTES = 2 * 2**20
MAX_NESTING = 30
PARTS = ("name", "about", "guidelines", "questions")
DEFAULTS = parse_definition({"name": "-"})


@dataclass(frozen=True)
class QuestionFile:
    name: str
    about: str
    guidelines: str
    questions: list[Definition]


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


def read_file(data: bytes) -> QuestionFile:
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"A file of questions may have {MAX_FILE_BYTES // 2**20} MiB at most.")
    content = _parse(decode(data))
    content = {"questions": content} if isinstance(content, list) else content
    parts = {key.strip().lower(): part for key, part in content.items()} if isinstance(content, dict) else {}
    listed = parts.pop("questions", None)
    if not isinstance(listed, list) or not 1 <= len(listed) <= 2 * MAX_QUESTIONS:
        raise UserError(f"The file needs a list under “questions:”, of 1 to {MAX_QUESTIONS} questions.")
    if wrong := [key for key, part in parts.items() if key not in PARTS or not isinstance(part, str) or "\0" in part]:
        raise UserError(f"“{wrong[0][:60]}” is not understood. Beside the questions go only {', '.join(PARTS[:3])}.")
    questions = []
    for number, written in enumerate(listed, 1):
        try:
            questions.append(parse_definition(written))
        except UserError as error:
            raise UserError(f"Question {number}: {error}") from None
    return QuestionFile(parts.get("name", ""), parts.get("about", ""), parts.get("guidelines", ""), questions)


def load_file(member: Member, file: QuestionFile) -> int:
    """Add its questions, and update those that exist. Questions that it does not list stay as they are."""
    with editing_questions(member, "questions.loaded") as settings:
        listed = [question.pk for question in write_questions(member, file.questions)]
        # They take the file's order, in the places that they hold among the others.
        in_order = iter(listed)
        reorder_questions([next(in_order) if pk in listed else pk for pk in load_form(member.project_id).questions])
        settings.guidelines = file.guidelines or settings.guidelines
    return len(listed)


@cache
def templates() -> dict[str, QuestionFile]:
    files = sorted((resources.files(__package__) / "templates").iterdir(), key=lambda file: file.name.split("."))
    return {file.name.removesuffix(".yaml"): read_file(file.read_bytes()) for file in files}


def add_template(member: Member, name: str) -> int:
    """Add the template's questions that the project lacks, leaving alone those that it has made its own."""
    if name not in templates():
        raise UserError(f"There is no such template. Choose from: {', '.join(templates())}.")
    with editing_questions(member, "questions.template_used"):
        form = load_form(member.project_id)
        new = [definition for definition in templates()[name].questions if not form.question(definition["key"])]
        return len(write_questions(member, new))


def _parse(text: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, Loader=yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING or isinstance(event, yaml.AliasEvent):
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise UserError(f"At line {line} the file nests too deeply or uses an alias.")
        return yaml.load(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"The file is not valid YAML{where}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError("The file is not text. Save it as YAML.") from None


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that the options No, 1.10 and 007 stay as they were typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        if len(set(keys)) < len(keys):
            raise yaml.MarkedYAMLError(problem="a key stands twice; is a dash missing?", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def _without_defaults(definition: Definition) -> Definition:
    """Without the parts that have their usual value."""
    kept = {
        part: value
        for part, value in definition.items()
        if value != DEFAULTS.get(part, type(value)()) or part == "kind"
    }
    return {**kept, "options": [_without_defaults(option) for option in kept["options"]]} if "options" in kept else kept
