import pytest


@pytest.fixture
def freeze(manager, api_as):
    """`freeze(name, **definition)` builds a dataset, and returns its address in the API."""
    from tests.datasets.helpers import DatasetClient

    return DatasetClient(api_as(manager))


@pytest.fixture
def without_tagger(monkeypatch):
    """For a test that needs redaction to miss a name."""
    monkeypatch.setenv("CHARTSIFT_REDACTION_MODEL", "off")
