import datetime as dt
import json
from io import BytesIO

import pandas as pd
import pytest

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.datasets.deidentification.pseudonyms import pseudonym
from chartsift.apps.datasets.headings import units_per_year
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets.helpers import add_patient, body, rows_in_order

DAY = dt.date(2024, 3, 5)


def test_nothing_that_a_researcher_gets_names_anyone(freeze, project, researcher, join, api_as, pages_as):
    set_labelling(project, overlap_share=1, guidelines="Read it all.")
    add_question(project, "kind", "scan", "letter").options.update(examples=["Dear Ms Quintero"])
    add_question(project, "note", kind="text")
    patient = add_patient(project, attributes={"Phone": "555-0142"})
    raters = [join("wilhelmina", "manager"), join("bartholomew", "manager")]
    for kind in ("scan", "letter"):
        details = {"title": "quintero.pdf", "source_id": "ACC-9917", "metadata": {"Ward": "Larkspur"}}
        document = add_document(project, "Marisol has a cough.", patient=patient, clinical_date=DAY, **details)
        for rater in raters:
            answer(rater, document, kind=kind, note="Marisol's son rang")
    query = "kind:scan,letter (Marisol OR patient:00417733 OR note:Marisol*) date:2024-03-05 meta.ward:Larkspur"
    url = freeze(query=query, columns=["date", "age", "sex"], with_answers=True)
    freeze.api.put(f"{url}release/", {"researchers": ["researcher"]})

    api, pages, page = api_as(researcher), pages_as(researcher), url.replace("/api/v1/projects/", "/p/")
    got = [api.get(url + path).content for path in ("", "sheet/", "rows/")]
    got += [pages.get(page + path).content for path in ("", "rows/")]
    got += [body(api.get(f"{url}data.{format}")) for format in ("parquet", "csv", "jsonl")]
    everything = b"\n".join(got).decode("latin-1").casefold()
    secrets = ["marisol", "quintero", "00417733", "2024-03-05", "1961-04", "acc-9917", "larkspur", "555-0142"]
    assert [secret for secret in (*secrets, "wilhelmina", "bartholomew") if secret in everything] == []

    sheet = json.loads(got[1])
    assert sheet["search"].startswith("kind:scan,letter (")
    assert sheet["guidelines"] == "Read it all."
    (kappa,) = (figure for figure in sheet["questions"][0]["agreement"] if figure["measure"] == "Cohen's κ")
    assert kappa["value"] == 1
    assert kappa["raters"].split(" and ") == [said["rater"] for said in freeze.rows(url)[0]["answers"]]


def test_rows_are_in_the_order_of_keyed_pseudonyms(freeze, project):
    documents = [add_document(project) for _ in range(12)]
    arrived = [pseudonym(project, "document", document.pk) for document in documents]
    assert [row["document_id"] for row in freeze.rows(freeze())] == sorted(arrived) != arrived
    project.key = "another"
    assert pseudonym(project, "document", documents[0].pk) not in arrived


def test_a_patients_dates_all_move_by_one_offset(freeze, project, manager):
    add_question(project, "surgery", kind="date")
    patients = [add_patient(project, str(n), attributes={"Died": "2025-01-31"}) for n in range(4)]
    days = [DAY, DAY + dt.timedelta(40)]
    documents = [add_document(project, patient=patient, clinical_date=day) for patient in patients for day in days]
    answer(manager, documents[0], surgery="2024-02-29")
    url = freeze(columns=["date", "birth_date", "patient.died"], with_answers=True)
    rows = rows_in_order(freeze, url, documents)

    shifts = [document.clinical_date - row["date"] for document, row in zip(documents, rows, strict=True)]
    assert shifts[::2] == shifts[1::2]
    assert len(set(shifts)) > 1
    assert all(1 <= shift.days <= 365 for shift in shifts)
    row, shift = rows[0], shifts[0]
    assert (row["surgery"] + shift, row["patient_birth_date"] + shift) == (dt.date(2024, 2, 29), dt.date(1961, 4, 9))
    assert row["patient_died"] == str(dt.date(2025, 1, 31) - shift)
    assert row["answers"][0]["value"] == str(row["surgery"])


def test_no_age_over_89_can_be_read_or_worked_out(freeze, project, manager):
    add_question(project, "age_at_diagnosis", kind="number")
    add_question(project, "onset", kind="number", unit="months", name="Age at onset")
    add_question(project, "weight", kind="number", unit="kg")
    add_question(project, "born", kind="date")
    old = add_patient(project, born="1927-01-01", attributes={"AgeAtEntry": "96"})
    young = add_patient(project, "2", born="1934-03-06")
    documents = [
        add_document(project, patient=patient, clinical_date=day)
        for patient, day in ((old, DAY), (old, dt.date(2015, 3, 5)), (young, DAY))
    ]
    answer(manager, documents[0], age_at_diagnosis="97", onset="1160", weight="97", born="1927-01-01")
    answer(manager, documents[1], age_at_diagnosis="88", onset=None, weight="95", born=None)
    answer(manager, documents[2], age_at_diagnosis="89", onset="1000", weight="95", born=None)
    url = freeze(columns=["date", "age", "birth_date", "patient.AgeAtEntry"], with_answers=True)
    late, early, younger = rows_in_order(freeze, url, documents)

    names = ("patient_age", "age_at_diagnosis", "onset", "weight", "born", "patient_birth_date", "patient_ageatentry")
    assert [late[name] for name in names] == [90, 90, 1080, 97, None, None, "90"]
    assert [said["value"] for said in late["answers"]] == ["90", None, "1080", "97"]
    assert (early["patient_age"], early["age_at_diagnosis"]) == (None, None)
    assert (late["born_status"], early["age_at_diagnosis_status"]) == ("withheld", "withheld")
    assert [younger[name] for name in names[:3]] == [89, 89, 1000]


def test_identified_data_and_the_key_are_separate_audited_choices(freeze, project, researcher):
    document = add_document(project, patient=add_patient(project), clinical_date=DAY)
    deidentified, identified = freeze(), freeze("Identified", is_identified=True, columns=["date", "record_number"])
    (row,), (plain,) = freeze.rows(deidentified), freeze.rows(identified)
    assert (plain["document_id"], plain["record_number"], plain["date"]) == (document.pk, "00417733", DAY)
    assert freeze.api.put(f"{identified}release/", {"researchers": ["researcher"]}).status_code == 400

    key = pd.read_csv(BytesIO(body(freeze.api.get(f"{deidentified}key.csv"))), dtype=str).iloc[0]
    assert list(key[["patient_id", "document_id", "record_number"]]) == [
        row["patient_id"],
        row["document_id"],
        "00417733",
    ]
    audited = set(AuditEvent.objects.values_list("action", flat=True))
    assert {"dataset.identified_frozen", "dataset.identified_downloaded", "dataset.key_downloaded"} <= audited


def test_an_age_is_grouped_in_a_text_field_and_in_its_own_unit(freeze, project, manager):
    add_question(project, "age", kind="text")
    add_question(project, "age_in_days", kind="number")
    add_question(project, "onset", kind="number", unit="Years")
    patient = add_patient(project, born=None, attributes={"age_months": "400", "Age at entry": "120 days"})
    answer(manager, add_document(project, patient=patient), age="94", age_in_days="200", onset="93")
    url = freeze(questions=["age", "age_in_days", "onset"], columns=["patient.age_months", "patient.Age at entry"])
    (row,) = freeze.rows(url)
    assert [row[name] for name in ("age", "age_in_days", "onset", "patient_age_months")] == ["90", 200, 90, "400"]
    assert row["patient_age_at_entry"] == "120 days"


@pytest.mark.parametrize(
    ("written", "heading", "length"),
    [
        ("120D", "Age", 365),
        ("400", "Age at onset (months)", 12),
        ("94 years", "Age in days", 1),
        ("94", "Age on the day of surgery", 1),
        ("94", "Age at 30 days", 1),
        ("94, unwell for 3 days", "Age", 1),
    ],
)
def test_an_age_is_in_years_unless_it_plainly_is_not(written, heading, length):
    assert units_per_year(written, heading) == length


def test_a_default_dataset_has_the_listed_words_of_results_and_drugs(freeze, project, manager):
    for template in ("lab-results", "medications"):
        add_template(manager, template)
    patient = add_patient(project, "417733", name="Marta Quill")
    documents = [add_document(project, patient=patient) for _ in range(2)]
    keys = ("lab_test", "lab_text", "lab_unit", "lab_range", "med_drug", "med_dose", "med_frequency")
    listed = ("Sodium", "Negative", "mmol/L", "135-145", "Metformin", "1000 mg", "twice daily")
    typed = ("Quill test", "Marta", "Quill/L", "417-733", "Quillamab", "1951 mg", "daily with Marta")
    for document, values in zip(documents, (listed, typed), strict=True):
        answer(manager, document, **dict(zip(keys, values, strict=True)))
    kept, replaced = rows_in_order(freeze, freeze(), documents)
    assert [[row[key] for key in keys] for row in (kept, replaced)] == [[[one] for one in listed], [["[OTHER]"]] * 7]


def test_a_rolled_up_age_is_grouped_whatever_it_is_called(freeze, project, manager):
    age = add_question(project, "age", kind="number")
    add_question(project, "at_first_visit", kind="number", level="patient", rollup_of=age, rollup="first")
    answer(manager, add_document(project, patient=add_patient(project, born=None), clinical_date=DAY), age="94")
    assert freeze.rows(freeze(unit="patient"))[0]["at_first_visit"] == 90


def test_a_year_of_birth_that_tells_an_age_over_89_is_left_out(freeze, project):
    years = ("1921", "1971")
    documents = [add_document(project, metadata={"Birth year": year}) for year in years]
    url = freeze(columns=["meta.Birth year"])
    old, young = (row["meta_birth_year"] for row in rows_in_order(freeze, url, documents))
    assert (old, young) in ((None, "1970"), (None, "1971"))


def test_a_decimal_is_not_redacted_as_a_date_but_a_date_that_looks_like_one_is(freeze, project, manager):
    add_question(project, "dose", kind="text")
    columns = {"Ratio": ("1.05", "11.73", "declined"), "Surgery": ("24.12", "3.05", ""), "Dx": ("3.2021", "", "")}
    for place in range(3):
        metadata = {name: cells[place] for name, cells in columns.items()}
        answer(manager, add_document(project, f"Took 1.05 mg {place}.", metadata=metadata), dose="1.05")
    url = freeze(questions=["dose"], columns=[f"meta.{name}" for name in columns])
    rows = freeze.rows(url)
    assert {row["meta_ratio"] for row in rows} == set(columns["Ratio"])
    assert {row[name] for row in rows for name in ("meta_surgery", "meta_dx")} == {"[DATE]", None}
    assert {row["dose"] for row in rows} == {"1.05"}
