import pytest


@pytest.fixture
def kind(project):
    """A choice between two types of report, which one person's answer settles."""
    from testing.factories import add_question, set_labelling

    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)
    return add_question(project, "type", "lab", "scan")
