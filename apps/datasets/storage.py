"""A dataset's files in the store."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import DatabaseError, transaction
from django.db.models import QuerySet

from chartsift.apps.datasets.models import Dataset, DatasetFile
from chartsift.apps.documents.stored_files import save_file
from chartsift.errors import ConflictError
from chartsift.outages import outage_in


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A path in a private folder, which a writer may also use for its temporary files."""
    with TemporaryDirectory(prefix="chartsift-dataset-") as folder:
        yield Path(folder, "table")


@contextmanager
def locked_in_state(dataset: Dataset, state: str) -> Iterator[None]:
    """A transaction during which the dataset cannot be withdrawn, so none of its patients can be erased."""
    with transaction.atomic():
        if not Dataset.objects.select_for_update(no_key=True).filter(pk=dataset.pk, state=state).values("pk"):
            raise ConflictError("The dataset was withdrawn meanwhile.")
        yield


@contextmanager
def store_file(dataset: Dataset, path: Path, state: str, format: str, number: int = 0) -> Iterator[DatasetFile]:
    """Stores a file, and opens the transaction that records it. If two writers race, the first one's file is kept."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        name = save_file(dataset.project_id, "datasets", File(file))
    is_needed = False
    try:
        with locked_in_state(dataset, state):
            described = {"file": name, "size": path.stat().st_size, "sha256": digest}
            stored, is_first = dataset.files.get_or_create(format=format, number=number, defaults=described)
            yield stored
        is_needed = is_first
    except DatabaseError as error:
        is_needed = bool(outage_in(error))  # The commit may have gone through, with only its reply lost.
        raise
    finally:
        if not is_needed:
            default_storage.delete(name)


def delete_files(files: QuerySet[DatasetFile]) -> None:
    for name in files.values_list("file", flat=True):
        transaction.on_commit(partial(default_storage.delete, name))
    files.delete()
