"""Run one cluster of workers: `python -m chartsift.launcher.cluster NAME`."""

import gc
import os
import sys

import django

if __name__ == "__main__":
    os.environ["Q_CLUSTER_NAME"] = sys.argv[1]
    if sys.argv[1] == "learn":
        # Its matrices are small. More threads only spin, on the cores that serve the next answer.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    django.setup()
    from chartsift.jobs.sentinel import run_cluster

    gc.freeze()  # Else each fork's collector would copy the memory that they share.
    run_cluster(sys.argv[1])
