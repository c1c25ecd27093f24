from chartsift.apps.search.models.index import Unindexed, Word, Wording
from chartsift.apps.search.models.saved import PatientList, SavedSearch

__all__ = ["PatientList", "SavedSearch", "Unindexed", "Word", "Wording"]
