from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView
from chartsift.apps.erasure import actions, reimports
from chartsift.apps.erasure.models import Erasure
from chartsift.web.serializers import serializer_for

ErasurePreviewSerializer = serializer_for(actions.ErasurePreview)


class ErasureOrderSerializer(serializers.Serializer[Any]):
    record_number = serializers.CharField(help_text="The patient's own, to confirm.")


class ErasureSerializer(serializers.Serializer[Erasure]):
    id = serializers.IntegerField()
    patients = serializers.ListField(source="patient_ids", child=serializers.IntegerField())
    requested_by = serializers.CharField(source="requested_by.username")
    state = serializers.CharField(help_text="`running`, `stopped` or `done`.")
    note = serializers.CharField(help_text="What it waits for, or why it stopped.")
    counts = serializers.DictField(child=serializers.IntegerField())
    on_file_again = serializers.SerializerMethodField(help_text="Patients who have since come with the record number.")
    created_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)

    def get_on_file_again(self, erasure: Erasure) -> list[int]:
        return self.returned[erasure.pk]

    @cached_property
    def returned(self) -> dict[int, list[int]]:
        """One query for a whole list."""
        shown: Any = self.parent.instance if self.parent else [self.instance]
        return reimports.on_file_again(shown[0].project, shown)


class ErasureView(ManagerView):
    serializer_class = ErasureSerializer


class PatientErasureView(ErasureView):
    @extend_schema(responses=ErasurePreviewSerializer)
    def get(self, request: Request, patient_id: int) -> Response:
        """What erasing this patient would remove."""
        return Response(ErasurePreviewSerializer(actions.preview(self.member, patient_id)).data)

    @extend_schema(request=ErasureOrderSerializer, responses={202: ErasureSerializer})
    def post(self, request: Request, patient_id: int) -> Response:
        """Erase the patient for good. Poll the erasure until its state is `done` or `stopped`."""
        erasure = actions.erase(self.member, patient_id, **self.validated_body(ErasureOrderSerializer))
        return self.respond(erasure, status=202)


class ErasureListView(ErasureView, generics.ListAPIView[Erasure]):
    """The project's erasures."""

    def get_queryset(self) -> QuerySet[Erasure]:
        return actions.erasures(self.member)


class ErasureDetailView(ErasureView):
    def get(self, request: Request, erasure_id: int) -> Response:
        """An erasure's state and outcome."""
        return self.respond(get_object_or_404(actions.erasures(self.member), pk=erasure_id))


class RetryErasureView(ErasureView):
    @extend_schema(request=None)
    def post(self, request: Request, erasure_id: int) -> Response:
        """Retry an erasure that has stopped."""
        return self.respond(actions.retry(self.member, erasure_id))
