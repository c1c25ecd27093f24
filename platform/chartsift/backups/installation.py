"""Opens an installation without migrating it. This imports no Django model, so it can load before Django is set up."""

import os
from pathlib import Path

from chartsift.errors import UserError
from chartsift.launcher.data_folder import DataFolder, data_folder
from chartsift.launcher.environment import connect_to_database, fewer_collections, start_database, use_data_folder

PROBLEMS_FOUND = 3  # The exit status. 1 means that the command failed, and 2 is a usage error.


def select_data_folder(data: Path | None) -> DataFolder:
    """Use the folder without creating it."""
    os.environ.update(CHARTSIFT_DATA=str(data or data_folder().path), DJANGO_SETTINGS_MODULE="chartsift.settings")
    return data_folder()


def require_installation(data: Path | None) -> None:
    """Refuse a mistyped folder, which would otherwise be backed up as a new, empty installation."""
    folder = select_data_folder(data)
    if not os.environ.get("DATABASE_URL") and not os.path.isdir(folder.postgres):  # noqa: PTH112 (it may be another's)
        raise UserError(f"{folder.path} holds no ChartSift records that you may read. Name the folder with --data.")


def require_secret_key() -> None:
    """With an external database any folder would be accepted, and the backup would get the wrong key."""
    if not os.environ.get("CHARTSIFT_SECRET_KEY") and not os.path.isfile(data_folder().key_file):  # noqa: PTH113
        raise UserError(
            "The secret key is not here. Name the web server's folder with --data, or set CHARTSIFT_SECRET_KEY."
        )


def connect() -> None:
    """Unlike `start_django`, it migrates nothing."""
    import django

    start_database(use_data_folder())
    with fewer_collections():
        django.setup()
    connect_to_database()
