"""A project as Label Studio imports it: tasks with each rater's annotation, and the labelling config."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import expose
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Level, Question
from chartsift.apps.annotation.replies import Reply, Value
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import JoinedText, texts_of
from chartsift.workflows.interchange.label_studio import OUR_RATERS, OUR_REGIONS

SLICE = 500
TEXT = "chartsift_text"
NOT_CARRIED = (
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
            ElementTree.SubElement(choices, "Choice", value=_written(form, question, Value(option.pk)))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def tasks_json(member: Member) -> Iterator[str]:
    """The text is as it was read, so this is an identified download."""
    member.require(Right.MANAGE)
    audit.record(member, "project.exported", member.project, to="Label Studio")
    form = form_of(member.project_id)
    documents = Document.objects.visible_to(member).current().filter(state=Document.State.READY).order_by("pk")

    def parts() -> Iterator[str]:
        last, separator = 0, "\n"
        yield "["
        while batch := list(documents.filter(pk__gt=last)[:SLICE]):
            yield separator + ",\n".join(json.dumps(task, ensure_ascii=False) for task in _tasks(member, form, batch))
            last, separator = batch[-1].pk, ",\n"
        yield "\n]\n"

    return parts()


def _tasks(member: Member, form: Form, documents: Sequence[Document]) -> Iterator[dict[str, Any]]:
    texts = texts_of(document.pk for document in documents)
    answers = Answer.objects.filter(
        subject__document__in=documents,
        question__in=form.asked(Level.DOCUMENT),
        standing=Answer.Standing.CURRENT,
        role__in=[Answer.Role.LABEL, Answer.Role.ADJUDICATION],
    ).select_related("source", "subject")
    theirs: dict[int | None, dict[tuple[str, bool], list[Answer]]] = defaultdict(lambda: defaultdict(list))
    for answer in answers.order_by("pk"):
        is_ruling = answer.role == Answer.Role.ADJUDICATION
        theirs[answer.subject.document_id]["Adjudication" if is_ruling else answer.source.name, is_ruling].append(
            answer
        )
    expose(member.user_id, answers.values_list("subject", flat=True))
    for document in documents:
        text, by_rater = texts[document.pk], theirs[document.pk]
        yield {
            "id": document.pk,
            # Label Studio refuses annotations by people whom it does not know, so their names travel as data.
            "data": {"text": text.text, "title": document.title, OUR_RATERS: [name for name, _ in by_rater]},
            "annotations": [
                {
                    "ground_truth": is_ruling,
                    "result": [part for answer in given for part in _results(form, answer, text)],
                }
                for (_, is_ruling), given in by_rater.items()
            ],
        }


def _results(form: Form, answer: Answer, text: JoinedText) -> Iterator[dict[str, Any]]:
    question, whole, unplaced = form.questions[answer.question_id], text.text, []
    for value in Reply.of(form, answer).values:
        written = _written(form, question, value)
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


def _written(form: Form, question: Question, value: Value) -> str:
    if not value.option:
        return value.text
    option = form.resolve(value.option)
    return option.name if form.options_called(question, option.name) == [option] else option.key
