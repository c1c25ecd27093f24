"""A document's type is a clerk's answer to one of the project's own questions."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import QuerySet

from chartsift.accounts.models import Member
from chartsift.apps.annotation import answers, facts
from chartsift.apps.annotation.answer_values import Reply, Value
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Exposure, Fact, Option, Question, Source, Status, Subject
from chartsift.apps.mailroom.page_labels import clerk_source
from chartsift.apps.mailroom.settings import type_question
from chartsift.errors import UserError


def type_keys(project_id: int, document_ids: Collection[int]) -> dict[int, str]:
    """Each document's type key: the adjudicated one, or else the clerk's."""
    form = form_of(project_id)
    question = type_question(project_id, form)
    found = _clerk_answers(question, document_ids).values_list("subject__document", "values")
    options = {pk: form.resolve(values[0]["option"]) for pk, values in found}
    resolved = options | _adjudicated(form, question, document_ids)
    return {pk: option.key for pk, option in resolved.items() if option and not option.is_retired}


def resolved_type_names(project_id: int, document_ids: Collection[int]) -> dict[int | None, str]:
    """Each document's type name, as people answered it. A disputed document has none."""
    form = form_of(project_id)
    found = Fact.objects.filter(subject__in=_subjects(document_ids), question=type_question(project_id, form))
    rows = found.filter(state__in=Fact.BY_PEOPLE).values_list("document", "option")
    return {pk: form.resolve(option).name if option else "" for pk, option in rows}


def get_type_option(form: Form, question: Question | None, typed: str) -> Option:
    found = form.find_options(question, typed) if question else []
    if len(found) != 1 or found[0].is_retired:
        raise UserError(f"“{typed}” is not one of this project's types of document.")
    return found[0]


def record_type_exposure(member: Member, document_ids: Collection[int]) -> None:
    """Record that the member saw these documents' types. Documents split from them inherit the exposure."""
    record_exposure(member.user_id, _subjects(document_ids).values_list("pk", flat=True))


def record_types(
    member: Member, question: Question, chosen: Mapping[int, Option | None], proposed: Mapping[int, dict[str, Any]]
) -> None:
    """Save types, by document id. A clerk's answer revises any other clerk's. An adjudicated type adds none."""
    subjects = facts.lock_subjects(_subjects(chosen).values_list("pk", flat=True))
    form, clerk = form_of(member.project_id), clerk_source(member)
    earlier = {answer.subject_id: answer for answer in _clerk_answers(question, chosen)}
    exposed = set(Exposure.objects.filter(subject__in=subjects, user=member.user_id).values_list("subject", flat=True))
    new, replaced, cleared, adjudicated = [], [], [], _adjudicated(form, question, chosen)
    for subject in subjects:
        option, old = chosen[subject.document_id or 0], earlier.get(subject.pk)
        if (subject.document_id, option) in adjudicated.items():
            continue
        if option is None:
            cleared += [old] if old else []
        elif (reply := Reply(Status.GIVEN, (Value(option=option.pk),))) != (old and Reply.of(form, old)):
            replaced += [old] if old else []
            shown = proposed.get(subject.document_id or 0) if subject.pk in exposed else None
            took = any(form.resolve(value["option"]) == option for value in shown["values"]) if shown else False
            details = {"is_independent": subject.pk not in exposed, "suggestion_shown": shown, "took_suggestion": took}
            new.append(answers.new_answer(subject.pk, question, clerk, reply, **details))
    if cleared:
        answers.deactivate_answers(form, subjects, cleared, Answer.Standing.WITHDRAWN)
    answers.add_answers(form, subjects, new, replaced)
    record_exposure(member.user_id, [answer.subject_id for answer in new])


def _adjudicated(form: Form, question: Question | None, document_ids: Collection[int]) -> dict[Any, Option | None]:
    found = Fact.objects.filter(subject__in=_subjects(document_ids), question=question, state=Fact.State.ADJUDICATED)
    return {pk: form.resolve(option) if option else None for pk, option in found.values_list("document", "option")}


def _subjects(document_ids: Collection[int]) -> QuerySet[Subject]:
    return Subject.objects.filter(document__in=list(document_ids), page=None)


def _clerk_answers(question: Question | None, document_ids: Collection[int]) -> QuerySet[Answer]:
    current = Answer.objects.filter(question=question, standing=Answer.Standing.CURRENT)
    return current.filter(subject__in=_subjects(document_ids), source__type=Source.Type.PERSON, source__user=None)
