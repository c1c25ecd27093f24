"""Creating and changing questions. No change loses an answer, or changes what one means."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.http import Http404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import Form, changing_form, form_for_settings, form_of, load_form
from chartsift.apps.annotation.models import (
    Answer,
    Fact,
    Kind,
    LabellingSettings,
    Level,
    Question,
    QuestionRevision,
    Rollup,
    Suggestion,
    Vocabulary,
)
from chartsift.apps.annotation.questions.consistency import check_consistency, question_error
from chartsift.apps.annotation.questions.definitions import COLUMNS, definition_of, key_for
from chartsift.apps.annotation.questions.formula_inputs import follow_changed_inputs
from chartsift.apps.annotation.questions.option_trees import FINDING_OPTIONS, write_options
from chartsift.apps.annotation.subjects import after_form_change
from chartsift.errors import ConflictError, UserError
from chartsift.parsers.questions import MAX_QUESTIONS, Definition
from chartsift.text.field_values import normalise
from chartsift.text.quantities import plain_decimal
from chartsift.text.quantity_parser import parse_number

# Changing these would change the meaning of existing answers.
FIXED_ONCE_ANSWERED = ("kind", "level", "unit")


@contextmanager
def editing_questions(member: Member, action: str) -> Iterator[LabellingSettings]:
    """Wrap a change to questions. On exit it checks the form, adds revisions and updates the facts."""
    member.require(Right.MANAGE)
    with transaction.atomic():
        with changing_form(member.project_id) as settings:
            before = form_for_settings(settings)
            yield settings
            form = load_form(member.project_id)
            follow_changed_inputs(before, form)
            check_consistency(form)
            audit.record(member, action, questions=_add_revisions(member, form))
        after_form_change(member.project_id)


def get_question(member: Member, key: str) -> Question:
    question = form_of(member.project_id).question(key)
    if question is None:
        raise Http404
    return question


def create_question(member: Member, definition: Definition) -> Question:
    with editing_questions(member, "question.created"):
        if _existing(member, definition):
            raise ConflictError("There is already a question with this key or name.", field="name")
        [question] = write_questions(member, [definition])
    return get_question(member, question.key)


def change_question(member: Member, key: str, definition: Definition) -> Question:
    with editing_questions(member, "question.changed"):
        write_questions(member, [{**definition, "key": get_question(member, key).key}])
    return get_question(member, key)


def move_question(member: Member, key: str, steps: int) -> None:
    with editing_questions(member, "question.moved"):
        moved = get_question(member, key)
        order = [question.pk for question in form_of(member.project_id).live()]
        if moved.pk in order:
            at = order.index(moved.pk)
            order.insert(max(at + steps, 0), order.pop(at))
            reorder_questions(order)


def reorder_questions(question_ids: Sequence[int]) -> None:
    Question.objects.bulk_update([Question(pk=pk, position=n) for n, pk in enumerate(question_ids)], ["position"])


def write_questions(member: Member, definitions: Sequence[Definition]) -> list[Question]:
    """Inside `editing_questions`: create or update each question, then the links between them."""
    questions: list[Question] = []
    for definition in definitions:
        question = _write(member, definition)
        if question in questions:
            raise question_error(question, "key", "It is listed twice.")
        questions.append(question)
    form = load_form(member.project_id)
    if len(form.live()) > MAX_QUESTIONS:
        raise UserError(f"A project may have {MAX_QUESTIONS} questions at most.")
    for question, definition in zip(questions, definitions, strict=True):
        _link(form, question, definition)
    return questions


def _existing(member: Member, definition: Definition) -> Question | None:
    questions = Question.objects.filter(project=member.project_id, is_built_in=False)
    if definition["key"]:
        return questions.filter(key__iexact=definition["key"]).first()
    return questions.filter(name__iexact=definition["name"], is_retired=False).first()


def _write(member: Member, definition: Definition) -> Question:
    question, definition = _existing(member, definition), _with_rollup_attributes(member, definition)
    if question is None:
        siblings = Question.objects.filter(project=member.project_id).values_list("key", flat=True)
        taken = {key.casefold() for key in siblings}
        key = definition["key"] or key_for(definition["name"], taken, 60)
        question = Question(project=member.project, key=key, name=definition["name"], position=len(taken))
        if not re.fullmatch(r"\w[\w-]*", key):
            raise question_error(question, "key", "A key holds only letters, digits, hyphens and underscores.")
    else:
        _refuse_change_of_meaning(question, definition)
    question.rollup_of, question.rollup = definition["rollup_of"], (definition["rolls_up"] or {}).get("by", "")
    needs_options = not question.rollup_of and not (question.pk and question.options.filter(key="positive").exists())
    became_finding = definition["kind"] == Kind.FINDING and needs_options
    for attribute, column in COLUMNS.items():
        setattr(question, column, definition[attribute])
    question.vocabulary = _vocabulary(question, definition["vocabulary"])
    question.save()
    if options := definition.get("options") or (FINDING_OPTIONS if became_finding else None):
        if not question.has_options or question.rollup_of:
            raise question_error(question, "options", "Only a choice has options.")
        write_options(question, options)
    return question


def _with_rollup_attributes(member: Member, definition: Definition) -> Definition:
    """Add the attributes that a patient summary inherits from its source question."""
    rolls_up = definition["rolls_up"]
    if not rolls_up:
        return {**definition, "rollup_of": None}
    source = _existing(member, {"key": rolls_up["question"]})
    if source is None:
        raise question_error(Question(name=definition["name"]), "rolls_up", "It must summarise an earlier question.")
    is_set = source.takes_many or bool(source.group) or (rolls_up["by"] == Rollup.ANY and source.kind != Kind.FINDING)
    taken = {"level": Level.PATIENT.value, "kind": source.kind, "unit": source.unit, "ordered": source.is_ordered}
    taken |= {"many": is_set and rolls_up["by"] != Rollup.HIGHEST}
    taken |= {"vocabulary": source.vocabulary.name if source.vocabulary else "", "rollup_of": source}
    return definition | taken


def _refuse_change_of_meaning(question: Question, definition: Definition) -> None:
    changed = [name for name in FIXED_ONCE_ANSWERED if definition[name] != getattr(question, COLUMNS[name])]
    changed += [
        attribute
        for attribute in ("many", "group")
        if getattr(question, COLUMNS[attribute]) and not definition[attribute]
    ]
    changed += ["rolls_up"] if definition["rollup_of"] and not question.rollup_of_id else []
    if question.is_asked and definition["formula"] and not definition["also_asked"]:
        changed.append("formula")
    if not changed:
        return
    if question.answers.exclude(role=Answer.Role.RULE).exists():
        problem = f"It has answers, so “{changed[0]}” cannot change. Retire it and add a new question."
        if changed == ["formula"]:
            problem = "It has answers, so with a formula it must also be asked. Or retire it and add a new question."
        raise question_error(question, changed[0], problem)
    Suggestion.objects.filter(question=question).delete()
    Fact.objects.filter(question=question).delete()


def _vocabulary(question: Question, name: str) -> Vocabulary | None:
    if not name and question.kind != Kind.CODE:
        return None
    name, known = name or question.name[:100], Vocabulary.objects.filter(project=question.project)
    return known.filter(name__iexact=name).first() or known.create(project=question.project, name=name)


def _link(form: Form, question: Question, definition: Definition) -> None:
    def other(attribute: str, key: str) -> Question:
        if found := form.question(key):
            return found
        raise question_error(question, attribute, f"No question has the key “{key}”.")

    def option(attribute: str, of: Question, typed: str) -> Any:
        found = form.find_options(of, typed)
        if len(found) != 1:
            raise question_error(question, attribute, f"“{typed}” does not name one option of {of.name}.")
        return found[0]

    def canonical(attribute: str) -> str:
        try:
            kind: Any = question.kind
            if kind == Kind.NUMBER and attribute != "default" and definition[attribute]:
                return plain_decimal(parse_number(definition[attribute], question.unit))
            return definition[attribute] and normalise(kind, definition[attribute], unit=question.unit)
        except UserError as error:
            raise question_error(question, attribute, str(error)) from None

    when = definition["when"]
    question.at_most = other("at_most", definition["at_most"]) if definition["at_most"] else None
    question.depends_on = parent = other("when", when["question"]) if when else None
    question.depends_on_options = [option("when", parent, typed).pk for typed in when["options"]] if parent else []
    if question.has_options:
        question.default = definition["default"] and option("default", question, definition["default"]).key
    else:
        question.default, question.minimum, question.maximum = map(canonical, ("default", "minimum", "maximum"))
    question.save()


def _add_revisions(member: Member, form: Form) -> list[int]:
    revisions = QuestionRevision.objects.filter(question__in=form.questions).order_by("question", "-number")
    latest = {revision.question_id: revision for revision in revisions.distinct("question")}
    changed = []
    for question in form.questions.values():
        definition, last = definition_of(form, question), latest.get(question.pk)
        # An older revision lacks the attributes that were added since.
        if last is None or {part: type(value)() for part, value in definition.items()} | last.definition != definition:
            number = question.revision + (last is not None)
            question.revisions.create(number=number, definition=definition, created_by=member.user)
            Question.objects.filter(pk=question.pk).update(revision=number)
            changed.append(question.pk)
    return changed
