"""Saves a tree of option definitions as a question's options."""

import itertools
from collections.abc import Sequence

from chartsift.apps.annotation.models import Option, Question
from chartsift.apps.annotation.questions.consistency import question_error
from chartsift.apps.annotation.questions.definitions import MAX_OPTIONS, key_for
from chartsift.parsers.questions import OPTION, Definition, parse_definition

FINDING_OPTIONS = [
    parse_definition(option, OPTION)
    for option in (
        {"key": "positive", "name": "Positive", "help": "The text says that the patient has it."},
        {"key": "negative", "name": "Negative", "help": "The text says that the patient does not have it."},
        {"key": "uncertain", "name": "Uncertain", "help": "The text leaves it open."},
        {"key": "not_mentioned", "name": "Not mentioned"},
    )
]


def write_options(
    question: Question, definitions: Sequence[Definition], *, under: Option | None = None, is_whole: bool = True
) -> None:
    """Options are matched by key, or else by name. If `is_whole`, options that are not listed are retired."""
    known = list(question.options.order_by("-is_retired", "pk"))
    by_key = {option.key.casefold(): option for option in known}
    by_place = {(option.parent_id, option.name.casefold()): option for option in known}
    positions = itertools.count(0 if is_whole else max((option.position + 1 for option in known), default=0))
    written: set[int] = set()

    def write(definition: Definition, parent: Option | None) -> None:
        key, name = definition["key"], definition["name"]
        option = by_key.get(key.casefold()) if key else by_place.get((parent.pk if parent else None, name.casefold()))
        if option is None:
            option = Option(question=question, key=key or key_for(name, by_key, 100))
            by_key[option.key.casefold()] = option
        elif option.pk in written:
            raise question_error(question, "options", f"The option “{key or name}” is listed twice.")
        if len(written) >= MAX_OPTIONS:
            raise question_error(question, "options", f"A choice may have {MAX_OPTIONS:,} options at most.")
        if option.merged_into_id:
            raise question_error(question, "options", f"“{option.name}” was merged. Leave it out, or unmerge it.")
        if is_whole or not option.pk or option.is_retired:
            fill_option(option, definition)
            option.parent, option.position = parent, next(positions)
            option.save()
        written.add(option.pk)
        for child in definition["options"]:
            write(child, option)

    for definition in definitions:
        write(definition, under)
    if is_whole:
        question.options.filter(merged_into=None).exclude(pk__in=written).update(is_retired=True)


def fill_option(option: Option, definition: Definition) -> None:
    option.name, option.help, option.examples = definition["name"], definition["help"], definition["examples"]
    option.shortcut, option.is_retired = definition["shortcut"].lower()[:1], definition["retired"]


def tree_from_lines(text: str) -> list[Definition]:
    """Parse one option per line. Indentation makes an option a child of the one above."""
    top: list[Definition] = []
    open_lists = [(-1, top)]
    for line in text.expandtabs(4).splitlines():
        if line.strip():
            indent = len(line) - len(line.lstrip())
            while indent <= open_lists[-1][0]:
                open_lists.pop()
            children: list[Definition] = []
            open_lists[-1][1].append({"name": line.strip(), "options": children})
            open_lists.append((indent, children))
    return top
