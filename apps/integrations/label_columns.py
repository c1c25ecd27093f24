"""Turns the labels that came in a table into imported raters' answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from chartsift.accounts.projects import member_with
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.answers import ImportedLabel, import_labels
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Kind, Level, Question, Source, Subject
from chartsift.apps.annotation.questions.options import add_options
from chartsift.apps.annotation.validation import AnswerInput, InputParser, InputValue
from chartsift.apps.documents.importing import progress
from chartsift.apps.documents.models import Document, LabelledRow, Problem, Upload
from chartsift.errors import UserError
from chartsift.parsers.questions import OPTION, parse_definition

# One name for every table, so that a file sent twice does not agree with itself.
UNNAMED_RATER = "Imported"
MAX_NAME_LENGTH = 200
# For each of a finding's values: what a question's option may be called, and what else a cell may say for it.
SYNONYMS = (
    (("positive", "yes", "true", "present"), ("1", "y", "t", "pos", "+", "checked", "ticked", "x", "✓", "✔", "☑", "☒")),
    (("negative", "no", "false", "absent"), ("0", "n", "f", "neg", "unchecked", "unticked", "☐")),
    (("uncertain", "unsure", "equivocal", "indeterminate"), ("possible", "maybe", "?")),
    (("not_mentioned", "not mentioned", "not stated"), ("not documented", "unmentioned")),
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_SEPARATOR = re.compile(r"[;|\n]")


def questions_for_labels(project_id: int) -> dict[str, str]:
    return {question.key: question.name for question in form_of(project_id).asked(Level.DOCUMENT)}


def import_pending_labels(project_id: int, document_ids: Sequence[int], **_: Any) -> None:
    """Import the waiting labels of those documents that have been read."""
    if not LabelledRow.objects.exists():
        return  # Saves a lookup for each batch of a table without labels.
    waiting = LabelledRow.objects.filter(document__in=document_ids).exclude(document__state=Document.State.READING)
    by_upload: dict[int, list[LabelledRow]] = defaultdict(list)
    for row in waiting.order_by("pk"):
        by_upload[row.upload_id].append(row)
    for upload_id, rows in sorted(by_upload.items()):
        upload = Upload.objects.get(pk=upload_id)
        if (upload.mapping or {}).get("add_options"):
            _add_unknown_options(upload, rows)
        _import(upload, rows)
        LabelledRow.objects.filter(pk__in=[row.pk for row in rows]).delete()


def _import(upload: Upload, rows: Sequence[LabelledRow]) -> None:
    form = form_of(upload.project_id)
    theirs = Subject.objects.filter(document__in={row.document_id for row in rows}, page=None)
    subjects = dict(theirs.exclude(state=Subject.State.SUPERSEDED).values_list("document", "pk"))
    rater_called = cache(lambda name: Source.named(upload.project_id, Source.Type.RATER, name))
    reader = InputParser(upload.project_id, form)
    cells = _Cells(form, rows)

    @cache
    def read(key: str, cell: str | tuple[str, ...]) -> tuple[Question, Reply]:
        question = form.question(key)
        if question is None or question.is_retired:
            raise UserError("There is no such question.")
        values = [InputValue(value) for value in cells.values(question, cell)]
        return question, reader.reply(question, AnswerInput(values))

    labels, problems = [], []
    for row in rows:
        for key, cell, rater in _labels(row) if row.document_id in subjects else ():
            try:
                question, reply = read(key, cell)
            except UserError as error:
                cause = f"The label for “{key}” was left out: {error}"
                problems.append(Problem(line=row.line, part=row.sheet, cause=cause, is_warning=True))
                continue
            if reply.values:
                labels.append(ImportedLabel(subjects[row.document_id], question, rater_called(rater), reply))
    progress.count(upload, labels=import_labels(upload.project_id, labels) if labels else 0)
    progress.report(upload, problems)


def _labels(row: LabelledRow) -> Iterator[tuple[str, str | tuple[str, ...], str]]:
    for key, cell, rater in row.labels:
        yield key, cell if isinstance(cell, str) else tuple(cell), rater[:MAX_NAME_LENGTH] or UNNAMED_RATER


class _Cells:
    """Reads label cells as the values that a person would type."""

    def __init__(self, form: Form, rows: Sequence[LabelledRow]) -> None:
        self.form = form
        self.written = {(key.casefold(), cell) for row in rows for key, cell, _ in _labels(row)}

    def values(self, question: Question, cell: str | tuple[str, ...]) -> list[str]:
        if isinstance(cell, str):
            is_list = question.takes_many and not self.form.find_options(question, cell)
            cell = tuple(_SEPARATOR.split(cell)) if is_list else (cell,)
        values = filter(None, map(str.strip, cell))
        return [self._option(question, value) if question.has_options else value for value in values]

    def _option(self, question: Question, value: str) -> str:
        if self.form.find_options(question, value):
            return value
        value = whole[1] if (whole := _WHOLE_NUMBER.fullmatch(value)) else value
        # Among 1s and 2s, a 1 is yes in some codebooks and no in others.
        if self.form.find_options(question, value) or (value.isdigit() and self._has(question, "2", "2.0")):
            return value
        # A dash alone may only fill an empty cell.
        word = "negative" if value in ("-", "−") and self._has(question, "+") else value.casefold()
        return _synonym(self.form, question, word) or value

    def _has(self, question: Question, *cells: str) -> bool:
        return any((question.key.casefold(), cell) in self.written for cell in cells)


def _synonym(form: Form, question: Question, word: str) -> str:
    """The key of the one option that means the same."""
    names = next((names for names, others in SYNONYMS if word in names or word in others), ())
    keys = {option.key for name in names for option in form.find_options(question, name)}
    return keys.pop() if len(keys) == 1 else ""


def _add_unknown_options(upload: Upload, rows: Sequence[LabelledRow]) -> None:
    """An option that cannot be added stays unknown, and is reported with its rows."""
    if not (member := member_with(upload.project_id, upload.mapped_by_id, Right.MANAGE)):
        return
    form = form_of(upload.project_id)
    cells = _Cells(form, rows)
    unknown: dict[str, dict[str, str]] = defaultdict(dict)
    for key, cell in dict.fromkeys((key, cell) for row in rows for key, cell, _ in _labels(row)):
        if (question := form.question(key)) and question.kind == Kind.CHOICE:
            for value in cells.values(question, cell):
                if len(name := " ".join(value.split())) <= MAX_NAME_LENGTH and not form.find_options(question, name):
                    unknown[question.key].setdefault(name.casefold(), name)
    for key, names in unknown.items():
        with suppress(UserError):
            add_options(member, key, [parse_definition(name, OPTION) for name in names.values()])
