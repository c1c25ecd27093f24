from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.apps.datasets import versions
from chartsift.apps.datasets.api import DatasetManagerView
from chartsift.apps.datasets.deidentification import preview, rare_words, recheck, sample_check, serializers
from chartsift.apps.datasets.serializers import DatasetRowQuerySerializer, DatasetRowsSerializer, DatasetSerializer
from chartsift.web.concurrency import one_save_at_a_time


class DatasetPreview(DatasetManagerView):
    @extend_schema(parameters=[DatasetRowQuerySerializer], responses=DatasetRowsSerializer)
    def get(self, request: Request, dataset_id: int) -> Response:
        """A draft's redacted text, the likeliest misses first. `_marks` lists a row's replacements and suspects."""
        page = preview.preview(self.member, dataset_id, **self.row_query())
        return self.page_response(list(map(serializers.row_with_marks, page.rows)), page.next)


class DatasetRareWords(DatasetManagerView):
    @extend_schema(parameters=[serializers.RareWordsQuerySerializer], responses=serializers.RareWordsSerializer)
    def get(self, request: Request, dataset_id: int) -> Response:
        """The rare words that remain in a draft, the likeliest identifiers first. Mark them to get the next ones."""
        limit = self.validated_query(serializers.RareWordsQuerySerializer)["limit"]
        page = rare_words.list_rare_words(self.member, dataset_id, limit=limit)
        return Response(serializers.RareWordsSerializer(page).data)


class DatasetMarks(DatasetManagerView):
    @extend_schema(request=serializers.MarkedWordsSerializer)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Mark words as identifiers or as harmless. The project's later datasets inherit both."""
        marked = self.validated_body(serializers.MarkedWordsSerializer)
        return self.respond(preview.mark_words(self.member, dataset_id, **marked))

    @extend_schema(responses=DatasetSerializer)
    def delete(self, request: Request, dataset_id: int) -> Response:
        """Forget which words were marked as harmless in this project, so that they are listed again."""
        return self.respond(rare_words.restore_cleared_words(self.member, dataset_id))


class DatasetPhrases(DatasetManagerView):
    @extend_schema(request=serializers.DatasetPhrasesSerializer)
    @one_save_at_a_time
    def put(self, request: Request, dataset_id: int) -> Response:
        """Redact it again, with these phrases too. Send the whole list."""
        phrases = self.valid_edit(serializers.DatasetPhrasesSerializer, dataset_id)["phrases"]
        return self.respond(preview.redact_again(self.member, dataset_id, phrases))


class DatasetApproval(DatasetManagerView):
    @extend_schema(request=serializers.DatasetApprovalSerializer)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Accept the text that you have previewed. The dataset is then frozen, and can be released."""
        checksum = self.validated_body(serializers.DatasetApprovalSerializer)["checksum"]
        return self.respond(preview.approve(self.member, dataset_id, checksum))


class SampleView(DatasetManagerView):
    serializer_class = serializers.SampleSerializer  # type: ignore[assignment]

    def sample_response(self, dataset_id: int, number: int | None = None) -> Response:
        item, dataset = (
            sample_check.read_item(self.member, dataset_id, number),
            versions.get_dataset(self.member, dataset_id),
        )
        found = {"checksum": dataset.checksum, "summary": sample_check.summary(dataset), "item": item}
        return self.respond(found)


class DatasetSample(SampleView):
    @extend_schema(parameters=[serializers.SampleQuerySerializer])
    def get(self, request: Request, dataset_id: int) -> Response:
        """The state of the sample check, and a row to read."""
        return self.sample_response(dataset_id, self.validated_query(serializers.SampleQuerySerializer)["number"])

    @extend_schema(request=serializers.NewSampleSerializer)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Draw the random sample. If this text has one already, it stays."""
        sample_check.start_check(self.member, dataset_id, self.validated_body(serializers.NewSampleSerializer)["size"])
        return self.sample_response(dataset_id)


class DatasetSampleVerdict(SampleView):
    @extend_schema(request=serializers.SampleVerdictSerializer)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Say whether a row of the sample still holds an identifier. The reply has the next row."""
        sample_check.record_verdict(self.member, dataset_id, **self.validated_body(serializers.SampleVerdictSerializer))
        return self.sample_response(dataset_id)


class DatasetRecheck(DatasetManagerView):
    serializer_class = serializers.RecheckSerializer  # type: ignore[assignment]

    def get(self, request: Request, dataset_id: int) -> Response:
        """What today's de-identification would remove from a frozen dataset, as of its latest recheck."""
        examples = list(map(serializers.row_with_marks, recheck.example_rows(self.member, dataset_id)))
        dataset = versions.get_dataset(self.member, dataset_id)
        job = recheck.latest_job(dataset)
        found = {"state": job and job.state, "error": job.error if job else "", "summary": dataset.recheck}
        return self.respond({**found, "examples": examples})

    @extend_schema(request=None)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Start a recheck. Poll this address until its state is `done` or `failed`."""
        recheck.request_recheck(self.member, dataset_id)
        return self.get(request, dataset_id)
