from django.core.files.storage import default_storage

from chartsift.apps.documents.models import Upload
from chartsift.errors import UserError
from chartsift.outages import OutageError

LOOKED_FOR = 5


def check_same_store() -> None:
    """A machine with a store of its own would fail every page that it is given, and hide the files that it writes."""
    newest = list(Upload.objects.exclude(file="").order_by("-pk").values_list("file", flat=True)[:LOOKED_FOR])
    try:
        is_same = not newest or any(map(default_storage.exists, newest))
    except OutageError as error:
        raise UserError(f"{error} Check the CHARTSIFT_S3 settings.") from error
    if not is_same:
        raise UserError(
            "The database's newest uploads are not among this machine's files. "
            "Give every machine the same CHARTSIFT_S3 settings, or mount the same files/ in each data folder."
        )
