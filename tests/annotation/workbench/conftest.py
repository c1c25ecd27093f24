import pytest


@pytest.fixture(autouse=True)
def _one_rater_in_order(project):
    from testing.factories import set_labelling

    set_labelling(project, overlap_share=0, audit_turns=0, check_turns=0)
