"""Opens an installation without changing it. It imports no model, so a command may load it first."""

import os
from pathlib import Path

from chartsift.errors import UserError
from chartsift.launcher.data_folder import DataFolder, data_folder
from chartsift.launcher.environment import connect_to_database, start_database, use_data_folder

PROBLEMS_FOUND = 3  # The exit status. 1 means that the command could not do its work, and 2 that it was mistyped.


def select_data_folder(data: Path | None) -> DataFolder:
    """Points this process at the folder, which need not exist."""
    os.environ.update(CHARTSIFT_DATA=str(data or data_folder().path), DJANGO_SETTINGS_MODULE="chartsift.settings")
    return data_folder()


def require_installation(data: Path | None) -> None:
    """A mistyped folder must not become a new installation, with a flawless backup of nothing."""
    folder = select_data_folder(data)
    if not os.environ.get("DATABASE_URL") and not os.path.isdir(folder.postgres):  # noqa: PTH112 (it may be another's)
        raise UserError(f"{folder.path} holds no ChartSift records that you may read. Name the folder with --data.")


def require_secret_key() -> None:
    """With a database and a store elsewhere, any folder would do, and the backup would get a key that opens nothing."""
    if not os.environ.get("CHARTSIFT_SECRET_KEY") and not os.path.isfile(data_folder().key_file):  # noqa: PTH113
        raise UserError(
            "The secret key is not here. Name the web server's folder with --data, or set CHARTSIFT_SECRET_KEY."
        )


def connect() -> None:
    """Unlike `start_django`, it migrates nothing."""
    import django

    start_database(use_data_folder())
    django.setup()
    connect_to_database()
