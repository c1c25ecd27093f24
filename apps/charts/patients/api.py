from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import audit
from chartsift.accounts.access import ManagerView, ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.charts.patients.chart import Chart, open_chart
from chartsift.apps.charts.triage import sign_offs
from chartsift.apps.documents import patients
from chartsift.apps.documents.models import Patient
from chartsift.apps.search.serializers import FoundDocumentSerializer, FoundFactSerializer, FoundPatientSerializer
from chartsift.web.concurrency import etag_field, etag_of, one_save_at_a_time, refuse_stale


class PatientDetailsSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=200, allow_blank=True, required=False)
    birth_date = serializers.DateField(allow_null=True, required=False)
    sex = serializers.ChoiceField(patients.SEXES, allow_blank=True, required=False)


class PatientChangeSerializer(PatientDetailsSerializer):
    etag = etag_field()


class EditablePatientSerializer(FoundPatientSerializer):
    etag = serializers.SerializerMethodField()

    def get_etag(self, patient: Patient) -> str:
        return etag_of(PatientDetailsSerializer(patient).data)


class RecordNumberSerializer(serializers.Serializer[Any]):
    record_number = serializers.CharField(max_length=200)


class NewPatientSerializer(RecordNumberSerializer, PatientDetailsSerializer):
    check_duplicates = serializers.BooleanField(
        default=False, help_text="Refuse with 409 if they seem to be on file under another number."
    )


class RefilingSerializer(serializers.Serializer[Any]):
    record_number = serializers.CharField(max_length=200, allow_blank=True, required=False, help_text="Empty: nobody.")
    clinical_date = serializers.DateField(allow_null=True, required=False)


class StatementSerializer(serializers.Serializer[Any]):
    fact = FoundFactSerializer()
    document = serializers.IntegerField(source="source.document.pk")
    clinical_date = serializers.DateField(source="source.document.clinical_date", allow_null=True)
    date = serializers.DateField(
        source="source.date",
        allow_null=True,
        help_text="When it was collected, or else that of the report within the document.",
    )


class ChartSerializer(serializers.Serializer[Any]):
    patient = EditablePatientSerializer()
    facts = FoundFactSerializer(source="own_facts", many=True)
    latest = StatementSerializer(many=True)
    undated = StatementSerializer(many=True, help_text="Undated values that differ from the latest, and may be newer.")
    onsets = StatementSerializer(many=True, help_text="The first positive report of each finding.")
    documents = FoundDocumentSerializer(source="entries", many=True)
    is_withheld = serializers.BooleanField(help_text="Some facts are left out, as you may yet label them blind.")


class PatientView(ProjectView):
    rights = (Right.BROWSE,)

    def chart(self, patient_id: int) -> Chart:
        return open_chart(self.member, patient_id, reveal=self.request.query_params.get("reveal") == "true")


class PatientListView(PatientView, generics.ListAPIView[Patient]):
    serializer_class = EditablePatientSerializer

    def get_queryset(self) -> QuerySet[Patient]:
        return patients.find_patients(self.member, self.request.query_params.get("find", "")[:200])

    @extend_schema(
        parameters=[OpenApiParameter("find", description="A record number, name, birth date or birth year.")]
    )
    def get(self, request: Request, *args: Any, **parts: Any) -> Response:
        """List or find patients."""
        response = self.list(request)
        audit.record(self.member, "patients.listed", patients=[row["id"] for row in response.data["results"]])
        return response

    @extend_schema(request=NewPatientSerializer, responses={201: EditablePatientSerializer})
    def post(self, request: Request) -> Response:
        """Add a patient."""
        patient = patients.add_patient(self.member, **self.validated_body(NewPatientSerializer))
        return Response(EditablePatientSerializer(patient).data, 201)


class ChartView(PatientView):
    @extend_schema(parameters=[OpenApiParameter("reveal", bool)], responses=ChartSerializer)
    def get(self, request: Request, patient_id: int) -> Response:
        """Their chart."""
        chart = self.chart(patient_id)
        return Response(ChartSerializer(chart, context={"form": chart.form}).data)

    @extend_schema(request=PatientChangeSerializer, responses=EditablePatientSerializer)
    @one_save_at_a_time
    def patch(self, request: Request, patient_id: int) -> Response:
        """Correct a patient's details."""
        sent = self.validated_body(PatientChangeSerializer)
        stored = get_object_or_404(patients.patients_of(self.member), pk=patient_id)
        refuse_stale(sent.pop("etag", ""), EditablePatientSerializer().get_etag(stored))
        return Response(EditablePatientSerializer(patients.change_patient(self.member, patient_id, **sent)).data)


@extend_schema(request=None, responses={204: None})
class FollowPatientView(PatientView):
    def put(self, request: Request, patient_id: int) -> Response:
        """Add the patient to your own list."""
        sign_offs.follow(self.member, patient_id, True)
        return Response(status=204)

    def delete(self, request: Request, patient_id: int) -> Response:
        """Take the patient off your own list."""
        sign_offs.follow(self.member, patient_id, False)
        return Response(status=204)


class MergePatientsView(ManagerView):
    serializer_class = RecordNumberSerializer

    @extend_schema(responses={201: FoundPatientSerializer})
    def post(self, request: Request, patient_id: int) -> Response:
        """Merge the patient with this record number into this one. The reply is the one who was merged."""
        merge = patients.merge_patients(self.member, patient_id, **self.validated_body())
        return Response(FoundPatientSerializer(merge.merged).data, 201)


class UndoMergeView(ManagerView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, patient_id: int, merged_id: int) -> Response:
        """Undo a merge."""
        patients.undo_merge(self.member, patient_id, merged_id)
        return Response(status=204)


class RefileDocumentView(PatientView):
    serializer_class = RefilingSerializer

    @extend_schema(responses={204: None})
    @transaction.atomic
    def patch(self, request: Request, document_id: int) -> Response:
        """Move a document to another patient, or give it a date. Its facts follow."""
        sent = self.validated_body()
        sign_offs.document_of(self.member, document_id)
        if "record_number" in sent:
            patients.move_document(self.member, document_id, record_number=sent["record_number"])
        if "clinical_date" in sent:
            patients.date_document(self.member, document_id, clinical_date=sent["clinical_date"])
        return Response(status=204)
