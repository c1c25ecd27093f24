"""Imports another tool's project: its texts as documents, its labels as questions, its people as raters."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answers import ImportedLabel, import_labels
from chartsift.apps.annotation.form import Form, form_of, load_form
from chartsift.apps.annotation.models import Kind, Level, Question, Source, Subject
from chartsift.apps.annotation.questions.definitions import MAX_OPTIONS
from chartsift.apps.annotation.questions.editing import editing_questions, write_questions
from chartsift.apps.annotation.questions.option_trees import write_options
from chartsift.apps.annotation.validation import AnswerInput, InputParser, InputValue
from chartsift.apps.documents.importing import filing, incoming_documents, progress
from chartsift.apps.documents.importing.import_job import import_items
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Problem, Upload
from chartsift.apps.documents.text import JoinedText, texts_of
from chartsift.apps.integrations.labelling_tools.formats import read_tasks
from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask, ImportedValue
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.parsers.questions import OPTION, parse_definition
from chartsift.parsers.record import Record

KIND = "project"
MAX_NAME_LENGTH = 200


@dataclass
class LabelUsage:
    """How a file uses one label."""

    kinds: set[str] = field(default_factory=set)
    options: dict[str, str] = field(default_factory=dict)
    is_region: bool = False
    takes_many: bool = False


@transaction.atomic
def receive_project(member: Member, file: UploadedFile) -> Upload:
    member.require(Right.MANAGE)
    upload = receive(member, file, name=file.name or "")
    upload.kind = KIND
    upload.save(update_fields=["kind"])
    return upload


def import_project(job: Job, upload: Upload, path: Path) -> None:
    if not (member := filing.sender_with(upload, Right.MANAGE)):
        raise UserError("Whoever sent it no longer manages the project. Import it again.")
    used = _label_usage(task for task in read_tasks(path, upload.name) if isinstance(task, ImportedTask))
    if not job.done:
        _add_questions(member, used)
    regions = [label for label, use in used.items() if use.is_region and use.kinds == {Kind.TEXT}]
    import_items(job, upload, read_tasks(path, upload.name), lambda task: task, partial(_import_tasks, regions))


def _clean_name(name: str) -> str:
    return " ".join(name.split())[:MAX_NAME_LENGTH].strip() or "Unnamed"


def _label_usage(tasks: Iterable[ImportedTask]) -> dict[str, LabelUsage]:
    used: dict[str, LabelUsage] = {}
    for marks in (marks for task in tasks for marks in task.values_by_rater.values()):
        given = Counter(label for label, _ in {(_clean_name(mark.question), mark.value) for mark in marks})
        for mark in marks:
            use = used.setdefault(_clean_name(mark.question), LabelUsage())
            use.kinds.add(mark.kind)
            use.is_region |= mark.is_region
            use.takes_many |= given[_clean_name(mark.question)] > 1
            if mark.kind == Kind.CHOICE and len(use.options) <= MAX_OPTIONS:
                use.options.setdefault(_clean_name(mark.value).casefold(), _clean_name(mark.value))
    return used


def _question(form: Form, label: str) -> Question | None:
    asked = form.asked(Level.DOCUMENT)
    by_name = {question.name.casefold(): question for question in asked}
    return ({question.key.casefold(): question for question in asked} | by_name).get(label.casefold())


def _add_questions(member: Member, used: dict[str, LabelUsage]) -> None:
    with editing_questions(member, "questions.imported"):
        for label, use in used.items():
            form = load_form(member.project_id)
            if question := _question(form, label):
                new = [name for name in use.options.values() if not form.find_options(question, name)]
                if question.kind == Kind.CHOICE:
                    write_options(question, [parse_definition(name, OPTION) for name in new], is_whole=False)
                continue
            if any(other.name.casefold() == label.casefold() for other in form.live()):
                raise UserError(f"“{label}” is a question about pages or patients here. Rename that first.")
            kind = Kind.CHOICE if use.options else Kind.TEXT if len(use.kinds) > 1 else min(use.kinds)
            many = use.takes_many or (use.is_region and kind == Kind.TEXT)
            definition = {"name": label, "kind": kind, "many": many, "required": False}
            write_questions(member, [parse_definition({**definition, "options": list(use.options.values())})])


def _import_tasks(regions: Sequence[str], upload: Upload, tasks: Sequence[ImportedTask]) -> None:
    versions = filing.file_documents(upload, [incoming_documents.from_record(_record(task)) for task in tasks])
    ids = [version.id for version in versions]
    texts, form = texts_of(ids), form_of(upload.project_id)
    current = Subject.objects.filter(document__in=ids, page=None).exclude(state=Subject.State.SUPERSEDED)
    subjects, reader = dict(current.values_list("document", "pk")), InputParser(upload.project_id, form)
    rater_called = cache(lambda name: Source.named(upload.project_id, Source.Type.RATER, _clean_name(name)))
    question_called = cache(lambda label: _question(form, _clean_name(label)))
    labels, problems = [], []
    for task, document_id in zip(tasks, ids, strict=True):
        for rater, marks in task.values_by_rater.items() if document_id in subjects else ():
            unknown = {question_called(label) for whose, label in task.skipped_regions if whose == rater}
            by_question: dict[Question | None, list[ImportedValue]] = {
                question: [] for question in map(question_called, regions) if question not in unknown
            }
            for mark in marks:
                by_question.setdefault(question_called(mark.question), []).append(mark)
            for question, given in by_question.items():
                try:
                    if question is None:
                        raise UserError("Its question is gone.")
                    reply = reader.reply(question, _answer_input(question, given, texts[document_id]))
                except UserError as error:
                    named = f" for {question.name}" if question else ""
                    task.warnings.append(f"{rater}'s label{named} was left out: {error}")
                else:
                    labels.append(ImportedLabel(subjects[document_id], question, rater_called(rater), reply))
        which = f"Task {task.id}: " if task.id else ""
        problems += [
            Problem(line=task.line, part=task.part, cause=f"{which}{cause}", is_warning=True)
            for cause in dict.fromkeys(task.warnings)
        ]
    progress.count(upload, labels=import_labels(upload.project_id, labels) if labels else 0)
    progress.report(upload, problems)


def _record(task: ImportedTask) -> Record:
    # Every project numbers its tasks from 1, so an id alone would make one text a correction of another.
    source_id = f"{task.id[:100]}-{hashlib.sha256(task.text.encode()).hexdigest()[:12]}".lstrip("-")
    title = task.title or (f"Task {task.id[:100]}" if task.id else " ".join(task.text[:80].split()))
    return Record(task.line or 1, source_id=source_id, text=task.text, title=title, metadata=task.metadata)


def _answer_input(question: Question, marks: Sequence[ImportedValue], stored: JoinedText) -> AnswerInput:
    values = [
        InputValue(
            _clean_name(mark.value) if question.has_options else mark.value,
            spans=tuple(span for place in mark.spans for span in stored.spans(*place)),
        )
        for mark in marks
    ]
    return AnswerInput(values, is_not_stated=not values)
