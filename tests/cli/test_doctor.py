import json
import os
import subprocess

import pytest
from django.db import connection

from chartsift.cli.checks import installation, machine, network
from chartsift.configuration import configuration_errors, setting
from chartsift.errors import UserError
from testing.oidc_provider import running_provider
from testing.server import CHARTSIFT, clean_environment


def output_of(check):
    return " ".join(f"{result.state}: {result.message}" for result in check())


def test_it_names_every_fault_at_once_though_django_cannot_start(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "files").mkdir(0o700)
    env = clean_environment(
        CHARTSIFT_TIME_ZONE="Paris",
        CHARTSIFT_READ_WORKERS="many",
        CHARTSIFT_IDLE_MINUTE="5",
        CHARTSIFT_KEEP_FREE_MB="999999999",
        CHARTSIFT_TESSERACT="/no/tesseract",
        CHARTSIFT_ENCODER=str(tmp_path),
        DATABASE_URL=f"postgresql://chartsift:hunter2@/records?host={tmp_path}",
    )
    done = subprocess.run([*CHARTSIFT, "doctor", "--json", "--data", tmp_path], env=env, capture_output=True, text=True)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (1, "")
    broken = {one["part"] for one in results if one["state"] == "problem"}
    assert broken == {"settings", "disk", "database", "Tesseract", "models"}
    for words in ("Europe/Paris", "READ_WORKERS is 'many'", "mean CHARTSIFT_IDLE_MINUTES?", "Check DATABASE_URL"):
        assert words in done.stdout
    assert "hunter2" not in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["files", "run"]


@pytest.mark.parametrize(
    ("name", "typed", "named"),
    [
        ("PUBLIC_URL", "records.example.org", "https://"),
        ("PUBLIC_URL", "https://example.org/records", "no path"),
        ("PUBLIC_URL", "https://example.org:port", "https://"),
        ("OIDC_ISSUER", "http://login.example.org", "https://"),
        ("OIDC_ISSUER", "https://login.example.org", "CLIENT_ID"),
        ("REQUIRE_TOTP", "yes", "everyone"),
        ("PASSWORDS", "off", "nobody could sign in"),
        ("IDLE_MINUTES", "0", "1 or more"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cure(monkeypatch, name, typed, named):
    monkeypatch.setenv(f"CHARTSIFT_{name}", typed)
    [mistake] = configuration_errors()
    assert named in mistake


def test_a_setting_may_be_typed_loosely(monkeypatch):
    monkeypatch.setenv("CHARTSIFT_PUBLIC_URL", " HTTPS://Records.Example.org/ ")
    monkeypatch.setenv("CHARTSIFT_REQUIRE_TOTP", "Everyone")
    assert setting("CHARTSIFT_PUBLIC_URL") == "https://records.example.org"
    assert setting("CHARTSIFT_REQUIRE_TOTP") == "everyone"


def test_it_tells_a_database_that_is_behind_from_one_that_is_ahead(db):
    assert output_of(installation.migrations) == "ok: All are applied."
    assert "`chartsift worker read learn train`" in output_of(installation.workers)
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_migrations WHERE app = 'sessions'")
        assert "Run `chartsift migrate`" in output_of(installation.migrations)
        cursor.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('accounts', '9999_later', now())")
        assert "A newer ChartSift" in output_of(installation.migrations)


def test_it_asks_the_provider_and_the_proxy(monkeypatch):
    with running_provider() as provider:
        monkeypatch.setenv("CHARTSIFT_OIDC_ISSUER", provider.issuer)
        assert output_of(network.single_sign_on).endswith("/sign-in/sso/callback/")
        monkeypatch.setenv("CHARTSIFT_OIDC_ISSUER", f"{provider.issuer}/elsewhere")
        with pytest.raises(UserError, match="does not describe an OpenID provider"):
            output_of(network.single_sign_on)
        monkeypatch.setenv("CHARTSIFT_PUBLIC_URL", provider.issuer.replace("http:", "https:"))
        with pytest.raises(UserError, match="Start the proxy"):
            output_of(network.tls)


def test_it_notices_a_card_that_nothing_uses(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Test card (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(machine, "find_spec", lambda name: None)
    monkeypatch.setattr(machine, "distributions", lambda name: [])
    assert output_of(machine.gpu).count("does not use it") == 2
