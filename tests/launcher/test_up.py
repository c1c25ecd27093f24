import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg
import pytest

from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.postgres import private_postgres
from chartsift.launcher.tools import cache_folder, postgres_command, tesseract_command
from testing.database_template import with_migrated_database
from testing.processes import health, make_first_account, processes_of, startup_error
from testing.server import clean_environment, running_server, wait_for

CHECKOUT = Path(__file__).parents[2]
get = httpx.Client(timeout=30, trust_env=False).get


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    """The path is too long for a socket, and awkward in a URL or a shell."""
    data = tmp_path_factory.mktemp("up") / f"Dr. O'Neil, 100% 기록 {'long ' * 20}folder"
    with running_server(data) as server:
        yield server
    assert (server.process.returncode, processes_of(server.data)) == (0, [])


def manage(data, *arguments):
    command = [sys.executable, CHECKOUT / "manage.py", *arguments]
    return subprocess.check_output(command, env=clean_environment(CHARTSIFT_DATA=str(data)), text=True, timeout=120)


def test_a_first_start_is_healthy_and_private(up):
    assert health(up) == 200
    sockets = [held for process in processes_of(up.data) for held in process.net_connections("inet")]
    assert {held.laddr for held in sockets if held.status == "LISTEN"} == {("127.0.0.1", urlsplit(up.url).port)}
    assert [path.name for path in (up.data, *up.data.iterdir()) if path.stat().st_mode & 0o077] == []
    assert get(f"{up.url}/healthz", headers={"Host": "elsewhere.example"}).status_code == 400
    assert "URLconf" not in get(f"{up.url}/no-such-page/").text
    with psycopg.connect(up.database_url) as database:
        assert database.execute("SELECT count(*) FROM accounts_user").fetchone() == (0,)
        database.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        assert database.execute("SELECT cardinality(show_trgm('폐렴')) > 0").fetchone() == (True,)


def test_logs_hold_no_link_search_or_failed_statement(up):
    get(up.first_account_link)
    get(f"{up.url}/?q=Roe")
    with socket.create_connection(("127.0.0.1", urlsplit(up.url).port)) as raw:
        raw.sendall(b"GET /?q=Roe\r\n\r\n")
        assert b"400" in raw.recv(100)
    with psycopg.connect(up.database_url) as database, pytest.raises(psycopg.DataError):
        database.execute("SELECT 'Roe'::integer")
    logs = up.output + (up.data / "run/postgres.log").read_text()
    assert "Invalid request" in logs
    assert "Roe" not in logs
    assert logs.count(urlsplit(up.first_account_link).path) == 1


def test_a_folder_or_port_in_use_gets_one_line(up, tmp_path):
    port = str(urlsplit(up.url).port)
    assert f"is using {up.data}" in startup_error("up", "--data", up.data, "--port", "0")
    assert f"Port {port} is in use" in startup_error("up", "--data", tmp_path, "--port", port)
    assert health(up) == 200


def test_a_database_user_without_rights_gets_one_line(up, tmp_path):
    with psycopg.connect(up.database_url) as database:
        database.execute("CREATE USER guest")
    url = up.database_url.replace("//chartsift@", "//guest@")
    assert "permission denied" in startup_error("up", "--data", tmp_path, "--port", "0", DATABASE_URL=url)


def test_manage_py_works_beside_it_and_leaves_it_running(up):
    assert manage(up.data, "shell", "-v0", "-c", "print(Job.objects.count())") == "0\n"
    assert health(up) == 200


def test_health_follows_the_workers(up):
    learners = [process for process in processes_of(up.data) if process.info["cmdline"][-1] == "learn"]
    up.process.send_signal(signal.SIGSTOP)  # So that nothing is restarted before the test has looked.
    try:
        os.killpg(os.getpgid(learners[0].pid), signal.SIGKILL)
        wait_for(lambda: health(up) == 503)
    finally:
        up.process.send_signal(signal.SIGCONT)
    wait_for(lambda: health(up) == 200)


@pytest.mark.parametrize("victim", ["gunicorn", postgres_command, "chartsift.launcher.postgres_keeper"])
def test_a_killed_service_comes_back(up, victim):
    word = victim() if callable(victim) else victim

    def leaders():
        return {process for process in processes_of(up.data) if word in process.info["cmdline"][:4]}

    def workers():
        with psycopg.connect(up.database_url) as database:
            return set(database.execute("SELECT pid FROM pg_stat_activity WHERE application_name ~ 'listener'"))

    before, listeners = leaders(), workers()
    min(before, key=lambda process: (process.create_time(), process.pid)).kill()
    wait_for(lambda: leaders() - before)
    if word != "gunicorn":
        wait_for(lambda: not any(psutil.pid_exists(pid) for (pid,) in listeners))
    wait_for(lambda: health(up) == 200)


def test_kill_9_leaves_nothing_and_a_restart_keeps_the_records_and_ctrl_c_stops_it(tmp_path):
    with running_server(with_migrated_database(tmp_path)) as first:
        token = make_first_account(first).json()["token"]
        assert make_first_account(first).status_code == 400
        port, secret, old = urlsplit(first.url).port, (tmp_path / "secret-key").read_text(), processes_of(tmp_path)
        first.process.kill()
    with running_server(tmp_path, "--port", str(port), process_group=0) as second:
        survivors = set(old) & set(processes_of(tmp_path))
        assert len(old) > 15
        # A restart this quick may join the database before its keeper has stopped it.
        assert all("postgres" in " ".join(process.info["cmdline"]) for process in survivors)
        assert second.first_account_link is None
        assert (tmp_path / "secret-key").read_text() == secret
        assert get(f"{second.url}/api/v1/projects/", headers={"Authorization": f"Bearer {token}"}).status_code == 200
        os.killpg(second.process.pid, signal.SIGINT)
        assert second.process.wait(60) == 0
        assert "Traceback" not in second.output
        assert processes_of(tmp_path) == []
    assert manage(tmp_path, "shell", "-v0", "-c", "print(User.objects.get())") == "admin\n"
    assert processes_of(tmp_path) == []


def test_database_url_and_a_tesseract_setting_replace_the_private_ones(tmp_path):
    own = DataFolder(with_migrated_database(tmp_path / "own"))
    settings = {
        "DATABASE_URL": own.private_database_url(),
        "CHARTSIFT_TESSERACT": tesseract_command(),
        "CHARTSIFT_CACHE": str(tmp_path / "cache"),
    }
    with private_postgres(own), running_server(tmp_path / "data", env=settings) as server:
        assert make_first_account(server).status_code == 201
        with psycopg.connect(settings["DATABASE_URL"]) as database:
            assert database.execute("SELECT username FROM accounts_user").fetchall() == [("admin",)]
        migrating = [*server.process.args[:4], "migrate", "--data", tmp_path / "elsewhere"]
        assert subprocess.check_output(migrating, env=clean_environment(**settings)) == b"The database is up to date.\n"
        command = [*server.process.args[:4], "worker", "train", "--data", tmp_path / "elsewhere"]
        with subprocess.Popen(command, env=clean_environment(**settings)) as extra:
            try:
                wait_for(lambda: get(f"{server.url}/healthz").json()["workers"]["train"] == 2)
            finally:
                extra.terminate()
        assert extra.returncode == 0
    assert not (tmp_path / "data/postgres").exists()
    assert not (tmp_path / "cache").exists()


def test_wrong_settings_get_one_line(tmp_path):
    (tmp_path / "file").touch()
    start = ("up", "--port", "0", "--data")
    assert "as the data folder" in startup_error(*start, tmp_path / "file")
    assert "not a port" in startup_error(*start, tmp_path, "--port", "70000")
    assert "CHARTSIFT_TESSERACT" in startup_error(*start, tmp_path, CHARTSIFT_TESSERACT=str(tmp_path / "file"))
    assert "a whole number" in startup_error(*start, tmp_path, CHARTSIFT_READ_WORKERS="two")
    assert "CHARTSIFT_S3_ENDPOINT" in startup_error(*start, tmp_path, CHARTSIFT_S3_BUCKET="records")
    assert "must look like" in startup_error(*start, tmp_path, DATABASE_URL="sqlite:///records.db")
    line = startup_error(*start, tmp_path, DATABASE_URL=f"postgresql://me:hunter2@/records?host={tmp_path}")
    assert "Cannot reach the database" in line
    assert "hunter2" not in line


@pytest.mark.skipif(os.geteuid() != 0, reason="The other tests already run as an ordinary user.")
def test_it_works_as_an_ordinary_user():
    user = pwd.getpwnam("nobody")
    as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    libraries = os.pathsep.join([str(CHECKOUT / "platform"), *(path for path in sys.path if "site-packages" in path)])
    python = shutil.which(f"python3.{sys.version_info.minor}", path=os.defpath) or sys.executable
    probe = ["env", f"PYTHONPATH={libraries}", python, "-c", "import chartsift, psycopg"]
    if subprocess.run(probe, cwd="/", **as_user).returncode:
        pytest.skip("No other user can read this Python or this checkout.")
    postgres_command(), tesseract_command()
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, user.pw_uid, user.pw_gid)
        env = {"HOME": home, "PYTHONPATH": libraries, "CHARTSIFT_CACHE": str(cache_folder())}
        with running_server(f"{home}/data", command=[python, "-m", "chartsift"], env=env, cwd=home, **as_user) as up:
            assert make_first_account(up).status_code == 201
            assert (up.data / "postgres").owner() == "nobody"
            up.process.kill()
        wait_for(lambda: not processes_of(up.data))
