"""The code, the list of settings and the docs must agree."""

import re
from collections import Counter
from pathlib import Path

from chartsift.cli.checks import machine
from chartsift.configuration import SETTINGS
from chartsift.storage import storage_settings

CHECKOUT = Path(__file__).parents[1]
NAME = re.compile(r"CHARTSIFT_(?!S3\b)[A-Z0-9_]*[A-Z0-9]\b")


def text_of(*patterns):
    files = {file.resolve() for pattern in patterns for file in CHECKOUT.glob(pattern)}
    return "\n".join(file.read_text() for file in files if file.name != "configuration.py")


class Asked(dict):
    def get(self, name, default):
        return self.setdefault(name, "https://s3.example.org")


def test_the_list_holds_every_setting_that_the_code_reads_and_no_other():
    storage_settings(of_the_store := Asked())  # It puts its names together.
    assert {*NAME.findall(text_of("platform/**/*.py", "apps/**/*.py")), *of_the_store} == set(SETTINGS)


def test_each_setting_has_one_row_in_the_docs_and_they_name_no_other():
    docs = text_of("docs/**/*.md", "docker/*.env", "docker/*.yaml", "docker/Dockerfile")
    rows = Counter(NAME.findall(" ".join(re.findall(r"(?m)^\| (`CHARTSIFT_[^|]*)\|", docs))))
    assert rows == Counter(SETTINGS.keys())
    assert set(NAME.findall(docs)) - {"CHARTSIFT_TEST_BROWSER"} == set(SETTINGS)


def test_the_doctor_notices_a_misspelt_setting_of_the_store(monkeypatch):
    monkeypatch.setenv("CHARTSIFT_S3_BUCKETS", "records")
    assert any(verdict.message.endswith("mean CHARTSIFT_S3_BUCKET?") for verdict in machine.settings())
