"""The page and the API calls for reading an upload's file again."""

from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.importing import encodings, reimport, upload_status, uploads
from chartsift.apps.documents.importing.api import UploadView
from chartsift.apps.documents.models import Change, Upload
from chartsift.web.paging import parse_int


def _note_shown(member: Member, upload: Upload, shown: list[Change]) -> None:
    documents, patients = ({getattr(one, name) for one in shown} - {None} for name in ("document_id", "patient_id"))
    audit.record(member, "upload.changes_viewed", upload, documents=sorted(documents), patients=sorted(patients))


@project_page(Right.MANAGE)
def changes_page(request: HttpRequest, member: Member, upload_id: int) -> HttpResponse:
    upload = uploads.find(member, upload_id)
    if request.method == "POST":
        if "apply" in request.POST:
            reimport.apply(member, upload)
        elif "discard" in request.POST:
            reimport.discard(member, upload)
            messages.info(request, "Nothing was changed.")
            return redirect("upload", member.project.slug, upload.pk)
        else:
            reimport.preview(member, upload, encoding=request.POST.get("encoding"))
        return redirect(request.path)
    state, listed = reimport.state_of(upload), reimport.changes_of(upload)
    is_busy = state == "previewing" or upload.is_active
    later = listed.filter(pk__gte=parse_int(request.GET.get("from")) or 0).select_related("document", "patient")
    rows = [] if is_busy else list(later.order_by("pk")[: upload_status.LISTED + 1])
    if rows:
        _note_shown(member, upload, rows[: upload_status.LISTED])
    named = upload.preview_encoding if upload.preview_encoding is not None else reimport.named_encoding(upload)
    context = {
        "upload": upload,
        "state": state,
        "is_busy": is_busy,
        "error": reimport.error_of(upload) if state == "failed" else "",
        "count": listed.count(),
        "rows": rows[: upload_status.LISTED],
        "next_row": rows[upload_status.LISTED].pk if len(rows) > upload_status.LISTED else None,
        "encodings": encodings.choices(named),
        "named": named,
    }
    return render(request, "documents/reimport.html" + "#live" * bool(request.headers.get("HX-Request")), context)


class RereadSerializer(serializers.Serializer[Any]):
    encoding = serializers.CharField(
        required=False, allow_blank=True, max_length=40, write_only=True, help_text="Empty: the file's own."
    )
    state = serializers.CharField(read_only=True, help_text="previewing, previewed, failed, or empty for no preview.")
    error = serializers.CharField(read_only=True)
    changes = serializers.IntegerField(read_only=True)


class ChangeSerializer(serializers.ModelSerializer[Change]):
    class Meta:
        model = Change
        fields = ["id", "upload", "line", "document", "patient", "summary", "diff"]


class Reread(UploadView):
    rights = (Right.MANAGE,)
    serializer_class = RereadSerializer

    def get(self, request: Request, upload_id: int) -> Response:
        """How far the preview of reading its file again has got."""
        upload = self.upload
        state, changes = reimport.state_of(upload), reimport.changes_of(upload).count()
        return Response({"state": state, "error": reimport.error_of(upload), "changes": changes})

    def post(self, request: Request, upload_id: int) -> Response:
        """Preview what reading its file again would change. Nothing is changed yet."""
        reimport.preview(self.member, self.upload, **self.validated_body())
        return self.get(request, upload_id)

    def delete(self, request: Request, upload_id: int) -> Response:
        """Discard the preview."""
        reimport.discard(self.member, self.upload)
        return Response(status=204)


class ApplyReread(UploadView):
    rights = (Right.MANAGE,)

    @extend_schema(request=None)
    def post(self, request: Request, upload_id: int) -> Response:
        """Make the changes that were previewed. Documents keep their answers."""
        reimport.apply(self.member, self.upload)
        return self.summary(self.upload)


class ChangeList(UploadView, generics.ListAPIView[Change]):
    """What reading it again would change while a preview waits, and otherwise what it last changed."""

    rights = (Right.MANAGE,)
    serializer_class = ChangeSerializer

    def get_queryset(self) -> QuerySet[Change]:
        return reimport.changes_of(self.upload)

    def paginate_queryset(self, queryset: Any) -> Any:
        if shown := super().paginate_queryset(queryset):
            _note_shown(self.member, self.upload, list(shown))
        return shown
