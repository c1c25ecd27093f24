from typing import Any, cast

from django.conf import settings
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, permissions, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import administration, audit, invitations, projects, tokens
from chartsift.accounts.access import AdministratorView, ManagerView, ProjectView, SignedInView
from chartsift.accounts.audit_names import with_names
from chartsift.accounts.models import AuditEvent, Invitation, Member, Purpose, Token, User
from chartsift.accounts.roles import Right, Role
from chartsift.errors import UserError
from chartsift.web.concurrency import EditSerializer, one_save_at_a_time


class RolesField(serializers.ListField):
    child = serializers.ChoiceField(Role.choices)


class ProjectSerializer(EditSerializer):
    slug = serializers.CharField(source="project.slug", read_only=True)
    name = serializers.CharField(source="project.name", max_length=100)
    description = serializers.CharField(source="project.description", max_length=2000, allow_blank=True, default="")
    purpose = serializers.ChoiceField(
        Purpose.values,
        source="project.purpose",
        required=False,
        allow_blank=True,
        help_text="Chooses the menu and, in a new project, the first settings.",
    )
    is_synthetic = serializers.BooleanField(source="project.is_synthetic", read_only=True)
    roles = RolesField(read_only=True, help_text="Your roles in the project.")


class MemberSerializer(EditSerializer):
    id = serializers.IntegerField(read_only=True)
    username = serializers.CharField(source="user.username", read_only=True)
    roles = RolesField()


class InvitationSerializer(serializers.Serializer[Invitation]):
    id = serializers.IntegerField(read_only=True)
    roles = RolesField()
    note = serializers.CharField(max_length=100, allow_blank=True, default="")
    expires_at = serializers.DateTimeField(read_only=True)


class NewInvitationSerializer(InvitationSerializer):
    link = serializers.URLField(read_only=True, help_text="Works once, and is not shown again.")


class JoinSerializer(serializers.Serializer[Any]):
    link = serializers.CharField(write_only=True, help_text="An invitation, or the link to the first account.")
    username = serializers.CharField(max_length=150)
    password = serializers.CharField(write_only=True, trim_whitespace=False)
    token = serializers.CharField(read_only=True)


class TokenSerializer(serializers.ModelSerializer[Token]):
    project = serializers.CharField(source="project.slug", allow_null=True)

    class Meta:
        model = Token
        fields = ["id", "name", "project", "excluded_projects", "is_read_only", "created_at", "expires_at"]


class AuditEventListSerializer(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> list[Any]:
        rows = zip(super().to_representation(events := list(data)), with_names(events), strict=True)
        return [{**row, "target_name": named.target_name} for row, named in rows]


class AuditEventSerializer(serializers.ModelSerializer[AuditEvent]):
    username = serializers.CharField(source="user.username", allow_null=True)
    target_name = serializers.CharField(default="", help_text="Its name today. Empty for a patient or a document.")

    class Meta:
        model = AuditEvent
        fields = ["id", "at", "username", "action", "target_type", "target_id", "target_name", "details"]
        list_serializer_class = AuditEventListSerializer


class AccountSerializer(serializers.Serializer[User]):
    id = serializers.IntegerField()
    username = serializers.CharField()
    is_administrator = serializers.BooleanField(source="is_superuser")
    is_active = serializers.BooleanField()
    is_locked = serializers.BooleanField()
    has_totp = serializers.BooleanField()
    has_sso = serializers.BooleanField()
    last_login = serializers.DateTimeField(allow_null=True)


class AccountChangeSerializer(serializers.Serializer[Any]):
    change = serializers.ChoiceField(list(administration.CHANGES))


class AccountEventSerializer(AuditEventSerializer):
    account = serializers.CharField(allow_null=True, help_text="The account that it was done to.")

    class Meta(AuditEventSerializer.Meta):
        fields = [*AuditEventSerializer.Meta.fields, "account"]


class JoinView(generics.GenericAPIView[Any]):
    audience = "anyone"
    authentication_classes = ()
    permission_classes = (permissions.AllowAny,)
    serializer_class = JoinSerializer

    @extend_schema(responses={201: JoinSerializer})
    def post(self, request: Request) -> Response:
        """Make an account from a one-time link, and get its first token."""
        if settings.REQUIRE_TOTP != "off":
            raise UserError("Accounts here need an authenticator app. Open the link in a browser.")
        serializer = JoinSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        sent = serializer.validated_data
        secret = sent["link"].rstrip("/").rpartition("/")[2]
        user, _ = invitations.sign_up(secret, username=sent["username"], password=sent["password"])
        return Response({"username": user.username, "token": tokens.create_token(user, name="First token")}, 201)


class TokenList(SignedInView, generics.ListAPIView[Token]):
    """Your tokens. Only a browser can create one, so a stolen token cannot be used to get a longer-lived one."""

    serializer_class = TokenSerializer

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.active_tokens().filter(user=cast(User, self.request.user)).select_related("project")


class TokenDetail(SignedInView):
    serializer_class = TokenSerializer

    def delete(self, request: Request, token_id: int) -> Response:
        """Revoke it."""
        tokens.revoke_token(cast(User, request.user), token_id)
        return Response(status=204)


class AccountList(AdministratorView, generics.ListAPIView[User]):
    """Every account. For an administrator."""

    serializer_class = AccountSerializer

    def get_queryset(self) -> QuerySet[User]:
        return administration.accounts()


class AccountChangeView(AdministratorView):
    serializer_class = AccountChangeSerializer

    @extend_schema(responses=AccountSerializer)
    def post(self, request: Request, user_id: int) -> Response:
        """Unlock, disable or enable someone else's account, or take away a way to sign in that they have lost."""
        administration.change_account(cast(User, request.user), user_id, **self.validated_body())
        return Response(AccountSerializer(administration.accounts().get(pk=user_id)).data)


@extend_schema(parameters=[OpenApiParameter("person")])
class AccountEventList(AdministratorView, generics.ListAPIView[AuditEvent]):
    """Sign-ins, failures and changes to accounts. For an administrator."""

    serializer_class = AccountEventSerializer

    def get_queryset(self) -> QuerySet[AuditEvent]:
        return administration.account_events(self.request.query_params.get("person", ""))


class ProjectList(SignedInView, generics.ListAPIView[Member]):
    """Your projects."""

    serializer_class = ProjectSerializer

    def get_queryset(self) -> QuerySet[Member]:
        excluded = self.request.auth.excluded_projects if isinstance(self.request.auth, Token) else []
        return projects.memberships(cast(User, self.request.user)).exclude(project__slug__in=excluded)

    @extend_schema(responses={201: ProjectSerializer})
    def post(self, request: Request) -> Response:
        """Create a project, with you as its manager."""
        member = projects.create_project(cast(User, request.user), **self.validated_body()["project"])
        return Response(ProjectSerializer(member).data, 201)


class ProjectDetail(ProjectView):
    rights = (Right.ENTER,)
    serializer_class = ProjectSerializer

    @extend_schema(tags=["projects"], operation_id="projects_retrieve")
    def get(self, request: Request) -> Response:
        """The project, and your roles in it."""
        return Response(ProjectSerializer(self.member).data)

    @extend_schema(tags=["projects"], operation_id="projects_update")
    @one_save_at_a_time
    def put(self, request: Request) -> Response:
        """Rename or describe the project. For managers."""
        self.member.require(Right.MANAGE)
        projects.update_project(self.member, **self.validated_body(instance=self.member)["project"])
        return self.get(request)


class MemberList(ManagerView, generics.ListAPIView[Member]):
    """The project's members, and their roles."""

    serializer_class = MemberSerializer

    def get_queryset(self) -> QuerySet[Member]:
        return projects.project_members(self.member)


class MemberDetail(ManagerView):
    serializer_class = MemberSerializer

    @one_save_at_a_time
    def put(self, request: Request, member_id: int) -> Response:
        """Set a member's roles."""
        sent = self.validated_body(instance=get_object_or_404(projects.project_members(self.member), pk=member_id))
        return Response(MemberSerializer(projects.set_roles(self.member, member_id, **sent)).data)

    def delete(self, request: Request, member_id: int) -> Response:
        """End a member's access. Their answers stay."""
        projects.remove_member(self.member, member_id)
        return Response(status=204)


class InvitationList(ManagerView, generics.ListAPIView[Invitation]):
    """Invitations that can still be used."""

    keeps_reply = False
    serializer_class = InvitationSerializer

    def get_queryset(self) -> QuerySet[Invitation]:
        return invitations.pending(self.member)

    @extend_schema(responses={201: NewInvitationSerializer})
    def post(self, request: Request) -> Response:
        """Make a link that lets one person join with these roles."""
        invitation, path = invitations.invite(self.member, **self.validated_body())
        return Response({**InvitationSerializer(invitation).data, "link": request.build_absolute_uri(path)}, 201)


class InvitationDetail(ManagerView):
    serializer_class = InvitationSerializer

    def delete(self, request: Request, invitation_id: int) -> Response:
        """Withdraw an invitation, so that its link no longer works."""
        invitations.withdraw(self.member, invitation_id)
        return Response(status=204)


@extend_schema(parameters=[OpenApiParameter("person"), OpenApiParameter("action", description="Its first letters.")])
class AuditEventList(ManagerView, generics.ListAPIView[AuditEvent]):
    """Who viewed, searched, changed and exported what."""

    serializer_class = AuditEventSerializer

    def get_queryset(self) -> QuerySet[AuditEvent]:
        asked = self.request.query_params
        return audit.events(self.member, username=asked.get("person", ""), action=asked.get("action", ""))
