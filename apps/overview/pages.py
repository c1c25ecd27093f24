"""A manager's first page: where the project stands in the loop, and what to do next."""

from dataclasses import dataclass

from django.contrib.humanize.templatetags.humanize import intcomma
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.projects import project_members
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject, Suggestion
from chartsift.apps.documents.models import Document, Upload


@dataclass(frozen=True)
class Step:
    title: str
    status: str
    """Empty until the step has been taken."""
    advice: str
    action: str
    page: str


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{intcomma(count)} {noun}{pluralize(count, plural)}" if count else ""


@project_page(Right.MANAGE)
def overview(request: HttpRequest, member: Member) -> HttpResponse:
    questions = form_of(member.project_id).live()
    documents = Document.objects.visible_to(member).current().count()
    worked_on = Subject.objects.filter(project=member.project_id).exclude(state=Subject.State.WAITING)
    states = dict(worked_on.values_list("state").annotate(Count("pk")))
    uploads = dict(Upload.objects.visible_to(member).values_list("state").annotate(Count("pk")))
    people = project_members(member).count()
    is_learning = Suggestion.objects.filter(question__in=questions).exists()
    steps = [
        Step(
            "Ask",
            _counted(len(questions), "question"),
            "Say what you want to know of each document, or start from a template.",
            "Questions",
            "questions",
        ),
        Step(
            "Invite",
            _counted(people, "member") if people > 1 else "",
            "Annotators, reviewers, clinicians and researchers each join by a link.",
            "People",
            "people",
        ),
        Step(
            "Read",
            _counted(documents, "document"),
            "Drop in scans, faxes, text files or a table of reports.",
            "Uploads",
            "uploads",
        ),
        Step(
            "Label",
            f"{intcomma(states[Subject.State.COMPLETE])} complete" if Subject.State.COMPLETE in states else "",
            "The queue gives each person what the model is least sure of.",
            "Label",
            "label",
        ),
        Step(
            "Learn",
            "Suggesting values" if is_learning else "",
            "A model learns from every answer, and is judged on a blind audit sample.",
            "Models",
            "models",
        ),
    ]
    calls = [
        (_counted(states.get(Subject.State.DISPUTED, 0), "disagreement"), "to settle", "review", "?list=disputed"),
        (_counted(states.get(Subject.State.HELD, 0), "item"), "flagged or held", "review", "?list=held"),
        (_counted(uploads.get(Upload.State.MAPPING, 0), "table"), "waiting for columns to be mapped", "uploads", ""),
        (_counted(uploads.get(Upload.State.FAILED, 0), "file"), "that could not be read", "uploads", ""),
    ]
    context = {
        "steps": steps,
        "next": next((step for step in steps if not step.status and step.page != "people"), None),
        "calls": [call for call in calls if call[0]],
    }
    return render(request, "overview/overview.html", context)
