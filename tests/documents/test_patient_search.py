import unicodedata
from datetime import date

import pytest

from chartsift.accounts.models import AuditEvent
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.patients import (
    DuplicatePatientError,
    add_patient,
    best_matches,
    change_patient,
    find_patients,
    merge_patients,
)
from chartsift.errors import UserError

PEOPLE = {
    "0000731": ("Siobhán O'Brien", date(1948, 3, 4)),
    "7310022": ("Ana GARCÍA-Muñoz", date(1972, 11, 20)),
    "MRN-00-45": ("Jürgen Weiß", date(1948, 12, 1)),
    "A9": (unicodedata.normalize("NFD", "Nguyễn Thị Đào"), None),
    "A10": ("Łukasz De León", None),
    "A11": ("김민준", None),
    "A12": ("Joan Adams Mueller", None),
}


@pytest.fixture(autouse=True)
def people(project):
    for number, (name, born) in PEOPLE.items():
        Patient.objects.create(project=project, record_number=number, name=name, birth_date=born)


def test_patients_are_found_as_people_type_them(clinician):
    expected = {
        "0000731": ["OBrien", "O’Brien", "o brien", "siobhan", "brien 1948-03-04", "4 March 1948 obrien", "00731"],
        "7310022": ["garcia", "Munoz", "muñoz, ana", "garcia-munoz", "garciamunoz", "ana", "ana 1972", "20/11/72"],
        "MRN-00-45": ["weiss", "juergen", "jurgen", "45", "mrn0045", "MRN 45", "1948 weiß"],
        "A9": ["nguyen dao", "Nguyễn", "a9"],
        "A10": ["lukasz", "deleon"],
        "A11": ["민준"],
        "A12": ["Müller"],
        "0000731 7310022": ["731"],
        "0000731 MRN-00-45": ["1948"],
        "": ["%", ".*", "[", "\\", "(", "garcia 1948", "brien 1948-03-05", "31", "0000-00-00"],
    }
    for numbers, searches in expected.items():
        for typed in searches:
            found = find_patients(clinician, typed).values_list("record_number", flat=True)
            assert sorted(found) == numbers.split(), typed
    for typed in ("MRN 731", "mrn: 731", "MRN731", "MRN #0731", "id 731", "obrien MRN 731"):
        assert [patient.record_number for patient in find_patients(clinician, typed)] == ["0000731"], typed
    assert not find_patients(clinician, "MRN 1948")
    assert [patient.record_number for patient in best_matches(clinician, "731")] == ["0000731", "7310022"]


def test_a_likely_duplicate_is_named_before_it_is_added(clinician, manager):
    def warned_of(number, name="", born=None):
        try:
            add_patient(clinician, record_number=number, name=name, birth_date=born, check_duplicates=True).delete()
        except DuplicatePatientError as error:
            return [patient.record_number for patient in error.patients]
        return []

    assert warned_of("731") == ["0000731"]
    assert AuditEvent.objects.filter(action="patients.listed").exists()
    assert warned_of("1", "OBrien, Shivaun", date(1948, 3, 4)) == ["0000731"]
    assert warned_of("1", "Siobhan M. O’Brien", date(1948, 4, 3)) == ["0000731"]
    assert warned_of("1", "Ana Garcia") == ["7310022"]
    assert warned_of("1", "Ana Garcia", date(1990, 1, 5)) == []
    assert warned_of("1", "Tom Birch", date(1948, 3, 4)) == []
    assert warned_of("B9") == []
    merge_patients(manager, Patient.objects.get(record_number="A9").pk, record_number="0000731")
    assert warned_of("731") == ["A9"]


def test_a_birth_year_of_two_digits_is_refused(clinician):
    with pytest.raises(UserError, match="four digits"):
        add_patient(clinician, record_number="1", birth_date=date(72, 3, 4))
    with pytest.raises(UserError, match="four digits"):
        change_patient(clinician, Patient.objects.first().pk, birth_date=date(72, 3, 4))
