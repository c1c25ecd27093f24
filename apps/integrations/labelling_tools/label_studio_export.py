"""A project as Label Studio imports it: tasks with each rater's annotation, and the labelling config."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any
from xml.etree import ElementTree

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import Reply, Value
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Level, Question
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import JoinedText, texts_of
from chartsift.apps.integrations.labelling_tools.label_studio import OUR_RATERS, OUR_REGIONS, OUR_RESULT_ID
from chartsift.compiled_queries import among, compiled

BATCH_SIZE = 500
_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False)
TEXT = "chartsift_text"
NOT_EXPORTED = (
    "scans, documents' dates and metadata, and patients' details",
    "questions about pages and patients",
    "fields' types and units: numbers, dates and codes go as text",
    "option trees, conditions, checks and guidelines",
    "the rows of a repeating group, whose values go unpaired",
    "“not stated” and “not applicable”, which become no label",
    "spans on a page that has been read again since",
    "suggestions, and earlier versions of answers",
)


def labelling_config(member: Member) -> str:
    member.require(Right.MANAGE)
    form, view = form_of(member.project_id), ElementTree.Element("View")
    questions = form.asked(Level.DOCUMENT)
    regions = ElementTree.SubElement(view, "Labels", name=OUR_REGIONS, toName=TEXT)
    ElementTree.SubElement(view, "Text", name=TEXT, value="$text")
    for question in questions:
        ElementTree.SubElement(regions, "Label", value=question.key)
        ElementTree.SubElement(view, "Header", value=question.name)
        if not question.has_options:
            ElementTree.SubElement(view, "TextArea", name=question.key, toName=TEXT, editable="true")
            continue
        choice = "multiple" if question.takes_many or question.group else "single"
        choices = ElementTree.SubElement(view, "Choices", name=question.key, toName=TEXT, choice=choice)
        for option in form.tree(question):
            ElementTree.SubElement(choices, "Choice", value=_value_text(form, question, Value(option.pk)))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def tasks_json(member: Member) -> Iterator[bytes]:
    """The text is as it was read, so this is an identified download."""
    member.require(Right.MANAGE)
    audit.record(member, "project.exported", member.project, to="Label Studio")
    form = form_of(member.project_id)
    documents = Document.objects.visible_to(member).current().filter(state=Document.State.READY).order_by("pk")

    def parts() -> Iterator[bytes]:
        last, separator = 0, b"\n"
        yield b"["
        while titles := dict(documents.filter(pk__gt=last).values_list("pk", "title")[:BATCH_SIZE]):
            yield separator + b",\n".join([_JSON.encode(task).encode() for task in _tasks(member, form, titles)])
            last, separator = max(titles), b",\n"
        yield b"\n]\n"

    return parts()


@compiled
def _answers(document_ids: Iterable[int], question_ids: Iterable[int]) -> QuerySet[Answer, tuple[Any, ...]]:
    answers = Answer.objects.filter(
        among("subject__document", document_ids),
        among("question", question_ids),
        standing=Answer.Standing.CURRENT,
        role__in=[Answer.Role.LABEL, Answer.Role.ADJUDICATION],
    )
    columns = ("subject", "subject__document", "role", "source__name", "question", "status")
    return answers.order_by("pk").values_list(*columns, Cast("values", TextField()))


def _tasks(member: Member, form: Form, titles: dict[int, str]) -> Iterator[dict[str, Any]]:
    texts = texts_of(titles)
    answers = _answers(titles, [question.pk for question in form.asked(Level.DOCUMENT)])
    record_exposure(member.user_id, (subject for subject, *_ in answers))
    theirs: dict[int, dict[tuple[str, bool], list[dict[str, Any]]]] = defaultdict(dict)

    def results_of(question: int, status: str, values: str, text: JoinedText | None = None) -> list[dict[str, Any]]:
        reply = Reply.load(form, status, json.loads(values), question)
        return list(_results(form, form.questions[question], reply, text or JoinedText(())))

    without_spans = cache(results_of)
    for _, document, role, source, question, status, values in answers:
        stored = question, status, values
        results = results_of(*stored, texts[document]) if '"spans"' in values else without_spans(*stored)
        rater = ("Adjudication", True) if role == Answer.Role.ADJUDICATION else (source, False)
        theirs[document].setdefault(rater, []).extend(results)
    for pk, title in titles.items():
        yield {
            "id": pk,
            # Label Studio refuses annotations by people whom it does not know, so their names go in the task's data.
            "data": {"text": texts[pk].text, "title": title, OUR_RATERS: [name for name, _ in theirs[pk]]},
            "annotations": [
                {
                    "ground_truth": is_adjudication,
                    "result": [
                        {"id": OUR_RESULT_ID.format(rater=rater, number=n), **one} for n, one in enumerate(given)
                    ],
                }
                for rater, ((_, is_adjudication), given) in enumerate(theirs[pk].items())
            ],
        }


def _results(form: Form, question: Question, reply: Reply, text: JoinedText) -> Iterator[dict[str, Any]]:
    whole, unplaced = text.text, []
    for value in reply.values:
        written = _value_text(form, question, value)
        places = [place for span in value.spans if (place := text.range_of(span))]
        unplaced += [written] if question.has_options or not places else []
        for start, end in places:
            region = {"start": start, "end": end, "text": whole[start:end], "labels": [question.key]}
            yield {
                "from_name": OUR_REGIONS,
                "to_name": TEXT,
                "type": "labels",
                "value": region,
                "meta": {"text": [written]},
            }
    if unplaced:
        kind, part = ("choices", "choices") if question.has_options else ("textarea", "text")
        yield {"from_name": question.key, "to_name": TEXT, "type": kind, "value": {part: unplaced}}


def _value_text(form: Form, question: Question, value: Value) -> str:
    if not value.option:
        return value.text
    option = form.resolve(value.option)
    return option.name if form.find_options(question, option.name) == [option] else option.key
