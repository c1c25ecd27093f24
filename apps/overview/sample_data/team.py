"""The synthetic members of a sample project, and the demo that has a login for every role."""

import itertools
import secrets
import time
from collections.abc import Iterable

from django.db import transaction

from chartsift.accounts.models import Member, Project, User
from chartsift.accounts.roles import Role
from chartsift.apps.overview.sample_data.project import fill_project
from chartsift.apps.overview.sample_data.reports import DESCRIPTION
from chartsift.errors import UserError

TIMEOUT_SECONDS = 360


def install_demo() -> list[tuple[str, str, str]]:
    """Add what the demo lacks, and return a role, username and new password for each of its members.

    The workers must be running. They go on reading the faxes after this returns.
    """
    with transaction.atomic():
        demos = Project.objects.filter(is_synthetic=True, members__user__first_name=f"Demo {Role.MANAGER}")
        project = demos.first() or Project.objects.create(
            name="Demo clinic",
            slug=_unused("demo", Project.objects.values_list("slug", flat=True)),
            description=DESCRIPTION,
            is_synthetic=True,
        )
        team = {role: scripted_member(project, role) for role in Role.values}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not fill_project(team):
        if time.monotonic() > deadline:
            raise UserError("The workers did not prepare the demo in time. Start again to go on.")
        time.sleep(0.2)
    return [(role, member.user.username, _new_password(member.user)) for role, member in team.items()]


@transaction.atomic
def scripted_member(project: Project, role: str) -> Member:
    # Found by first name, since an invited person may have any username and must keep their password.
    if member := project.members.filter(user__first_name=f"Demo {role}").first():
        return member
    name = _unused(f"demo-{role}", User.objects.values_list("username", flat=True))
    return project.members.create(user=User.objects.create_user(name, first_name=f"Demo {role}"), roles=[role])


def _unused(name: str, taken: Iterable[str]) -> str:
    folded = {other.casefold() for other in taken}
    return next(free for n in itertools.count(1) if (free := name if n == 1 else f"{name}-{n}") not in folded)


def _new_password(user: User) -> str:
    user.set_password(password := secrets.token_hex(8))
    user.save(update_fields=["password"])
    return password
