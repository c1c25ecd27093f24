import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.errors import UserError
from chartsift.parsers.vocabularies import read_vocabulary, write_vocabulary
from chartsift.text.term_matcher import VocabularyEntry

OBO = r"""format-version: 1.2

[Term]
id: X:1
name: cancer ! a comment

[Term]
id: X:2
name: Wilms\, tumor
synonym: "the \"nephroblastoma\"" EXACT [PMID:1]
synonym: "kidney mass" BROAD []
is_a: X:1 {source="a"} ! cancer

[Term]
id: X:3
name: old
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_vocabulary(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_plain_list(tmp_path, encoding):
    terms = read(tmp_path, "list.txt", "Carcinoma, NOS\r\n\r\n Ménière disease \r\ncarcinoma, nos\r\n", encoding)
    assert terms == [
        VocabularyEntry("Carcinoma, NOS", "Carcinoma, NOS", ("carcinoma, nos",)),
        VocabularyEntry("Ménière disease", "Ménière disease"),
    ]


def test_a_table_with_a_title_other_headers_and_a_row_for_each_synonym(tmp_path):
    text = (
        'Our terms\n\nID;Term;Synonyms;Parent\n01;CML;"t(9;22); Ph+";L\n01;chronic myeloid leukemia;;\nL;Leukemia;;\n'
    )
    assert read(tmp_path, "terms.csv", text) == [
        VocabularyEntry("01", "CML", ("t(9;22)", "Ph+", "chronic myeloid leukemia"), ("L",)),
        VocabularyEntry("L", "Leukemia"),
    ]


def test_obo(tmp_path):
    expected = [
        VocabularyEntry("X:1", "cancer"),
        VocabularyEntry("X:2", "Wilms, tumor", ('the "nephroblastoma"',), ("X:1",)),
    ]
    assert read(tmp_path, "terms.obo", OBO) == expected


def test_oncotree_as_a_tree_and_as_a_list(tmp_path):
    root, leaf = {"code": "T", "name": "Tissue", "parent": None}, {"code": "B", "name": "Breast", "parent": "T"}
    for whole in ({"T": root | {"children": {"B": leaf}}}, [root, leaf]):
        assert read(tmp_path, "tree.json", json.dumps(whole)) == [
            VocabularyEntry("T", "Tissue"),
            VocabularyEntry("B", "Breast", (), ("T",)),
        ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", " \n\n \n", "no terms"),
        ("a.txt", "x" * 3000, "limit"),
        ("a.csv", "colour,size\nred,1\n", "No column is headed"),
        ("a.csv", "code,name\n1,\n", "Line 2: The term has no name"),
        ("a.csv", "code,name,parent\n1,a,2\n2,b,1\n", "own ancestors"),
        ("a.json", '{"T": {"code": ', "damaged"),
        ("a.json", "[1]", "not OncoTree"),
        ("a.json", '{"children": ' * 100_000, "too deeply"),
        ("a.obo", "[Term]\nname: x\n", "no id"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)


NAME = st.text("ab1=+-@'\",;|\\() é폐", min_size=1, max_size=8).map(lambda text: " ".join(text.split())).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.lists(NAME, min_size=2, max_size=5, unique=True), min_size=1, max_size=4, unique_by=lambda n: n[0]))
def test_a_written_vocabulary_reads_back_the_same_and_holds_no_formula(tmp_path_factory, entries):
    terms = [VocabularyEntry(code, name, tuple(synonyms), ("=root",)) for code, name, *synonyms in entries]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        write_vocabulary(terms, stream)
    assert read_vocabulary(path) == terms
    with path.open(encoding="utf-8-sig", newline="") as stream:
        assert not [cell for row in csv.reader(stream) for cell in row if cell.startswith(tuple("=+-@"))]
