"""Whose document it is. Every person here is made up."""

import datetime as dt
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.linkage.duplicate_pages import is_repeat, signature
from chartsift.linkage.patients.aliases import LinkageModel
from chartsift.linkage.patients.index import CandidateIndex, IndexedPatient
from chartsift.linkage.patients.matching import find_patient, names_another_patient
from chartsift.linkage.service_date import find_service_date
from chartsift.linkage.splitting.boundary_features import fax_features
from chartsift.linkage.splitting.page_features import FaxPageInput
from testing.synthetic.faxes import Faxes, is_registered, make_people

MARIA = IndexedPatient(1, "00481520", "María García López", dt.date(1980, 3, 14))
MARIO = IndexedPatient(2, "00481521", "Mario García López", dt.date(1980, 3, 14))
JOHN = IndexedPatient(3, "7700312", "Smith, John", dt.date(1955, 11, 2))
OTHER_JOHN = IndexedPatient(4, "6120945", "John Smith", dt.date(1991, 7, 23))
MINJUN = IndexedPatient(5, "3355019", "김민준", dt.date(2019, 5, 21))
MINSEO = IndexedPatient(6, "3355020", "김민서", dt.date(2019, 5, 21))
RUTH = IndexedPatient(7, "A-90417", "Ruth O'Neill-Park", dt.date(1948, 12, 30))
PEOPLE = [MARIA, MARIO, JOHN, OTHER_JOHN, MINJUN, MINSEO, RUTH]


def chosen(text, people=PEOPLE):
    match = find_patient([text], LinkageModel(CandidateIndex(people))).chosen
    return match and next(person for person in people if person.id == match.id)


@pytest.mark.parametrize(
    ("text", "patient"),
    [
        ("Patient: GARCIA LOPEZ, MARIA\tDOB: 03/14/1980", MARIA),
        ("Patient: Mario Garcia\tDOB: 14 March 1980", MARIO),
        (unicodedata.normalize("NFD", "Name: María García López\tBorn 1980-03-14"), MARIA),
        ("Last name: García López\tFirst name: Mario\nDate of birth: 14.03.1980", MARIO),
        ("Patlent: J0HN SM1TH\tMRN: 77OO3l2", JOHN),
        ("Patient: SMITHJOHN\tD.O.B. 7/23/91", OTHER_JOHN),
        ("patient: smith, john\tmrn: 770 0312", JOHN),
        ("Name\tDOB\tMRN\nJohn Smith\t11/02/1955\t7700812", JOHN),
        ("Patient: John Smith\tDOB: 11/02/1955\tMRN: 55501234", JOHN),
        ("Patient: Jack Smith\tDOB: 11/02/1955\tMRN: 7700312", JOHN),
        ("환자명: 김 민 서\t생년월일: 2019년 5월 21일", MINSEO),
        ("김민준님 (2019.05.21)\n담당의: 김민서", MINJUN),
        ("Patient: Minjun Kim\tMRN: 3355019\tDOB: 2019-05-21", MINJUN),
        ("Re: Mrs Ruth ONeill Park, born 30 Dec 1948", RUTH),
        ("Physician: Ruth O'Neill-Park\nPatient: John Smith\tMRN: 6120945", OTHER_JOHN),
        ("Guarantor\nName: John Smith\tDOB: 11/02/1955\nPatient: Mario Garcia\tDOB: 03/14/1980", MARIO),
        ("Sukunimi: Smith\tEtunimi: John\nFodd: 2 Nov 1955", JOHN),
        ("Collected: 6 May 2025, by Smith\nPotilas: Ruth O'Neill-Park\tDOB: 30 Dec 1948", RUTH),
        ("Name: Ruth O'Neill-Park\nPhysician: John Smith\tSite: 417", RUTH),
        ("Patient: Ruth O'Neill-Park\nMother: Maria Garcia", RUTH),
    ],
)
def test_the_patient_is_found(text, patient):
    assert chosen(text) == patient


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Patient: John Smith",
        "Patient: Garcia Lopez\tDOB: 03/14/1980",
        "DOB: 12/30/1948",
        "Patient: John Smith\tDOB: 01/19/2004",
        "Patient: Elena Garcia Lopez\tDOB: 03/14/1980\tMRN: 00481522",
        "Last name: Garcia Lopez\tFirst name: Elena\nDOB: 03/14/1980",
        "Patient: Paula Quist\tMRN: 7700312",
        "Name: Ruth O'Neill-Park\nFolio: 7700312\tFodd: 2 Nov 1955",
        "Patient: John Smith\nMaksaja: John Smith\tDOB: 2 Nov 1955",
        "Name: Ruth O'Neill-Park\nPotilas: Tim Garcia",
        "Re: Ruth O'Neill-Park\nInsured: Tim Garcia",
        "Name: Ruth O'Neill-Park\nFodd: 25 Apr 2020",
        "Patient: Ruth O'Neill-Park\nFolio: 55871",
        "Maksaja: Ruth O'Neill-Park\tDOB: 30 Dec 1948\nPatient: Tim Quist",
        "Sukunimi: Smith\tEtunimi: John\nMaksaja: John Smith\tFodd: 2 Nov 1955",
        "Folio: 7700313\nMaksaja: John Smith\tDOB: 2 Nov 1955",
        "QUIST Paula\tDOB: 11/03/1955\tMRN: 7705312",
        "Signed by Ruth O'Neill-Park, MD",
        "Patient: Paula Quist\nMother: Ruth O'Neill-Park\tDOB: 12/30/1948",
        "Patient: John Smith\tMRN: 7700312\tDOB: 11/02/1955\nPatient: Mario Garcia\tMRN: 481521\tDOB: 03/14/1980",
    ],
)
def test_it_abstains(text):
    assert chosen(text) is None


def test_an_unregistered_twin_or_child_is_not_taken_for_the_registered_one():
    assert chosen("Patient: Maria Garcia Lopez\tDOB: 03/14/1980\tMRN: 481520", [MARIO, JOHN]) is None
    assert chosen("환자명: 김민서\t생년월일: 2019-05-21\t등록번호: 3355020", [MINJUN]) is None
    assert chosen("Patient: John Smith\tMRN: 7700313", [JOHN]) is None
    assert chosen("Sukunimi: Garcia Lopez\tEtunimi: Elena\nDOB: 14 Mar 1980", [MARIO]) is None


@pytest.mark.parametrize("written", ["Søren Kjær", "SOREN KJAER"])
@pytest.mark.parametrize("registered", ["Søren Kjær", "Soren Kjaer"])
def test_a_name_matches_with_or_without_its_accents(registered, written):
    lookup = CandidateIndex([IndexedPatient(1, "5512", registered, dt.date(1970, 1, 25))])
    found = find_patient([f"Patient: {written}\tDOB: 25 Jan 1970"], LinkageModel(lookup))
    assert found.reason == "Same name, birth date"


def test_namesakes_are_runners_up():
    found = find_patient(["Patient: John Smith"], LinkageModel(CandidateIndex(PEOPLE)))
    assert ({match.id for match in found.runners_up}, found.reason) == ({3, 4}, "Several patients fit")


def test_the_evidence_is_where_it_stands():
    pages = ["😀 Résumé\nPatient: GARCÍA, María", "MRN: 48152O\tDOB: 14 Mar 1980"]
    match = find_patient(pages, LinkageModel(CandidateIndex(PEOPLE))).chosen
    quoted = [pages[page][start:end] for page, start, end in match.evidence]
    assert dict(zip(match.agrees, quoted, strict=True)) == {
        "record number": "48152O",
        "name": "GARCÍA, María",
        "birth date": "14 Mar 1980",
    }


@pytest.mark.parametrize("people", [PEOPLE, [MARIA]])
@pytest.mark.parametrize(
    ("text", "differs"),
    [
        ("Patient: Paula Quist", True),
        ("Patient: Elena Garcia Lopez\tDOB: 03/14/1980", True),
        ("Patient: Maria Garcia\tDOB: 09/27/2011", True),
        ("Patient: Marla Garcia\tDOB: 03/14/1980\tMRN: 99887766", False),
        ("The patient was seen by Dr. John Smith with her son.", False),
    ],
)
def test_a_page_that_names_someone_else(text, differs, people):
    assert names_another_patient(text, MARIA.id, LinkageModel(CandidateIndex(people))) == differs


def test_the_index_takes_new_and_merged_patients():
    lookup, page = CandidateIndex(PEOPLE), ["Patient: Paula Quist\tMRN: 5512094"]
    assert find_patient(page, LinkageModel(lookup)).chosen is None
    lookup.add([IndexedPatient(RUTH.id, "5512094", "Paula Quist", None)])
    assert find_patient(page, LinkageModel(lookup)).chosen.id == RUTH.id


def test_synthetic_faxes_with_ocr_errors():
    people = make_people(3000)
    lookup, faxes = CandidateIndex(one.row for one in people if is_registered(one)), Faxes("tuning", people)
    papers = [faxes.paper() for _ in range(250)]
    found = [(paper.patient, find_patient(faxes.sent(paper.pages), LinkageModel(lookup)).chosen) for paper in papers]
    assert sum(match.id != patient.id for patient, match in found if match) <= 1
    assert sum(bool(match) for _, match in found) >= 0.95 * sum(is_registered(patient) for patient, _ in found)


PIECES = [
    "Patient",
    "DOB",
    "MRN",
    "Mother",
    "Date",
    "Collected",
    "John",
    "김민준",
    "님",
    "é",
    "ß",
    "İ",
    "\u0301",
    "²",
    "٣",
]
PIECES += [":", " ", "\t", "\n", "/", ",", "#", "'", "03", "14", "1955", "7700312", "March", "Page", "of", "on", "Mr"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=40).map("".join))
def test_any_text_gives_evidence_inside_it(text):
    found, date = (
        find_patient([text], LinkageModel(CandidateIndex(PEOPLE))),
        find_service_date([text], received=dt.date(2025, 1, 1)),
    )
    places = [place for match in (found.chosen, *found.runners_up) if match for place in match.evidence]
    assert all(0 <= start < end <= len(text) for _, start, end in filter(None, [*places, date.evidence]))
    assert len(fax_features([FaxPageInput(text), FaxPageInput(text)])) == 2
    assert is_repeat([text], [text]) == bool(signature([text]))
