"""Measure how well raters agree, and propose an answer for each item.

TABLE has one row for each answer, with the columns item, rater and answer. A row with an empty answer is skipped.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chartsift.cli.output import print_rows, print_table
from chartsift.errors import UserError
from chartsift.text.folding import normalise_characters

if TYPE_CHECKING:
    from chartsift.ml.agreement.ratings import Ratings

PAIRS_SHOWN = 30
_WHOLE = re.compile(r"^(\d+)\.0$")  # pandas writes the id 7 as 7.0 in a column that has gaps.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument(
        "--order",
        type=lambda text: text.split(","),
        metavar="LOW,...,HIGH",
        help="the answers in order, for weighted kappa and ordinal alpha (numbers need none)",
    )
    parser.add_argument("--many", metavar="SEPARATOR", help="an answer holds several options, separated by this")


def run(options: argparse.Namespace) -> int:
    report = _report(_read(options.table, options.many), options.order)
    if not sys.stdout.isatty():
        print_rows([report], [])
        return 0
    reasons = report["not_defined"]
    names = ["items", "observed", "fleiss", "krippendorff", "krippendorff_ordinal", "krippendorff_interval"]
    team = [{"figure": n, "value": f"not defined: {reasons[n]}" if n in reasons else report[n]} for n in names]
    print_table(team, ["figure", "value"], "The team")
    busiest = sorted(report["pairs"], key=lambda pair: -pair["items"])[:PAIRS_SHOWN]
    columns = ["raters", "items", "kappa", "low", "high", "linear", "quadratic", "not_defined"]
    print_table(
        [pair | {name: pair[name]["kappa"] for name in ("linear", "quadratic")} for pair in busiest],
        [name for name in columns if name != "not_defined" or any(pair[name] for pair in busiest)],
        f"Cohen's kappa ({len(busiest)} of {len(report['pairs'])} pairs)",
    )
    print_table(report["options"][:PAIRS_SHOWN], ["option", "uses", "kappa", "specific"], "The commonest options")
    print("Pipe the output to get every pair, and the consensus for each item.", file=sys.stderr)
    return 0


def _read(table: Path, separator: str | None) -> "Ratings":
    from chartsift.ml.agreement.ratings import Label, collect_ratings, commonest_spellings
    from chartsift.parsers.tables.reader import read_rows

    rows: list[tuple[str, str, Label]] = []
    for number, row in enumerate(read_rows(table, required=("item", "rater", "answer")), 1):
        given = row.get("answer")
        if not (written := _text(given)):
            continue
        item, rater = (_WHOLE.sub(r"\1", normalise_characters(_text(row.get(name)))) for name in ("item", "rater"))
        if not (item and rater):
            raise UserError(f"Answer {number} of {table.name} has no {'rater' if item else 'item'}. Fill it in.")
        parts = given if isinstance(given, list) else None
        if parts is None and separator:
            parts = normalise_characters(written).split(normalise_characters(separator))
        rows.append((item, rater, written if parts is None else frozenset(filter(None, map(_text, parts)))))
    if not rows:
        raise UserError(f"{table.name} holds no answers.")
    raters = commonest_spellings(Counter(rater for _, rater, _ in rows))
    many = any(isinstance(answer, frozenset) for _, _, answer in rows)
    return collect_ratings(
        (item, raters[rater], frozenset([answer]) if many and isinstance(answer, str) else answer)
        for item, rater, answer in rows
    )


def _text(cell: object) -> str:
    """Spreadsheets hold 2 as 2.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def _report(ratings: "Ratings", order: list[str] | None) -> dict[str, Any]:
    from chartsift.ml.agreement import multi_rater
    from chartsift.ml.agreement.cohen_kappa import pairwise_kappa
    from chartsift.ml.agreement.dawid_skene import consensus
    from chartsift.ml.agreement.statistic import Statistic

    def kappa(figure: Statistic) -> dict[str, Any]:
        return {"kappa": figure.value, "low": figure.low, "high": figure.high, "not_defined": figure.reason or None}

    settled = consensus(ratings)
    figures = multi_rater.team_agreement(ratings) | {
        "krippendorff_ordinal": multi_rater.krippendorff_alpha(ratings, "ordinal", order),
        "krippendorff_interval": multi_rater.krippendorff_alpha(ratings, "interval", order),
    }
    return {
        "items": figures["observed"].items,
        **{name: figure.value for name, figure in figures.items()},
        "not_defined": {name: figure.reason for name, figure in figures.items() if figure.reason},
        "pairs": [
            {"raters": pair.raters, "items": pair.items, "observed": pair.observed, **kappa(pair.kappa)}
            | {"linear": kappa(pair.linear), "quadratic": kappa(pair.quadratic)}
            for pair in pairwise_kappa(ratings, order)
        ],
        "options": [
            {"option": one.option, "uses": one.uses, "specific": one.specific, **kappa(one.kappa)}
            for one in multi_rater.by_option(ratings)
        ],
        "consensus": {
            item: proposal.value if isinstance(proposal.value, str) else sorted(proposal.value)
            for item, proposal in settled.proposals.items()
        },
        "confidence": {item: proposal.confidence for item, proposal in settled.proposals.items()},
        "reliability": settled.reliability,
    }
