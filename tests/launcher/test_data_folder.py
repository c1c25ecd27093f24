import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from chartsift.errors import UserError
from chartsift.launcher import tools
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.postgres import private_postgres
from chartsift.launcher.services import allow_host
from testing.processes import processes_of
from testing.server import clean_environment


def test_importing_the_settings_writes_nothing(tmp_path):
    environment = clean_environment(CHARTSIFT_DATA=str(tmp_path / "data"), CHARTSIFT_CACHE=str(tmp_path / "cache"))
    subprocess.run([sys.executable, "-c", "import chartsift.settings"], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


def test_racing_starts_agree_on_one_secret_of_their_own(tmp_path):
    def start(name):
        (folder := DataFolder(tmp_path / name)).create()
        return folder.secret_key()

    with ThreadPoolExecutor(8) as pool:
        (secret,) = set(pool.map(start, ["one"] * 8))
    assert len(secret) > 50
    assert start("two") != secret


def test_a_folder_that_holds_other_things_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    DataFolder(tmp_path).create()
    assert (tmp_path.stat().st_mode & 0o777, (tmp_path / "files").stat().st_mode & 0o777) == (0o755, 0o700)


def test_the_database_runs_until_its_last_user_leaves_and_says_why_it_cannot_start(tmp_path):
    (folder := DataFolder(tmp_path)).create()
    users = [ExitStack() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda user: user.enter_context(private_postgres(folder)), users))
    for user in users:
        psycopg.connect(folder.private_database_url()).close()
        user.close()
    assert processes_of(tmp_path) == []

    (folder.postgres / "postmaster.pid").write_text(f"{os.getpid()}\n")  # After a power cut, the id is another's.
    with private_postgres(folder):
        psycopg.connect(folder.private_database_url()).close()
    (folder.postgres / "PG_VERSION").write_text("12\n")
    with pytest.raises(UserError, match="incompatible"), private_postgres(folder):
        pass


def test_the_private_tesseract_finds_its_languages(monkeypatch):
    monkeypatch.delenv("CHARTSIFT_TESSERACT", raising=False)
    listed = subprocess.check_output([tools.tesseract_command(), "--list-langs"], env={}, text=True)
    assert {"eng", "kor", "osd"} <= set(listed.split())


def test_a_failed_install_is_named_and_never_taken_for_a_finished_one(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text("def __getattr__(name): raise OSError('no network')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CHARTSIFT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache/postgresql-18/bin").mkdir(parents=True)
    for _ in range(2):
        with pytest.raises(UserError, match=r"no network.*DATABASE_URL"):
            tools.postgres_command()


@pytest.mark.parametrize(
    ("host", "named", "in_links", "allowed"),
    [
        ("192.0.2.7", "", "192.0.2.7", {"192.0.2.7"}),
        ("2001:db8::7", "", "[2001:db8::7]", {"[2001:db8::7]"}),
        ("0.0.0.0", ".example.org, charts.example", "charts.example", {".example.org", "charts.example"}),
    ],
)
def test_another_address_becomes_an_allowed_host(monkeypatch, host, named, in_links, allowed):
    monkeypatch.setenv("CHARTSIFT_HOSTS", named)
    assert allow_host(host) == in_links
    assert set(os.environ["CHARTSIFT_HOSTS"].split(",")) == allowed
