"""Ages, years and ids in number questions, under default settings."""

import datetime as dt

import pytest

from chartsift.apps.access_report.report import _datasets_holding
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.deidentification.number_fields import infer_roles
from chartsift.apps.datasets.models import Dataset
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets import helpers
from tests.datasets.helpers import add_patient, rows_in_order

DAY = dt.date(2024, 3, 5)


@pytest.fixture(autouse=True)
def _one_rater(project):
    set_labelling(project, overlap_share=0)


def test_ages_and_years_are_recognised_by_name_unit_or_value(project, manager):
    cases = {
        "dxage": ("", "71", "age"),
        "at_entry": ("yrs", "71", "age"),
        "q1": ("", "62", "age"),  # the patient's age on that day
        "q2": ("", "47", "age"),  # "47-year-old" in the text
        "diagnosed": ("", "2019", "year"),
        "year_of_surgery": ("years", "2019", "year"),
        "pack_years": ("", "95", ""),
        "cost_per_year": ("", "4000", ""),
        "heart_rate": ("", "95", ""),
        "birth_weight": ("g", "2010", ""),
        "gestational_age": ("weeks", "39", ""),
    }
    for key, (unit, _, _) in cases.items():
        add_question(project, key, kind="number", unit=unit)
    document = add_document(project, "Her 47-year-old son. Pulse 95.", patient=add_patient(project), clinical_date=DAY)
    answer(manager, document, **{key: value for key, (_, value, _) in cases.items()})
    form = form_of(project.pk)
    assert infer_roles(form, form.live()) == {key: role for key, (_, _, role) in cases.items()}


def test_a_year_moves_with_the_patients_dates(freeze, project, manager):
    for key, kind in (("diagnosed", "number"), ("yob", "number"), ("visit_date", "number"), ("year_quit", "text")):
        add_question(project, key, kind=kind)
    july = dt.date(2019, 7, 1)
    documents = [
        add_document(project, patient=add_patient(project, str(n)), clinical_date=july, metadata={"DxYear": "2019"})
        for n in range(6)
    ]
    for document in documents:
        answer(manager, document, diagnosed="2019", yob="1921", visit_date="20190701", year_quit="2019")
    url = freeze(questions=["diagnosed", "yob", "visit_date", "year_quit"], columns=["date", "meta.DxYear"])
    rows = freeze.rows(url)
    assert {row["diagnosed"] for row in rows} == {2018, 2019}
    for row in rows:
        assert row["diagnosed"] == int(row["year_quit"]) == int(row["meta_dxyear"]) == row["date"].year
        assert (row["visit_date"], row["yob"]) == (int(f"{row['date']:%Y%m%d}"), None)
    assert "before, in: meta_dxyear, diagnosed, yob" in " ".join(freeze.sheet(url)["de_identification"])


def test_the_form_caps_an_age_untouched_and_remembers_an_exception(project, manager, pages_as, freeze):
    add_question(project, "age", kind="number")
    add_question(project, "platelets", kind="number")
    answer(manager, add_document(project), age="94", platelets="2010")
    browser = pages_as(manager)
    sent = {"name": "A", "unit": "document", "provenance": "people", "validation_percent": 0, "test_percent": 0}
    browser.post(
        "/p/study/datasets/new/", {**sent, "questions": ["age", "platelets"], "number_platelets": "plain_numbers"}
    )
    helpers.drain()
    dataset = Dataset.objects.get()
    [row] = freeze.rows(f"{helpers.API}datasets/{dataset.pk}/")
    assert (row["age"], row["platelets"], dataset.definition.years) == (90, 2010, [])
    assert (
        browser.get(f"/p/study/datasets/new/?after={dataset.pk}").context["form"]["number_platelets"].value()
        == "plain_numbers"
    )


def test_a_number_that_is_an_id_is_withheld(freeze, project, manager):
    for key in ("linked_case", "zip_code", "viral_load", "fax_pages"):
        add_question(project, key, kind="number")
    add_patient(project, "00417733")
    answer(manager, add_document(project), linked_case="417733", zip_code="62704", viral_load="250000", fax_pages="3")
    [row] = freeze.rows(freeze())
    assert [row[key] for key in ("linked_case", "zip_code", "viral_load", "fax_pages")] == [None, None, 250000, 3]
    assert row["linked_case_status"] == "withheld"


def test_a_safe_harbor_table_has_true_years_only(freeze, project, manager):
    add_question(project, "surgery", kind="date")
    add_question(project, "diagnosed", kind="number")
    add_question(project, "age_then", kind="number")
    add_question(project, "site", kind="code")
    add_question(project, "note", kind="text")
    documents = [
        add_document(project, patient=add_patient(project, str(n), born=born), clinical_date=day)
        for n, (born, day) in enumerate(
            [("1961-04-09", dt.date(2024, 1, 1)), ("1927-01-01", DAY), (None, dt.date(2010, 1, 1))]
        )
    ]
    for document, age in zip(documents, ("62", "97", "85"), strict=True):
        answer(manager, document, surgery="2024-01-01", diagnosed="2019", age_then=age, site="by Okafor", note=None)
    chosen = {"columns": ["date", "birth_date", "age"], "questions": ["surgery", "diagnosed", "age_then", "site"]}
    url = freeze(safe_harbor=True, with_answers=True, **chosen)
    rows = rows_in_order(freeze, url, documents)
    names = ("date", "patient_birth_date", "patient_age", "surgery", "diagnosed", "age_then", "site")
    assert [[row[name] for name in names] for row in rows] == [
        [2024, 1961, 62, 2024, 2019, 62, None],
        [2024, None, 90, 2024, 2019, 90, None],
        [2010, None, None, 2024, 2019, None, None],
    ]
    assert {said["value"] for said in rows[0]["answers"]} == {"2024", "2019", "62", None}
    assert len(freeze.api.get(f"{url}rows/", {"q": "date>=2020"}).data["results"]) == 2

    shifted = freeze.rows(freeze("Shifted"))
    assert not any(
        {row[name] for row in rows} & {row[name] for row in shifted} for name in ("patient_id", "document_id")
    )
    assert Dataset.objects.count() == len(_datasets_holding(project, [documents[0].patient_id], [documents[0].pk]))
    for refused in ({"columns": ["text"]}, {"questions": ["note"]}, {"is_identified": True}):
        reply = freeze.api.post(f"{helpers.API}datasets/", {"name": "No", "safe_harbor": True, **refused})
        assert "Safe Harbor" in reply.data["error"]["message"]


def inexact(row, key):
    return tuple(row[key + part] for part in ("", "_comparator", "_low", "_high"))


def test_a_bound_or_range_has_columns_of_its_own(freeze, project, manager):
    add_question(project, "psa", kind="number", unit="ng/mL")
    add_question(project, "size", kind="number", unit="mm", takes_many=True, dimensions="smallest")
    add_question(project, "nodes", kind="number")
    documents = [add_document(project) for _ in range(2)]
    answer(manager, documents[0], psa="< 0.01", size=["2.3 x 1.9 cm", "1–2 cm", "≥5 cm"], nodes="XII")
    answer(manager, documents[1], psa="6·8", size=None, nodes="two")
    url = freeze(with_answers=True, query="psa.maybe>0.005 OR has:psa")
    first, second = rows_in_order(freeze, url, documents)
    assert (inexact(first, "psa"), inexact(second, "psa")) == ((None, "<", None, 0.01), (6.8, None, None, None))
    assert inexact(first, "size") == ([None, 19, None], ["range", None, ">="], [10, None, 50], [20, None, None])
    assert (first["psa_status"], first["nodes"], "nodes_low" in first) == ("given", 12, False)
    assert {said["value"] for said in first["answers"]} == {"<0.01", "19", "10 to 20", ">=50", "12"}
    assert "0.005" not in freeze.sheet(url)["search"]
    assert len(freeze.api.get(f"{url}rows/", {"q": "size>4cm"}).data["results"]) == 1
    spreadsheet = helpers.body(freeze.api.get(f"{helpers.API}spreadsheet/", {"format": "csv"})).decode()
    assert '"psa_comparator","psa_low","psa_high"' in spreadsheet
    assert '"<",,0.01' in spreadsheet


def test_a_bound_or_range_gives_away_no_old_age_true_year_or_id(freeze, project, manager):
    add_question(project, "age", kind="number", takes_many=True)
    for key in ("diagnosed", "year_quit", "born", "linked_case", "phone"):
        add_question(project, key, kind="number")
    july = dt.date(2019, 7, 1)
    documents = [add_document(project, patient=add_patient(project, f"41773{n}"), clinical_date=july) for n in range(6)]
    for document in documents:
        ages = [">95", "92-97", "85-95", "<95", "60-69", ">=18"]
        ids = {"linked_case": "417-733", "phone": "555-2134"}
        answer(manager, document, age=ages, diagnosed="2018-2019", year_quit="3-2019", born="<1930", **ids)
    url = freeze(with_answers=True)
    rows = freeze.rows(url)
    assert {row["diagnosed_high"] for row in rows} == {2018, 2019}
    for row in rows:
        assert inexact(row, "diagnosed") == (None, "range", row["date"].year - 1, row["date"].year)
        ages = {said["value"] for said in row["answers"] if said["question"] == "age"}
        assert ages == {"90", ">=85", "60 to 69", ">=18", None}
        assert max(filter(None, row["age"] + row["age_low"] + row["age_high"])) == 90
        for key in ("year_quit", "born", "linked_case", "phone"):
            assert (inexact(row, key), row[f"{key}_status"]) == ((None,) * 4, "withheld")
    assert "Each end of a bound or a range" in " ".join(freeze.sheet(url)["de_identification"])


def test_an_age_in_days_or_months_is_capped_whatever_its_name_or_sign(freeze, project, manager):
    units = {"days_to_birth": "", "days_since_birth": "", "elapsed": "months", "stay": "days"}
    for key, unit in units.items():
        add_question(project, key, kind="number", unit=unit, takes_many=key == "days_to_birth")
    document = add_document(project, patient=add_patient(project, born="1930-03-01"), clinical_date=DAY)
    ages = {"days_to_birth": ["-34338", "-34400 to -34300"], "days_since_birth": "34338", "elapsed": "1128"}
    answer(manager, document, stay="2010", **ages)
    [row] = freeze.rows(freeze())
    assert [row[key] for key in units] == [[-32850, -32850], 32850, 1080, 2010]
    assert row["days_to_birth_low"] == [None, None]


@pytest.mark.usefixtures("without_tagger")
def test_no_true_year_is_left_in_a_phrase_or_an_option(freeze, project, manager):
    add_question(project, "year_quit", kind="text")
    add_question(project, "year_born", kind="text")
    add_question(project, "referred", "2019", "2020", "unknown")
    add_question(project, "edition", "ajcc_2017", "ajcc_2010")
    july = dt.date(2019, 7, 1)
    for n in range(6):
        document = add_document(project, patient=add_patient(project, str(n)), clinical_date=july)
        answer(manager, document, year_quit="about 2019", year_born="c. 1921", referred="2019", edition="ajcc_2017")
    rows = freeze.rows(freeze(questions=["year_quit", "year_born"]))
    assert {row["date"].year for row in rows} == {2018, 2019}
    assert all((row["year_quit"], row["year_born"]) == (f"about {row['date'].year}", None) for row in rows)
    assert freeze.api.get(freeze("Default")).data["recipe"]["questions"] == ["edition"]


@pytest.mark.usefixtures("without_tagger")
def test_the_text_loses_the_earlier_age_of_a_patient_who_reaches_90(freeze, project):
    old, younger = (add_patient(project, born, born=born) for born in ("1931-01-01", "1932-01-01"))
    text = "88 y, an 88-year-old, 88F, aged 88. Pulse 88. Son, 60 years old."
    documents = [add_document(project, text, patient=one, clinical_date=dt.date(2019, 7, 1)) for one in (old, younger)]
    add_document(project, patient=old, clinical_date=DAY)
    first, second = rows_in_order(freeze, freeze(columns=["text"]), documents)
    assert (first["text"], second["text"]) == (text.replace("88", "[REDACTED]", 4), text)
