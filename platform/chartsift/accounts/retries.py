"""A write that is sent twice with one `Idempotency-Key` happens once, and both get its reply."""

import hashlib
import json
from collections.abc import Callable
from datetime import timedelta
from typing import cast

from django.core.files import File
from django.db import transaction
from django.http import HttpResponseBase
from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from chartsift.accounts.models import Receipt, User, digest_of
from chartsift.errors import ConflictError

HEADER = "Idempotency-Key"
LIFETIME = timedelta(hours=24)


def once(request: Request, write: Callable[[], HttpResponseBase], *, keeps_reply: bool) -> HttpResponseBase:
    """The receipt commits with the write, so neither exists without the other. A failed write leaves none."""
    Receipt.objects.filter(created_at__lt=timezone.now() - LIFETIME).delete()
    asked = digest_of(json.dumps([request.method, request.get_full_path(), request.data], default=_of_file))
    with transaction.atomic():
        # A twin that is still running holds this row, so this waits for its outcome.
        receipt, is_new = Receipt.objects.get_or_create(
            user=cast(User, request.user), key=digest_of(request.headers[HEADER]), defaults={"request": asked}
        )
        if not is_new:
            return _replayed(receipt, asked)
        response = write()
        receipt.status = response.status_code
        if keeps_reply and isinstance(response, Response):
            receipt.reply = json.dumps(response.data, cls=JSONEncoder)
        receipt.save()
    return response


def _replayed(receipt: Receipt, asked: str) -> Response:
    if receipt.request != asked:
        raise ConflictError(f"This {HEADER} was used for another request. Use a new one for each write.")
    if not receipt.reply:
        raise ConflictError("This was done already. Its reply held a secret, so it was not kept.")
    return Response(json.loads(receipt.reply), receipt.status, headers={"Idempotent-Replayed": "true"})


def _of_file(file: File) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return f"{file.name} {digest}"
