from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class AccountsConfig(AppConfig):
    name = "chartsift.accounts"

    def ready(self) -> None:
        user_logged_in.connect(record_sign_in)


def record_sign_in(user: Any, **_: Any) -> None:
    from chartsift.accounts import audit

    audit.record(user, "user.signed_in", user)
