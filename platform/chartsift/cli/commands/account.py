"""Unlock, disable or enable an account, or reset a way to sign in that its owner has lost."""

import argparse

from chartsift.errors import UserError
from chartsift.launcher.environment import add_data_option, start_django


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("change", help="unlock, reset-password, reset-totp, disconnect-sso, disable or enable")
    parser.add_argument("username")
    add_data_option(parser)


def run(options: argparse.Namespace) -> int:
    start_django(options.data)
    from chartsift.accounts.administration import accounts, change_account, reset_password

    user = accounts().filter(username__iexact=options.username).first()
    if user is None:
        raise UserError(f"No account is called {options.username!r}.")
    if options.change == "reset-password":
        print(f"{user.username} is signed out. Ask them to change this new password: {reset_password(user)}")
    else:
        print(change_account(None, user.pk, options.change))
    return 0
