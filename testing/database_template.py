"""An empty, migrated PostgreSQL data directory that tests copy. Creating one takes over ten seconds."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chartsift
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.locks import locked
from testing.server import clean_environment

TEMPLATES = Path(tempfile.gettempdir(), f"chartsift-test-templates-{os.geteuid()}")
LOCKED_LIBRARIES = Path(__file__).parents[1] / "requirements/run.txt"
KEEP_SECONDS = 3600
MIGRATE = "from chartsift.launcher.environment import start_django; start_django()"


def with_migrated_database(data):
    """Create a data folder with a copy of the template, and return its path. The copy does not survive a power cut."""
    (folder := DataFolder(Path(data))).create()
    shutil.copytree(_template(), folder.postgres)
    (folder.postgres / "postgresql.auto.conf").write_text("fsync = off\n")
    return folder.path


def _template():
    """Shared by every test process with the same migrations and libraries."""
    package = Path(chartsift.__file__).parent
    sources = [*package.glob("*/migrations/*.py"), *package.glob("apps/*/migrations/*.py")]
    sources += package / "launcher/postgres_keeper.py", package / "launcher/tools.py", LOCKED_LIBRARIES
    digest = hashlib.sha256(repr(sorted((one.name, one.read_bytes()) for one in sources)).encode())
    template = TEMPLATES / digest.hexdigest()[:16]
    TEMPLATES.mkdir(mode=0o700, exist_ok=True)
    with locked(TEMPLATES / f"{template.name}.lock"):
        if not template.exists():
            with tempfile.TemporaryDirectory(dir=TEMPLATES) as data:
                subprocess.run([sys.executable, "-c", MIGRATE], env=clean_environment(CHARTSIFT_DATA=data), check=True)
                DataFolder(Path(data)).postgres.rename(template)
        template.touch()
    for other in TEMPLATES.glob("?" * 16):
        if other.stat().st_mtime < time.time() - KEEP_SECONDS:
            shutil.rmtree(other, ignore_errors=True)
    return template
