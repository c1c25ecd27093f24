"""The sidebar, and the page at which a project opens for each role."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import Exists
from django.http import HttpRequest

from chartsift.accounts.models import Member, Project, Purpose
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Assignment, Question, Subject, Vocabulary
from chartsift.apps.charts.models import TriageRule
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.integrations.alerts.actions import AUDIENCE, unread_count
from chartsift.apps.mailroom.models import Fax


@dataclass(frozen=True)
class MenuItem:
    section: str
    label: str
    path: str
    right: Right
    shown_with: tuple[str, ...] = ("always",)
    """Keys of `features_in_use`. Without any of them, a manager finds the item under More."""


# A project opens at the first item that the member may use. Review precedes Label, which would lease an item.
MENU = (
    MenuItem("", "Overview", "overview/", Right.MANAGE),
    MenuItem("Records", "Inbox", "inbox/", Right.BROWSE, ("clinic", "triage")),
    MenuItem("Records", "Mail room", "mail/", Right.FILE, ("clinic", "faxes")),
    MenuItem("Records", "Documents", "documents/", Right.BROWSE, ("documents",)),
    MenuItem("Records", "Patients", "patients/", Right.BROWSE, ("patients",)),
    MenuItem("Records", "Uploads", "uploads/", Right.UPLOAD),
    MenuItem("Labelling", "Review", "review/", Right.REVIEW, ("answers",)),
    MenuItem("Labelling", "Label", "label/", Right.LABEL, ("queue",)),
    MenuItem("Labelling", "My answers", "my-answers/", Right.LABEL, ("assignments",)),
    MenuItem("Labelling", "Relabel", "relabel/", Right.REVIEW, ()),
    MenuItem("Labelling", "Agreement", "agreement/", Right.REVIEW, ("overlap",)),
    MenuItem("Labelling", "Progress", "progress/", Right.MANAGE, ("assignments",)),
    MenuItem("Results", "Models", "models/", Right.MANAGE, ("answers",)),
    MenuItem("Results", "Validation", "validation/", Right.MANAGE, ("results",)),
    MenuItem("Results", "Cohorts", "cohorts/", Right.MANAGE, ("cohorts",)),
    MenuItem("Results", "Datasets", "datasets/", Right.DATASETS, ("results", "datasets")),
    MenuItem("Set-up", "Questions", "questions/", Right.MANAGE),
    MenuItem("Set-up", "Vocabularies", "vocabularies/", Right.MANAGE, ("vocabularies",)),
    MenuItem("Set-up", "People", "people/", Right.MANAGE),
    MenuItem("Set-up", "Settings", "settings/", Right.MANAGE),
    MenuItem("Set-up", "Jobs", "jobs/", Right.MANAGE, ()),
    MenuItem("Set-up", "Audit trail", "audit/", Right.MANAGE, ()),
)


def features_in_use(project: Project) -> dict[str, bool]:
    """One query, in which each test stops at its first row."""
    assignments = Assignment.objects.filter(Assignment.FINISHED)
    rows = {
        "documents": Document.objects.all(),
        "patients": Patient.objects.all(),
        "questions": Question.objects.filter(is_built_in=False),
        "vocabularies": Vocabulary.objects.all(),
        "assignments": assignments,
        "overlap": assignments.filter(subject__people_wanted__gt=1),
        "decided": Subject.objects.exclude(state=Subject.State.WAITING),
        "triage": TriageRule.objects.all(),
        "faxes": Fax.objects.all(),
        "datasets": Dataset.objects.all(),
    }
    tests = [Exists(queryset.filter(project=project)) for queryset in rows.values()]
    used = dict(zip(rows, Project.objects.values_list(*tests).get(pk=project.pk), strict=True))
    is_clinic, has_answers = project.purpose == Purpose.CLINIC, used["assignments"] or used["decided"]
    return used | {
        "always": True,
        "clinic": is_clinic,
        "queue": used["documents"] and used["questions"],
        "answers": has_answers,
        "cohorts": used["patients"] and not is_clinic,
        "results": has_answers and not is_clinic,
    }


def first_page(member: Member) -> str:
    items = [item for item in MENU if member.may(item.right)]
    used = features_in_use(member.project)
    # The inbox and the mail room are empty in a project that does not use them.
    first = next(
        item for item in items if item.path not in ("inbox/", "mail/") or any(used[key] for key in item.shown_with)
    )
    return _url(member, first)


def sidebar(member: Member, path: str) -> dict[str, list[dict[str, Any]]]:
    """The `main` items and those under `more`. Other roles have so few items that they see them all."""
    used = features_in_use(member.project) if member.may(Right.MANAGE) else None
    menu: dict[str, list[dict[str, Any]]] = {"main": [], "more": []}
    for item in MENU:
        if member.may(item.right):
            url = _url(member, item)
            is_current = path.startswith(url)
            is_main = used is None or is_current or any(used[key] for key in item.shown_with)
            menu["main" if is_main else "more"].append({**vars(item), "url": url, "is_current": is_current})
    return menu


def navigation(request: HttpRequest) -> dict[str, Any]:
    context: dict[str, Any] = {"idle_seconds": settings.IDLE_SECONDS}
    if member := getattr(request, "member", None):
        # A callable, so that a fragment without the sidebar makes no query.
        context |= {"member": member, "project": member.project, "sidebar": partial(sidebar, member, request.path)}
        if member.may(*AUDIENCE):
            context |= {"gets_alerts": True, "unread_alerts": partial(unread_count, member)}
    return context


def _url(member: Member, item: MenuItem) -> str:
    return f"/p/{member.project.slug}/{item.path}"
