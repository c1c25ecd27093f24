import re

import huggingface_hub
import pytest
from huggingface_hub import constants

from chartsift.apps.models.deep import allowed_encoders
from chartsift.cli.pretrained_models import models_in_use
from chartsift.ml import hub
from chartsift.ml.classification.sentence_encoder import ENGLISH
from chartsift.ml.hub import MissingWeightsError, find_files

LATER = "f" * 40


def test_every_default_model_is_pinned_to_a_commit(monkeypatch):
    for setting in ("CHARTSIFT_ENCODER", "CHARTSIFT_PAGE_NETWORK", "CHARTSIFT_REDACTION_MODEL"):
        monkeypatch.delenv(setting, raising=False)
    for name in (*allowed_encoders.KNOWN, *(network.name for network in models_in_use())):
        assert re.fullmatch("[0-9a-f]{40}", hub.split_name(name)[1]), name


def test_a_later_commit_is_used_only_when_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    folder = tmp_path / f"models--{ENGLISH.replace('/', '--')}"
    pinned = hub.PINNED[ENGLISH]
    files = {"refs/main": LATER, f"snapshots/{LATER}/config.json": "later", f"snapshots/{pinned}/config.json": "pinned"}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text)
    found = [find_files(ENGLISH + suffix, ["config.json"])[0].read_text() for suffix in ("", f"@{LATER}", "@main")]
    assert found == ["pinned", "later", "later"]


def test_the_hub_is_asked_for_the_revision(tmp_path, monkeypatch):
    asked = []

    def unreachable(repository, file, revision):
        asked.append(f"{revision}/{file}")
        raise OSError

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    for name in (ENGLISH, "clinic/encoder@v2"):
        with pytest.raises(MissingWeightsError):
            find_files(name, ["config.json"])
    assert asked == [f"{hub.PINNED[ENGLISH]}/config.json", "v2/config.json"]
