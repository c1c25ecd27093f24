"""The sidebar: which parts of a project a member may open."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right


@dataclass(frozen=True)
class Place:
    section: str
    label: str
    path: str
    right: Right


PLACES = (
    Place("", "Overview", "overview/", Right.MANAGE),
    Place("Records", "Inbox", "inbox/", Right.BROWSE),
    Place("Records", "Documents", "documents/", Right.BROWSE),
    Place("Records", "Patients", "patients/", Right.BROWSE),
    Place("Records", "Uploads", "uploads/", Right.UPLOAD),
    Place("Records", "Mail room", "mail/", Right.FILE),
    # A project opens at its first place, and Label would take a rater's slot for a reviewer.
    Place("Labelling", "Review", "review/", Right.REVIEW),
    Place("Labelling", "Label", "label/", Right.LABEL),
    Place("Labelling", "My answers", "my-answers/", Right.LABEL),
    Place("Labelling", "Relabel", "relabel/", Right.REVIEW),
    Place("Labelling", "Agreement", "agreement/", Right.REVIEW),
    Place("Labelling", "Progress", "progress/", Right.MANAGE),
    Place("Results", "Models", "models/", Right.MANAGE),
    Place("Results", "Datasets", "datasets/", Right.DATASETS),
    Place("Set-up", "Questions", "questions/", Right.MANAGE),
    Place("Set-up", "Vocabularies", "vocabularies/", Right.MANAGE),
    Place("Set-up", "People", "people/", Right.MANAGE),
    Place("Set-up", "Settings", "settings/", Right.MANAGE),
    Place("Set-up", "Jobs", "jobs/", Right.MANAGE),
    Place("Set-up", "Audit trail", "audit/", Right.MANAGE),
)


def places_for(member: Member) -> list[dict[str, str]]:
    return [
        {"section": place.section, "label": place.label, "url": f"/p/{member.project.slug}/{place.path}"}
        for place in PLACES
        if member.may(place.right)
    ]


def navigation(request: HttpRequest) -> dict[str, Any]:
    member: Member | None = getattr(request, "member", None)
    if member is None:
        return {"idle_seconds": settings.IDLE_SECONDS}
    places = [{**place, "is_current": request.path.startswith(place["url"])} for place in places_for(member)]
    return {"member": member, "project": member.project, "places": places, "idle_seconds": settings.IDLE_SECONDS}
