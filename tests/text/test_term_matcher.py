import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.term_matcher import TermMatcher, VocabularyEntry

NAMES = """carcinoma|ductal carcinoma|hypertension|type 1 diabetes|HER2|BRCA1|ER+|ALL|atypical|ureteral stone|
microcytic anemia|dysphagia|Hodgkin lymphoma|Sjögren's syndrome|폐렴|암|
contusion|patent|stage 12|ileum|symptomatic|Tumor, NOS"""
TERMS = [VocabularyEntry(name.strip(), name.strip()) for name in NAMES.split("|")] + [
    VocabularyEntry("MI", "heart attack", ("infarct",))
]


@pytest.mark.parametrize(
    ("text", "code", "written"),
    [
        ("😀 İ Invasive DUCTAL\ncarcinoma.", "ductal carcinoma", "DUCTAL\ncarcinoma"),
        ("ducta1 carcin0rna", "ductal carcinoma", "ducta1 carcin0rna"),
        ("a carci-\nnoma", "carcinoma", "carci-\nnoma"),
        ("ductalcarcinoma", "ductal carcinoma", "ductalcarcinoma"),
        ("two carcinomas", "carcinoma", "carcinomas"),
        ("hypertcnsion", "hypertension", "hypertcnsion"),
        ("tvpe 1 diabetes", "type 1 diabetes", "tvpe 1 diabetes"),
        ("carcnoma", "carcinoma", "carcnoma"),
        ("her-2 amplified", "HER2", "her-2"),
        ("ER+ and PR-", "ER+", "ER+"),
        ("an infarct", "MI", "infarct"),
        ("B-ALL", "ALL", "ALL"),
        ("Sjogrens syndrome", "Sjögren's syndrome", "Sjogrens syndrome"),
        ("Sjo\u0308gren’s syndrome", "Sjögren's syndrome", "Sjo\u0308gren’s syndrome"),
        ("carcinoma가 보임", "carcinoma", "carcinoma"),
        ("세균성폐렴은 없음", "폐렴", "폐렴"),
        ("ductal. Carcinoma", "carcinoma", "Carcinoma"),
        ("tumor, NOS", "Tumor, NOS", "tumor, NOS"),
    ],
)
def test_terms_are_found_where_they_stand(text, code, written):
    assert [(match.term.code, text[match.start : match.end]) for match in TermMatcher(TERMS).find(text)] == [
        (code, written)
    ]


OTHERS = """hypotension|type 2 diabetes|type 11 diabetes|BRCA2|HER3|ER-|all of it|a typical case|urethral stone|ilium|
macrocytic anemia|dysphasia|non-Hodgkin lymphoma|adenocarcinoma|stage 1.2|asymptomatic|명암|confusion|ALLS|patient"""


@pytest.mark.parametrize("text", OTHERS.split("|"))
def test_a_different_term_is_not_taken_for_a_misreading(text):
    assert TermMatcher(TERMS).find(text) == []


def test_an_ocr_error_that_could_be_either_of_two_terms_matches_neither():
    matcher = TermMatcher([VocabularyEntry("1", "perineal"), VocabularyEntry("2", "perinoal")])
    assert matcher.find("perincal") == []
    found = matcher.find("perineal perlneal")
    assert [(match.term.code, match.exact) for match in found] == [("1", True), ("1", False)]


def test_a_shared_name_matches_each_of_its_terms():
    matcher = TermMatcher([*TERMS, VocabularyEntry("DC", "duct cancer", ("Ductal carcinoma",))])
    found = matcher.find("ductal carcinoma")
    assert [match.term.code for match in found] == ["ductal carcinoma", "DC"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TERMS), unique=True), st.lists(st.sampled_from(TERMS), unique=True))
def test_adding_and_discarding_equal_building_anew(added, discarded):
    text = "; ".join(term.name for term in TERMS)
    matcher = TermMatcher()
    for term in added:
        matcher.add(term)
        matcher.find(text)
    for term in discarded:
        matcher.discard(term)
    kept = [term for term in added if term not in discarded]
    assert matcher.find(text) == TermMatcher(kept).find(text)
    assert {match.term for match in matcher.find(text)} == set(kept)
