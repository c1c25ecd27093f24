import pytest


@pytest.fixture(autouse=True)
def _without_networks(request, monkeypatch):
    """The platform's tests need no encoder. The learners' own tests cover it."""
    if "db" in request.fixturenames:
        monkeypatch.setenv("CHARTSIFT_ENCODER", "off")
        monkeypatch.setenv("CHARTSIFT_PAGE_NETWORK", "off")


@pytest.fixture
def kind(project):
    """A choice between two types of report, which one person's answer settles."""
    from tests.building import add_question, set_labelling

    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)
    return add_question(project, "type", "lab", "scan")
