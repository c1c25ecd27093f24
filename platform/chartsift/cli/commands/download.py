"""Fetch what ChartSift would fetch on first use, for a machine that will have no internet.

Programs go to CHARTSIFT_CACHE, and work only at that path. Models go to HF_HOME.
"""

import argparse

from chartsift.errors import UserError
from chartsift.launcher.tools import postgres_command, tesseract_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="+", choices=["postgresql", "tesseract", "models"])


def run(options: argparse.Namespace) -> int:
    if "postgresql" in options.what:
        print(postgres_command())
    if "tesseract" in options.what:
        print(tesseract_command())
    if "models" in options.what:
        from chartsift.cli.pretrained_models import models_in_use
        from chartsift.ml.hub import MissingWeightsError

        for network in models_in_use():
            try:
                network.load(network.name)
            except MissingWeightsError as error:
                raise UserError(f"{network.name}: {error}. Check the network, or {network.setting}.") from None
            print(network.name)
    return 0
