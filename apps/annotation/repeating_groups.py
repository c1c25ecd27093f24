"""The rows of repeating groups. People list rows in any order, so rows are matched by content before comparing."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from chartsift.apps.annotation.answer_values import UNANSWERED, Reply
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Question, Status

LAB_RESULTS, MEDICATIONS = "lab-results", "medications"
READER_COLUMNS = {
    LAB_RESULTS: tuple(
        f"lab_{part}" for part in ("test", "value", "text", "unit", "range", "flag", "specimen", "date")
    ),
    MEDICATIONS: tuple(f"med_{part}" for part in ("drug", "dose", "route", "frequency", "status")),
}
"""The templates whose groups are filled by rules, and the keys of their questions."""

Replies = Mapping[int, Reply]
"""One source's replies, by the question's id."""
Rows = dict[int, set[Hashable]]


def reader_of(form: Form, question: Question) -> str:
    """The template, if rules fill the question's group. The group must have all its questions, even if retired."""
    keys = {one.key for one in form.questions.values() if one.group == question.group} if question.group else set()
    return next((name for name, columns in READER_COLUMNS.items() if keys.issuperset(columns)), "")


def match_rows(form: Form, sources: Sequence[Replies]) -> list[dict[int, int]]:
    """For each source's replies to one group, the new number of each row. The first source keeps its numbers.

    Rows are matched greedily, the most alike first (by Jaccard similarity). The rest fill the free places in order.
    """
    known: Rows = defaultdict(set)
    numberings = []
    for replies in sources:
        rows = _rows_of(form, replies)
        alike = sorted(
            (-len(cells & other) / len(cells | other), abs(row - place), row, place)
            for row, cells in rows.items()
            for place, other in known.items()
            if not cells.isdisjoint(other)
        )
        numbers = {} if known else {row: row for row in rows}
        free = set(known)
        for *_, row, place in alike:
            if row not in numbers and place in free:
                numbers[row] = place
                free.remove(place)
        after = max(known, default=-1) + 1
        places = [*sorted(free), *range(after, after + len(rows))]
        numbers |= dict(zip(sorted(rows.keys() - numbers.keys()), places, strict=False))
        for row, cells in rows.items():
            known[numbers[row]] |= cells
        numberings.append(numbers)
    return numberings


def renumbered(reply: Reply, numbers: Mapping[int, int]) -> Reply:
    values = (replace(value, row=numbers[value.row]) for value in reply.values)
    return replace(reply, values=tuple(sorted(values, key=lambda value: value.row)))


def row_count(replies: Replies) -> int:
    return len({value.row for reply in replies.values() for value in reply.values})


def empty_rows(form: Form, question: Question, replies: Replies) -> list[int]:
    """The rows in which other questions of its group have a value, and this one applies but has none."""
    own = replies.get(question.pk, UNANSWERED)
    if not question.group or own.status != Status.GIVEN:
        return []
    group = {q.pk: replies.get(q.pk, UNANSWERED) for q in form.group_of(question)}
    rows = {value.row for reply in group.values() for value in reply.values}
    if parent := group.get(question.depends_on_id or 0):
        rows = {v.row for v in parent.values if Reply(parent.status, (v,)).meets_condition_of(form, question)}
    return sorted(rows - {value.row for value in own.values})


def format_rows(question: Question, rows: Iterable[int]) -> str:
    return ", ".join(f"{question.group} {row + 1}" for row in rows)


def _rows_of(form: Form, replies: Replies) -> Rows:
    rows: Rows = defaultdict(set)
    for pk, reply in replies.items():
        for value in reply.values:
            rows[value.row].add((pk, value.option or value.key(form.questions[pk])))
    return rows
