from typing import Any

from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.charts.models import TriageRule
from chartsift.apps.charts.triage import rules, sign_offs
from chartsift.apps.charts.triage.inbox import open_inbox
from chartsift.apps.charts.triage.rows import load_tray_pages
from chartsift.apps.search.serializers import FoundDocumentSerializer, FoundSnippetSerializer
from chartsift.web.concurrency import EditSerializer, one_save_at_a_time
from chartsift.web.serializers import id_field


class TriageRuleSerializer(EditSerializer, serializers.ModelSerializer[TriageRule]):
    class Meta:
        model = TriageRule
        fields = ["id", "name", "query", "action", "overdue_hours", "position"]
        extra_kwargs = {"overdue_hours": {"max_value": rules.MAX_OVERDUE_HOURS}, "position": {"max_value": 10**6}}


class InboxFilterSerializer(serializers.Serializer[Any]):
    mine = serializers.BooleanField(default=False, help_text="Only your own patients.")
    new = serializers.BooleanField(default=False, help_text="Only what you have not seen.")
    tray = serializers.CharField(default="", help_text="A tray's key, or `signed`, to page through it.")
    cursor = id_field(default=None)


class SignOffSerializer(serializers.Serializer[Any]):
    by = serializers.CharField(source="user.username")
    at = serializers.DateTimeField()


class InboxRowSerializer(FoundDocumentSerializer):
    is_seen = serializers.BooleanField()
    is_overdue = serializers.BooleanField()
    sign_off = SignOffSerializer(allow_null=True)
    doubts = serializers.ListField(child=serializers.CharField())
    evidence = FoundSnippetSerializer(allow_null=True)


class TraySerializer(serializers.Serializer[Any]):
    key = serializers.CharField(source="tray.key")
    name = serializers.CharField(source="tray.name")
    is_urgent = serializers.BooleanField(source="tray.is_urgent")
    is_folded = serializers.BooleanField(source="tray.is_folded")
    count = serializers.IntegerField()
    cursor = serializers.IntegerField(allow_null=True)
    documents = InboxRowSerializer(source="rows", many=True)


class InboxSerializer(serializers.Serializer[Any]):
    trays = TraySerializer(many=True)
    broken_rules = serializers.ListField(child=serializers.CharField(), help_text="They place no document.")


class TriageView(ProjectView):
    rights = (Right.BROWSE,)
    pagination_class = None


class InboxView(TriageView):
    serializer_class = InboxSerializer

    @extend_schema(parameters=[InboxFilterSerializer])
    def get(self, request: Request) -> Response:
        """What nobody has signed off, most urgent first."""
        asked = self.validated_query(InboxFilterSerializer)
        inbox = open_inbox(self.member, mine=asked["mine"], new=asked["new"])
        trays = load_tray_pages(self.member, inbox, only=asked["tray"], cursor=asked["cursor"])
        if not trays:
            raise Http404
        found = {"trays": trays, "broken_rules": [f"{rule.name}: {problem}" for rule, problem in inbox.broken]}
        return Response(InboxSerializer(found, context={"form": form_of(self.member.project_id)}).data)


@extend_schema(request=None, responses={204: None})
class SeenView(TriageView):
    def put(self, request: Request, document_id: int) -> Response:
        """Mark it as seen by you."""
        sign_offs.mark_seen(self.member, document_id)
        return Response(status=204)

    def delete(self, request: Request, document_id: int) -> Response:
        """Mark the document as not seen by you."""
        sign_offs.mark_seen(self.member, document_id, is_seen=False)
        return Response(status=204)


class SignOffView(TriageView):
    serializer_class = SignOffSerializer

    @extend_schema(request=None)
    def put(self, request: Request, document_id: int) -> Response:
        """Sign it off, which takes it out of everyone's inbox."""
        return Response(SignOffSerializer(sign_offs.sign_off(self.member, document_id)).data)

    def delete(self, request: Request, document_id: int) -> Response:
        """Take a sign-off back, which returns the document to the inbox."""
        sign_offs.undo_sign_off(self.member, document_id)
        return Response(status=204)


class TriageRuleListView(TriageView):
    serializer_class = TriageRuleSerializer

    @extend_schema(responses=TriageRuleSerializer(many=True))
    def get(self, request: Request) -> Response:
        """In the order in which they are tried."""
        ordered: Any = rules.rules_of(self.member)
        return Response(TriageRuleSerializer(ordered, many=True).data)

    @extend_schema(responses={201: TriageRuleSerializer})
    def post(self, request: Request) -> Response:
        """Add a rule to the inbox. For managers."""
        self.member.require(Right.MANAGE)
        return Response(TriageRuleSerializer(rules.save_rule(self.member, **self.validated_body())).data, 201)


class TriageRuleView(TriageView):
    rights = (Right.MANAGE,)
    serializer_class = TriageRuleSerializer

    @one_save_at_a_time
    def put(self, request: Request, rule_id: int) -> Response:
        """Change a rule."""
        sent = self.validated_body(instance=rules.rule_of(self.member, rule_id))
        return Response(TriageRuleSerializer(rules.save_rule(self.member, rule_id, **sent)).data)

    def delete(self, request: Request, rule_id: int) -> Response:
        """Delete a rule."""
        rules.delete_rule(self.member, rule_id)
        return Response(status=204)
