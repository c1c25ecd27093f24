"""Finds each record's patient by record number, and never joins two people who only share one."""

import re
import unicodedata
from collections.abc import Iterable

from chartsift.apps.documents.intake.copying import copy_rows, new_ids
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.reading.records import record
from chartsift.errors import UserError

DETAILS = ("name", "birth_date", "sex")
LONGEST_NAME = 12  # words that are compared


class Register:
    """The patients of one batch of records. Use it under the project's filing lock, and `save` it."""

    def __init__(self, project_id: int, stated: Iterable[record.Patient | None]) -> None:
        self.project_id = project_id
        numbers = {patient.key for patient in stated if patient and patient.key}
        found = Patient.objects.filter(project=project_id, record_number__in=numbers)
        self.known = {patient.record_number: patient for patient in found}
        self.spare_ids = iter(new_ids(Patient, len(numbers) - len(self.known)))
        self.new: dict[str, Patient] = {}
        self.changed: dict[str, Patient] = {}

    def enter(self, stated: record.Patient, attributes: dict[str, str] | None = None) -> tuple[int, str]:
        """The patient's id, and whether they were added, updated or skipped."""
        patient = self.known.get(stated.key)
        if patient is None:
            details = {name: getattr(stated, name) for name in DETAILS}
            patient = Patient(next(self.spare_ids), self.project_id, stated.key, attributes=attributes or {}, **details)
            self.known[stated.key] = self.new[stated.key] = patient
            return patient.pk, "added"
        check_same_person(patient, stated)
        changes = {
            name: getattr(stated, name) for name in DETAILS if getattr(stated, name) and not getattr(patient, name)
        }
        if attributes and not attributes.items() <= patient.attributes.items():
            changes["attributes"] = patient.attributes | attributes
        vars(patient).update(changes)
        if changes and stated.key not in self.new:
            self.changed[stated.key] = patient
        return surviving(patient).pk, "updated" if changes else "skipped"

    def save(self) -> None:
        columns = ("id", "project_id", "record_number", *DETAILS, "attributes")
        copy_rows(Patient, columns, [[getattr(patient, name) for name in columns] for patient in self.new.values()])
        Patient.objects.bulk_update(self.changed.values(), [*DETAILS, "attributes"], batch_size=200)


def surviving(patient: Patient) -> Patient:
    return surviving(patient.merged_into) if patient.merged_into else patient


def check_same_person(patient: Patient, stated: record.Patient) -> None:
    """The message quotes nothing that is on file, since the sender may have no right to see it."""
    if patient.birth_date and stated.birth_date and patient.birth_date != stated.birth_date:
        raise UserError(f"Record number {stated.key} is on file with another birth date.")
    if not names_agree(patient.name, stated.name):
        raise UserError(f"Record number {stated.key} is on file with another name.")


def names_agree(one: str, other: str) -> bool:
    """Order, letter case, accents, punctuation, initials and a missing middle name make no difference."""
    if one == other:
        return True
    fewer, more = sorted((_words(one), _words(other)), key=len)
    if "".join(fewer) in {"".join(more[turn:] + more[:turn]) for turn in range(len(more))}:
        return True
    for word in sorted(fewer, key=len, reverse=True):
        likes = [like for like in more if like == word or like == word[0] or like[0] == word]
        if not likes:
            return False
        more.remove(word if word in likes else likes[0])
    return True


def _words(name: str) -> list[str]:
    bare = "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", re.sub("['’]", "", bare))[:LONGEST_NAME]
