"""What a row holds, and that each format gives it to its real consumer."""

import datetime as dt
import json
from functools import partial
from io import BytesIO
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.models import Exposure
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.text import ReadingSpan
from testing.factories import add_document, add_question, add_suggestion, answer, set_labelling, subject_of
from tests.browser_helpers import add_scan
from tests.datasets import helpers
from tests.datasets.helpers import API, add_patient, body

TEXT = "=1+1 😀 Nodule of 12 mm. HER2 positive\u2028and ER negative."
read_excel = partial(pd.read_excel, engine="openpyxl")


def marked(document, value, words, row=0, page=1):
    reading = document.pages.get(number=page).reading
    start = reading.text.index(words)
    return InputValue(value, row, (ReadingSpan(reading.pk, start, start + len(words)),))


def by_id(rows):
    return {row["document_id"]: row for row in rows}


@pytest.fixture(autouse=True)
def _one_rater(project):
    set_labelling(project, overlap_share=0)


@pytest.fixture
def pathology(project, manager):
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "block", kind="text")
    add_question(project, "marker", "her2", "er", group="Markers")
    add_question(project, "result", "positive", "negative", group="Markers", is_required=False)
    patient = add_patient(project, name="=cmd|' /C calc'!A0")
    document = add_document(project, TEXT, "Signed.", patient=patient, clinical_date=dt.date(2024, 3, 5))
    markers = [marked(document, "her2", "HER2"), marked(document, "er", "and ER", 1)]
    size = marked(document, "12", "12 mm")
    answer(manager, document, size=size, block="007", marker=markers, result=[InputValue("negative", 1)])
    add_document(project, "<r>Nothing</r>")
    return document


@pytest.fixture
def whole(freeze, pathology):
    columns = ["record_number", "name", "date", "text"]
    questions = ["size", "block", "marker", "result"]
    return freeze(is_identified=True, columns=columns, questions=questions, with_answers=True)


def test_the_reasons_for_no_value_stay_distinct(freeze, project, manager, join):
    add_question(project, "kind", "scan", "letter")
    size = add_question(project, "size", kind="number", when=("kind", "scan"))
    given, silent, letter, unanswered = (add_document(project) for _ in range(4))
    answer(manager, given, kind="scan", size="4")
    answer(manager, silent, kind="scan", size=None)
    answer(manager, letter, kind="letter")
    set_labelling(project, overlap_share=1)
    disputed = add_document(project)
    answer(manager, disputed, kind="scan", size="4")
    answer(join("second", "manager"), disputed, kind="scan", size="5")

    url = freeze(is_identified=True, with_answers=True)
    rows = by_id(freeze.rows(url))
    assert [
        tuple(rows[document.pk][f"{size.key}{part}"] for part in ("", "_status", "_provenance"))
        for document in (given, silent, letter, unanswered, disputed)
    ] == [
        (4.0, "given", "one_person"),
        (None, "not_stated", "one_person"),
        (None, "not_applicable", "rule"),
        (None, "unanswered", None),
        (None, "disputed", None),
    ]
    said = [(a["rater"], a["value"]) for a in rows[disputed.pk]["answers"] if a["question"] == "size"]
    assert said == [("manager", "4"), ("second", "5")]
    confirmed = by_id(freeze.rows(freeze(is_identified=True, provenance="confirmed")))
    assert (confirmed[given.pk]["kind"], confirmed[disputed.pk]["kind"]) == (None, "scan")


def test_a_models_values_are_left_out_or_marked(freeze, project):
    kind = add_question(project, "kind", "scan", "letter")
    add_suggestion(add_document(project), kind, "scan", 0.97, is_accepted=True)
    add_suggestion(add_document(project), kind, "letter", 0.6)

    def found(url):
        return [(row["kind"], row["kind_provenance"], row.get("kind_confidence")) for row in freeze.rows(url)]

    nothing, accepted = (None, None, None), ("scan", "auto_accepted", 0.97)
    assert found(freeze(is_identified=True)) == [nothing, nothing]
    assert found(freeze(is_identified=True, provenance="accepted")) == [accepted, nothing]
    url = freeze(is_identified=True, provenance="suggested")
    assert found(url) == [accepted, ("letter", "suggested", 0.6)]
    assert freeze.sheet(url)["models"] == {"test model": 2}


def test_pages_patients_and_clashing_names(freeze, project, manager):
    size = add_question(project, "date", kind="number")
    add_question(project, "split", "yes", "no", level="page")
    add_question(project, "largest", kind="number", level="patient", rollup_of=size, rollup="highest")
    patient = add_patient(project, sex="female")
    first, second = (
        add_document(project, "A", "B", patient=patient, clinical_date=dt.date(y, 4, 8)) for y in (2021, 2024)
    )
    answer(manager, first, date="3")
    answer(manager, second, date="9")
    answer(manager, first, page=2, split="yes")

    url = freeze(is_identified=True)
    row = by_id(freeze.rows(url))[first.pk]
    assert (row["date"], row["date_"], row["largest"]) == (dt.date(2021, 4, 8), 3, 9)
    assert (row["split_"], row["split_status"]) == ([None, "yes"], ["unanswered", "given"])
    (row,) = freeze.rows(freeze("Patients", unit="patient", columns=["age", "sex"]))
    assert (row["documents"], row["patient_age"], row["patient_sex"], row["largest"]) == (2, 59, "female", 9)


def test_spans_follow_a_page_that_is_read_again(freeze, pathology):
    page = pathology.pages.get(number=1)
    page.reading = page.readings.create(text="Fax header\n" + TEXT.replace("HER2", "HER-2"), method="careful")
    page.save()
    url = freeze(is_identified=True, columns=["text"])
    row = by_id(freeze.rows(url))[pathology.pk]
    assert [row["text"][span["start"] : span["end"]] for span in row["spans"]] == ["12 mm", "and ER"]
    assert freeze.sheet(url)["spans_lost"] == 1


def test_pandas_reads_each_format(freeze, whole):
    parquet = pd.read_parquet(BytesIO(freeze.file(whole)))
    first = parquet.iloc[0]
    assert (first["record_number"], first["block"], first["size"]) == ("00417733", "007", 12)
    assert (first["date"], first["text"]) == (dt.date(2024, 3, 5), f"{TEXT}\n\f\nSigned.")
    paired = parquet.explode(["marker", "result"])[["marker", "result"]].fillna("").to_numpy().tolist()
    assert paired == [["her2", ""], ["er", "negative"], ["", ""]]

    lines = pd.read_json(BytesIO(freeze.file(whole, "jsonl")), lines=True, dtype=False).iloc[0]
    assert [lines[name] for name in ("record_number", "block", "text")] == ["00417733", "007", first["text"]]

    table = pd.read_csv(BytesIO(freeze.file(whole, "csv")), dtype=str).iloc[0]
    assert list(table.index) == list(parquet.columns)
    assert (table["record_number"], table["text"]) == ("00417733", f"'{first['text']}")
    assert table["patient_name"].startswith("'=")
    assert [table["text"][s["start"] : s["end"]] for s in json.loads(table["spans"])] == ["12 mm", "HER2", "and ER"]

    workbook = freeze.file(whole, "xlsx")
    sheet = read_excel(BytesIO(workbook), dtype=object)
    assert [sheet[name][0] for name in ("record_number", "patient_name")] == ["00417733", first["patient_name"]]
    assert (sheet["size"][0], sheet["date"][0].date(), sheet["text"][1]) == (12, first["date"], "<r>Nothing</r>")
    assert sheet["text"][0] == first["text"].replace("\f", " ")
    assert all(cell.data_type != "f" for row in openpyxl.load_workbook(BytesIO(workbook)).active for cell in row)


def test_hugging_face_datasets_reads_them_offline(freeze, whole, tmp_path, monkeypatch):
    import datasets

    for setting in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"):
        monkeypatch.setattr(datasets.config, setting, True, raising=False)
    readers = {"parquet": datasets.Dataset.from_parquet, "jsonl": datasets.Dataset.from_json}
    for format, read in {**readers, "csv": datasets.Dataset.from_csv}.items():
        (path := tmp_path / f"data.{format}").write_bytes(freeze.file(whole, format))
        loaded = read(str(path), cache_dir=str(tmp_path))
        assert (len(loaded), loaded[0]["size"]) == (2, 12)
        if format in readers:
            row = loaded[0]
            assert (row["record_number"], row["result"]) == ("00417733", [None, "negative"])
            assert [row["text"][span["start"] : span["end"]] for span in row["spans"]] == ["12 mm", "HER2", "and ER"]


def test_conll_tags_spans_and_never_calls_the_unknown_outside(freeze, whole):
    first, second = freeze.file(whole, "conll").decode().split("-DOCSTART-")[1:]
    lines = [line.split("\t") for line in first.splitlines()[1:] if line]
    assert [(token, size) for token, size, *_ in lines if size != "O"] == [("12", "B-size"), ("mm", "I-size")]
    tagged = [(token, marker) for token, _, _, marker, _ in lines if marker != "O"]
    assert tagged == [("HER2", "B-marker"), ("and", "B-marker"), ("ER", "I-marker")]
    assert {line[2] for line in lines} == {"_"}  # The block was typed, not marked.
    assert "Nothing\t_\t_\t_\t_\n" in second


def test_excel_loses_nothing_of_a_long_text(freeze, project):
    text = "😀 word " * 6000 + "end"
    add_document(project, text)
    sheets = read_excel(BytesIO(freeze.file(freeze(is_identified=True, columns=["text"]), "xlsx")), sheet_name=None)
    parts = [sheets["Data"]["text"][0], *sheets["Continued"]["text"]]
    assert "".join(parts) == text
    assert max(len(part.encode("utf-16-le")) // 2 for part in parts) <= 32_767


def test_scans_come_only_with_an_identified_dataset(freeze, pathology):
    add_scan(pathology)
    assert freeze.api.post(f"{API}datasets/", {"name": "Scans", "columns": ["scans"]}).status_code == 400
    url = freeze(is_identified=True, columns=["scans"])
    assert freeze.api.get(f"{url}data.zip").status_code == 409
    helpers.drain()
    assert ZipFile(BytesIO(freeze.file(url, "zip"))).namelist() == [f"{pathology.pk}/1.png"]


def test_the_search_runs_on_released_columns(freeze, whole, pathology):
    def found(query, url=whole):
        response = freeze.api.get(f"{url}rows/", {"q": query})
        return len(response.data["results"]) if response.status_code == 200 else response.data["error"]["message"]

    expected = {
        "": 2,
        "size>=1.2cm date:2024-03 block:0*7": 1,
        "size>12": 0,
        "-size:12": 1,
        "size:unanswered OR size.source:person": 2,
        "marker:HER2 result:negative": 1,
        "{marker:HER2 result:negative}": 0,
        "{marker:er result:negative}": 1,
        "{marker:her2 missing:result}": 1,
        '"her2 positive" nod*': 1,
        "nod": 0,
    }
    assert {query: found(query) for query in expected} == expected
    plain = freeze("Plain")
    assert "no column “name”" in found("name:Quintero", plain)
    assert "holds no text" in found("nodule", plain)
    assert found("date:2024-03-05", plain) == 0
    first = freeze.api.get(f"{whole}rows/", {"limit": 1}).data
    second = freeze.api.get(first["next"]).data
    assert [page["results"][0]["document_id"] for page in (first, second)] == [pathology.pk, pathology.pk + 1]
    assert second["next"] is None


def test_a_spreadsheet_of_a_search(freeze, pathology, join, pages_as, monkeypatch):
    other = join("other", "manager")
    pages = pages_as(other)
    sheet = read_excel(BytesIO(body(pages.get("/p/study/spreadsheet/?q=size>5&columns=size,block"))), dtype=object)
    assert sheet[["document_id", "record_number", "size", "block"]].to_numpy().tolist() == [
        [pathology.pk, "00417733", 12, "007"]
    ]
    assert AuditEvent.objects.get(action="search.exported").details["rows"] == 1
    assert Exposure.objects.get(user=other.user).subject == subject_of(pathology)
    assert freeze.api.get(f"{API}datasets/").data["results"] == []
    assert b"00417733" in body(freeze.api.get(f"{API}spreadsheet/?level=patient&format=csv"))
    monkeypatch.setattr("chartsift.apps.datasets.identified_exports.SPREADSHEET_ROWS", 1)
    assert pages.get("/p/study/spreadsheet/?columns=size", follow=True).context["form"]["is_identified"].value()


def test_conll_calls_nothing_outside_while_one_of_several_values_has_no_span(freeze, project, manager):
    add_question(project, "drug", kind="text", takes_many=True)
    document = add_document(project, "aspirin and heparin")
    answer(
        manager,
        document,
        drug=[InputValue("aspirin", spans=(ReadingSpan(document.pages.get().reading_id, 0, 7),)), "heparin"],
    )
    url = freeze(is_identified=True, questions=["drug"], columns=["text"])
    assert "aspirin\tB-drug\nand\t_\nheparin\t_\n" in freeze.file(url, "conll").decode()


def test_csv_does_not_take_a_question_called_text_for_the_text(freeze, project, manager):
    add_question(project, "text", kind="text")
    answer(manager, add_document(project), text="=1+1")
    url = freeze(is_identified=True, questions=["text"], with_answers=True)
    assert b'"\'=1+1"' in freeze.file(url, "csv")
