from typing import Annotated, Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView
from chartsift.errors import UserError
from chartsift.jobs import project_jobs
from chartsift.jobs.kinds import label_of
from chartsift.jobs.models import Job, State
from chartsift.web.serializers import id_field, reply_of, serializer_for


class JobSerializer(serializers.ModelSerializer[Job]):
    name = serializers.SerializerMethodField()
    seconds_left = serializers.FloatField(allow_null=True)

    class Meta:
        model = Job
        fields = [
            *("id", "kind", "name", "group", "state", "done", "total", "seconds_left", "attempts", "error"),
            *("created_at", "started_at", "finished_at"),
        ]

    def get_name(self, job: Job) -> str:
        return label_of(job.kind)


class JobChoiceSerializer(serializers.Serializer[Any]):
    """The jobs that match everything given."""

    id = id_field(required=False)
    kind = serializers.CharField(required=False)
    group = serializers.CharField(required=False, allow_blank=True)
    state = serializers.ChoiceField(State.choices, required=False)


JobCountSerializer = reply_of("JobCount", count=Annotated[int, "How many jobs changed."])


def job_filter(sent: object) -> dict[str, Any]:
    choice = JobChoiceSerializer(data=sent)
    # A misspelt name must not choose every job.
    if not choice.is_valid() or not choice.validated_data:
        raise UserError("Choose jobs by a valid id, kind, group or state.")
    return dict(choice.validated_data)


@extend_schema(parameters=[JobChoiceSerializer])
class JobList(ManagerView, generics.ListAPIView[Job]):
    """Background work. Jobs that ended well are kept for a week."""

    serializer_class = JobSerializer

    def get_queryset(self) -> QuerySet[Job]:
        return project_jobs.visible_to(self.member, **self.validated_query(JobChoiceSerializer))


class JobDetail(ManagerView):
    serializer_class = JobSerializer

    def get(self, request: Request, job_id: int) -> Response:
        """A job's state and progress."""
        return Response(JobSerializer(get_object_or_404(project_jobs.visible_to(self.member), pk=job_id)).data)


class JobProgress(ManagerView):
    serializer_class = serializer_for(project_jobs.JobBatch)
    pagination_class = None

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """The first 50 batches of unfinished work, with the time left. Empty when the project is idle."""
        return self.respond(project_jobs.batches(self.member), many=True)


class CancelJobs(ManagerView):
    @extend_schema(request=JobChoiceSerializer, responses=JobCountSerializer)
    def post(self, request: Request) -> Response:
        """Cancel waiting and running jobs. What they have finished is kept."""
        return Response({"count": project_jobs.cancel_jobs(self.member, **job_filter(request.data))})


class RetryJobs(ManagerView):
    @extend_schema(request=JobChoiceSerializer, responses=JobCountSerializer)
    def post(self, request: Request) -> Response:
        """Run failed and cancelled jobs again, each from where it stopped."""
        return Response({"count": project_jobs.retry_jobs(self.member, **job_filter(request.data))})
