"""A manager's own sample project. It is a separate project, so that synthetic records never mix with real ones."""

from django.db import transaction

from chartsift.accounts.models import Member, Project, User
from chartsift.accounts.projects import create_project, memberships
from chartsift.accounts.roles import Role
from chartsift.apps.overview.sample_data.reports import DESCRIPTION
from chartsift.jobs import project_jobs
from chartsift.jobs.kinds import Continue, job_kind
from chartsift.jobs.models import Job
from chartsift.jobs.queue import enqueue

FILL = "overview.sample_data"


@transaction.atomic
def open_sample_project(user: User) -> Project:
    """The one that the user manages already, or a new one."""
    User.objects.select_for_update(no_key=True).get(pk=user.pk)  # A double click must not make two.
    if member := memberships(user).filter(project__is_synthetic=True, roles__contains=[Role.MANAGER]).first():
        return member.project
    member = create_project(user, name="Sample clinic", description=DESCRIPTION, is_synthetic=True)
    enqueue(FILL, project_id=member.project_id, payload={"member": member.pk})
    return member.project


def is_being_filled(member: Member) -> bool:
    return (
        member.project.is_synthetic and project_jobs.visible_to(member, kind=FILL).filter(project_jobs.ACTIVE).exists()
    )


@job_kind(FILL, cluster="learn", label="Adding sample data")
def add_sample_data(job: Job) -> None:
    # Here, since the web process imports this module and needs no drawing library.
    from chartsift.apps.overview.sample_data.project import fill_project
    from chartsift.apps.overview.sample_data.team import scripted_member

    manager = Member.objects.get(pk=job.payload["member"])
    # Agreement needs two raters. Their accounts have no password.
    raters = {role: scripted_member(manager.project, role) for role in (Role.ANNOTATOR, Role.REVIEWER)}
    if not fill_project(dict.fromkeys(Role.values, manager) | raters):
        raise Continue(after=1)
