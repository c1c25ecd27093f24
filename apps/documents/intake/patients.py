"""Finds each record's patient by record number, and never joins two people who only share one."""

import datetime as dt
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from operator import attrgetter

from django.db.models import Q
from django.db.models.expressions import RawSQL

from chartsift.apps.documents import signals
from chartsift.apps.documents.intake.copying import copy_rows, new_ids, update_rows
from chartsift.apps.documents.models import Merge, Patient
from chartsift.apps.documents.reading.records import record
from chartsift.errors import UserError

DETAILS = ("name", "birth_date", "sex")
LONGEST_NAME = 12  # words that are compared
_LISTED = "SELECT json_array_elements_text(%s::json)"  # one parameter in place of thousands


@dataclass(slots=True)
class Entry:
    """A patient's columns. A model instance would cost more than the rest of the row's import."""

    id: int
    record_number: str
    name: str
    birth_date: dt.date | None
    sex: str
    attributes: dict[str, str]
    normalised_attributes: dict[str, str]
    merged_into_id: int | None = None


COLUMNS = tuple(column.name for column in fields(Entry))


class Register:
    """The patients of one batch of records. Use it under the project's filing lock, and `save` it."""

    def __init__(self, project_id: int, stated: Iterable[record.Patient | None]) -> None:
        self.project_id = project_id
        numbers = {patient.key for patient in stated if patient and patient.key}
        found = Patient.objects.filter(project=project_id, record_number__in=RawSQL(_LISTED, [json.dumps([*numbers])]))
        self.known = {row[1]: Entry(*row) for row in found.values_list(*COLUMNS)} if numbers else {}
        self.spare_ids = iter(new_ids(Patient, len(numbers) - len(self.known)))
        self.new: dict[str, Entry] = {}
        self.changed: dict[str, Entry] = {}
        self.filled: dict[int, set[str]] = defaultdict(set)
        self.described: dict[int, set[str]] = defaultdict(set)

    def enter(
        self, stated: record.Patient, attributes: dict[str, str] | None = None, normalised: dict[str, str] | None = None
    ) -> tuple[int, str]:
        """The patient's id, and whether they were added, updated or skipped."""
        patient = self.known.get(key := stated.key)
        if patient is None:
            details = (stated.name, stated.birth_date, stated.sex, attributes or {}, normalised or {})
            patient = Entry(next(self.spare_ids), key, *details)
            self.known[key] = self.new[key] = patient
            return patient.id, "added"
        check_same_person(patient, stated)
        changes = {name: said for name in DETAILS if (said := getattr(stated, name)) and not getattr(patient, name)}
        if attributes:
            self.described[patient.id].update(attributes)
            others = {name: value for name, value in patient.normalised_attributes.items() if name not in attributes}
            if (values := others | (normalised or {})) != patient.normalised_attributes:
                changes["normalised_attributes"] = values
        if attributes and not attributes.items() <= patient.attributes.items():
            changes["attributes"] = patient.attributes | attributes
        for name, value in changes.items():
            setattr(patient, name, value)
        if changes and key not in self.new:
            self.changed[key] = patient
            self.filled[patient.id].update(changes)
        return surviving_id(patient), "updated" if changes else "skipped"

    def save(self) -> None:
        values = attrgetter(*COLUMNS)
        copy_rows(Patient, ("project_id", *COLUMNS), [(self.project_id, *values(new)) for new in self.new.values()])
        update_rows(Patient, (*DETAILS, "attributes", "normalised_attributes"), self.changed.values())
        tell_of_details(self.project_id, self.filled)
        merges = list(Merge.objects.filter(Q(kept__in=list(self.described)) | Q(merged__in=list(self.described))))
        for merge in merges:
            # What a table states of the kept patient is their own, and stays if the merge is undone.
            own = self.described.get(merge.kept_id, ())
            merge.lent = {key: value for key, value in merge.lent.items() if key not in own}
            merge.save(update_fields=["lent"])
        for kept_id in {merge.kept_id for merge in merges}:
            lend_attributes(kept_id)


def tell_of_details(project_id: int, changed: Mapping[int, Collection[str]]) -> None:
    """`changed` has the names of the details that have just changed, by patient."""
    if ids := [pk for pk, names in changed.items() if "name" in names or "birth_date" in names]:
        signals.patients_described.send(None, project_id=project_id, patient_ids=ids)


def lend_attributes(kept_id: int, *, ended: Merge | None = None) -> None:
    """Give a patient the attributes that they lack from those merged into them. Call under the filing lock."""
    kept = Patient.objects.get(pk=kept_id)
    merges = list(kept.merges.select_related("merged").order_by("pk"))
    lent = {key for merge in merges for key in merge.lent}
    kept.attributes = {key: value for key, value in kept.attributes.items() if key not in lent}
    kept.normalised_attributes = {key: value for key, value in kept.normalised_attributes.items() if key not in lent}
    for merge in (merge for merge in merges if merge != ended):
        has = {key.casefold() for key in kept.attributes}
        merge.lent = {key: value for key, value in merge.merged.attributes.items() if key.casefold() not in has}
        merge.save(update_fields=["lent"])
        kept.attributes |= merge.lent
        theirs = merge.merged.normalised_attributes
        kept.normalised_attributes |= {key: theirs[key] for key in merge.lent.keys() & theirs.keys()}
    kept.save(update_fields=["attributes", "normalised_attributes"])
    if kept.merged_into_id:
        lend_attributes(kept.merged_into_id)


def surviving_id(patient: Patient | Entry) -> int:
    return surviving_id(Patient.objects.get(pk=patient.merged_into_id)) if patient.merged_into_id else patient.id


def check_same_person(patient: Patient | Entry, stated: record.Patient) -> None:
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
