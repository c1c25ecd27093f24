import itertools
from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import NOT_APPLICABLE, Reply, format_reply
from chartsift.apps.annotation.comments import MAX_COMMENT_LENGTH
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Question, Status, Subject
from chartsift.apps.annotation.questions.forms import option_choices
from chartsift.apps.annotation.review import adjudication, lists, subject_states
from chartsift.apps.annotation.review.cases import ReviewCase, ReviewedQuestion, open_case
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.web.paging import newest_first, parse_int
from chartsift.web.plots import COLOURS

COUNTED = ("disputed", "held", "comments")


def _list_name(request: HttpRequest) -> str:
    name = request.GET.get("list", "disputed")
    if name not in lists.LISTS:
        raise Http404
    return name


@project_page(Right.REVIEW)
def review_list(request: HttpRequest, member: Member) -> HttpResponse:
    name = _list_name(request)
    page = newest_first(request, lists.list_subjects(member, name, person=request.GET.get("person", "")))
    lists.record_flag_exposure(member, page.rows)
    tabs = [
        (key, label, key in COUNTED and lists.list_subjects(member, key).count())
        for key, (label, _) in lists.LISTS.items()
    ]
    return render(request, "review/list.html", {"page": page, "tabs": tabs, "list": name})


@project_page(Right.REVIEW)
def case_page(request: HttpRequest, member: Member, subject_id: int) -> HttpResponse:
    name = _list_name(request)
    if request.method == "POST" and "reveal" not in request.POST:
        return _handle_action(request, member, subject_id, name)
    case = open_case(member, subject_id, reveal=request.method == "POST")
    if request.method == "POST":
        return redirect(request.get_full_path())
    # The number keys apply to the first disputed question.
    active = next((reviewed for reviewed in case.questions if reviewed.is_disputed), None)
    colours = itertools.count()
    # A question that the stem rule answered is shown, so that a reviewer can overrule it.
    questions = [
        _question_context(case, reviewed, colours, is_active=reviewed is active)
        for reviewed in case.questions
        if reviewed.resolution.reply != NOT_APPLICABLE or not reviewed.question.depends_on_id
    ]
    documents = list(case.subject.documents())
    chosen = next((d for d in documents if d.pk == parse_int(request.GET.get("document"))), None)
    context = {
        "case": case,
        "subject": case.subject,
        "documents": documents,
        "document": chosen or next(iter(documents), None),
        "questions": sorted(questions, key=lambda shown: not shown["reviewed"].is_disputed),
        "highlights": [mark for shown in questions for group in shown["groups"] for mark in group["highlights"]],
        "confirmable": [] if active else [m.groups[0].answers[0].pk for m in case.questions if _is_confirmable(m)],
        "history": [
            (answer, *_formatted(case, answer.question_id, Reply.of(case.form, answer))) for answer in case.history
        ],
        "next": lists.next_after(member, name, subject_id),
        "list": name,
        "etag": subject_states.state_etag(case.subject),
    }
    return render(request, "review/case.html", context)


def _handle_action(request: HttpRequest, member: Member, subject_id: int, name: str) -> HttpResponse:
    sent = request.POST
    if text := sent.get("comment", "").strip()[:MAX_COMMENT_LENGTH]:
        adjudication.comment(member, subject_id, text=text)
    if "return_to" in sent:
        adjudication.return_to_annotator(member, subject_id, username=sent["return_to"], note=sent.get("note", ""))
        messages.success(request, "Returned. It is next in their queue.")
    elif "state" in sent:
        reason, etag = sent.get("reason", ""), sent.get("etag", "")
        subject_states.set_state(member, subject_id, state=sent["state"], reason=reason, etag=etag)
    elif "is_check" in sent:
        subject_states.set_gold_standard(member, subject_id, is_check=bool(sent["is_check"]))
    elif "comment" not in sent:
        picks = [pk for text in sent.get("picks", "").split() if (pk := parse_int(text))]
        question = form_of(member.project_id).question(sent.get("question", ""))
        entries = {question.key: _answer_input(question, sent)} if question else {}
        last_answer = parse_int(sent.get("last_answer"))
        subject = adjudication.adjudicate(member, subject_id, picks=picks, entries=entries, last_answer=last_answer)
        if "advance" in sent and subject.state != Subject.State.DISPUTED:
            following, slug = lists.next_after(member, name, subject_id), member.project.slug
            page, parts = ("case", [slug, following.pk]) if following else ("review", [slug])
            return redirect(reverse(page, args=parts, query={"list": name}))
    return redirect(request.get_full_path())


def _answer_input(question: Question, sent: QueryDict) -> AnswerInput:
    """In a repeating group each line is a row, and semicolons separate its values."""
    lines = [line for text in sent.getlist("value") for line in text.splitlines()]
    values = [
        InputValue(part.strip(), row if question.group else 0)
        for row, line in enumerate(lines)
        for part in (line.split(";") if question.group and question.takes_many else [line])
        if part.strip()
    ]
    is_not_stated = "not_stated" in sent
    return AnswerInput([] if is_not_stated else values, is_not_stated, sent.get("override_reason", "").strip())


def _is_confirmable(reviewed: ReviewedQuestion) -> bool:
    is_open = reviewed.resolution.state in (Fact.State.ONE_PERSON, Fact.State.AGREED)
    return is_open and [group.reply.status != Status.NOT_APPLICABLE for group in reviewed.groups] == [True]


def _formatted(case: ReviewCase, question_id: int, reply: Reply) -> tuple[Question, str]:
    question = case.form.questions[question_id]
    return question, format_reply(case.form, question, reply)


def _question_context(
    case: ReviewCase, reviewed: ReviewedQuestion, colours: Iterator[int], *, is_active: bool
) -> dict[str, Any]:
    question, groups = reviewed.question, []
    for group in reviewed.groups:
        colour = next(colours) % COLOURS
        highlights = [
            {**vars(span), "colour": colour, "label": f"{question.name}: {answer.source}"}
            for answer in group.answers
            for value in Reply.of(case.form, answer).values
            for span in value.spans
        ]
        text = format_reply(case.form, question, group.reply)
        groups.append({"group": group, "text": text, "colour": colour, "highlights": highlights})
    return {
        "reviewed": reviewed,
        "is_active": is_active,
        "question": question,
        "groups": groups,
        "text": format_reply(case.form, question, reviewed.resolution.reply),
        "state": reviewed.resolution.state and Fact.State(reviewed.resolution.state).label.capitalize(),
        "is_by_model": reviewed.resolution.state in Fact.BY_MODEL,
        "options": [] if question.group else option_choices(case.form, case.form.offered(question)),
    }
