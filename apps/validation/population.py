"""The patients and documents that a study's write-up is about."""

from dataclasses import dataclass

from django.db.models import Q

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets.cohorts.evaluation import CohortResult, cohort_of
from chartsift.apps.documents.models import DocumentQuerySet
from chartsift.apps.search.engine import Search
from chartsift.apps.search.exposure import record_search_exposure
from chartsift.apps.validation.searches import search_in_field
from chartsift.compiled_queries import among


@dataclass(frozen=True)
class Population:
    search: Search
    cohort: CohortResult | None
    patients: set[int]

    @property
    def is_whole_cohort(self) -> bool:
        return self.cohort is not None and self.patients == self.cohort.remaining

    @property
    def documents(self) -> DocumentQuerySet:
        """All of the patients' documents, and those without a patient that the search finds."""
        unattached = self.search.documents().filter(patient=None).values("pk")
        return self.search.everything.filter(Q(among("patient_id", self.patients)) | Q(pk__in=unattached))


def find_population(member: Member, query: str, *, field: str = "q") -> Population:
    member.require(Right.MANAGE)
    search = search_in_field(member, query, field)
    record_search_exposure(search, search.tree, of_patients=True)
    return Population(search, cohort_of(search), set(search.patients().values_list("pk", flat=True)))
