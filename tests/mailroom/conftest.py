import pytest


@pytest.fixture
def people(project, monkeypatch):
    """Five patients, in a project that asks for a type and draws no part into the audit sample."""
    from testing.factories import add_question, set_labelling
    from tests.mailroom.fax_factories import add_patients

    monkeypatch.setattr("chartsift.apps.documents.splitting.is_in_evaluation_sample", lambda *_: False)
    set_labelling(project, overlap_share=0, check_turns=0)
    add_question(project, "type", "lab", "xray")
    return add_patients(project)
