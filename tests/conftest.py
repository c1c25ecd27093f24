"""Each pytest process has its own data folder and, once a test asks for it, its own database."""

import atexit
import gc
import os
import shutil
import tempfile

import pytest
from django.conf import settings

from chartsift.launcher.environment import use_data_folder
from chartsift.launcher.postgres import private_postgres

DATA = use_data_folder(tempfile.mkdtemp(prefix="chartsift-test-"))
atexit.register(shutil.rmtree, DATA.path, ignore_errors=True)
# pytest-django sets Django up only if the settings have been read by the time it is configured.
DATABASE = settings.DATABASES["default"]
if settings.DATA != DATA:
    raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE, which made Django open your own data folder.")

pytest_plugins = ["tests.fixtures", "tests.browser_helpers"]
# These start whole installations. They go first, so that no worker is left alone with one at the end.
LONGEST = ("tests/faults/", "tests/launcher/", "tests/backups/", "tests/journeys/", "tests/models/deep/")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that need heavy outside programs")


def pytest_collection_modifyitems(config, items):
    slow = [] if config.getoption("--slow") else [item for item in items if item.get_closest_marker("slow")]
    config.hook.pytest_deselected(items=slow)
    items[:] = sorted(
        (item for item in items if item not in slow), key=lambda item: not item.nodeid.startswith(LONGEST)
    )
    gc.freeze()  # With torch imported, each full collection would take most of a second.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    # Otherwise each worker would read the settings before it has a data folder of its own.
    del os.environ["DJANGO_SETTINGS_MODULE"]


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    DATABASE["TEST"]["NAME"] = f"test_chartsift_{os.urandom(4).hex()}"
    DATABASE["OPTIONS"]["options"] = f"{DATABASE['OPTIONS'].get('options', '')} -c synchronous_commit=off"
    # Django empties every table after a test that commits, which the audit trail would refuse.
    import pgtrigger

    [(trail, guard)] = pgtrigger.registered("accounts.AuditEvent:audit_is_never_emptied")
    DATABASE["OPTIONS"]["options"] += f" -c pgtrigger.ignore={{{guard.get_pgid(trail)}}}"
    if os.environ.get("DATABASE_URL"):
        yield
        return
    from testing.database_template import with_migrated_database

    with_migrated_database(DATA.path)
    DATABASE["TEST"]["TEMPLATE"] = "postgres"
    with private_postgres(DATA):
        yield
