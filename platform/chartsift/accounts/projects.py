"""Creating projects, and changing who is in them."""

import itertools
from collections.abc import Sequence

from django.db import transaction
from django.db.models import F, Func, QuerySet, Value
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.text import slugify

from chartsift.accounts import audit
from chartsift.accounts.models import Member, Project, User
from chartsift.accounts.roles import Right, Role
from chartsift.accounts.signals import member_changed, project_created
from chartsift.compiled_queries import compiled
from chartsift.errors import UserError


def memberships(user: User | int) -> QuerySet[Member]:
    return Member.objects.filter(user=user, removed_at=None).select_related("project")


def member_of(user: User, slug: str) -> Member:
    for member in _membership(user.pk, slug):
        member.user = user
        return member
    raise Http404


def member_with(project_id: int, user_id: int | None, right: Right) -> Member | None:
    """For a job, which may do no more than the person who started it could do now."""
    member = Member.objects.active().filter(project=project_id, user=user_id or 0).first()
    return member if member and member.may(right) else None


@compiled
def _membership(user_id: int, slug: str) -> QuerySet[Member]:
    return memberships(user_id).filter(project__slug=slug)


def may_create_projects(user: User) -> bool:
    return user.is_superuser or memberships(user).filter(roles__contains=[Role.MANAGER]).exists()


@transaction.atomic
def create_project(
    user: User, *, name: str, description: str = "", purpose: str = "", is_synthetic: bool = False
) -> Member:
    if not may_create_projects(user):
        raise UserError("Only an administrator, or the manager of another project, can create a project.")
    stem = slugify(name)[:50].strip("-_") or "project"
    details = {"name": name, "description": description, "purpose": purpose, "is_synthetic": is_synthetic}
    for slug in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        project, is_new = Project.objects.get_or_create(slug=slug, defaults=details)
        if is_new:
            break
    member = Member.objects.create(project=project, user=user, roles=[Role.MANAGER.value])
    audit.record(member, "project.created", project)
    project_created.send(None, member=member)
    return member


@transaction.atomic
def update_project(member: Member, **changes: str) -> None:
    """A new purpose changes the menu and the next steps, and no setting."""
    member.require(Right.MANAGE)
    vars(member.project).update(changes)
    member.project.save(update_fields=changes)
    audit.record(member, "project.changed", member.project)


def project_members(member: Member) -> QuerySet[Member]:
    member.require(Right.MANAGE)
    return Member.objects.active().filter(project=member.project).select_related("user").order_by("user__username")


def validate_roles(roles: Sequence[str]) -> list[str]:
    if not roles or not set(roles) <= set(Role.values):
        raise UserError(f"Choose one or more of these roles: {', '.join(Role.values)}.", field="roles")
    return [role for role in Role.values if role in roles]


@transaction.atomic
def set_roles(member: Member, colleague_id: int, roles: Sequence[str]) -> Member:
    colleague = _lock_member(member, colleague_id)
    colleague.roles = validate_roles(roles)
    _save_keeping_a_manager(colleague)
    audit.record(member, "member.roles_changed", colleague.user, roles=colleague.roles)
    return colleague


@transaction.atomic
def remove_member(member: Member, colleague_id: int) -> None:
    """Their answers stay. Their access ends at once, and a new invitation does not revive their tokens."""
    colleague = _lock_member(member, colleague_id)
    colleague.removed_at = timezone.now()
    _save_keeping_a_manager(colleague)
    tokens = colleague.user.tokens.filter(revoked_at=None)
    tokens.filter(project=member.project_id).update(revoked_at=colleague.removed_at)
    with_this = Func(F("excluded_projects"), Value(member.project.slug), function="array_append")
    tokens.filter(project=None).exclude(excluded_projects__contains=[member.project.slug]).update(
        excluded_projects=with_this
    )
    audit.record(member, "member.removed", colleague.user)


def _lock_member(member: Member, colleague_id: int) -> Member:
    # Two managers who remove each other at once must not both succeed.
    Project.objects.select_for_update(no_key=True).get(pk=member.project_id)
    return get_object_or_404(project_members(member), pk=colleague_id)


def _save_keeping_a_manager(colleague: Member) -> None:
    colleague.save()
    if not Member.objects.active().filter(project=colleague.project_id, roles__contains=[Role.MANAGER]).exists():
        raise UserError("A project needs a manager. Make someone else a manager first.")
    if not colleague.may(Right.MANAGE):
        # Otherwise a former manager could come back through a link of their own.
        theirs = colleague.project.invitations.filter(created_by=colleague.user_id, closed_at=None)
        theirs.update(closed_at=timezone.now())
    member_changed.send(None, member=colleague)
