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

from tests.launcher.processes import health
from tests.server import running_server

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


def test_the_wheel_starts_with_its_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, CHECKOUT]
    subprocess.run(build, check=True, cwd=tmp_path)
    wheel = next(tmp_path.glob("*.whl"))
    command = install(tmp_path / "venv", wheel, clean="CHARTSIFT_TEST_CLEAN_INSTALL" in os.environ)
    with running_server(tmp_path / "data", "--demo", command=[command], cwd=tmp_path) as server:
        assert health(server) == 200
        assert set(server.logins) == {"manager", "reviewer", "annotator", "clerk", "clinician", "researcher"}
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False, follow_redirects=True) as web:
            page = web.get("/sign-in/")
            assert web.get(re.search(r'href="(/static/[^"]+\.css)', page.text)[1]).status_code == 200
            username, password = server.logins["manager"]
            form = {"username": username, "password": password, "csrfmiddlewaretoken": web.cookies["chartsift_csrf"]}
            assert "Sign out" in web.post("/sign-in/", data=form).text


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="This copy is not a git repository.")
def test_it_starts_from_a_git_url(tmp_path):
    command = install(tmp_path / "venv", f"git+{CHECKOUT.as_uri()}")
    with running_server(tmp_path / "data", command=[command], cwd=tmp_path) as server:
        assert httpx.get(server.first_account_link, timeout=30, trust_env=False).status_code == 200
