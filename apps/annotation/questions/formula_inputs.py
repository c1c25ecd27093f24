"""Keeps a formula's meaning when the questions and options that it names are changed."""

from collections.abc import Iterator

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Question
from chartsift.apps.annotation.questions.consistency import question_error
from chartsift.formulas.syntax import Node
from chartsift.text.field_values import comparison_key


def follow_changed_inputs(before: Form, after: Form) -> None:
    """Write new names into each formula that was not itself edited. `after` must not be the cached form."""
    for question in after.live():
        old = before.questions.get(question.pk)
        if old and old.formula and not old.is_retired and old.formula == question.formula:
            for node, new in sorted(_replacements(before, after, question), key=lambda pair: -pair[0].start):
                question.formula = question.formula[: node.start] + new + question.formula[node.end :]
            if question.formula != old.formula:
                question.save(update_fields=["formula"])


def _replacements(before: Form, after: Form, question: Question) -> Iterator[tuple[Node, str]]:
    for reference in before.rules.formulas[question.key].references:
        old, new, written = before.by_key[reference.field], after.by_key[reference.field], reference.node.text
        if new.is_retired:
            raise question_error(new, "retired", f"The formula of {question.name} uses it. Change that first.")
        if old.unit != new.unit and new != question:
            problem = f"The formula of {question.name} reads it in {old.unit or 'no unit'}. Change both, or neither."
            raise question_error(new, "unit", problem)
        if reference.option:
            option = after.resolve(before.find_options(old, reference.option)[0].pk)
            if after.find_options(new, written) != [option] and comparison_key(written) != comparison_key(option.name):
                is_clear = after.find_options(new, option.name) == [option] and '"' not in option.name
                yield reference.node, f'"{option.name if is_clear else option.key}"'
        elif written.casefold() != new.key.casefold() and _is_unclear(after, new, old.name):
            yield reference.node, f"[{new.key}]"


def _is_unclear(form: Form, question: Question, name: str) -> bool:
    """Whether this name no longer leads to the question alone."""
    wanted = comparison_key(name)
    return [q for q in form.live() if wanted in (comparison_key(q.name), comparison_key(q.key))] != [question]
