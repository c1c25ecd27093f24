"""Adds, changes, moves and merges options. Answers refer to options by id, so no answer changes."""

from collections.abc import Sequence

from django.db.models import Count
from django.shortcuts import get_object_or_404

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Option, Question
from chartsift.apps.annotation.questions.consistency import question_error
from chartsift.apps.annotation.questions.editing import editing_questions, get_question
from chartsift.apps.annotation.questions.option_trees import fill_option, write_options
from chartsift.parsers.questions import Definition


def get_option(question: Question, key: str) -> Option:
    return get_object_or_404(question.options, key=key)


def usage_counts(member: Member, question: Question) -> dict[int | None, int]:
    """How many subjects people have given each option."""
    member.require(Right.MANAGE)
    facts = Fact.objects.filter(question=question, state__in=Fact.BY_PEOPLE)
    return dict(facts.values_list("option").annotate(Count("subject", distinct=True)))


def add_options(member: Member, key: str, definitions: Sequence[Definition], *, under: str = "") -> None:
    """Adding options `under` another splits it. Its answers stay with it until they are sent back."""
    with editing_questions(member, "option.split" if under else "option.added"):
        question = get_question(member, key)
        if not question.has_options or question.rollup_of_id:
            raise question_error(question, "options", "Only a choice has options.")
        parent = _unmerged(question, under) if under else None
        write_options(question, definitions, under=parent, is_whole=False)


def change_option(member: Member, key: str, option_key: str, definition: Definition, *, parent: str) -> None:
    """Rename, describe, move or retire it. Retiring an option retires those under it."""
    with editing_questions(member, "option.changed"):
        question = get_question(member, key)
        option = _unmerged(question, option_key)
        family = form_of(member.project_id).with_descendants(option.pk)
        option.parent = _unmerged(question, parent) if parent else None
        if option.parent in family:
            raise question_error(question, "parent", "An option cannot be its own parent or ancestor.")
        new_key = definition["key"] or option.key
        if question.options.filter(key__iexact=new_key).exclude(pk=option.pk).exists():
            raise question_error(question, "key", f"Another option has the key “{new_key}”.")
        Question.objects.filter(pk=question.pk, default=option.key).update(default=new_key)
        option.key = new_key
        fill_option(option, definition)
        option.save()
        if option.is_retired:
            Option.objects.filter(pk__in=[relative.pk for relative in family]).update(is_retired=True)


def move_option(member: Member, key: str, option_key: str, steps: int) -> None:
    with editing_questions(member, "option.moved"):
        question = get_question(member, key)
        option = _unmerged(question, option_key)
        siblings = list(question.options.filter(parent=option.parent_id, merged_into=None).order_by("position", "pk"))
        at = siblings.index(option)
        siblings.insert(max(at + steps, 0), siblings.pop(at))
        Option.objects.bulk_update([Option(pk=o.pk, position=n) for n, o in enumerate(siblings)], ["position"])


def merge_option(member: Member, key: str, option_key: str, *, into: str | None) -> None:
    """Count the option's answers as `into`. None undoes the merge."""
    with editing_questions(member, "option.merged" if into else "option.unmerged"):
        question, form = get_question(member, key), form_of(member.project_id)
        option = _unmerged(question, option_key) if into else get_option(question, option_key)
        option.merged_into = target = _unmerged(question, into) if into else None
        if target:
            if target.is_retired or target in form.with_descendants(option.pk):
                raise question_error(question, "into", "Merge it into an option in use that is not itself or under it.")
            option.children.update(parent=target)
        option.save()


def _unmerged(question: Question, key: str) -> Option:
    option = question.options.filter(key=key, merged_into=None).first()
    if option is None:
        raise question_error(question, "options", f"It has no option with the key “{key[:100]}”.")
    return option
