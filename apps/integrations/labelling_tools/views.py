from typing import Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView, project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.integrations.labelling_tools import label_studio_export
from chartsift.apps.integrations.labelling_tools.project_import import receive_project
from chartsift.web.downloads import attachment_headers


@project_page(Right.MANAGE)
def interchange_page(request: HttpRequest, member: Member) -> HttpResponse:
    if file := request.FILES.get("file"):
        return redirect("upload", member.project.slug, receive_project(member, file).pk)
    return render(request, "integrations/import_export.html", {"not_carried": label_studio_export.NOT_EXPORTED})


class ProjectFileSerializer(serializers.Serializer[Any]):
    file = serializers.FileField(write_only=True)
    upload = serializers.IntegerField(read_only=True, help_text="Its problems list what was not carried over.")


class ImportProject(ManagerView):
    parser_classes = (MultiPartParser,)
    serializer_class = ProjectFileSerializer

    @extend_schema(responses={201: ProjectFileSerializer})
    def post(self, request: Request) -> Response:
        """Import Label Studio's JSON, doccano's JSONL, or a ZIP of doccano's files or of a brat folder."""
        return Response({"upload": receive_project(self.member, self.validated_body()["file"]).pk}, 201)


class LabelStudioTasks(ManagerView):
    @extend_schema(responses={200: {"type": "array", "items": {"type": "object"}}})
    def get(self, request: Request) -> StreamingHttpResponse:
        """Every document's text, identified, with each rater's answers."""
        headers = attachment_headers("tasks.json", "application/json")
        return StreamingHttpResponse(label_studio_export.tasks_json(self.member), headers=headers)


class LabelStudioConfig(ManagerView):
    @extend_schema(responses={(200, "application/xml"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """The labelling config that goes with the tasks."""
        headers = attachment_headers("config.xml", "application/xml")
        return HttpResponse(label_studio_export.labelling_config(self.member), headers=headers)
