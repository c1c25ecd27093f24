"""Kill processes and fill disks while a team imports, labels, trains, exports and files, and count what was lost.

    python -m benchmarks.faults [--faults 135] [--seed 1] [--no-mount] [--s3] [--only FAULT ...] [--work WORK ...]

Every kind of fault meets every kind of work in turn. The seed fixes their order, the files and the delays, but not
the machine's timing. It ends with status 1 if anything is wrong. To see that it can, let the database acknowledge
writes that it has not made: run it with `PGOPTIONS="-c synchronous_commit=off"` and `--only "database process"`.

The faults kill a busy worker, an idle one, a cluster, the web processes, the web server, PostgreSQL and one of its
processes, fill the files' disk and the database's, freeze a machine, and stop the S3 server. Clients repeat a write
with its Idempotency-Key.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import sys
import tempfile
from pathlib import Path

from django.conf import settings

from benchmarks import harness
from testing.faults import consistency_checks
from testing.faults.disks import SizeLimits, SmallDisks
from testing.faults.injection import FAULTS, WORK, fault_trial
from testing.faults.seaweed import running_seaweed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=135)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=FAULTS)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--s3", action="store_true", help="keep the files in a SeaweedFS, and stop that too")
    parser.add_argument("--no-mount", action="store_true", help="limit the size of files instead, which needs no root")
    options = parser.parse_args()
    faults = options.only or [fault for fault in FAULTS if options.s3 or fault != "S3 server"]
    if "S3 server" in faults and not options.s3:
        parser.error("To stop the S3 server, add --s3.")
    pairs, draw = list(itertools.product(faults, options.work)), random.Random(options.seed)
    plan = itertools.chain.from_iterable(draw.sample(pairs, len(pairs)) for _ in itertools.count())
    with tempfile.TemporaryDirectory(prefix="chartsift-faults-") as data, contextlib.ExitStack() as stack:
        settings.configure()  # The client that makes the bucket asks for them.
        buckets = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chartsift-s3-")))
        seaweed = stack.enter_context(running_seaweed(buckets)) if options.s3 else None
        disks = SizeLimits if options.no_mount else SmallDisks
        trial = stack.enter_context(fault_trial(Path(data), disks, options.seed, seaweed))
        try:
            recoveries = []
            for fault, work in itertools.islice(plan, options.faults):
                recoveries.append(trial.inject(fault, work))
                print(f"{len(recoveries)}. {fault}, while {work}: {recoveries[-1]:.1f} s", file=sys.stderr, flush=True)
            trial.wait_until_idle()
            problems, writes = (
                consistency_checks.problems(trial.server, trial.team),
                trial.team.writes,
            )
            harness.report(
                faults=len(recoveries),
                uploads=len(writes.uploads),
                pages=sum(len(sent.pages) for sent in writes.uploads.values()),
                answers=len(writes.answers),
                datasets=len(writes.datasets),
                deliveries=len(writes.received),
                deep_trainings=len(writes.trainings),
                model_versions=len(trial.team.read("models/type/versions/").json()),
                jobs=consistency_checks.query(trial.server, "SELECT count(*) FROM jobs_job")[0][0],
                tries_refused=writes.refusals,
                median_recovery_seconds=statistics.median(recoveries),
                longest_recovery_seconds=max(recoveries),
                problems=problems,
            )
        finally:
            with contextlib.redirect_stdout(sys.stderr):  # Stopping prints the server's log.
                stack.close()
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
