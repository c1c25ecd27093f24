"""A clinician's dispute of a fact. It goes to the reviewers, and their adjudication trains the model."""

from django.db import transaction
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import answers, comments, facts
from chartsift.apps.annotation.answer_values import UNANSWERED, format_reply
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Fact, Source, Subject
from chartsift.apps.annotation.resolution import resolve_questions
from chartsift.apps.documents.models import Document
from chartsift.errors import ConflictError, UserError


@transaction.atomic
def dispute(member: Member, subject_id: int, *, question: str, comment: str = "") -> None:
    """Mark a fact as disputed until it is adjudicated. For a patient summary, its source document is disputed."""
    member.require(Right.BROWSE)
    subjects = Subject.objects.filter(project=member.project_id).exclude(state=Subject.State.SUPERSEDED)
    shown = Fact.objects.filter(subject=get_object_or_404(subjects, pk=subject_id), question__key=question).first()
    if shown is None:
        raise ConflictError("That question has no value here to dispute. Reload the page.")
    [subject] = facts.lock_subjects([shown.origin_id or subject_id])
    form = form_of(member.project_id)
    asked = form.questions[shown.question.rollup_of_id or shown.question_id]
    if asked.is_calculated:
        inputs = " or ".join(one.name for one in form.inputs_of(asked) if one.is_asked)
        raise UserError(f"{asked.name} is calculated. Dispute the value that it comes from: {inputs}.")
    responses = facts.load_responses([subject.pk])[subject.pk]
    if facts.own_answer(responses[asked.pk], member.user_id, Answer.Role.DISPUTE):
        return
    resolution = resolve_questions(form, subject, responses)[asked.pk]
    value = "" if resolution.state == Fact.State.DISPUTED else f" “{format_reply(form, asked, resolution.reply)}”"
    subject.flags.create(user_id=member.user_id, comment=f"Disputes {asked.name}{value}. {comment}".strip())
    source = Source.of_person(member.project_id, member.user)
    answer = answers.new_answer(subject.pk, asked, source, UNANSWERED, role=Answer.Role.DISPUTE, is_independent=False)
    answers.add_answers(form, [subject], [answer], [])
    record_exposure(member.user_id, [subject.pk])
    audit.record(member, "fact.disputed", subject, document=subject.document_id, question=asked.pk)


@transaction.atomic
def follow_up(member: Member, document: Document, *, text: str) -> None:
    """Add a comment for the reviewers to the thread of one's latest dispute about a document."""
    member.require(Right.BROWSE)
    flag = comments.own_flags(member, document).last()
    if flag is None:
        raise ConflictError("You have disputed nothing here. Reload the page.")
    [subject] = facts.lock_subjects([flag.subject_id])
    comments.add_comment(member, subject, text, to=None)
