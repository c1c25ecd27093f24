#!/usr/bin/env python
"""Django's own commands, on the data folder that CHARTSIFT_DATA names."""

import os
import sys

from django.core.management import execute_from_command_line

from chartsift.errors import UserError
from chartsift.launcher.environment import start_database, use_data_folder

WITHOUT_DATABASE = {"help", "--help", "-h", "version", "--version", "check", "diffsettings", "spectacular", "startapp"}

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "chartsift.settings"
    try:
        if sys.argv[1:] and sys.argv[1] not in WITHOUT_DATABASE:
            start_database(use_data_folder())
    except UserError as error:
        sys.exit(f"chartsift: {error}")
    execute_from_command_line(sys.argv)
