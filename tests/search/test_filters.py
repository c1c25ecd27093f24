"""Filters, the order of results, and saving a search under a used name."""

import datetime as dt
import html
import re

import pytest

from chartsift.apps.annotation.models import Exposure
from chartsift.apps.documents.models import Patient
from chartsift.apps.search import exposure
from chartsift.apps.search.engine import Search
from chartsift.apps.search.filters import shown_ends, with_ends
from chartsift.apps.search.index.indexing import index_slice
from chartsift.apps.search.models import SavedSearch
from chartsift.apps.search.query.bounds import date_bounds
from chartsift.apps.search.query.columns import COLUMNS
from chartsift.apps.search.query.syntax import QueryError, Range
from chartsift.errors import UserError
from testing.factories import add_document, add_question, add_suggestion, answer, set_labelling

API, PAGE = "/api/v1/projects/study/", "/p/study/documents/"


def add_reports(project, manager):
    """Only Ana has a positive report from 2026. Bo was positive before, and negative then."""
    set_labelling(project, overlap_share=0)
    finding = add_question(project, "pneumonia", "positive", "negative")
    ana, bo = (
        Patient.objects.create(project=project, record_number=name, name=name, birth_date=dt.date(1959, 6, 1))
        for name in ("Ana", "Bo")
    )
    first = add_document(project, "Cough, dry cough.", title="Ana 26", patient=ana, clinical_date=dt.date(2026, 1, 31))
    add_suggestion(first, finding, "positive")
    for title, text, day, value in (
        ("Bo 24", "Cough, dry cough, night cough.", dt.date(2024, 3, 1), "positive"),
        ("Bo 26", "Fever. Cough.", dt.date(2026, 1, 5), "negative"),
    ):
        answer(manager, add_document(project, text, title=title, patient=bo, clinical_date=day), pneumonia=value)
    add_document(project, "Cough.", title="Undated")
    index_slice(project.pk)


@pytest.fixture
def reports(project, manager):
    add_reports(project, manager)


def names(page):
    return [row.patient.name for row in page.context["page"].rows]


def ticked(client, value, **asked):
    facets = client.get(f"{PAGE}facets/", asked).context["facets"]
    return next(choice for facet in facets for choice in facet.choices if choice.value == value)


@pytest.mark.parametrize("view", ["documents", "patients"])
def test_filters_mean_one_document_and_typed_queries_do_not(reports, clinician, pages_as, api_as, view):
    client = pages_as(clinician)
    ranges = {"field": ["age", "date"], "low": ["66", "Jan 2026"], "high": ["", "2026-06"]}
    query = client.get(PAGE, {"view": view, **ranges}, follow=True).context["q"]
    positive = ticked(client, "positive", q=query, view=view)
    assert (positive.count.number, positive.model_count) == (1, 1)
    page = client.get(PAGE, {"q": positive.query, "view": "patients"})
    assert names(page) == ["Ana"]
    assert api_as(clinician).get(f"{API}search/patients/", {"q": positive.query}).json()["count"] == 1
    typed = page.context["other_scope"]
    assert typed == 'age>=66 date:"Jan 2026"..2026-06 pneumonia:positive'
    assert names(client.get(PAGE, {"q": typed, "view": "patients"})) == ["Bo", "Ana"]
    assert "same:" not in ticked(client, "negative", q=typed, view="patients").query


def test_a_patient_found_by_one_document_shows_only_such_documents(reports, clinician, api_as):
    [row] = api_as(clinician).get(f"{API}search/patients/?q=cough -fever name:bo same:document").json()["results"]
    assert [document["title"] for document in row["documents"]] == ["Bo 24"]
    with pytest.raises(QueryError, match="beside the whole search"):
        Search(clinician, "a OR b same:document")


def test_a_same_document_search_records_exposure_to_the_patient_it_singles_out(project, manager, api_as, monkeypatch):
    monkeypatch.setattr(exposure, "SMALL_RESULT", 1)
    kind = add_question(project, "type", "ct", "note")
    for number, documents in (("1", [("Blind", 2020)]), ("2", [("Blind", 2021), ("Other", 2020)])):
        patient = Patient.objects.create(project=project, record_number=number)
        for title, year in documents:
            filed = {"title": title, "patient": patient, "clinical_date": dt.date(year, 1, 1), "is_audit": True}
            add_suggestion(add_document(project, **filed), kind, "ct")
    api_as(manager).get(f"{API}search/patients/", {"q": "title:Blind date:2020 type:note same:document"})
    assert Exposure.objects.get().subject.document.patient.record_number == "1"


def test_counts_say_how_many_are_a_model_s(reports, clinician, pages_as, api_as):
    assert "Counts include a model's values" in pages_as(clinician).get(f"{PAGE}facets/").text
    assert "Counts include" not in pages_as(clinician).get(f"{PAGE}facets/?q=-source:model").text
    choices = api_as(clinician).get(f"{API}search/facets/").json()["facets"][0]["choices"]
    assert [(choice["count"], choice["model_count"]) for choice in choices] == [(2, 1), (1, 0)]


@pytest.mark.parametrize(("low", "high"), [("soon", ""), ("03/04/2026", ""), ("2026", "2020")])
def test_a_range_that_cannot_be_read_keeps_the_results_and_the_other_filters(reports, clinician, pages_as, low, high):
    asked = {"q": "cough", "order": "date", "field": ["date", "age"], "low": [low, "66+"], "high": [high, ""]}
    page = pages_as(clinician).get(PAGE, asked, follow=True)
    assert (page.status_code, page.context["q"]) == (200, "cough age>=66 same:document")
    assert "The filter on date was not applied" in page.text
    assert page.context["layout"].order == "date"


@pytest.mark.parametrize(
    ("query", "shown", "typed", "result"),
    [
        ("age>=60 x age<=70", ("60", "70"), ("60", "80"), "age:60..80 x"),
        ("age>65", (">65", ""), (">65", "80"), "age>65 age<=80"),
        ("x age:40..50", ("40", "50"), ("", ""), "x"),
        ("missing:age", ("", ""), ("", "<18"), "age<18"),
        ("age:1..5,60..70", ("", ""), ("3", ""), "age:1..5,60..70 age>=3"),
    ],
)
def test_range_boxes_show_and_replace_exactly_what_the_query_says(clinician, query, shown, typed, result):
    search = Search(clinician, query)
    assert shown_ends(search, COLUMNS["age"]) == Range(*shown)
    assert with_ends(search, "age", *typed) == result


def test_a_month_is_read_as_people_write_it():
    today = dt.date(2027, 1, 1)
    for text in (
        "Sep 2026",
        "september, 2026",
        "Sept. 2026",
        "SEP-2026",
        "2026 Sep",
        "9/2026",
        "09.2026",
        "2026년 9월",
    ):
        days = date_bounds(text, today)
        assert (days.low, days.high) == (dt.date(2026, 9, 1), dt.date(2026, 9, 30)), text
    for text in ("13/2026", "Foo 2026", "Sep", "92026"):
        with pytest.raises(UserError):
            date_bounds(text, today)


@pytest.mark.parametrize(
    ("order", "documents", "patients"),
    [
        ("-received", "Undated, Bo 26, Bo 24, Ana 26", "Bo, Ana"),
        ("received", "Ana 26, Bo 24, Bo 26, Undated", "Ana, Bo"),
        ("-date", "Ana 26, Bo 26, Bo 24, Undated", "Ana, Bo"),
        ("date", "Bo 24, Bo 26, Ana 26, Undated", "Bo, Ana"),
        ("relevance", "Bo 24, Ana 26, Undated, Bo 26", "Bo, Ana"),
    ],
)
def test_results_come_in_the_chosen_order_on_every_page(
    reports, clinician, api_as, pages_as, order, documents, patients
):
    api = api_as(clinician)

    def walk(path):
        link = f"{API}{path}?q=cough&limit=1&order={order}"
        for _ in range(5):
            page = api.get(link).json()
            yield from page["results"]
            if not (link := page["next"]):
                break

    assert ", ".join(hit["title"] for hit in walk("documents/")) == documents
    assert ", ".join(row["patient"]["name"] for row in walk("search/patients/")) == patients
    page = pages_as(clinician).get(PAGE, {"q": "cough", "order": order})
    assert ", ".join(hit.document.title for hit in page.context["page"].rows) == documents
    assert pages_as(clinician).get(PAGE, {"order": order, "view": "patients"}).status_code == 200


def test_a_used_name_is_replaced_only_when_asked(clinician, api_as, pages_as):
    client, address, first = pages_as(clinician), f"{PAGE}saved/", {"name": "Mine", "q": "cough", "order": "date"}
    assert [client.post(address, first).status_code for _ in range(2)] == [302, 302]
    assert "?q=cough&order=date" in html.unescape(client.get(PAGE).text)
    asking = client.post(address, {"name": "Mine", "q": "fever"})
    assert (asking.status_code, re.findall("<code>(.*?)</code>", asking.text)) == (409, ["cough", "fever"])
    assert client.post(address, {"name": "Mine", "q": "fever", "replace": "Another"}).status_code == 409
    sent = {"name": "Mine", "query": "rash"}
    assert api_as(clinician).post(f"{API}search/saved/", sent).status_code == 409
    assert SavedSearch.objects.get().query == "cough"
    assert api_as(clinician).post(f"{API}search/saved/", sent | {"replace": True}).json()["query"] == "rash"


def test_a_search_for_words_also_asks_for_pages_that_were_set_aside(clinician, pages_as):
    client, address = pages_as(clinician), "/p/study/mail/set-aside/?q="
    assert f'hx-get="{address}a%26b"' in client.get(PAGE, {"q": "a&b"}).text
    assert address not in client.get(PAGE, {"q": "age>1 -cough"}).text
