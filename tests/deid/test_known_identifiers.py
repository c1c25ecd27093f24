"""What is on file is removed even where the tagger sees nothing. Every name and number here is synthetic."""

import datetime as dt
import unicodedata

import pytest

from chartsift.deid.known_identifiers import Known, ProjectIdentifiers
from chartsift.deid.redactor import BUILT_IN, OFF, Redactor
from chartsift.deid.replacements import replace

PATIENT = Known(["Okafor, José", "김민수"], ["004417"], [dt.date(1951, 3, 12)])
PROJECT = ProjectIdentifiers(
    names=["Mary White", "Graves^Tom", "Dr. Jürgen Müller", "Her Nia", "Cher", "박서연"],
    addresses=["12 Mill Lane", "desk@clinic.test"],
    numbers=["120130", "151055", "A-7734-021", "4417"],
    marked=["the old mill"],
)


def redact(text, known=PATIENT, project=None, model=OFF):
    return replace(text, Redactor(model).find(text, known, project).spans).text


@pytest.mark.parametrize(
    "written",
    [
        *("OKAF0R", "okafor", "Okafer", "Oka for", "JoseOkafor", "jokafor", "drokafornotes", "josek", "민수", "김민수"),
        unicodedata.normalize("NFD", "José"),
    ],
)
def test_the_patients_name_is_found_without_a_cue(written):
    assert redact(f"then {written} left") == "then [NAME] left"


def test_a_file_name_loses_the_patients_name_number_and_birth_date():
    assert redact("okafor_4417_12mar1951.pdf") == "[NAME]_[ID]_[DATE].pdf"
    assert redact("okonkwob_wound2.png", Known(["Blessing Okonkwo"])) == "[NAME]_wound2.png"
    assert redact("white_wound2.png leeb.png", Known(["Lee White"])) == "[NAME]_wound2.png [NAME].png"
    assert "[NAME]" in redact(unicodedata.normalize("NFD", "김민수.pdf"))


@pytest.mark.parametrize("model", [BUILT_IN, OFF])
def test_a_patient_keeps_the_disease_the_colour_and_the_organ_of_their_name(model):
    text = "Hodgkin has Hodgkin lymphoma. White has a white mass, seen at colonoscopy. White matter is normal."
    expected = "[NAME] has Hodgkin lymphoma. [NAME] has a white mass, seen at colonoscopy. White matter is normal."
    assert redact(text, Known(["White Colon Hodgkin"]), model=model) == expected


def test_a_name_that_is_a_word_goes_in_lower_case_where_it_means_the_patient():
    text = "spoke with rose about her results. the creatinine rose to 2.1."
    assert redact(text, Known(["Rose Hill"]), model=BUILT_IN) == text.replace("rose", "[NAME]", 1)


def test_added_phrases_are_found_in_any_case_and_spacing_but_not_inside_words():
    known = Known(phrases=["the old mill", "Li", "a.*"])
    assert redact("At THE OLD\nMILL, Li had 11 liver cysts", known) == "At [REDACTED], [REDACTED] had 11 liver cysts"


@pytest.mark.parametrize(
    ("written", "label"),
    [
        *((name, "[NAME]") for name in ("Mary White", "WHITE, Mary", "Tom\nGraves", "Juergen Mueller", "박서연")),
        ("12 MILL LANE", "[PLACE]"),
        ("desk @ clinic.test", "[EMAIL]"),
        ("A7734021", "[ID]"),
        ("12-01-3O", "[ID]"),
        ("The Old Mill", "[REDACTED]"),
    ],
)
def test_what_the_project_has_on_file_goes_from_every_text(written, label):
    assert redact(f"ask ({written}) today", Known(), PROJECT) == f"ask ({label}) today"


def test_another_patients_name_goes_from_a_file_name():
    assert redact("marywhite2_scan.pdf", Known(), PROJECT) == "[NAME]2_scan.pdf"


@pytest.mark.parametrize("model", [BUILT_IN, OFF])
def test_parts_of_other_patients_details_stay(model):
    text = (
        "White cells are low in Graves disease. Summary: white mass, hernia, BP 120/130, 4417 mL. There is loss of fat."
    )
    assert redact(text, Known(), PROJECT, model) == text
