"""Accounts, members and the ways to sign in."""

import html
import re
import time
from urllib.parse import urlsplit

import httpx

from benchmarks.every_page.visitor import Visitor
from benchmarks.harness import PASSWORD
from chartsift.accounts.auth import totp
from chartsift.accounts.models import Invitation, Member, Token


def manage_people(send: Visitor, parts: dict) -> None:
    member = Member.objects.filter(roles=["annotator"]).last()
    send.press("/", name="Another")
    send("POST", "/api/v1/projects/", {"name": "A third"})
    send.fill_in("settings/", description="Timed")
    send("PUT", "", {"name": "Benchmark"})
    for _ in range(2):
        send.fill_in("people/", roles="annotator", expect=200)
        send.fill_in("/account/", name="Notebook", expect=200)
    first, second = Invitation.objects.filter(project__slug="benchmark").order_by("-pk")[:2]
    send.press(f"people/invitations/{first.pk}/withdraw/")
    send("DELETE", f"invitations/{second.pk}/")
    first, second = Token.objects.order_by("-pk")[:2]
    send.press(f"/account/tokens/{first.pk}/revoke/")
    send("DELETE", f"/api/v1/tokens/{second.pk}/")
    send.press(f"/accounts/{member.user_id}/", change="unlock")
    send("POST", f"/api/v1/accounts/{member.user_id}/", {"change": "unlock"})
    send.press(f"people/{member.pk}/", roles=["annotator", "clerk"])
    send("PUT", f"members/{member.pk}/", {"roles": ["annotator"]})
    send("DELETE", f"members/{member.pk}/")
    send.press("/session/", expect=200)


def sign_in_every_way(send: Visitor, parts: dict) -> None:
    first, second = (send("POST", "invitations/", {"roles": ["annotator"]})["link"] for _ in range(2))
    send.another()("POST", "/api/v1/join/", {"link": first, "username": "by-api", "password": PASSWORD})
    new = send.another()
    new.fill_in(urlsplit(second).path, username="by-page", password=PASSWORD, again=PASSWORD)
    new.fill_in("/account/password/", old_password=PASSWORD, new_password1=PASSWORD * 2, new_password2=PASSWORD * 2)

    parts["provider"].claims = {"sub": "by-page"}
    _through(new, new.fill_in("/account/sso/", password=PASSWORD * 2, expect=200))
    new.press("/sign-out/")
    new.request("GET", "/sign-in/")
    _through(new, new.press("/sign-in/sso/", expect=200))

    page = new.request("GET", "/account/authenticator/")
    secret = re.search(r"(?:[A-Z2-7]{4} ?){8}", re.sub(r"<[^>]*>", "", page.text))[0].replace(" ", "")
    codes = totp._generator(secret).generate
    new.press("/account/authenticator/", password=PASSWORD * 2, code=codes(time.time()).decode(), expect=200)
    new.press("/sign-out/")
    asks_for_code = new.fill_in("/sign-in/", username="by-page", password=PASSWORD * 2).headers["Location"]
    new.fill_in(asks_for_code, code=codes(time.time() + totp.PERIOD).decode())


def _through(visitor: Visitor, sent_away: httpx.Response) -> None:
    provider = html.unescape(re.search(r'href="([^"]*/authorize[^"]*)"', sent_away.text)[1])
    visitor.request("GET", visitor.client.get(provider).headers["Location"], expect=302)
