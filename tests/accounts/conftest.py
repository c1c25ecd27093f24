import copy

import pytest


@pytest.fixture
def provider(settings):
    """ChartSift is set to use it."""
    from testing.oidc_provider import CLIENT, SECRET, running_provider

    with running_provider() as running:
        providers = copy.deepcopy(settings.SOCIALACCOUNT_PROVIDERS)
        app = providers["openid_connect"]["APP"]
        app["client_id"], app["secret"], app["settings"]["server_url"] = CLIENT, SECRET, running.issuer
        settings.SOCIALACCOUNT_PROVIDERS, settings.OIDC_ISSUER = providers, running.issuer
        yield running


@pytest.fixture
def ann(clinician):
    """A clinician with a password."""
    from tests.accounts.auth_helpers import PASSWORD

    clinician.user.username, clinician.user.email = "ann-li", "ann@example.org"
    clinician.user.set_password(PASSWORD)
    clinician.user.save()
    return clinician.user


@pytest.fixture
def administrator(join):
    member = join("root", "researcher")
    member.user.is_superuser = True
    member.user.save()
    return member
