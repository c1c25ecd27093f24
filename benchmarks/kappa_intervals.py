"""How often κ's 95% interval holds the true κ, and how wide it is, beside κ ± 1.96 standard errors.

Each setting is a population table with a known κ, from which samples are drawn. A sample in which every answer is the
same has no κ, and is left out.
"""

import argparse

import numpy as np

from testing.kappa_simulation import DESIGNS, simulate

MIN_COVERAGE = 0.93


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000, help="samples for each setting")
    runs, lowest = parser.parse_args().runs, 1.0
    print("| design | settings | lowest coverage | mean | usual: lowest | mean | width / usual at n = 50, 100, 1000 |")
    print("|---|---|---|---|---|---|---|")
    for name, design in DESIGNS.items():
        results = list(simulate(design, runs))
        ours, usual = np.array([(one.coverage, one.usual_coverage) for one in results]).T
        balanced = [one for one in results if one.prevalence == 0.5 and one.kappa <= 0.8]
        widths = (np.mean([one.width / one.usual_width for one in balanced if one.items == n]) for n in (50, 100, 1000))
        shares = " | ".join(f"{share:.1%}" for share in (ours.min(), ours.mean(), usual.min(), usual.mean()))
        print(f"| {name} | {len(results)} | {shares} | {', '.join(f'{width:.2f}' for width in widths)} |", flush=True)
        lowest = min(lowest, ours.min())
    print("Widths are for a prevalence of 50% and κ up to 0.8.")
    return int(lowest < MIN_COVERAGE)


if __name__ == "__main__":
    raise SystemExit(main())
