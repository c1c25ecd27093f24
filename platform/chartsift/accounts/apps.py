from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class AccountsConfig(AppConfig):
    name = "chartsift.accounts"

    def ready(self) -> None:
        from chartsift.accounts.auth import sessions

        user_logged_in.connect(sessions.on_signed_in)
