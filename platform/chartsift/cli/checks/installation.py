"""Checks that need the database."""

import os
from collections.abc import Iterator

from chartsift.cli.checks import CheckResult, ok, problem, warning
from chartsift.errors import UserError
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.environment import pending_migrations, start_database, use_data_folder

TIMEOUT_SECONDS = 5
_SERVER_SETTINGS = """
    SELECT current_setting('server_version'), pg_encoding_to_char(encoding), datctype,
        current_setting('log_min_messages'), current_setting('fsync'),
        (SELECT count(*) FROM pg_available_extensions WHERE name IN ('pg_trgm', 'btree_gin'))
    FROM pg_database WHERE datname = current_database()
"""


def database() -> Iterator[CheckResult]:
    import psycopg

    data = data_folder()
    if not (os.environ.get("DATABASE_URL") or data.postgres.exists()):
        raise UserError(f"{data.path} holds no database. Set DATABASE_URL as for `chartsift up`, or run that once.")
    start_database(data)
    try:
        with psycopg.connect(data.database_url(), connect_timeout=TIMEOUT_SECONDS) as connection:
            version, encoding, locale, logged, fsync, extensions = connection.execute(_SERVER_SETTINGS).fetchall()[0]
    except psycopg.OperationalError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(f"Cannot reach it: {cause}. Check DATABASE_URL, and that the server runs.") from None
    yield ok(f"PostgreSQL {version}")
    if encoding != "UTF8" or locale in ("C", "POSIX"):
        yield problem(f"It has {encoding} and the locale {locale}. Create it with ENCODING 'UTF8' LOCALE 'C.UTF-8'.")
    if extensions < 2:
        yield problem("The server lacks pg_trgm or btree_gin. Install PostgreSQL's contrib package.")
    if logged not in ("log", "fatal", "panic"):
        yield warning("Its log keeps errors, which can quote a record. Set log_min_messages to fatal.")
    if fsync == "off":
        yield warning("A power cut could destroy it. Set fsync to on.")


def migrations() -> Iterator[CheckResult]:
    import django

    use_data_folder()
    django.setup()
    from chartsift.backups import tables

    if tables.unknown_migrations(tables.applied_migrations()):
        yield problem("A newer ChartSift has used this database. Install that version here.")
    elif waiting := pending_migrations():
        yield problem(f"{waiting} have not been applied. Run `chartsift migrate`.")
    else:
        yield ok("All are applied.")


def storage() -> Iterator[CheckResult]:
    from chartsift.cli.storage_check import check_shared_storage, check_writable_storage

    check_writable_storage()
    check_shared_storage()
    yield ok("A file was written, read and deleted.")


def workers() -> Iterator[CheckResult]:
    from chartsift.jobs.liveness import workers_by_cluster

    counts = workers_by_cluster()
    if absent := " ".join(name for name, count in counts.items() if not count):
        yield problem(f"Some jobs have no worker. Start `chartsift up`, or `chartsift worker {absent}`.")
    else:
        yield ok(", ".join(f"{count} {name}" for name, count in counts.items()))


def accounts() -> Iterator[CheckResult]:
    from django.conf import settings

    from chartsift.accounts.models import User

    administrators = User.objects.filter(is_superuser=True, is_active=True)
    if not administrators.exists():
        yield warning("There is no administrator. `chartsift migrate` prints a link that creates the first.")
    elif not (settings.HAS_PASSWORDS or administrators.exclude(sso_identity=None).exists()):
        yield problem("No administrator has single sign-on. Turn CHARTSIFT_PASSWORDS on until one has connected it.")
    else:
        yield ok("There is an administrator.")
