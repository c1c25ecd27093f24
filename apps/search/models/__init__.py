from chartsift.apps.search.models.datasets import Dataset, DatasetFile, DatasetRow
from chartsift.apps.search.models.index import Unindexed, Word, Wording
from chartsift.apps.search.models.saved import PatientList, SavedSearch
from chartsift.apps.search.models.triage import Following, Seen, SignOff, TriageRule

__all__ = [
    "Dataset",
    "DatasetFile",
    "DatasetRow",
    "Following",
    "PatientList",
    "SavedSearch",
    "Seen",
    "SignOff",
    "TriageRule",
    "Unindexed",
    "Word",
    "Wording",
]
