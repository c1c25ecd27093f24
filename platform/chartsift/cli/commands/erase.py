"""Erase a patient for good: their files, text, answers and index entries, and the datasets and models that hold them.

It shows what would go, and erases only when the record number is given a second time. If no worker is running, it
starts its own.
"""

import argparse
import sys
import time

from chartsift.cli.output import print_rows
from chartsift.errors import UserError
from chartsift.launcher.environment import add_data_option, require_installation, start_django

PREVIEWED = ("name", "documents", "answers", "uploads", "shared_uploads", "faxes", "datasets", "mentions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", help="its name, or its name in addresses")
    parser.add_argument("record_number", metavar="RECORD_NUMBER")
    parser.add_argument("--confirm", metavar="RECORD_NUMBER", help="erase without asking")
    parser.add_argument("--user", metavar="NAME", help="the manager who orders it (default: the first)")
    add_data_option(parser)


def run(options: argparse.Namespace) -> int:
    require_installation(options.data)
    start_django()
    from chartsift.accounts.roles import Right
    from chartsift.apps.documents.patients import patient_numbered
    from chartsift.apps.erasure import actions, api
    from chartsift.cli.folder_imports import sender, workers

    member = sender(options.project, options.user)
    if not member.may(Right.MANAGE):
        raise UserError("Only a manager can erase a patient. Name one with --user.")
    patient = patient_numbered(member, options.record_number)
    if (typed := options.confirm) is None:
        shown = {**api.ErasurePreviewSerializer(actions.preview(member, patient.pk)).data, "name": patient.name}
        print_rows([shown], PREVIEWED)
        if not sys.stdin.isatty():
            raise UserError("Nothing was erased. Add --confirm with the record number.")
        typed = input(f"This cannot be undone. Type {patient.record_number} to erase: ")
    erasure = actions.erase(member, patient.pk, record_number=typed)
    with workers():
        while (erasure := actions.erasures(member).get(pk=erasure.pk)).state == erasure.State.RUNNING:
            time.sleep(0.2)
    if not erasure.finished_at:
        raise UserError(erasure.note)
    print_rows([api.ErasureSerializer(erasure).data], ("id", "state", "counts"))
    return 0
