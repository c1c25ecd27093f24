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

from chartsift.accounts.models import Receipt, User, digest_of, new_secret
from chartsift.errors import ConflictError

HEADER = "Idempotency-Key"
LIFETIME = timedelta(hours=24)
ALREADY_SENT = "That form was sent already, so nothing was done a second time."
FORM_KEY = "idempotency_key"

View = Callable[..., HttpResponseBase]
register = template.Library()


def write_once(request: Request, write: Callable[[], HttpResponseBase], *, keeps_reply: bool) -> HttpResponseBase:
    """The receipt commits with the write, so neither exists without the other. A failed write leaves none."""
    _delete_expired()
    asked = digest_of(json.dumps([request.method, request.get_full_path(), request.data], default=_file_fingerprint))
    with transaction.atomic():
        # A twin that is still running holds this row, so this waits for its outcome.
        receipt, is_new = Receipt.objects.get_or_create(
            user=cast(User, request.user), key=digest_of(request.headers[HEADER]), defaults={"request": asked}
        )
        if not is_new:
            return _replay(receipt, asked)
        response = write()
        receipt.status = response.status_code
        if keeps_reply and isinstance(response, Response):
            receipt.reply = json.dumps(response.data, cls=JSONEncoder)
        receipt.save()
    return response


@register.simple_tag
def idempotency_key() -> str:
    return format_html('<input type="hidden" name="{}" value="{}">', FORM_KEY, new_secret())


def posted_once(advice: str = "") -> Callable[[View], View]:
    """For a signed-in page whose form has an `{% idempotency_key %}`. A repeat goes where the first one led."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **parts: Any) -> HttpResponseBase:
            if FORM_KEY not in request.POST:
                return view(request, *args, **parts)
            _delete_expired()
            key = digest_of(json.dumps([request.path, sorted(request.POST.lists())]))
            with transaction.atomic():
                receipt, is_new = Receipt.objects.get_or_create(user=cast(User, request.user), key=key)
                if not is_new:
                    messages.info(request, f"{ALREADY_SENT} {advice}".strip())
                    return redirect(receipt.reply or request.get_full_path())
                response = view(request, *args, **parts)
                receipt.status, receipt.reply = response.status_code, response.get("Location", "")
                receipt.save()
            return response

        return guarded

    return decorate


def _delete_expired() -> None:
    Receipt.objects.filter(created_at__lt=timezone.now() - LIFETIME).delete()


def _replay(receipt: Receipt, asked: str) -> Response:
    if receipt.request != asked:
        raise ConflictError(f"This {HEADER} was used for another request. Use a new one for each write.")
    if not receipt.reply:
        raise ConflictError("This was done already. Its reply held a secret, so it was not kept.")
    return Response(json.loads(receipt.reply), receipt.status, headers={"Idempotent-Replayed": "true"})


def _file_fingerprint(file: File) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return f"{file.name} {digest}"
