"""A write that is sent twice happens once: an API call with one `Idempotency-Key`, or a form that is reloaded."""

import hashlib
import json
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, cast

from django import template
from django.contrib import messages
from django.core.files import File
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.html import format_html
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from chartsift.accounts.models import IdempotencyRecord, User, digest_of, new_secret
from chartsift.errors import ConflictError

HEADER = "Idempotency-Key"
LIFETIME = timedelta(hours=24)
ALREADY_SENT = "That form was sent already, so nothing was done a second time."
FORM_KEY = "idempotency_key"

View = Callable[..., HttpResponseBase]
register = template.Library()


def write_once(request: Request, write: Callable[[], HttpResponseBase], *, keeps_reply: bool) -> HttpResponseBase:
    """The idempotency record commits with the write, so a failed write leaves none."""
    _delete_expired()
    request_digest = digest_of(
        json.dumps([request.method, request.get_full_path(), request.data], default=_file_fingerprint)
    )
    with transaction.atomic():
        # If a duplicate request is still running, this waits for its transaction.
        record, is_new = IdempotencyRecord.objects.get_or_create(
            user=cast(User, request.user), key=digest_of(request.headers[HEADER]), defaults={"request": request_digest}
        )
        if not is_new:
            return _replay(record, request_digest)
        response = write()
        record.status = response.status_code
        if keeps_reply and isinstance(response, Response):
            record.reply = json.dumps(response.data, cls=JSONEncoder)
        record.save()
    return response


@register.simple_tag
def idempotency_key() -> str:
    return format_html('<input type="hidden" name="{}" value="{}">', FORM_KEY, new_secret())


def posted_once(advice: str = "") -> Callable[[View], View]:
    """For a form with an `{% idempotency_key %}`. A repeated submission redirects to where the first one led."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **parts: Any) -> HttpResponseBase:
            if FORM_KEY not in request.POST:
                return view(request, *args, **parts)
            _delete_expired()
            key = digest_of(json.dumps([request.path, sorted(request.POST.lists())]))
            with transaction.atomic():
                record, is_new = IdempotencyRecord.objects.get_or_create(user=cast(User, request.user), key=key)
                if not is_new:
                    messages.info(request, f"{ALREADY_SENT} {advice}".strip())
                    return redirect(record.reply or request.get_full_path())
                response = view(request, *args, **parts)
                record.status, record.reply = response.status_code, response.get("Location", "")
                record.save()
            return response

        return guarded

    return decorate


def _delete_expired() -> None:
    IdempotencyRecord.objects.filter(created_at__lt=timezone.now() - LIFETIME).delete()


def _replay(record: IdempotencyRecord, request_digest: str) -> Response:
    if record.request != request_digest:
        raise ConflictError(f"This {HEADER} was used for another request. Use a new one for each write.")
    if not record.reply:
        raise ConflictError("This was done already. Its reply held a secret, so it was not kept.")
    return Response(json.loads(record.reply), record.status, headers={"Idempotent-Replayed": "true"})


def _file_fingerprint(file: File) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return f"{file.name} {digest}"
