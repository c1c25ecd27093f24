import pytest


@pytest.fixture
def freeze(manager, api_as, monkeypatch):
    from chartsift.jobs import worker
    from chartsift.jobs.models import Job
    from tests.datasets import freezing

    def drain_without_learning():
        Job.objects.exclude(cluster="read").delete()
        return worker.drain()

    monkeypatch.setattr(freezing, "drain", drain_without_learning)
    return freezing.Freezer(api_as(manager))
