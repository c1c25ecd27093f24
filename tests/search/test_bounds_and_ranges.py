"""A bound or a range is found only where every value in it would be."""

import operator
from decimal import Decimal
from itertools import combinations

import numpy as np
import pytest

from chartsift.apps.charts.triage.matching import matches
from chartsift.apps.datasets.row_filter import RowFilter
from chartsift.apps.search.engine import Search
from chartsift.apps.search.missing_values import count_missing_values
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets.helpers import DatasetClient

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ENDS = [Decimal(end) for end in ("-0.1", "0.3", "2")]
GRID = {Decimal(n) / 10 for n in range(-5, 25)}
# Each spelling, with the true values that it allows.
EXACT = {str(end): {end} for end in ENDS}
BOUNDS = {f"{sign}{end}": {x for x in GRID if test(x, end)} for sign, test in SIGNS.items() for end in ENDS}
RANGES = {f"{low} to {high}": {x for x in GRID if low <= x <= high} for low, high in combinations(ENDS, 2)}
ANSWERS = EXACT | BOUNDS | RANGES
SOUGHT = {
    **{f":{text}": allowed for text, allowed in EXACT.items()},
    **BOUNDS,
    **{f":{text.replace(' to ', '..')}": allowed for text, allowed in RANGES.items()},
    ":0.3-2": RANGES["0.3 to 2"],
    ':"<0.3"': BOUNDS["<0.3"],
    "<3mm": BOUNDS["<0.3"],
}


@pytest.fixture
def answered(project, manager):
    set_labelling(project, overlap_share=0)
    add_question(project, "size", kind="number", unit="cm")
    documents = {add_document(project): text for text in ANSWERS}
    for document, text in documents.items():
        answer(manager, document, size=text)
    return {document.pk: text for document, text in documents.items()}


def test_search_triage_and_datasets_find_only_what_is_certain(answered, manager, api_as, pages_as):
    freeze, ids = DatasetClient(api_as(manager)), np.array(list(answered))
    url = freeze(is_identified=True)
    sheet, rows = freeze.sheet(url), freeze.rows(url)
    expected = {"has:size": set(ANSWERS), "has:size.maybe": {*BOUNDS, *RANGES}, "size:not_stated": set()}
    for sought, wanted in SOUGHT.items():
        certain = {text for text, allowed in ANSWERS.items() if allowed <= wanted}
        excluded = {text for text, allowed in ANSWERS.items() if not allowed & wanted}
        expected |= {f"size{sought}": certain, f"-size{sought}": excluded}
        expected[f"size.maybe{sought}"] = set(ANSWERS) - certain - excluded
    expected["size!=2"] = expected["-size:2"]
    for query, texts in expected.items():
        search, in_dataset = Search(manager, query), RowFilter(sheet, query)
        assert {answered[document.pk] for document in search.documents()} == texts, query
        assert {answered[pk] for pk in ids[matches(search, search.tree, ids)]} == texts, query
        assert {answered[row["document_id"]] for row in rows if in_dataset.matches(row)} == texts, query

    negated_with_source = Search(manager, "-(size>2 source:person)").documents()
    assert {answered[document.pk] for document in negated_with_source} == expected["-size>2"]
    gap = count_missing_values(Search(manager, "size>2"))[-1]
    assert (gap.query, gap.count.number) == ("size.maybe>2", len(expected["size.maybe>2"]))
    page = pages_as(manager).get("/p/study/documents/gaps/", {"q": "size>2"}).content.decode()
    assert f"{gap.count} with a bound or range for Size that may match" in page
