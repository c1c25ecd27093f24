import datetime as dt
import json
from dataclasses import replace

import pytest

from chartsift.errors import UserError
from chartsift.parsers.record import PatientDetails, Record, RowLabel
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.mapping_proposal import propose_mapping
from chartsift.parsers.tables.reader import open_table
from chartsift.parsers.tables.records import preview, records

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
            patient=PatientDetails(
                "00012345", "", "Ann Lee", dt.date(1962, 3, 14), "female", family_name="Lee", given_name="Ann"
            ),
            clinical_date=dt.date(2025, 3, 24),
            metadata={"Site": "None"},
            labels=(RowLabel("Label", "normal", "bo"),),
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
        (f"Chart #,Last,First,DOB,Note\n1,Lee,Ann,1970-01-01,{PROSE}", {"of_patients": True, "metadata": ("Note",)}),
        (f"id,name,dob,date,Comments\n4,Al,,2025-01-01,{PROSE}\n9,Bo,,2025-01-01,", {"record_number": "id"}),
        (f"mrn,name,date,Note\n1,Ann,2025-01-01,{PROSE}", {"text": ("Note",)}),
        (f"mrn,name,Note\n1,Ann,{PROSE}\n1,Ann,Another.", {"text": ("Note",)}),
        (f"mrn,name,Note\n1,Ann,{PROSE * 4}", {"text": ("Note",)}),
        ("mrn,name,Report\n1,Ann,Normal.", {"text": ("Report",)}),
        ("mrn,First,Last\n1,2020-01-01,2024-01-01", {"family_name": "", "metadata": ("First", "Last")}),
        ("mrn,Name,Surname\n1,Ann,Lee", {"given_name": "Name", "family_name": "Surname"}),
        ("mrn,Name,Surname\n1,Ann Lee,Lee", {"patient_name": ("Name",), "metadata": ("Surname",)}),
        ("등록번호,검사일,판독문\n1,20250304,정상", {"record_number": "등록번호", "text": ("판독문",)}),
    ],
)
def test_proposals(save, text, roles):
    mapping = propose_mapping(open_table(save(text)))
    assert {role: getattr(mapping, role) for role in roles} == roles
    assert ColumnMapping.from_json(json.loads(json.dumps(mapping.to_json()))) == mapping


@pytest.mark.parametrize(
    "data", [[], {"txt": "a"}, {"text": [1]}, {"sex": ["a"]}, {"date_orders": {"a": "dmy"}}, {"repeated_ids": "x"}]
)
def test_a_misshapen_mapping_is_refused(data):
    with pytest.raises(UserError):
        ColumnMapping.from_json(data)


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
    with pytest.raises(UserError, match="cannot be told"):
        proposed(save("date,text\n" + "2025-01-01,a\n" * 300 + "03/04/2025,a\n"))


def test_bad_rows_say_why_and_the_rest_go_on(save):
    found = proposed(save('mrn,date,text\n1,March,a\n2,, \n1.23E+11,,a\n="007",NA,a\n'))
    for row, cause in zip(found, ["“March” is not a date", "nothing in “text”", "rounded"], strict=False):
        assert cause in row.cause
    assert found[3].patient.record_number == "007"


def test_several_texts_raters_and_ignored_columns(save):
    table = open_table(save('{"F": "x", "I": "y", "ann": ["a", "b"], "bo": "a", "ssn": "1", "sex": "2"}'))
    mapping = ColumnMapping(text=("F", "I"), sex="sex", labels={"ann": "q", "bo": "q"}, ignored=("ssn",))
    [record] = records(table, mapping)
    assert (record.text, record.metadata, record.patient) == ("F:\nx\n\nI:\ny", {"sex": "2"}, None)
    assert record.labels == (RowLabel("q", ("a", "b"), "ann"), RowLabel("q", "a", "bo"))
    with pytest.raises(UserError, match="no column “gone”"):
        records(table, replace(mapping, title="gone"))


@pytest.mark.parametrize(("ids", "proposed"), [(("S7", "S7", "S8"), ""), (("S7", "S9", "S8"), "Study ID")])
def test_a_participants_number_is_not_proposed_as_a_reports_id(save, ids, proposed):
    rows = "".join(f"{one},Report {number}.\n" for number, one in enumerate(ids))
    assert propose_mapping(open_table(save("Study ID,text\n" + rows))).source_id == proposed


@pytest.mark.parametrize(
    "header",
    [
        "Chart #,Last,First,MI,D.O.B.",
        "PAT_MRN_ID,PAT_LAST_NAME,PAT_FIRST_NAME,PAT_MIDDLE_NAME,BIRTH_DATE",
        "MR#,LName,FName,MName,DOB (mm/dd/yyyy)",
        "Med. Rec. No.,Surname,Forename,Middle,Birthdate",
        "Patient #,Family,Given,Middle initial,Date of Birth",
    ],
)
def test_the_headers_of_real_patient_lists(save, header):
    [record] = proposed(save(f"{header}\n0042,Okafor,Margaret,A,1962-03-14\n"))
    born = dt.date(1962, 3, 14)
    assert record.patient == PatientDetails(
        "0042", "", "Margaret A Okafor", born, family_name="Okafor", given_name="Margaret"
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Okafor, Margaret", ("Margaret Okafor", "Okafor", "Margaret")),
        ("van der Berg,Jan Piet", ("Jan Piet van der Berg", "van der Berg", "Jan Piet")),
        ("Smith, John, Jr.", ("John Smith Jr.", "Smith", "John")),
        ("OKAFOR^MARGARET^A", ("MARGARET A OKAFOR", "OKAFOR", "MARGARET")),
        ("John Smith, Jr.", ("John Smith, Jr.", "", "")),
        ("Margaret Okafor", ("Margaret Okafor", "", "")),
    ],
)
def test_a_name_in_one_column_is_split_only_where_it_shows_its_parts(save, written, expected):
    [record] = proposed(save(f'mrn,name\n1,"{written}"\n'))
    assert (record.patient.name, record.patient.family_name, record.patient.given_name) == expected


def test_a_list_of_name_columns_keeps_its_order(save):
    mapping = ColumnMapping(record_number="mrn", patient_name=("Last", "First"), of_patients=True)
    [record] = records(open_table(save("mrn,First,Last\n1,Min,Kim\n")), mapping)
    assert record.patient == PatientDetails("1", name="Kim Min", family_name="Kim", given_name="Min")


def test_an_impossible_birth_date_is_refused_and_a_placeholder_is_no_date(save):
    births = ["2931-01-01", "2025-03-05", "1900-01-01", "12/31/9999", "1899-12-30 00:00", "2025-03-04", "1900-01-02"]
    found = proposed(save("mrn,date,dob,text\n" + "".join(f"1,2025-03-04,{born},a\n" for born in births)))
    assert "is in the future" in found[0].cause
    assert "is after the report's date" in found[1].cause
    assert [(one.patient.birth_date, one.metadata) for one in found[2:5]] == [(None, {"dob": x}) for x in births[2:5]]
    assert [str(one.patient.birth_date) for one in found[5:]] == births[5:]
