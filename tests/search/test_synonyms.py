from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.search import saved_searches
from chartsift.apps.search.engine import Search
from chartsift.apps.search.models import SavedSearch
from chartsift.apps.search.query.parser import parse
from chartsift.apps.search.query.syntax import format_query, leaves
from chartsift.apps.search.synonyms import add_synonyms, additions, written_out
from chartsift.jobs.worker import drain
from testing.factories import add_document

PAGE = "/p/study/documents/"
# A query, texts that it finds, and texts that it must not find.
CASES = [
    ("echo", ["ECHOCARDIOGRAM REPORT", "TTE today", "An echo."], ["echogenic liver"]),
    ("echocardiograms", ["An echo."], []),
    ("creatinine", ["CREAT 1.62", "Cr 1.9"], ["A flap was created.", "Great toe"]),
    ("cr", ["Creatinine 1.3", "CREAT 1.62"], []),
    ("MI", ["Myocardial infarction in 2019.", "NSTEMI"], ["Renal infarction."]),
    ("old heart attack", ["Old MI."], ["NSTEMI"]),
    ("affirmed:MI", ["Myocardial infarction in 2019."], ["No myocardial infarction."]),
    ("nstemi", ["NSTEMI"], ["Old MI."]),
    ("lasix", ["furosemide 40 mg"], []),
    ("magnesium", [], ["furosemide 40 mg"]),
    ("ALL", ["Acute lymphoblastic leukemia"], []),
    ("all", [], ["Acute lymphoblastic leukemia"]),
    ("medications", ["Meds: none", "MEDICATION LIST"], ["MEDICAL CENTER"]),
    ('"echo"', ["An echo."], ["TTE today"]),
    ('affirmed:"echo" OR exact:echo', ["An echo."], ["TTE today"]),
    ("today -echo", ["TTE today"], []),
    ("HIV+", [], ["Human immunodeficiency virus negative"]),
]


@pytest.fixture
def echoes(project):
    documents = [add_document(project, text) for text in ("An echo.", "Echocardiogram: normal.")]
    drain()
    return documents


def test_synonyms_are_found_and_the_written_out_query_finds_the_same(project, clinician):
    ids = {text: add_document(project, text).pk for text in {t for _, hits, misses in CASES for t in hits + misses}}
    drain()
    for query, hits, misses in CASES:
        search = Search(clinician, query, synonyms=True)
        found = set(search.documents().values_list("pk", flat=True))
        assert [text for text in hits + misses if ids[text] in found] == hits, query
        assert set(Search(clinician, search.explicit_query).documents().values_list("pk", flat=True)) == found


PARTS = ["echo", '"echo"', "heart", "attack", "-MI", "cancer", "age>5", "(cr OR ct)", "{dm k}", "affirmed:chf", "OR x"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=20))
def test_adding_synonyms_keeps_the_typed_query_and_writes_out_a_valid_one(parts):
    typed = parse(" ".join(["word", *parts]))
    expanded = add_synonyms(typed)
    assert format_query(parse(format_query(expanded))) == format_query(parse(format_query(typed)))
    explicit = parse(written_out(expanded))
    assert list(leaves(explicit)) == list(leaves(expanded))
    assert not additions(add_synonyms(explicit))


def test_the_page_shows_what_it_added_and_turns_it_off(echoes, clinician, pages_as):
    browser = pages_as(clinician)
    page = browser.get(PAGE, {"q": "echo"})
    assert "<strong>echocardiogram, " in page.text
    assert "<mark>Echocardiogram</mark>" in page.text
    assert browser.get(f"{PAGE}{echoes[1].pk}/", {"q": "echo"}).context["found"] == 1
    off = browser.get(PAGE, {"q": "echo", "synonyms": "off"})
    assert (off.context["page"].count.number, "Turn synonyms on" in off.text) == (1, True)
    filtered = browser.get(PAGE, {"q": '"echo" MI', "synonyms": "off", "field": "age", "low": "65"})
    asked = parse_qs(urlsplit(filtered.url).query)
    assert (asked["q"][0].startswith('"echo" MI age>=65'), asked["synonyms"]) == (True, ["off"])


def test_each_typed_word_gets_a_snippet_before_its_synonyms_do(project, clinician, pages_as):
    add_document(project, "The Cr is high. Creatinine was low. The TTE is normal.")
    drain()
    [(hit, _)] = pages_as(clinician).get(PAGE, {"q": "creatinine echo"}).context["rows"]
    assert [snippet.text for snippet in hit.snippets] == ["The Cr is high.", "The TTE is normal."]


def test_what_is_stored_finds_what_its_query_says(echoes, manager, pages_as):
    browser = pages_as(manager)
    saved_searches.save_search(manager, name="Before", query="echo")
    browser.post(f"{PAGE}saved/", {"name": "With synonyms", "q": "echo"})
    addresses = [address for _, address in browser.get(PAGE).context["saved"]]
    assert [browser.get(address).context["page"].count.number for address in addresses] == [1, 2]
    assert '"echo" OR "echocardiogram"' in SavedSearch.objects.get(name="With synonyms").query
    assert "rules/?q=%22echo%22%20OR%20%22echocardiogram" in unescape(browser.get(PAGE, {"q": "echo"}).text)
    save_rule(manager, name="Echoes", query="echo", action="urgent")
    [urgent, *_] = browser.get("/p/study/inbox/").context["inbox"].trays
    assert list(urgent.ids) == [echoes[0].pk]


def test_the_api_adds_synonyms_when_asked(echoes, clinician, api_as):
    url, client = "/api/v1/projects/study/documents/", api_as(clinician)
    plain, wide = (client.get(url, {"q": "echo", **more}).json() for more in ({}, {"synonyms": "true"}))
    assert (plain["count"], plain["synonyms"], wide["count"]) == (1, [], 2)
    assert (wide["synonyms"][0]["typed"], wide["synonyms"][0]["added"][0]) == ("echo", "echocardiogram")
