from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.jobs import project_jobs
from chartsift.jobs.api import job_filter
from chartsift.jobs.kinds import label_of
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.jobs.models import State
from chartsift.web.paging import newest_first

FINAL_STATES = (State.FAILED, State.CANCELLED, State.DONE)


@project_page(Right.MANAGE)
def jobs(request: HttpRequest, member: Member) -> HttpResponse:
    context = {
        "batches": project_jobs.batches(member),
        "unfinished": project_jobs.visible_to(member).filter(project_jobs.ACTIVE).count(),
        "outages": project_jobs.outages(project_jobs.visible_to(member)),
        "absent": [cluster for cluster, workers in workers_by_cluster().items() if not workers],
    }
    if request.headers.get("HX-Target") == "in-progress":
        return render(request, "jobs/jobs.html#in-progress", context)
    counts = {state: project_jobs.visible_to(member, state=state).count() for state in FINAL_STATES}
    usual = State.FAILED if counts[State.FAILED] else State.DONE
    shown = next((state for state in FINAL_STATES if state == request.GET.get("state")), usual)
    page = newest_first(request, project_jobs.visible_to(member, state=shown))
    ended = [(job, label_of(job.kind)) for job in page.rows]
    context |= {"counts": counts.items(), "shown": shown, "page": page, "ended": ended}
    return render(request, "jobs/jobs.html", context)


@project_page(Right.MANAGE)
@require_POST
def cancel(request: HttpRequest, member: Member) -> HttpResponse:
    count = project_jobs.cancel_jobs(member, **job_filter(request.POST))
    messages.success(request, f"Cancelled {count:,} job{pluralize(count)}. What was finished is kept.")
    return redirect("jobs", member.project.slug)


@project_page(Right.MANAGE)
@require_POST
def retry(request: HttpRequest, member: Member) -> HttpResponse:
    count = project_jobs.retry_jobs(member, **job_filter(request.POST))
    messages.success(request, f"{count:,} job{pluralize(count)} will run again.")
    return redirect("jobs", member.project.slug)
