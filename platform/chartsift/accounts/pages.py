from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from chartsift.accounts import administration, audit, invitations, projects, tokens
from chartsift.accounts.access import administrator_page, project_page, public_view, signed_in_page
from chartsift.accounts.auth.sessions import start_sign_in
from chartsift.accounts.forms import InvitationForm, ProjectForm, RolesForm, SignUpForm, TokenForm
from chartsift.accounts.idempotency import posted_once
from chartsift.accounts.models import Member, User
from chartsift.accounts.roles import Right
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import newest_first


@public_view("The link is the secret.")
def join(request: HttpRequest, secret: str) -> HttpResponse:
    invitation = invitations.find(secret)
    form = SignUpForm(posted(request))
    if request.user.is_authenticated and invitation.project:
        if request.method == "POST":
            invitations.accept(secret, request.user)
            return redirect("project", invitation.project.slug)
        return render(request, "accounts/join.html", {"invitation": invitation})
    if form.is_valid():
        with errors_on(form):
            typed = form.cleaned_data
            user, member = invitations.sign_up(secret, username=typed["username"], password=typed["password"])
            return start_sign_in(
                request, user, "password", reverse("project", args=[member.project.slug]) if member else "/"
            )
    ways = {"has_passwords": settings.HAS_PASSWORDS, "has_sso": settings.OIDC_ISSUER}
    return render(request, "accounts/join.html", {"invitation": invitation, "form": form, "secret": secret, **ways})


@signed_in_page
@posted_once()
def project_list(request: HttpRequest, user: User) -> HttpResponse:
    form = ProjectForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            return redirect("project", projects.create_project(user, **form.cleaned_data).project.slug)
    memberships = projects.memberships(user).order_by("project__name")
    may_create = projects.may_create_projects(user)
    return render(request, "accounts/projects.html", {"memberships": memberships, "form": may_create and form})


@signed_in_page
@posted_once("A token is shown only once. If you did not copy it, revoke it and create another.")
def account(request: HttpRequest, user: User) -> HttpResponse:
    form, secret = TokenForm(posted(request), user), None
    if form.is_valid():
        form, secret = TokenForm(None, user), tokens.create_token(user, **form.cleaned_data)
    mine = tokens.active_tokens().filter(user=user).select_related("project").order_by("id")
    context = {"form": form, "secret": secret, "tokens": mine, "has_sso": settings.OIDC_ISSUER}
    return render(request, "accounts/account.html", {**context, "sso_token_days": settings.SSO_TOKEN_DAYS})


@signed_in_page
@require_POST
def revoke_token(request: HttpRequest, user: User, token_id: int) -> HttpResponse:
    tokens.revoke_token(user, token_id)
    messages.success(request, "The token no longer works.")
    return redirect("account")


@administrator_page
def all_accounts(request: HttpRequest, user: User) -> HttpResponse:
    return render(request, "accounts/accounts.html", {"accounts": administration.accounts()})


@administrator_page
@require_POST
def change_account(request: HttpRequest, user: User, user_id: int) -> HttpResponse:
    messages.success(request, administration.change_account(user, user_id, request.POST.get("change", "")))
    return redirect("accounts")


@administrator_page
def account_events(request: HttpRequest, user: User) -> HttpResponse:
    events = administration.account_events(request.GET.get("person", ""))
    return render(request, "accounts/sign_ins.html", {"page": newest_first(request, events)})


@project_page(Right.MANAGE)
@one_save_at_a_time
def project_settings(request: HttpRequest, member: Member) -> HttpResponse:
    form = ProjectForm(posted(request), initial=vars(member.project))
    if form.is_valid():
        projects.update_project(member, **form.cleaned_data)
        messages.success(request, "Saved.")
        return redirect(request.path)
    return render(request, "accounts/settings.html", {"form": form})


@project_page(Right.MANAGE)
@posted_once("A link is shown only once. If you did not copy it, withdraw the invitation and make another.")
def people(request: HttpRequest, member: Member) -> HttpResponse:
    form, link = InvitationForm(posted(request)), None
    if form.is_valid():
        form, link = InvitationForm(), request.build_absolute_uri(invitations.invite(member, **form.cleaned_data)[1])
    return render(request, "accounts/people.html", {**_people_context(member, {}), "form": form, "link": link})


def _people_context(member: Member, refused: dict[int, RolesForm]) -> dict[str, object]:
    colleagues = [
        (colleague, refused.get(colleague.pk) or RolesForm(initial=vars(colleague), auto_id=False))
        for colleague in projects.project_members(member)
    ]
    return {"colleagues": colleagues, "invitations": invitations.pending(member), "form": InvitationForm()}


@project_page(Right.MANAGE)
@require_POST
@one_save_at_a_time
def change_member(request: HttpRequest, member: Member, member_id: int) -> HttpResponse:
    if "remove" in request.POST:
        projects.remove_member(member, member_id)
        messages.success(request, "Removed. Their answers stay in the project.")
    else:
        colleague = get_object_or_404(projects.project_members(member), pk=member_id)
        form = RolesForm(request.POST, initial=vars(colleague), auto_id=False)
        if not form.is_valid():
            return render(request, "accounts/people.html", _people_context(member, {member_id: form}))
        projects.set_roles(member, member_id, **form.cleaned_data)
        messages.success(request, "Roles saved.")
    member.refresh_from_db()
    return redirect("people", member.project.slug) if member.may(Right.MANAGE) else redirect("projects")


@project_page(Right.MANAGE)
@require_POST
def withdraw_invitation(request: HttpRequest, member: Member, invitation_id: int) -> HttpResponse:
    invitations.withdraw(member, invitation_id)
    return redirect("people", member.project.slug)


@project_page(Right.MANAGE)
def audit_trail(request: HttpRequest, member: Member) -> HttpResponse:
    events = audit.events(member, username=request.GET.get("person", ""), action=request.GET.get("action", ""))
    return render(request, "accounts/audit.html", {"page": newest_first(request, events)})
