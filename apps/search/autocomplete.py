"""Autocomplete for the search box: field names, values, and the query's first error."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from django.db.models import Min

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Fact, Kind, Question
from chartsift.apps.annotation.vocabularies import lookup
from chartsift.apps.documents.models import Patient
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.query import facts
from chartsift.apps.search.query.columns import COLUMNS, NO_INDEX
from chartsift.apps.search.query.fields import Qualifier, field_named, field_names
from chartsift.apps.search.query.parser import MAX_QUERY_LENGTH
from chartsift.apps.search.query.syntax import CHANGE_MODES, SAME_DOCUMENT, QueryError, quoted
from chartsift.errors import UserError

MAX_COMPLETIONS = 10
SECONDS = 2.0
KEYWORDS = {
    "has": "It has a value for a field",
    "missing": "It has no value for a field",
    "affirmed": "A word that is not negated or uncertain",
    "exact": "A word in this spelling only",
    **{mode: f"A finding that the text calls {change}" for mode, change in CHANGE_MODES.items()},
    "same": "All conditions hold in one document of a patient",
}
_CLOSED = r'"(?:\\.|[^"\\])*"'
_TYPING = re.compile(
    rf'(?:^|[\s({{])-?(?:(?P<name>\w[\w.-]*)(?:!?=|:)(?:(?:{_CLOSED}|[^\s(){{}}",]+),)*(?P<value>"[^"]*|[^\s(){{}}",]*)'
    r"|(?P<word>\w[\w.-]*|))\Z"
)


@dataclass(frozen=True)
class CompletionChoice:
    text: str
    help: str


@dataclass(frozen=True)
class Completions:
    """Each choice replaces the text from `start` to the caret."""

    start: int
    choices: list[CompletionChoice]
    error: QueryError | None


def complete(member: Member, query: str, caret: int | None = None) -> Completions:
    member.require(Right.BROWSE)
    form, before = form_of(member.project_id), query[:caret]
    with time_limit(SECONDS):
        error = None
        try:
            Search(member, query)  # Raises if the query is invalid.
        except QueryError as mistake:
            error = None if mistake.problem == NO_INDEX else mistake  # The box may be in a cohort's step.
        typing = _TYPING.search(before) if len(query) <= MAX_QUERY_LENGTH else None
        if typing is None or (typing["word"] is not None and before.count('"') % 2):
            return Completions(len(before), [], error)
        if typing["word"] is not None:
            names = field_names(member.project_id, form) | KEYWORDS
            choices = [CompletionChoice(f"{name}:", names[name]) for name in _matching_names(names, typing["word"])]
            return Completions(typing.start("word"), choices, error)
        values = _values(member, form, typing["name"].casefold(), typing["value"].lstrip('"'))
        return Completions(
            typing.start("value"), [CompletionChoice(quoted(v), about) for v, about in values.items()], error
        )


def _values(member: Member, form: Form, name: str, typed: str) -> dict[str, str]:
    if name == SAME_DOCUMENT.name and not form.question(name):
        return _matching_names({"document": KEYWORDS[name]}, typed)
    if name in KEYWORDS and name != SAME_DOCUMENT.name:
        return _matching_names(field_names(member.project_id, form), typed) if name in ("has", "missing") else {}
    try:
        field = field_named(member.project_id, form, name)
    except UserError:
        return {}
    if isinstance(field, Question):
        return _answers(form, form.questions[field.rollup_of_id or field.pk], typed)
    if isinstance(field, Qualifier):
        return (
            {}
            if field.name in ("confidence", facts.MAYBE)
            else _matching_names(dict.fromkeys(facts.SOURCES, ""), typed)
        )
    if field is COLUMNS["patient"] and typed:
        patients = Patient.objects.filter(project=member.project_id, merged_into=None, record_number__startswith=typed)
        offered = patients.only("record_number", "name")[:MAX_COMPLETIONS]
        audit.record_shown(member, "patients.offered", patients=[patient.pk for patient in offered])
        return {patient.record_number: patient.name for patient in offered}
    return _matching_names(dict.fromkeys(field.choices, ""), typed)


def _answers(form: Form, question: Question, typed: str) -> dict[str, str]:
    if question.has_options:
        paths = {o.key: " › ".join(step.name for step in form.lineage(o.pk)) for o in form.offered(question)}
        return _matching_names(paths, typed)
    if question.vocabulary_id:
        return {
            term.name: term.real_code
            for term in lookup.completions(question.vocabulary_id, typed, limit=MAX_COMPLETIONS)
        }
    if question.kind in (Kind.NUMBER, Kind.DATE):
        return {}
    given = Fact.objects.filter(question=question, key__startswith=lookup.term_key(typed)).exclude(key="")
    spellings = given.values("key").annotate(spelling=Min("text")).order_by("key").values_list("spelling", flat=True)
    return dict.fromkeys(spellings[:MAX_COMPLETIONS], "")


def _matching_names(names: dict[str, str], typed: str) -> dict[str, str]:
    """Prefix matches first, then names whose description or later word starts with the letters."""
    inside = re.compile(rf"(?<![^\W_]){re.escape(typed)}", re.IGNORECASE)
    fitting: Iterable[str] = (name for name, about in names.items() if inside.search(f"{name} {about}"))
    best = sorted(fitting, key=lambda name: not name.casefold().startswith(typed.casefold()))
    return {name: names[name] for name in islice(best, MAX_COMPLETIONS)}
