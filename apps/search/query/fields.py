"""Resolves a field name in a query to a question, a qualifier or a built-in field."""

from dataclasses import dataclass

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Question
from chartsift.apps.search.query import columns
from chartsift.apps.search.query.columns import BuiltinField
from chartsift.apps.search.query.comparisons import slug
from chartsift.apps.search.query.facts import MAYBE, QUALIFIERS
from chartsift.apps.search.query.syntax import SAME_DOCUMENT
from chartsift.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Qualifier:
    """`source`, `confidence` or `maybe`. Without a question, it applies to the conditions beside it."""

    name: str
    question: Question | None = None


QueryField = Question | Qualifier | BuiltinField


def field_named(project_id: int, form: Form, typed: str) -> QueryField:
    """A question's key comes first, so if `sex` is a question, the built-in field is `patient.sex`."""
    name = typed.casefold()
    prefix, _, last = name.rpartition(".")
    if question := form.question(name):
        return question
    if name in QUALIFIERS:
        return Qualifier(name)
    if last in (*QUALIFIERS, MAYBE) and (question := form.question(prefix)):
        return Qualifier(last, question)
    if name in columns.BY_NAME:
        return columns.BY_NAME[name]
    if named := [question for question in form.live() if slug(question.name) == slug(name)]:
        return named[0]
    if prefix in columns.EXTRAS and (column := columns.extra_column(project_id, prefix, slug(last))):
        return column
    if name == SAME_DOCUMENT.name:
        raise UserError("Write same:document beside the whole search, as in (a OR b) c same:document.")
    known = list(field_names(project_id, form))
    hint = did_you_mean(next((other for other in known if other.endswith(f".{last}")), name), known)
    raise UserError(f"There is no field “{typed}”. {hint} To search for these words, put them in quotes.")


def field_names(project_id: int, form: Form) -> dict[str, str]:
    """Every field's name in a query, with a short description."""
    names = {question.key: question.name for question in form.live()}
    names |= {name_of(form, column): column.help for column in columns.COLUMNS.values()}
    names |= {"by" if form.question("source") else "source": "Who gave the value", "confidence": "A model's confidence"}
    for prefix in columns.EXTRAS:
        names |= {f"{prefix}.{name}": keys[0] for name, keys in columns.extra_keys(project_id, prefix).items() if name}
    return names


def name_of(form: Form, column: BuiltinField) -> str:
    short = next((name for name, known in columns.COLUMNS.items() if known is column), column.name)
    return column.name if form.question(short) else short
