import pytest


@pytest.fixture
def freeze(manager, api_as, monkeypatch):
    from chartsift.jobs import worker
    from chartsift.jobs.models import Job
    from tests.datasets import helpers

    def drain_without_learning():
        Job.objects.exclude(cluster="read").delete()
        return worker.drain()

    monkeypatch.setattr(helpers, "drain", drain_without_learning)
    return helpers.DatasetClient(api_as(manager))
