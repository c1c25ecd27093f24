"""Run more workers, on this machine or another.

Another machine needs the same DATABASE_URL, and the same store: an S3 bucket, or files/ mounted in its data folder.
"""

import argparse
import threading

from chartsift.jobs.clusters import CLUSTERS, with_companions
from chartsift.launcher.environment import add_data_option, start_django
from chartsift.launcher.services import cluster_service
from chartsift.launcher.supervisor import supervised, until_stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clusters", nargs="+", choices=CLUSTERS, help="the kinds of work to do")
    add_data_option(parser)


def run(options: argparse.Namespace) -> int:
    clusters = with_companions(options.clusters)
    with until_stopped():
        start_django(options.data)
        from chartsift.cli.storage_check import check_shared_storage
        from chartsift.jobs.heartbeat import start_heartbeat

        check_shared_storage()
        start_heartbeat()
        with supervised([cluster_service(name) for name in clusters]):
            print(f"Working on {' and '.join(clusters)} jobs (Ctrl-C stops it)", flush=True)
            threading.Event().wait()
    return 0
