"""Run one cluster of workers: `python -m chartsift.launcher.cluster NAME`."""

import gc
import os
import sys

import django

from chartsift.launcher.environment import fewer_collections

if __name__ == "__main__":
    os.environ["Q_CLUSTER_NAME"] = sys.argv[1]
    if sys.argv[1] == "learn":
        # Its matrices are small, so more threads would only take cores from the web server.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with fewer_collections():
        django.setup()
    from chartsift.jobs.sentinel import run_cluster

    gc.freeze()  # Otherwise garbage collection in each worker would copy the memory that they share.
    gc.set_threshold(50_000)  # Analysing a text makes many objects, and few cycles.
    run_cluster(sys.argv[1])
