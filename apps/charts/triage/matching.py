"""Evaluates a query against an array of document ids, which is how the inbox sorts 100,000 documents quickly."""

from typing import Any

import numpy as np
from django.db.models import QuerySet
from numpy.typing import NDArray

from chartsift.apps.annotation.models import Fact, Level
from chartsift.apps.search.engine import Search
from chartsift.apps.search.query.syntax import Condition, Node, Not, conjuncts
from chartsift.apps.search.raw_sql import Ids, fetch_ids

Mask = NDArray[np.bool_]


def matches(search: Search, node: Node, ids: Ids) -> Mask:
    """A query of only conditions on questions is answered from the indexes on facts, without reading documents."""
    found, parts = np.ones(len(ids), np.bool_), conjuncts(node)
    conditions = [condition for part in parts if (condition := _fact_condition(search, part))]
    if len(conditions) < len(parts):
        return np.isin(ids, fetch_ids(search.documents(node).values("pk")))
    for part, condition in zip(parts, conditions, strict=True):
        facts = Fact.objects.filter(search.compiler.fact_test(condition, is_negated=isinstance(part, Not)))
        found &= np.isin(ids, documents_of(facts), invert=isinstance(part, Not))
    return found


def documents_of(rows: QuerySet[Any, Any]) -> Ids:
    return fetch_ids(rows.filter(document__isnull=False).values("document"))


def _fact_condition(search: Search, part: Node) -> Condition | None:
    leaf = part.part if isinstance(part, Not) else part
    if not isinstance(leaf, Condition):
        return None
    question = search.compiler.question_of(leaf)
    return leaf if question and question.level != Level.PATIENT else None
