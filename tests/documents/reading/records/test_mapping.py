import datetime as dt
import json
from dataclasses import replace

import pytest

from chartsift.apps.documents.reading.records.mapping import Mapping, preview, propose_mapping, records
from chartsift.apps.documents.reading.records.record import Label, Patient, Record
from chartsift.apps.documents.reading.records.tables import open_table
from chartsift.errors import UserError

PROSE = "The lungs are clear and the heart is normal."


def proposed(path):
    table = open_table(path)
    return list(records(table, propose_mapping(table)))


def test_a_usual_export_needs_no_help(save):
    header = "Accession,MRN,Last Name,First Name,DOB,Gender,Exam Date,Report Text,Site,Label,Annotator"
    assert proposed(save(f"{header}\nA1,00012345,Lee,Ann,14 Mar 62,F,24/03/2025,NA,None,normal,bo\n")) == [
        Record(
            2,
            "A1",
            "NA",
            patient=Patient("00012345", "", "Ann Lee", dt.date(1962, 3, 14), "female"),
            clinical_date=dt.date(2025, 3, 24),
            metadata={"Site": "None"},
            labels=(Label("Label", "normal", "bo"),),
        )
    ]


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        (f"a,b\nx,{PROSE}", {"text": ("b",)}),
        ("Findings,Impression\nx,y", {"text": ("Findings", "Impression")}),
        ("doc,mrn,note\na.pdf,1,urgent", {"file": "doc", "text": (), "metadata": ("note",)}),
        ("mrn,dob,ward\n1,1970-01-01,B", {"of_patients": True, "metadata": ("ward",)}),
        ("id,text\n1,a\n2,b", {"source_id": "", "metadata": ("id",)}),
        ("died,seen at visit,text\n2020-01-01,2019-01-01,a", {"clinical_date": "seen at visit"}),
        ("등록번호,검사일,판독문\n1,20250304,정상", {"record_number": "등록번호", "text": ("판독문",)}),
    ],
)
def test_proposals(save, text, roles):
    mapping = propose_mapping(open_table(save(text)))
    assert {role: getattr(mapping, role) for role in roles} == roles
    assert Mapping.from_json(json.loads(json.dumps(mapping.to_json()))) == mapping


@pytest.mark.parametrize("data", [[], {"txt": "a"}, {"text": [1]}, {"sex": ["a"]}, {"date_orders": {"a": "dmy"}}])
def test_a_misshapen_mapping_is_refused(data):
    with pytest.raises(UserError):
        Mapping.from_json(data)


def test_each_date_column_is_decided_by_all_its_rows(save):
    found = proposed(save("date,dob,text\n" + "03/04/2025,03/04/1970,a\n" * 300 + "13/04/2025,04/13/1970,a\n"))
    assert (found[0].clinical_date, found[0].patient.birth_date) == (dt.date(2025, 4, 3), dt.date(1970, 3, 4))


def test_an_order_that_cannot_be_told_is_asked_for(save):
    table = open_table(save("date,text\n03/04/2025,a\n"))
    mapping = propose_mapping(table)
    assert "Column “date”: It cannot be told" in preview(table, mapping).problems[0]
    with pytest.raises(UserError, match="Choose the order"):
        records(table, mapping)
    told = preview(table, replace(mapping, date_orders={"date": "month_first"}))
    assert (told.problems, told.records[0].clinical_date) == ([], dt.date(2025, 3, 4))


def test_a_late_ambiguous_date_is_not_guessed(save):
    found = proposed(save("date,text\n" + "2025-01-01,a\n" * 300 + "03/04/2025,a\n"))
    assert "cannot be told" in found[-1].cause


def test_bad_rows_say_why_and_the_rest_go_on(save):
    found = proposed(save('mrn,date,text\n1,March,a\n2,, \n1.23E+11,,a\n="007",NA,a\n'))
    for row, cause in zip(found, ["“March” is not a date", "nothing in “text”", "rounded"], strict=False):
        assert cause in row.cause
    assert found[3].patient.record_number == "007"


def test_several_texts_raters_and_ignored_columns(save):
    table = open_table(save('{"F": "x", "I": "y", "ann": ["a", "b"], "bo": "a", "ssn": "1", "sex": "2"}'))
    mapping = Mapping(text=("F", "I"), sex="sex", labels={"ann": "q", "bo": "q"}, ignored=("ssn",))
    [record] = records(table, mapping)
    assert (record.text, record.metadata, record.patient) == ("F:\nx\n\nI:\ny", {"sex": "2"}, None)
    assert record.labels == (Label("q", ("a", "b"), "ann"), Label("q", "a", "bo"))
    with pytest.raises(UserError, match="no column “gone”"):
        records(table, replace(mapping, title="gone"))


@pytest.mark.parametrize(("ids", "proposed"), [(("S7", "S7", "S8"), ""), (("S7", "S9", "S8"), "Study ID")])
def test_a_participants_number_is_not_proposed_as_a_reports_id(save, ids, proposed):
    rows = "".join(f"{one},Report {number}.\n" for number, one in enumerate(ids))
    assert propose_mapping(open_table(save("Study ID,text\n" + rows))).source_id == proposed
