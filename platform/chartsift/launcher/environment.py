"""Get this process ready to use the database, whether or not `chartsift up` is running."""

import argparse
import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chartsift.errors import UserError
from chartsift.launcher.data_folder import DataFolder, data_folder


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="DIR", help=f"the data folder (default: {data_folder().path})")


def select_data_folder(data: Path | str | None = None) -> DataFolder:
    """Point this process and its children at the data folder, without creating it."""
    if data:
        os.environ["CHARTSIFT_DATA"] = str(data)
    folder = data_folder()
    os.environ.update(CHARTSIFT_DATA=str(folder.path), DJANGO_SETTINGS_MODULE="chartsift.settings")
    return folder


def use_data_folder(data: Path | str | None = None) -> DataFolder:
    folder = select_data_folder(data)
    folder.create()
    return folder


def require_installation(data: Path | None) -> DataFolder:
    """Select the folder, but refuse a mistyped one, which would otherwise become a new, empty installation."""
    folder = select_data_folder(data)
    if not os.environ.get("DATABASE_URL") and not os.path.isdir(folder.postgres):  # noqa: PTH112 (it may be another's)
        raise UserError(f"{folder.path} holds no ChartSift records that you may read. Name the folder with --data.")
    return folder


def start_database(folder: DataFolder) -> None:
    """Keep the private server running until this process ends, unless DATABASE_URL names another."""
    import dj_database_url

    from chartsift.launcher.postgres import private_postgres

    if url := os.environ.get("DATABASE_URL"):
        try:
            is_postgres = "postgresql" in dj_database_url.parse(url)["ENGINE"]
        except ValueError:
            is_postgres = False
        if not is_postgres:
            raise UserError("DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME, with signs %-encoded.")
    else:
        stack = ExitStack()
        stack.enter_context(private_postgres(folder))
        atexit.register(stack.close)


def start_django(data: Path | str | None = None) -> None:
    """For a command that needs the database. Call it before importing any model."""
    from django.apps import apps

    if not apps.ready:
        connect(data)
        migrate()


def connect(data: Path | str | None = None) -> None:
    """Like `start_django`, but it migrates nothing."""
    import django
    from django.db import OperationalError, connection

    start_database(use_data_folder(data))
    with fewer_collections():
        django.setup()
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise UserError(f"Cannot reach the database: {str(error).splitlines()[0]}") from error


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Imports and migrations create many long-lived objects, and would spend a third of their time collecting."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def pending_migrations() -> int:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def lock_migrations() -> None:
    """One command migrates at a time, across machines. Closing the connection releases the lock."""
    from chartsift.sql import execute

    execute("SELECT pg_advisory_lock(hashtext('chartsift migrate'))")


@fewer_collections()
def migrate() -> None:
    from django.core.management import call_command
    from django.db import ProgrammingError, connection
    from django.db.migrations.exceptions import MigrationSchemaMissing

    try:
        lock_migrations()
        if pending_migrations():
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    except (MigrationSchemaMissing, ProgrammingError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"Cannot prepare the database: {cause}. Check that ChartSift's user owns it.") from error
    finally:
        connection.close()
