"""Does automation keep its goal when it is checked again and again, with ever new versions, and what does it save?

    python benchmarks/guarantee.py [--runs 500] [--answers 4000]

Each run feeds in evaluation answers, 25 at a time, and checks after each batch, with a new version each time. The
true error rate of each threshold is known, and a run fails if any threshold that it ever used misses the goal.
"Plain" is a Clopper-Pearson bound, taken afresh of the newest version at every check.
"""

import argparse

import numpy as np

from chartsift.cli.output import print_table
from chartsift.ml.metrics import proportion
from testing.guarantee_simulation import BATCH, CASES, GRID, error_rates, plain_misses_goal, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--answers", type=int, default=4000)
    options = parser.parse_args()
    marks = [options.answers // part // BATCH * BATCH for part in (8, 4, 2, 1)]
    rows = []
    for case in CASES:
        runs = [simulate(case, options.answers, seed) for seed in range(options.runs)]
        held = proportion(sum(not missed for missed, _ in runs), len(runs))
        plain = [not plain_misses_goal(case, options.answers, seed) for seed in range(options.runs // 20 + 1)]
        rows.append(
            {"case": case.name, "goal held": held["value"], "at least": held["low"], "plain held": np.mean(plain)}
            | {f"saved at {mark}": np.mean([saved[mark] for _, saved in runs]) for mark in marks}
            | {"most possible": 1 - GRID[error_rates(case, 1) <= 1 - case.goal.target].min(initial=1)}
        )
    print_table(rows, list(rows[0]))


if __name__ == "__main__":
    main()
