"""One-time links: the only way to get an account or to join a project."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Invitation, Member, User, digest_of, new_secret
from chartsift.accounts.projects import validate_roles
from chartsift.accounts.roles import Right
from chartsift.errors import UserError

LIFETIME = timedelta(days=7)


def first_account_path() -> str | None:
    """A fresh link that makes the administrator, or None once there is one. Earlier links stop working."""
    Invitation.objects.filter(project=None, closed_at=None).update(closed_at=timezone.now())
    return None if User.objects.filter(is_superuser=True).exists() else _issue(Invitation())


@transaction.atomic
def invite(member: Member, *, roles: Sequence[str], note: str = "") -> tuple[Invitation, str]:
    """The invitation and the path of its link, which cannot be shown again."""
    member.require(Right.MANAGE)
    invitation = Invitation(project=member.project, roles=validate_roles(roles), note=note, created_by=member.user)
    path = _issue(invitation)
    audit.record(member, "invitation.created", invitation, roles=invitation.roles)
    return invitation, path


def pending(member: Member) -> QuerySet[Invitation]:
    member.require(Right.MANAGE)
    return _open_invitations().filter(project=member.project).order_by("id")


@transaction.atomic
def withdraw(member: Member, invitation_id: int) -> None:
    invitation = get_object_or_404(pending(member), pk=invitation_id)
    invitation.closed_at = timezone.now()
    invitation.save()
    audit.record(member, "invitation.withdrawn", invitation)


def find(secret: str, *, lock: bool = False) -> Invitation:
    matching = _open_invitations().filter(digest=digest_of(secret))
    invitation = (matching.select_for_update() if lock else matching).first()
    if invitation is None:
        raise UserError("This link has been used or has expired. Ask whoever sent it for a new one.")
    return invitation


@transaction.atomic
def accept(secret: str, user: User) -> Member | None:
    invitation = find(secret, lock=True)
    invitation.closed_at = timezone.now()
    invitation.save()
    if invitation.project is None:
        user.is_superuser = True
        user.save(update_fields=["is_superuser"])
        audit.record(user, "administrator.created", user)
        return None
    member, _ = Member.objects.get_or_create(project=invitation.project, user=user, defaults={"roles": []})
    kept = [] if member.removed_at else member.roles
    member.roles, member.removed_at = validate_roles([*kept, *invitation.roles]), None
    member.save()
    audit.record(member, "member.joined", invitation, roles=member.roles)
    return member


@transaction.atomic
def sign_up(secret: str, *, username: str, password: str) -> tuple[User, Member | None]:
    find(secret, lock=True)
    if not settings.HAS_PASSWORDS:
        raise UserError("Passwords are turned off here. Open the link in a browser, and join with single sign-on.")
    user = User(username=User.normalize_username(username))
    user.set_password(password)
    try:
        user.clean_fields()
        validate_password(password, user)
        with transaction.atomic():
            user.save()
    except ValidationError as error:
        raise UserError(
            " ".join(error.messages), field="username" if hasattr(error, "error_dict") else "password"
        ) from None
    except IntegrityError:
        raise UserError(
            "That username is taken. If it is yours, sign in and open the link again.", field="username"
        ) from None
    return user, accept(secret, user)


def _open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(closed_at=None, expires_at__gt=timezone.now())


def _issue(invitation: Invitation) -> str:
    secret = new_secret()
    invitation.digest, invitation.expires_at = digest_of(secret), timezone.now() + LIFETIME
    invitation.save()
    return reverse("join", args=[secret])
