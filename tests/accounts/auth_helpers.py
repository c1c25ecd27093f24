"""Helpers that sign in, set up TOTP and use single sign-on."""

import base64
import hmac
import re
import time

from django.test import Client

from chartsift.accounts.models import AuditEvent

PASSWORD = "quiet harbour lantern"


def sign_in(username="ann-li", password=PASSWORD, path="/sign-in/", **headers):
    """The browser, and the reply that it got."""
    browser = Client(headers=headers)
    return browser, browser.post(path, {"username": username, "password": password})


def is_signed_in(browser):
    """By a page and by the API, which must agree."""
    statuses = browser.get("/account/").status_code, browser.get("/api/v1/projects/").status_code
    assert statuses in ((200, 200), (302, 401))
    return statuses[0] == 200


def totp_code(secret, periods_on=0):
    """What an authenticator app shows, worked out from RFC 6238 and not by the product's library."""
    digest = hmac.digest(base64.b32decode(secret), (int(time.time()) // 30 + periods_on).to_bytes(8), "sha1")
    return f"{(int.from_bytes(digest[digest[-1] % 16 :][:4]) % 2**31) % 10**6:06}"


def set_up_totp(browser, path="/account/authenticator/"):
    """The app's secret, and the recovery codes."""
    secret = re.search(r'id="key">(\w+)', browser.get(path).text)[1]
    page = browser.post(path, {"code": totp_code(secret), "password": PASSWORD})
    return secret, re.findall(r"\b\w{4}(?:-\w{4}){3}\b", page.text)


def audit_actions():
    return list(AuditEvent.objects.order_by("pk").values_list("action", flat=True))
