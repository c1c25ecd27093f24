import pytest


@pytest.fixture
def freeze(manager, api_as):
    """`freeze(name, **definition)` builds a dataset, and returns its address in the API."""
    from tests.datasets.helpers import DatasetClient

    return DatasetClient(api_as(manager))
