"""The health check, the metrics endpoint and the status page."""

import os

from django.db import DatabaseError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import AdministratorView, administrator_page, public_view
from chartsift.accounts.models import User
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.jobs.metrics import StatusCollector
from chartsift.jobs.status import InstallationStatus, status
from chartsift.web.serializers import serializer_for


@public_view("A load balancer has no account, and learns only how many workers there are.")
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """200 only when the database answers and every cluster has a worker.

    With `?only=web` the workers do not count, so that a load balancer keeps serving pages while they are away.
    """
    try:
        workers = workers_by_cluster()
    except DatabaseError:
        return JsonResponse({"database": False, "workers": {}}, status=503)
    is_healthy = all(workers.values()) or request.GET.get("only") == "web"
    return JsonResponse({"database": True, "workers": workers}, status=200 if is_healthy else 503)


@public_view("It has a token of its own, which works while the database is away.")
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    token = os.environ.get("CHARTSIFT_METRICS_TOKEN", "").strip()
    if not (token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")):
        raise Http404
    return HttpResponse(generate_latest(StatusCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


@administrator_page
@require_safe
def status_page(request: HttpRequest, user: User) -> HttpResponse:
    part = "#status" if request.headers.get("HX-Target") == "status" else ""
    return render(request, f"jobs/status.html{part}", {"installation": status()})


class InstallationStatusView(AdministratorView):
    serializer_class = serializer_for(InstallationStatus)

    def get(self, request: Request) -> Response:
        """Queues, workers, failures and free space, over all projects. For an administrator."""
        return self.respond(status())
