"""An annotator's actions on an assignment: view, save a draft, submit, undo, skip, flag and comment."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import answers, comments, facts
from chartsift.apps.annotation.answer_values import NOT_APPLICABLE, UNANSWERED, Reply, serialize_reply
from chartsift.apps.annotation.blinding import grant_access, is_exposed
from chartsift.apps.annotation.form import Form, form_for_settings, form_of
from chartsift.apps.annotation.labelling.screen_suggestions import first_suggestions, recalculate
from chartsift.apps.annotation.labelling.snapshots import ScreenSnapshot
from chartsift.apps.annotation.labelling.undo import AnswerEdit, undo_edit
from chartsift.apps.annotation.models import (
    Answer,
    Assignment,
    Fact,
    Flag,
    LabellingSettings,
    Question,
    Source,
    Subject,
)
from chartsift.apps.annotation.repeating_groups import empty_rows
from chartsift.apps.annotation.resolution import Responses, is_inapplicable, resolve_questions
from chartsift.apps.annotation.selections import read_selections
from chartsift.apps.annotation.serializers import CommentSerializer
from chartsift.apps.annotation.validation import AnswerInput, validate_form, validate_rows
from chartsift.compiled_queries import compiled, run_prepared
from chartsift.errors import ConflictError


def own_assignments(member: Member) -> QuerySet[Assignment]:
    member.require(Right.LABEL)
    return Assignment.objects.filter(project=member.project_id, user=member.user_id)


@transaction.atomic
def present_assignment(member: Member, assignment: Assignment, *, is_handed_out: bool = True) -> dict[str, Any]:
    """The assignment as the workbench shows it. A blind item has only the annotator's own answers.

    With `is_handed_out`, what was shown is stored, for clients that submit without `shown`.
    """
    subject, form = assignment.subject, form_of(member.project_id)
    responses = facts.load_responses([subject.pk])[subject.pk]
    own = _own_answers(assignment, responses)
    asked = _questions_to_ask(form, assignment, responses, own)
    suggested = first_suggestions(form, assignment, asked, responses, {pk: Reply.of(form, a) for pk, a in own.items()})
    screen = suggested.snapshot()
    if is_handed_out:
        statement = "UPDATE annotation_assignment SET asked = $2, shown = $3 WHERE id = $1"
        run_prepared(statement, assignment.pk, json.dumps(screen.revisions), json.dumps(screen.suggestions))
    chart = list(subject.documents().values("id", "title", "clinical_date")) if subject.patient_id else []
    if chart and assignment.state == Assignment.State.LEASED:
        grant_access(member.user_id, subject)  # documents may have arrived since the lease began
    return {
        "id": assignment.pk,
        "state": assignment.state,
        "version": assignment.version,
        "document": chart[0]["id"] if chart else subject.document_id,
        "patient": subject.patient_id,
        "chart": chart,
        "page": subject.page.number if subject.page else None,
        "is_blind": subject.is_blind,
        "note": assignment.note,
        "comments": CommentSerializer(comments.read_as_annotator(assignment), many=True).data,
        "form_version": form.version,
        "questions": [question.key for question in asked],
        "answers": _serialize_answers(form, own),
        **suggested.serialize(),
        "shown": screen.sign(member, assignment.pk),
        "draft": _draft(form, assignment, own),
        "draft_version": assignment.draft_version,
    }


def calculate(member: Member, assignment_id: int, *, entries: Mapping[str, AnswerInput], shown: str) -> dict[str, Any]:
    """The calculations on a screen whose `entries` the annotator has changed, and their questions' suggestions."""
    assignment = get_object_or_404(own_assignments(member).select_related("subject"), pk=assignment_id)
    subject, form = assignment.subject, form_of(member.project_id)
    screen = ScreenSnapshot.unsign(member, assignment.pk, shown)
    responses = facts.load_responses([subject.pk])[subject.pk]
    sent = answers.inputs_by_question(form, subject.level, entries)
    return recalculate(form, assignment, screen, responses, sent).serialize()


@transaction.atomic
def save_draft(member: Member, assignment_id: int, *, version: int, draft_version: int, draft: Any) -> int:
    """Save a draft, renew the lease, and return the draft's new version."""
    assignment = _locked(member, assignment_id)
    assignment.check_version(version)
    assignment.save_draft(draft, based_on=draft_version, lease=LabellingSettings.of(member.project_id).lease)
    return assignment.draft_version


@transaction.atomic
def submit(
    member: Member,
    assignment_id: int,
    *,
    version: int,
    entries: Mapping[str, AnswerInput],
    shown: str = "",
    seconds: float | None = None,
    request_id: uuid.UUID | None = None,
) -> Assignment:
    """Submit or revise answers. They are accepted after the lease has expired, and a retry changes nothing."""
    assignment = _locked(member, assignment_id)
    if request_id and request_id == assignment.last_request:
        return assignment
    assignment.check_version(version)
    if shown:
        screen = ScreenSnapshot.unsign(member, assignment.pk, shown)
        assignment.asked, assignment.shown = screen.revisions, screen.suggestions
    subject, form = assignment.subject, form_of(member.project_id)
    if assignment.shown and subject.people_wanted > 1 and not version:
        raise ConflictError("This item is now labelled blind by several people. Open it again, without suggestions.")
    sent = read_selections(form, subject.documents(), answers.inputs_by_question(form, subject.level, entries))
    own = _own_answers(assignment, facts.load_responses([subject.pk])[subject.pk]) if version else {}
    earlier = {question_id: Reply.of(form, answer) for question_id, answer in own.items()}
    asked = [q for q in form.questions.values() if q.pk in sent or (str(q.pk) in assignment.asked and not q.is_retired)]
    if not asked:
        raise ConflictError("This item has no question left to answer. Skip it.")
    replies = validate_form(form, subject, asked, sent, earlier)
    validate_rows(form, replies, sent, earlier)
    # A question that does not apply is hidden, and its suggestion with it.
    seen = {pk: assignment.shown.get(str(pk)) for pk, reply in replies.items() if reply != NOT_APPLICABLE}

    source = Source.of_person(member.project_id, member.user)
    is_independent = not is_exposed(member.user_id, subject.pk)
    new = [
        answers.new_answer(
            subject.pk,
            question,
            source,
            replies[question.pk],
            role=_role(assignment),
            revision=assignment.asked.get(str(question.pk), question.revision),
            override_reason=sent[question.pk].override_reason if question.pk in sent else "",
            is_independent=is_independent,
            seconds=seconds,
            suggestion_shown=seen.get(question.pk),
            took_suggestion=_is_as_suggested(form, question, replies[question.pk], seen.get(question.pk)),
        )
        for question in asked
        if replies[question.pk] != earlier.get(question.pk)
    ]
    replaced = [own[answer.question_id] for answer in new if answer.question_id in own]
    previous = assignment.state, assignment.finished_at.isoformat() if assignment.finished_at else None
    assignment.state, assignment.finished_at = Assignment.State.DONE, timezone.now()
    assignment.version, assignment.last_request = version + 1, request_id
    assignment.draft, assignment.note, assignment.seconds = None, "", assignment.seconds + (seconds or 0)
    assignment.save()
    answers.add_answers(form, [subject], new, replaced)
    if own:
        assignment.edits.append(vars(AnswerEdit([a.pk for a in new], [a.pk for a in replaced], *previous)))
        assignment.save(update_fields=["edits"])
    audit.record(member, "assignment.answered", assignment, document=subject.document_id)
    return assignment


@transaction.atomic
def undo(member: Member, assignment_id: int, *, version: int) -> Assignment:
    """Undo the last submit. Undoing an edit restores the earlier answers. A first answer becomes a draft."""
    assignment = _locked(member, assignment_id)
    assignment.check_version(version)
    if not assignment.finished_at or assignment.note:
        raise ConflictError("This item has no answer to undo.")
    settings = LabellingSettings.of(member.project_id)
    form = form_for_settings(settings)
    assignment.start_lease(settings.lease)
    has_seen = is_exposed(member.user_id, assignment.subject_id)
    if assignment.edits:
        added = undo_edit(form, assignment, is_exposed=has_seen)
        if assignment.state == Assignment.State.LEASED:
            assignment.draft = _serialize_answers(form, {answer.question_id: answer for answer in added})
            assignment.save(update_fields=["draft"])
    else:
        undoable = _all_own_answers(assignment)
        # After seeing a value, a rater cannot withdraw an independent answer from the agreement statistics.
        if has_seen:
            undoable = undoable.filter(is_independent=False, standing=Answer.Standing.CURRENT)
        undone = list(undoable.values_list("pk", flat=True))
        reopen(form, assignment)
        Answer.objects.filter(pk__in=undone).update(standing=Answer.Standing.WITHDRAWN)
    audit.record(member, "assignment.undone", assignment, document=assignment.subject.document_id)
    return assignment


def reopen(form: Form, assignment: Assignment) -> None:
    """Lease a locked subject to its annotator again, with their answers as the draft."""
    subject = assignment.subject
    own = _own_answers(assignment, facts.load_responses([subject.pk])[subject.pk])
    assignment.state, assignment.finished_at, assignment.last_request = Assignment.State.LEASED, None, None
    assignment.edits = []
    assignment.version, assignment.draft = assignment.version + 1, _serialize_answers(form, own)
    assignment.save()
    answers.deactivate_answers(form, [subject], list(own.values()), Answer.Standing.REVISED)


@transaction.atomic
def skip(member: Member, assignment_id: int) -> None:
    """Return the item to the queue. The draft is kept, and the annotator can reopen it."""
    assignment = _locked(member, assignment_id)
    _release(assignment)
    audit.record(member, "assignment.skipped", assignment, document=assignment.subject.document_id)


@transaction.atomic
def flag(member: Member, assignment_id: int, *, comment: str) -> None:
    """Hold the subject until a reviewer has read the comment."""
    assignment = _locked(member, assignment_id)
    subject = assignment.subject
    if not subject.flags.filter(user=member.user_id, comment=comment, resolved_at=None).exists():
        Flag.objects.create(subject=subject, user_id=member.user_id, comment=comment)
    if subject.state not in facts.INACTIVE_STATES:
        subject.state, subject.reason = Subject.State.HELD, "Flagged"
        subject.save(update_fields=["state", "reason"])
    _release(assignment)
    audit.record(member, "assignment.flagged", assignment, document=subject.document_id)


@transaction.atomic
def comment(member: Member, assignment_id: int, *, text: str) -> list[comments.ThreadMessage]:
    assignment = _locked(member, assignment_id)
    comments.add_comment(member, assignment.subject, text, to=None)
    return comments.read_as_annotator(assignment)


def _is_as_suggested(form: Form, question: Question, reply: Reply, shown: Mapping[str, Any] | None) -> bool:
    if shown is None or reply == UNANSWERED:
        return False
    return reply.agrees_with(Reply.load(form, shown["status"], shown["values"], question.pk), question)


def _release(assignment: Assignment) -> None:
    if assignment.state != Assignment.State.DONE:
        assignment.state = Assignment.State.SKIPPED
        assignment.save(update_fields=["state"])
    facts.update_facts([assignment.subject])


def _locked(member: Member, assignment_id: int) -> Assignment:
    """Fetch the member's assignment after locking its subject."""
    member.require(Right.LABEL)
    for subject in _lock_subject_of(member.project_id, member.user_id, assignment_id):
        [assignment] = _assignment(assignment_id)
        assignment.subject = subject
        return assignment
    raise Http404


@compiled
def _lock_subject_of(project_id: int, user_id: int, assignment_id: int) -> QuerySet[Subject]:
    mine = Assignment.objects.filter(project=project_id, user=user_id, pk=assignment_id)
    return Subject.objects.filter(pk__in=mine.values("subject")).select_for_update(no_key=True)


@compiled
def _assignment(assignment_id: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(pk=assignment_id)


def _role(assignment: Assignment) -> str:
    return Answer.Role.CHECK if assignment.is_check else Answer.Role.LABEL


def _own_answers(assignment: Assignment, responses: Mapping[int, Responses]) -> dict[int, Answer]:
    found = {pk: facts.own_answer(part, assignment.user_id, _role(assignment)) for pk, part in responses.items()}
    return {question_id: answer for question_id, answer in found.items() if answer}


def _all_own_answers(assignment: Assignment) -> QuerySet[Answer]:
    return Answer.objects.filter(subject=assignment.subject, source__user=assignment.user_id, role=_role(assignment))


def _draft(form: Form, assignment: Assignment, own: Mapping[int, Answer]) -> Any:
    """An item that was sent back starts from the person's own earlier answers."""
    if not assignment.note or not (sent_back := set(assignment.subject.sent_back) - own.keys()):
        return assignment.draft
    earlier = _all_own_answers(assignment).filter(question__in=sent_back).order_by("pk")
    return _serialize_answers(form, {answer.question_id: answer for answer in earlier}) | (assignment.draft or {})


def _serialize_answers(form: Form, own: Mapping[int, Answer]) -> dict[str, Any]:
    replies = {pk: Reply.of(form, answer) for pk, answer in own.items()}
    return {
        form.questions[pk].key: {
            **serialize_reply(form, replies[pk]),
            "override_reason": answer.override_reason,
            "not_stated_rows": empty_rows(form, form.questions[pk], replies),
        }
        for pk, answer in own.items()
    }


def _questions_to_ask(
    form: Form, assignment: Assignment, responses: Mapping[int, Responses], own: Mapping[int, Answer]
) -> list[Question]:
    resolutions = resolve_questions(form, assignment.subject, responses)
    questions = form.asked(assignment.subject.level)
    asked: set[int] = set()
    groups: set[str] = set()

    def is_due(question: Question) -> bool:
        resolution, is_by_rule = resolutions[question.pk], bool(responses[question.pk].by(Answer.Role.RULE))
        # Leaving it out would tell a blind annotator what the others answered.
        if question.depends_on_id in asked and not is_by_rule:
            return True
        if is_inapplicable(form, question, resolutions):
            return False
        # Once a question is adjudicated, the annotator's own answer no longer matters.
        has_own_answer = question.pk in own or question.key in (assignment.draft or {})
        return bool(
            resolution.people_needed
            or (has_own_answer and resolution.state != Fact.State.ADJUDICATED)
            or (assignment.is_check and resolution.state in Fact.BY_PEOPLE)
            # Values are paired by row, so nobody can answer a part of a group.
            or (question.group in groups and not is_by_rule)
        )

    while more := [question for question in questions if question.pk not in asked and is_due(question)]:
        asked.update(question.pk for question in more)
        groups.update(question.group for question in more if question.group)
    # If the subject was settled during the lease, show the questions that were first asked.
    asked = asked or {q.pk for q in questions if str(q.pk) in assignment.asked or q.pk in own}
    return [question for question in questions if question.pk in asked]
