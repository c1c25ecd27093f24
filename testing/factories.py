"""Puts documents, questions and answers straight into a test's database."""

import uuid

from chartsift.apps.annotation.answer_values import Reply, Value
from chartsift.apps.annotation.form import changing_form, form_of
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Fact, Option, Question, Source, Status
from chartsift.apps.annotation.subjects import after_form_change
from chartsift.apps.annotation.suggestions import NewSuggestion, store_suggestions
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.apps.documents import signals
from chartsift.apps.documents.models import Document, Page, Reading
from chartsift.apps.documents.text import ReadingSpan


def add_document(project, *pages, is_audit=False, **columns):
    """A ready document with these page texts. A page of None could not be read."""
    pages = pages or ("A synthetic report.",)
    identity = uuid.uuid5(uuid.NAMESPACE_OID, str(Document.objects.filter(project=project).count()))
    columns = {"title": "Report", "identity": identity, "content_hash": identity, "state": "ready", **columns}
    document = Document.objects.create(project=project, page_count=len(pages), is_audit=is_audit, **columns)
    for number, text in enumerate(pages, 1):
        page = Page.objects.create(document=document, number=number, error="" if text is not None else "Damaged.")
        if text is not None:
            page.reading = Reading.objects.create(page=page, text=text, method="text")
            page.save()
    signals.documents_ready.send(None, project_id=project.pk, document_ids=[document.pk])
    return document


def add_question(project, key, *options, **columns):
    """Options are keys; `radiology/ct` is a child of `radiology`. `when=("type", "ct")` is a condition."""
    with changing_form(project.pk):
        if when := columns.pop("when", None):
            chosen = Option.objects.filter(question__project=project, question__key=when[0], key__in=when[1:])
            columns |= {"depends_on": chosen[0].question, "depends_on_options": [option.pk for option in chosen]}
        position = Question.objects.filter(project=project).count()
        columns = {"name": key.replace("_", " ").capitalize(), "position": position, **columns}
        question = Question.objects.create(project=project, key=key, **columns)
        made = {}
        for position, path in enumerate(options):
            parent, _, name = path.rpartition("/")
            made[path] = question.options.create(
                key=name, name=name.capitalize(), parent=made.get(parent), position=position
            )
    after_form_change(project.pk)
    return question


def set_labelling(project, **changes):
    with changing_form(project.pk) as settings:
        vars(settings).update(changes)
    after_form_change(project.pk)


def entries(**values):
    """A value, a list of them, an `AnswerInput`, or None for "not stated", for each question's key."""

    def entry(value):
        if value is None or isinstance(value, AnswerInput):
            return value or AnswerInput(is_not_stated=True)
        listed = value if isinstance(value, list) else [value]
        return AnswerInput([part if isinstance(part, InputValue) else InputValue(part) for part in listed])

    return {key: entry(value) for key, value in values.items()}


def answer_next(member, **values):
    """Answer whatever the queue gives, as the workbench would."""
    return _answer(member, queue.next_assignment(member), values)


def answer(member, document, *, page=None, **values):
    """Answer a chosen document, as someone who may browse."""
    return _answer(member, queue.take(member, document_id=document.pk, page=page), values)


def _answer(member, assignment, values):
    assignments.present_assignment(member, assignment)
    return assignments.submit(member, assignment.pk, version=assignment.version, entries=entries(**values), seconds=5)


def add_suggestion(document, question, value, confidence=0.9, is_accepted=False, has_evidence=False):
    options = form_of(document.project_id).find_options(question, value)
    spans = (ReadingSpan(document.pages.get(number=1).reading_id, 0, 1),) if has_evidence else ()
    reply = Reply(Status.GIVEN, (Value(options[0].pk, spans=spans) if options else Value(text=value, spans=spans),))
    store_suggestion(document, question, NewSuggestion(reply, confidence), is_accepted=is_accepted)


def store_suggestion(document, question, suggestion, is_accepted=False):
    source, subject = Source.named(document.project_id, Source.Type.MODEL, "test model"), subject_of(document)
    store_suggestions([subject], [suggestion.row(subject.pk, question.pk, source.pk, is_accepted=is_accepted)])


def subject_of(document, page=None):
    return document.subjects.get(page__number=page)


def facts_of(document):
    """`{"type": ("agreed", ["ct"])}`, with the status in place of the list where there is no value."""
    found = {}
    for fact in Fact.objects.filter(document=document).order_by("row", "option", "text"):
        if fact.status == Status.GIVEN:
            found.setdefault(fact.question.key, (fact.state, []))[1].append(fact.text or fact.option.key)
        else:
            found[fact.question.key] = (fact.state, fact.status)
    return found
