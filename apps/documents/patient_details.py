"""Rules about patients that imports and pages share: who is the same person, and what a merge lends."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from chartsift.apps.documents import signals
from chartsift.apps.documents.models import Merge, Patient
from chartsift.errors import UserError
from chartsift.parsers import record

if TYPE_CHECKING:
    from chartsift.apps.documents.importing.patient_index import PatientRow

DETAILS = ("name", "birth_date", "sex")
LONGEST_NAME = 12  # words that are compared


def send_details_changed(project_id: int, changed: Mapping[int, Collection[str]]) -> None:
    """`changed` has the names of the details that have just changed, by patient."""
    if ids := [pk for pk, names in changed.items() if "name" in names or "birth_date" in names]:
        signals.patients_described.send(None, project_id=project_id, patient_ids=ids)


def inherit_merged_attributes(kept_id: int, *, ended: Merge | None = None) -> None:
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
        inherit_merged_attributes(kept.merged_into_id)


def surviving_id(patient: "Patient | PatientRow") -> int:
    return surviving_id(Patient.objects.get(pk=patient.merged_into_id)) if patient.merged_into_id else patient.id


def check_same_person(patient: "Patient | PatientRow", stated: record.PatientDetails) -> None:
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
