"""Checks of the file storage, for start-up and `chartsift doctor`."""

import uuid

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from chartsift.apps.documents.models import Upload
from chartsift.errors import UserError
from chartsift.outages import OutageError

UPLOADS_TO_CHECK = 5
SAMPLE = b"ChartSift wrote this to check its store."


def check_writable_storage() -> None:
    try:
        name = default_storage.save(f"check-{uuid.uuid4().hex}", ContentFile(SAMPLE))
        with default_storage.open(name) as file:
            found = file.read()
        default_storage.delete(name)
    except (OutageError, OSError) as error:
        raise UserError(f"Files cannot be stored. {error}") from error
    if found != SAMPLE:
        raise UserError("The store gave back other bytes than it was given.")


def check_shared_storage() -> None:
    """Refuse a machine whose file storage is not the shared one: it could read no upload, and would hide its output."""
    newest = list(Upload.objects.exclude(file="").order_by("-pk").values_list("file", flat=True)[:UPLOADS_TO_CHECK])
    try:
        is_same = not newest or any(map(default_storage.exists, newest))
    except OutageError as error:
        raise UserError(f"{error} Check the CHARTSIFT_S3 settings.") from error
    if not is_same:
        raise UserError(
            "The database's newest uploads are not among this machine's files. "
            "Give every machine the same CHARTSIFT_S3 settings, or mount the same files/ in each data folder."
        )
