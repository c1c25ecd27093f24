"""Detects an erased patient who is on file again, either after a new visit or because a source resent them."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import MD5, Concat

from chartsift.accounts.models import Project
from chartsift.apps.documents.models import Patient
from chartsift.apps.erasure.models import Erasure


def _hashed(project: Project) -> QuerySet[Any]:
    keyed = Concat(Value(project.keyed_hash("erased patient", "").hex()), "record_number", output_field=TextField())
    return Patient.objects.filter(project=project).annotate(hashed=MD5(keyed))


def hashes_of(project: Project, patient_ids: Iterable[int]) -> list[str]:
    return sorted(_hashed(project).filter(pk__in=patient_ids).values_list("hashed", flat=True))


def on_file_again(project: Project, erasures: Sequence[Erasure]) -> dict[int, list[int]]:
    """For each erasure's id, the patients who have one of its record numbers."""
    wanted = {hashed for erasure in erasures for hashed in erasure.number_hashes}
    back = dict(_hashed(project).filter(hashed__in=wanted).values_list("hashed", "pk"))
    return {erasure.pk: [back[one] for one in erasure.number_hashes if one in back] for erasure in erasures}
