"""The search page's view, columns, order and use of synonyms, all of which are in its URL."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from django.http import QueryDict
from django.urls import reverse

from chartsift.accounts.models import Member
from chartsift.apps.search.models import SavedSearch
from chartsift.apps.search.ordering import Order

View = SavedSearch.View


def uses_synonyms(sent: QueryDict) -> bool:
    return sent.get("synonyms") != "off"


@dataclass(frozen=True)
class DisplayOptions:
    view: str
    columns: Sequence[str]
    order: str
    synonyms: bool = True

    @classmethod
    def of(cls, sent: QueryDict) -> "DisplayOptions":
        view, order = str(sent.get("view")), str(sent.get("order"))
        keys = dict.fromkeys(key.strip() for listed in sent.getlist("columns") for key in listed.split(","))
        return cls(
            view if view in View.values else View.DOCUMENTS.value,
            [key for key in keys if key.isprintable() and 0 < len(key) <= 60],
            order if order in Order.values else Order.NEWEST.value,
            uses_synonyms(sent),
        )

    @property
    def of_patients(self) -> bool:
        return self.view == View.PATIENTS

    @property
    def parameters(self) -> dict[str, str]:
        """The URL parameters that differ from the defaults."""
        parts = {"view": self.view, "columns": ",".join(self.columns), "order": self.order}
        parts["synonyms"] = "on" if self.synonyms else "off"
        defaults = {"view": View.DOCUMENTS, "columns": "", "order": Order.NEWEST, "synonyms": "on"}
        return {name: value for name, value in parts.items() if value != defaults[name]}

    def address(self, member: Member, query: str) -> str:
        parameters = ({"q": query} if query else {}) | self.parameters
        return f"{reverse('documents', args=[member.project.slug])}?{urlencode(parameters)}"
