import pytest

from tests.ml.neural.factories import tiny_encoder
from tests.ml.synthetic import without_networks


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(autouse=True)
def _small_and_offline(monkeypatch, encoder):
    import torch

    without_networks(monkeypatch)
    monkeypatch.setenv("CHARTSIFT_TRANSFORMER", encoder)
    torch.set_num_threads(1)
