"""The second factor: a code from an authenticator app (RFC 6238), or a recovery code. Each works once."""

import base64
import hmac
import re
import secrets
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib.auth.backends import BaseBackend
from django.db import transaction
from django.http import HttpRequest

from chartsift.accounts import audit
from chartsift.accounts.models import User, digest_of
from chartsift.errors import UserError

PERIOD = 30
DRIFT = (0, -1, 1)  # periods, for a phone whose clock is off
RECOVERY_CODES = 10


class TotpBackend(BaseBackend):
    """An authentication backend, so that wrong codes count towards the lockout. Use it after the first factor."""

    @transaction.atomic
    def authenticate(self, request: HttpRequest | None, username: str, code: str) -> User | None:  # type: ignore[override]
        enrolled = User.objects.filter(is_active=True).exclude(totp_secret="")
        user = enrolled.select_for_update(no_key=True).filter(username=username).first()
        if user is None:
            return None
        if (period := _matching_period(code, user.totp_secret)) > user.totp_used:
            user.totp_used = period
        elif (digest := digest_of(_normalise(code))) in user.recovery_digests:
            user.recovery_digests.remove(digest)
            audit.record(user, "user.recovery_code_used", user, remaining=len(user.recovery_digests))
        else:
            return None
        user.save(update_fields=["totp_used", "recovery_digests"])
        return user


def new_secret() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


def qr_code(secret: str, user: User) -> str:
    """A data URL of the QR code."""
    import qrcode
    from qrcode.image.svg import SvgPathFillImage

    link = _generator(secret).get_provisioning_uri(user.username, "ChartSift")
    image = qrcode.make(link, image_factory=SvgPathFillImage).to_string()
    return f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"


@transaction.atomic
def turn_on(user: User, secret: str, code: str) -> list[str]:
    """Returns the recovery codes."""
    if not (period := _matching_period(code, secret)):
        raise UserError("That code is wrong. Type the newest one, and check the phone's clock.", field="code")
    if not User.objects.filter(pk=user.pk, totp_secret="").update(totp_secret=secret, totp_used=period):
        raise UserError("This account has an authenticator app already.")
    user.totp_secret = secret
    audit.record(user, "user.totp_turned_on", user)
    return new_recovery_codes(user)


@transaction.atomic
def turn_off(user: User) -> None:
    clear(user)
    audit.record(user, "user.totp_turned_off", user)


def clear(user: User) -> None:
    user.totp_secret, user.totp_used, user.recovery_digests = "", 0, []
    user.save(update_fields=["totp_secret", "totp_used", "recovery_digests"])


@transaction.atomic
def new_recovery_codes(user: User) -> list[str]:
    """They cannot be shown again. Earlier ones stop working."""
    codes = ["-".join(secrets.token_hex(2) for _ in range(4)) for _ in range(RECOVERY_CODES)]
    user.recovery_digests = [digest_of(_normalise(code)) for code in codes]
    user.save(update_fields=["recovery_digests"])
    audit.record(user, "user.recovery_codes_made", user)
    return codes


def _generator(secret: str) -> TOTP:
    return TOTP(base64.b32decode(secret), 6, SHA1(), PERIOD)


def _matching_period(code: str, secret: str) -> int:
    """The time step at which the code is valid, or 0 if it is not valid now."""
    now, typed = int(time.time()) // PERIOD, _normalise(code).encode()
    periods = (now + off for off in DRIFT)
    return next((at for at in periods if hmac.compare_digest(_generator(secret).generate(at * PERIOD), typed)), 0)


def _normalise(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()
