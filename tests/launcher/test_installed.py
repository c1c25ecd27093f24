"""ChartSift as a package, in an environment that cannot import the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from chartsift.accounts.roles import Role
from testing.processes import health
from testing.server import running_server

CHECKOUT = Path(__file__).parents[2]


def install(folder, source, *, clean=False):
    """Unless `clean`, borrow the tests' libraries, which saves a minute of downloads."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
    if clean:
        subprocess.run([*pip, "--constraint", CHECKOUT / "requirements/run.txt", source], check=True)
    else:
        (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([*pip, "--no-deps", "--no-build-isolation", "--ignore-installed", source], check=True)
    return folder / "bin/chartsift"


def visitor(server):
    return httpx.Client(base_url=server.url, timeout=60, trust_env=False, follow_redirects=True)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Shared, so that the wheel's migrations run once."""
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def wheel_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, CHECKOUT], check=True, cwd=folder)
    return install(folder / "venv", next(folder.glob("*.whl")), clean="CHARTSIFT_TEST_CLEAN_INSTALL" in os.environ)


def test_the_wheel_serves_pages_and_their_styles_outside_the_checkout(wheel_command, data, tmp_path):
    with running_server(data, command=[wheel_command], cwd=tmp_path) as server, visitor(server) as web:
        assert health(server) == 200
        page = web.get(server.first_account_link)
        assert web.get(re.search(r'href="(/static/[^"]+\.css)', page.text)[1]).status_code == 200


def test_the_wheels_demo_prints_a_working_login_for_each_role(wheel_command, data, tmp_path):
    with running_server(data, "--demo", command=[wheel_command], cwd=tmp_path) as server:
        assert set(server.logins) == set(Role.values)
        for username, password in server.logins.values():
            with visitor(server) as web:
                web.get("/sign-in/")
                form = {"username": username, "password": password}
                page = web.post("/sign-in/", data=form, headers={"X-CSRFToken": web.cookies["chartsift_csrf"]})
                assert "Sign out" in page.text


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="This copy is not a git repository.")
@pytest.mark.slow
def test_it_starts_from_a_git_url(tmp_path):
    command = install(tmp_path / "venv", f"git+{CHECKOUT.as_uri()}")
    with running_server(tmp_path / "data", command=[command], cwd=tmp_path) as server, visitor(server) as web:
        assert web.get(server.first_account_link).status_code == 200
