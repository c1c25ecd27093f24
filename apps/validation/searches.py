"""Checks a study's two searches, and runs them on other facts than the stored ones."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress

from django.core.exceptions import EmptyResultSet

from chartsift.accounts.models import Member
from chartsift.apps.annotation.facts import FACT_COLUMNS
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Level, Question
from chartsift.apps.models.scopes import scopes_in
from chartsift.apps.search.batches import indexed_search
from chartsift.apps.search.engine import Search
from chartsift.apps.search.query.facts import QUALIFIERS
from chartsift.apps.search.query.fields import Qualifier
from chartsift.apps.search.query.syntax import Condition, QueryError, leaves
from chartsift.errors import UserError
from chartsift.sql import fetch_column

# A common table expression hides the table of the same name from the rest of its statement.
_WITH_FACTS = "WITH annotation_fact AS (SELECT * FROM jsonb_populate_recordset(NULL::annotation_fact, %s)) "
_WITH_ANSWERS = "WITH annotation_fact AS NOT MATERIALIZED (SELECT * FROM annotation_fact WHERE state = ANY(%s)) "


def reference_search(member: Member, query: str) -> Search:
    search = search_in_field(member, query, "reference")
    if not search.questions:
        raise UserError("Name a question and its positive answer, as in pneumonia:positive.", field="reference")
    named = (search.compiler.field(leaf) for leaf, _ in leaves(search.tree) if isinstance(leaf, Condition))
    if any(isinstance(field, Qualifier) and field.name in QUALIFIERS for field in named):
        raise UserError("Leave out the source and confidence. Only people's settled answers count.", field="reference")
    return search


def index_test_search(member: Member, query: str) -> Search:
    search = search_in_field(member, query, "test")
    modelled = {question for scope in scopes_in(search.form) for question in scope.questions}
    for question in (*search.questions, *asked_behind(search)):
        if question.rollup_of_id or (question.is_asked and question not in modelled):
            problem = f"“{question.name}” has no model of single documents. Give a search of the documents to test."
            raise UserError(problem, field="test")
    if any(group.uses_facts for group in search.compiler.groups_in(search.tree)):
        raise UserError("This cohort rests on people's answers, so it cannot be tested against them.", field="test")
    return search


def asked_behind(search: Search) -> list[Question]:
    """The asked questions that decide the values that a search reads."""
    return list(dict.fromkeys(asked for question in search.questions for asked in _sources(search.form, question)))


def is_about_patients(reference: Search) -> bool:
    return any(question.level == Level.PATIENT for question in reference.questions)


def found_by_people(search: Search, ids: Collection[int], *, of_patients: bool) -> set[int]:
    return _found(search, ids, of_patients, _WITH_ANSWERS, [*Fact.BY_PEOPLE, Fact.State.RULE])


def found_with(search: Search, ids: Collection[int], facts: Iterable[Fact], *, of_patients: bool) -> set[int]:
    """Those of the documents or patients that the search would find if these were their facts."""
    rows = [{column: getattr(fact, column) for column in FACT_COLUMNS} for fact in facts]
    return _found(search, ids, of_patients, _WITH_FACTS, json.dumps(rows, default=str))


def _found(search: Search, ids: Collection[int], of_patients: bool, prefix: str, value: object) -> set[int]:
    with suppress(EmptyResultSet):
        found = search.patients() if of_patients else search.documents()
        statement, values = found.filter(pk__in=ids).values("pk").query.sql_with_params()
        return set(fetch_column(prefix + statement, [value, *values]))
    return set()


def search_in_field(member: Member, query: str, field: str) -> Search:
    """A mistake in it is shown beside this field of the form."""
    try:
        return indexed_search(member, query)
    except QueryError as error:
        raise UserError(error.problem, field=field) from None


def _sources(form: Form, question: Question) -> list[Question]:
    inputs = form.inputs_of(question) if question.is_calculated else []
    inputs += [form.questions[pk] for pk in (question.rollup_of_id, question.depends_on_id) if pk]
    return [*([question] if question.is_asked else []), *(one for other in inputs for one in _sources(form, other))]
