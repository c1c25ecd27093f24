from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView, project_page
from chartsift.accounts.api import AuditEventSerializer
from chartsift.accounts.models import AuditEvent, Member
from chartsift.accounts.roles import Right
from chartsift.apps.access_report.report import access_report
from chartsift.web.paging import newest_first


class SeenBySerializer(serializers.Serializer[Any]):
    username = serializers.CharField(source="user__username")
    events = serializers.IntegerField()
    first = serializers.DateTimeField()
    last = serializers.DateTimeField()


@project_page(Right.MANAGE)
def seen_by(request: HttpRequest, member: Member, patient_id: int) -> HttpResponse:
    report = access_report(member, patient_id)
    page = newest_first(request, report.events_of(request.GET.get("person", "")))
    context = {"patient": report.patient, "people": report.by_person(), "page": page}
    return render(request, "access_report/report.html", context)


class SeenBy(ManagerView):
    pagination_class = None

    @extend_schema(responses=SeenBySerializer(many=True))
    def get(self, request: Request, patient_id: int) -> Response:
        """Everyone who saw, changed or exported this patient's records."""
        return Response(SeenBySerializer(access_report(self.member, patient_id).by_person(), many=True).data)


@extend_schema(parameters=[OpenApiParameter("person")])
class PatientTrail(ManagerView, generics.ListAPIView[AuditEvent]):
    """The rows of the audit trail that concern this patient."""

    serializer_class = AuditEventSerializer

    def get_queryset(self) -> QuerySet[AuditEvent]:
        report = access_report(self.member, self.kwargs["patient_id"])
        return report.events_of(self.request.query_params.get("person", ""))
