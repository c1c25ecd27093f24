import pytest

from tests.ml.neural.factories import tiny_encoder


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def tiny(encoder_folder, monkeypatch):
    """The settings of a transformer that trains in a second."""
    monkeypatch.setenv("CHARTSIFT_ALLOWED_ENCODERS", f"org/other, {encoder_folder}")
    return {"architecture": "transformer", "encoder": encoder_folder, "learning_rate": 0.01, "batch_size": 16}


@pytest.fixture
def in_this_process(monkeypatch):
    """Another process would not see the test's transaction, and would load torch again."""
    from chartsift.apps.models.deep import job_process, job_runner

    monkeypatch.setattr(job_runner, "_run", lambda job: job_process.work(job.pk, job.worker))


@pytest.fixture
def order(project):
    from testing.factories import add_question, set_labelling

    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)
    return add_question(project, "order", "before", "after")
