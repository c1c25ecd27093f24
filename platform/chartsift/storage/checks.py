import uuid

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from chartsift.errors import UserError
from chartsift.outages import OutageError

SAMPLE = b"ChartSift wrote this to check its store."


def check_storage() -> None:
    """Write, read and delete a small file."""
    try:
        name = default_storage.save(f"check-{uuid.uuid4().hex}", ContentFile(SAMPLE))
        with default_storage.open(name) as file:
            found = file.read()
        default_storage.delete(name)
    except (OutageError, OSError) as error:
        raise UserError(f"Files cannot be stored. {error}") from error
    if found != SAMPLE:
        raise UserError("The store gave back other bytes than it was given.")
