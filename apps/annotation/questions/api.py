from typing import Any, ClassVar

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.comments import MAX_COMMENT_LENGTH
from chartsift.apps.annotation.form import Form, form_for_settings, form_of
from chartsift.apps.annotation.models import LabellingSettings, Question
from chartsift.apps.annotation.questions import editing, files, options, relabelling
from chartsift.apps.annotation.questions.definitions import definition_of
from chartsift.apps.annotation.questions.removals import refuse_unseen_removals
from chartsift.apps.annotation.questions.serializers import OptionSerializer, QuestionSerializer
from chartsift.parsers.questions import MAX_FILE_BYTES, Definition, read_question_file
from chartsift.web.concurrency import etag_field, etag_of, one_save_at_a_time, refuse_stale
from chartsift.web.downloads import attachment_headers

READERS = (Right.LABEL, Right.BROWSE)


class FormSerializer(serializers.Serializer[Any]):
    form_version = serializers.UUIDField()
    guidelines = serializers.CharField()
    questions = QuestionSerializer(many=True)


class QuestionFileSerializer(serializers.Serializer[Any]):
    file = serializers.FileField()


class TemplateSerializer(serializers.Serializer[Any]):
    template = serializers.ChoiceField(list(files.templates()))


class NewOptionsSerializer(serializers.Serializer[Any]):
    options = serializers.ListField(child=OptionSerializer(), allow_empty=False)
    under = serializers.CharField(default="", allow_blank=True, help_text="The key of an option to split.")


class OptionChangeSerializer(serializers.Serializer[Any]):
    key = serializers.CharField(help_text="The option's present key.")
    option = OptionSerializer()
    under = serializers.CharField(allow_blank=True, help_text="Its parent's key, or empty for the top.")
    etag = etag_field()


class MergeSerializer(serializers.Serializer[Any]):
    option = serializers.CharField()
    into = serializers.CharField(allow_null=True, help_text="Null undoes a merge.")


class SendBackSerializer(serializers.Serializer[Any]):
    options = serializers.ListField(child=serializers.CharField(), default=list, write_only=True)
    before_revision = serializers.IntegerField(min_value=1, max_value=2**31 - 1, required=False, write_only=True)
    containing = serializers.CharField(required=False, max_length=200, write_only=True)
    note = serializers.CharField(
        default="", allow_blank=True, max_length=MAX_COMMENT_LENGTH, write_only=True, help_text="For the annotators."
    )
    count_only = serializers.BooleanField(default=False, write_only=True)
    subjects = serializers.IntegerField(read_only=True)


def _with_etag(form: Form, question: Question) -> Definition:
    definition = definition_of(form, question)
    return {**definition, "etag": etag_of(definition)}


class QuestionView(ProjectView):
    rights: ClassVar[tuple[Right, ...]] = (Right.MANAGE,)

    def whole_form(self) -> Response:
        settings = LabellingSettings.of(self.member.project_id)
        form = form_for_settings(settings)
        questions = [_with_etag(form, question) for question in form.questions.values()]
        return Response({"form_version": form.version, "guidelines": settings.guidelines, "questions": questions})

    def question(self, key: str, status: int = 200) -> Response:
        return Response(self.definition(key), status)

    def definition(self, key: str) -> Definition:
        return _with_etag(form_of(self.member.project_id), editing.get_question(self.member, key))


class QuestionList(QuestionView):
    rights = READERS
    serializer_class = QuestionSerializer

    @extend_schema(responses=FormSerializer, operation_id="questions_list")
    def get(self, request: Request) -> Response:
        """The guidelines and every question, in the order of the form."""
        return self.whole_form()

    @extend_schema(responses={201: QuestionSerializer})
    def post(self, request: Request) -> Response:
        """Add a question to the form. For managers."""
        self.member.require(Right.MANAGE)
        return self.question(editing.create_question(self.member, self.validated_body()).key, 201)


class QuestionDetail(QuestionView):
    rights = READERS
    serializer_class = QuestionSerializer

    def get(self, request: Request, key: str) -> Response:
        """A question's definition."""
        return self.question(key)

    @one_save_at_a_time
    def put(self, request: Request, key: str) -> Response:
        """Replace its definition. Without `options`, they stay as they are.

        Without its `etag`, you cannot remove a term, stem, mapping or option that someone else added.
        """
        self.member.require(Right.MANAGE)
        sent = self.validated_body()
        refuse_stale(sent.get("etag", ""), self.definition(key)["etag"])
        before = editing.get_question(self.member, key)
        after = editing.change_question(self.member, key, sent)
        if not sent.get("etag"):
            refuse_unseen_removals(self.member, before, after, sent)
        return self.question(key)


@extend_schema(responses=QuestionSerializer)
class QuestionOptions(QuestionView):
    @extend_schema(request=NewOptionsSerializer)
    def post(self, request: Request, key: str) -> Response:
        """Add options, or split one."""
        sent = self.validated_body(NewOptionsSerializer)
        options.add_options(self.member, key, sent["options"], under=sent["under"])
        return self.question(key)

    @extend_schema(request=OptionChangeSerializer)
    @one_save_at_a_time
    def put(self, request: Request, key: str) -> Response:
        """Rename, move or retire one option. The `etag` is its question's."""
        sent = self.validated_body(OptionChangeSerializer)
        refuse_stale(sent.get("etag", ""), self.definition(key)["etag"])
        before = editing.get_question(self.member, key)
        options.change_option(self.member, key, sent["key"], sent["option"], parent=sent["under"])
        if sent["option"]["retired"] and not sent.get("etag"):  # which retires those under it too
            after = editing.get_question(self.member, key)
            refuse_unseen_removals(self.member, before, after, {"options": [sent["option"]]})
        return self.question(key)


class MergeOption(QuestionView):
    serializer_class = MergeSerializer

    @extend_schema(responses=QuestionSerializer)
    def post(self, request: Request, key: str) -> Response:
        """Count one option's answers as another's."""
        sent = self.validated_body()
        options.merge_option(self.member, key, sent["option"], into=sent["into"])
        return self.question(key)


class SendBack(QuestionView):
    serializer_class = SendBackSerializer

    def post(self, request: Request, key: str) -> Response:
        """Queue answered subjects again: all, or those that meet every condition. Old answers stay as history."""
        sent, question = self.validated_body(), editing.get_question(self.member, key)
        count_only, note = sent.pop("count_only"), sent.pop("note")
        subject_ids = relabelling.affected_subjects(self.member, question, **sent)
        if not count_only:
            relabelling.send_back(self.member, question, subject_ids, note=note)
        return Response({"subjects": len(subject_ids)})


class QuestionFileView(QuestionView):
    parser_classes = (MultiPartParser,)
    serializer_class = QuestionFileSerializer

    @extend_schema(responses={(200, "application/yaml"): OpenApiTypes.OBJECT})
    def get(self, request: Request) -> HttpResponse:
        """The guidelines and questions as one YAML file."""
        headers = attachment_headers(f"{self.member.project.slug}-questions.yaml", "application/yaml")
        return HttpResponse(files.write_file(self.member), headers=headers)

    @extend_schema(responses=FormSerializer)
    def post(self, request: Request) -> Response:
        """Add the file's questions, and update those that exist."""
        files.load_file(self.member, read_question_file(self.validated_body()["file"].read(MAX_FILE_BYTES + 1)))
        return self.whole_form()


class UseTemplate(QuestionView):
    serializer_class = TemplateSerializer

    @extend_schema(responses=FormSerializer)
    def post(self, request: Request) -> Response:
        """Add a template's questions."""
        files.add_template(self.member, self.validated_body()["template"])
        return self.whole_form()
