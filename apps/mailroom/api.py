from datetime import date

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import audit
from chartsift.accounts.access import ManagerView, ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.documents.patients import add_patient
from chartsift.apps.mailroom import daily_counts, filing, intake, leases, presenters, serializers
from chartsift.apps.mailroom.models import Fax, MailSettings
from chartsift.apps.mailroom.outbound import backlog, deliveries
from chartsift.apps.mailroom.serializers import FaxPatientSerializer, FaxSerializer, FaxSummarySerializer
from chartsift.apps.mailroom.settings import change_settings
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.serializers import reply_of, serializer_for


class MailView(ProjectView):
    """For speed, `presenters` builds the large responses without serializers. Tests check them against the schema."""

    rights = (Right.FILE,)

    def summary(self, fax: Fax, status: int = 200) -> Response:
        audit.record(self.member, "faxes.listed", documents=[fax.document_id])
        return Response(FaxSummarySerializer(fax).data, status=status)


class FaxList(MailView):
    serializer_class = FaxSummarySerializer

    @extend_schema(parameters=[serializers.FaxFilterSerializer], responses=FaxSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        """The project's faxes, oldest first."""
        found = leases.faxes_of(self.member).filter(**self.validated_query(serializers.FaxFilterSerializer))
        faxes = self.paginate_queryset(found.select_related("document", "holder", "filed_by").defer("draft")) or []
        audit.record_shown(self.member, "faxes.listed", documents=[fax.document_id for fax in faxes])
        return self.get_paginated_response(list(FaxSummarySerializer(faxes, many=True).data))

    @extend_schema(request=serializers.SplitOrJoinSerializer, responses={201: FaxSummarySerializer})
    def post(self, request: Request) -> Response:
        """Put scans that are on file into one fax, to split or join them. To send a new fax, upload it with `mail`."""
        sent = self.validated_body(serializers.SplitOrJoinSerializer)
        return self.summary(intake.open_as_fax(self.member, sent["documents"]), 201)


class NextFax(MailView):
    @extend_schema(request=serializers.NextFaxSerializer, responses={200: FaxSummarySerializer, 204: None})
    def post(self, request: Request) -> Response:
        """Lease the oldest waiting fax that nobody else has open."""
        fax = leases.take_next(self.member, **self.validated_body(serializers.NextFaxSerializer))
        return self.summary(fax) if fax else Response(status=204)


class FaxDetail(MailView):
    serializer_class = FaxSerializer

    def get(self, request: Request, fax_id: int) -> Response:
        """Its sheets, its plan and its proposals."""
        return Response(presenters.present_fax(self.member, presenters.get_fax(self.member, fax_id)))


class FaxLease(MailView):
    @extend_schema(request=serializers.TakeFaxSerializer, responses=FaxSerializer)
    def post(self, request: Request, fax_id: int) -> Response:
        """Lease it for fifteen minutes. Saving a draft renews the lease."""
        fax = leases.take(self.member, fax_id, **self.validated_body(serializers.TakeFaxSerializer))
        return Response(presenters.present_fax(self.member, fax))

    @extend_schema(responses={204: None})
    def delete(self, request: Request, fax_id: int) -> Response:
        """Release the lease. The draft is kept."""
        leases.release(self.member, fax_id)
        return Response(status=204)


class FaxDraft(MailView):
    @extend_schema(request=serializers.PlannedFaxSerializer, responses=serializers.FaxVersionSerializer)
    def put(self, request: Request, fax_id: int) -> Response:
        """Save a draft. Workers then make proposals for any new part."""
        fax = leases.save_draft(self.member, fax_id, **self.validated_body(serializers.PlannedFaxSerializer))
        return Response({"version": fax.version})

    @extend_schema(responses={204: None})
    def delete(self, request: Request, fax_id: int) -> Response:
        """Discard the draft. A waiting fax is `reading` until it has new proposals."""
        leases.drop_draft(self.member, fax_id)
        return Response(status=204)


class FaxProposals(MailView):
    @extend_schema(parameters=[serializers.ProposalsAfterSerializer], responses=serializers.FaxProposalsSerializer)
    def get(self, request: Request, fax_id: int) -> Response:
        fax = presenters.get_fax(self.member, fax_id)
        asked = self.validated_query(serializers.ProposalsAfterSerializer)
        return Response(presenters.new_proposals(self.member, fax, **asked))


class FileFax(MailView):
    @extend_schema(request=serializers.PlannedFaxSerializer, responses=serializers.FiledFaxSerializer)
    def post(self, request: Request, fax_id: int) -> Response:
        """File it, or correct how it is filed. The same request again changes nothing."""
        fax = filing.file_fax(self.member, fax_id, **self.validated_body(serializers.PlannedFaxSerializer))
        return Response(presenters.filed(fax))


class FaxPatients(MailView):
    serializer_class = FaxPatientSerializer
    pagination_class = None

    @extend_schema(parameters=[serializers.SearchTextSerializer], responses=FaxPatientSerializer(many=True))
    def get(self, request: Request, fax_id: int) -> Response:
        """A few patients, by the start of a record number, a birth date, or parts of a name."""
        fax = presenters.get_fax(self.member, fax_id)
        typed = self.validated_query(serializers.SearchTextSerializer)["q"]
        return Response(presenters.find_patients(self.member, fax, typed))

    @extend_schema(responses={201: FaxPatientSerializer})
    def post(self, request: Request, fax_id: int) -> Response:
        """Add a patient whom this fax names."""
        presenters.get_fax(self.member, fax_id)
        return self.respond(add_patient(self.member, **self.validated_body()), status=201)


class ParseDate(MailView):
    @extend_schema(parameters=[serializers.SearchTextSerializer], responses=reply_of("PossibleDates", dates=list[date]))
    def get(self, request: Request) -> Response:
        """The days that a typed date may mean."""
        typed = self.validated_query(serializers.SearchTextSerializer)["q"]
        return Response({"dates": presenters.possible_dates(self.member, typed)})


class DailyCount(MailView):
    serializer_class = serializer_for(daily_counts.MailDay)
    pagination_class = None

    @extend_schema(parameters=[serializers.CountSinceSerializer], responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """For each day, how many pages were received, filed, set aside or are waiting."""
        days = daily_counts.daily_count(self.member, **self.validated_query(serializers.CountSinceSerializer))
        return self.respond(days, many=True)


class DeliveryList(MailView):
    serializer_class = serializers.DeliverySerializer

    @extend_schema(parameters=[serializers.DeliveryFilterSerializer], responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """What has gone, or is to go, to the outbound folder."""
        asked = self.validated_query(serializers.DeliveryFilterSerializer)
        found = deliveries.deliveries_of(self.member).filter(**asked)
        shown = self.paginate_queryset(found) or []
        audit.record_shown(self.member, "deliveries.listed", documents=[delivery.document_id for delivery in shown])
        return self.get_paginated_response(list(serializers.DeliverySerializer(shown, many=True).data))


class RetryDeliveries(MailView):
    @extend_schema(request=None, responses=reply_of("RetriedDeliveries", retried=int))
    def post(self, request: Request) -> Response:
        """Try every failed delivery again."""
        return Response({"retried": deliveries.retry(self.member)})


class SendUnsent(ManagerView):
    @extend_schema(request=None, responses=reply_of("QueuedDeliveries", queued=int))
    def post(self, request: Request) -> Response:
        """Send the documents that were filed while there was no outbound folder."""
        return Response({"queued": backlog.send_unsent(self.member)})


class ResumeDeliveries(ManagerView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request) -> Response:
        """Let a restored copy send to the record system."""
        backlog.resume(self.member)
        return Response(status=204)


class ConfirmDelivery(MailView):
    @extend_schema(request=serializers.DeliveryConfirmationSerializer, responses={204: None})
    def post(self, request: Request, delivery_id: int) -> Response:
        """Say whether a delivery that is in doubt has reached the record system."""
        sent = self.validated_body(serializers.DeliveryConfirmationSerializer)
        deliveries.confirm_delivery(self.member, delivery_id, **sent)
        return Response(status=204)


class MailSettingsView(ManagerView):
    serializer_class = serializers.MailSettingsSerializer

    def get(self, request: Request) -> Response:
        """What enters the mail room, and where filed documents go."""
        return self.respond(MailSettings.of(self.member.project_id))

    @one_save_at_a_time
    def patch(self, request: Request) -> Response:
        """Change what enters the mail room, or where filed documents go."""
        sent = self.validated_body(instance=MailSettings.of(self.member.project_id), partial=True)
        return self.respond(change_settings(self.member, **sent))
