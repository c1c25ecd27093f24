import pytest
from axes.models import AccessAttempt
from django.db import connection
from django.test import Client

from chartsift.accounts.models import AuditEvent
from chartsift.web.client_address import client_address
from tests.accounts.auth_helpers import sign_in


@pytest.mark.parametrize(
    ("proxies", "header", "address"),
    [
        (1, "192.0.2.1:51234", "192.0.2.1"),
        (1, "198.51.100.9 ,  192.0.2.1:80 ,", "192.0.2.1"),
        (1, "[2001:DB8:0::1]:443", "2001:db8::1"),
        (1, '"[2001:db8::1]"', "2001:db8::1"),
        (1, "2001:db8::1:443", "2001:db8::1:443"),
        (1, "2001:db8::1:51234", "2001:db8::1"),
        (1, "[fe80::1%25eth0]:443", "fe80::1"),
        (1, "::ffff:192.0.2.1", "192.0.2.1"),
        (1, "198.51.100.9, unknown", "127.0.0.1"),
        (2, "198.51.100.9, 192.0.2.1:1, 192.0.2.2:2", "192.0.2.1"),
        (2, "198.51.100.9, unknown, 192.0.2.2:2", "192.0.2.2"),
        (0, "192.0.2.1:80", "127.0.0.1"),
    ],
)
def test_the_visitors_address_is_found_however_a_proxy_writes_it(rf, settings, proxies, header, address):
    settings.PROXIES = proxies
    assert client_address(rf.get("/", headers={"X-Forwarded-For": header})) == address


def test_the_audit_trail_lockout_and_rate_limit_see_one_address_on_any_port(manager, settings):
    settings.PROXIES = 1
    for port in (50001, 50002):
        sign_in("manager", "wrong", x_forwarded_for=f"192.0.2.1:{port}")
        Client().post("/api/v1/join/", headers={"X-Forwarded-For": f"192.0.2.1:{port}"})
    assert {event.details["address"] for event in AuditEvent.objects.filter(action="user.sign_in_failed")} == {
        "192.0.2.1"
    }
    assert AccessAttempt.objects.get().ip_address == "192.0.2.1"
    with connection.cursor() as cursor:
        cursor.execute("SELECT DISTINCT caller FROM accounts_requestcount")
        assert cursor.fetchall() == [("address 192.0.2.1",)]
