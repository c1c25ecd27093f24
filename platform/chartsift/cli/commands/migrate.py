"""Bring the database up to date, and stop.

Every other command does this as it starts. While there is no administrator, it prints the link that makes one.
"""

import argparse
import os

from chartsift.launcher.environment import add_data_option, start_django


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser)


def run(options: argparse.Namespace) -> int:
    start_django(options.data)
    from chartsift.accounts.invitations import first_account_path

    print("The database is up to date.")
    if path := first_account_path():
        url = os.environ.get("CHARTSIFT_PUBLIC_URL", "").rstrip("/") or "http://127.0.0.1:8000"
        print(f"Create the first account with this one-time link: {url}{path}")
    return 0
