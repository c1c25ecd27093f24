from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page, signed_in_page
from chartsift.accounts.models import Member, User
from chartsift.accounts.projects import project_members
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Suggestion
from chartsift.apps.annotation.team.progress import team_progress
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.documents.patients import patients_of
from chartsift.apps.overview.attention import notices
from chartsift.apps.overview.navigation import features_in_use, first_page
from chartsift.apps.overview.project_setup import STEPS, TEAM
from chartsift.apps.overview.tasks import is_being_filled, open_sample_project


@project_page(Right.ENTER)
def project_home(request: HttpRequest, member: Member) -> HttpResponse:
    return redirect(first_page(member))


@project_page(Right.MANAGE)
def overview(request: HttpRequest, member: Member) -> HttpResponse:
    members = project_members(member).count()
    used = features_in_use(member.project) | {TEAM: members > 1}
    questions = [question for question in form_of(member.project_id).live() if not question.is_built_in]
    context = {
        "used": used,
        "steps": [step for step in STEPS[member.project.purpose] if not used[step.feature]],
        "notices": notices(member),
        "is_filling": is_being_filled(member),
        "documents": Document.objects.visible_to(member).current().count(),
        "uploading": Upload.objects.visible_to(member).active().count(),
        "patients": patients_of(member).filter(merged_into=None).count(),
        "members": members,
        "questions": len(questions),
        "suggesting": sum(Suggestion.objects.filter(question=question).exists() for question in questions),
        "progress": used["answers"] and team_progress(member),
    }
    return render(request, "overview/overview.html", context)


@signed_in_page
@require_POST
def sample_project(request: HttpRequest, user: User) -> HttpResponse:
    return redirect("project", open_sample_project(user).slug)
