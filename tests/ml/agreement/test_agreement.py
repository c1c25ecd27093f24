import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats import inter_rater

from chartsift.cli import main
from chartsift.errors import UserError
from chartsift.ml.agreement import multi_rater, statistic
from chartsift.ml.agreement.cohen_kappa import confusion_matrix, pairwise_kappa
from chartsift.ml.agreement.dawid_skene import consensus
from chartsift.ml.agreement.field_f1 import span_f1, value_f1
from chartsift.ml.agreement.ratings import collect_ratings
from testing.kappa_simulation import DESIGNS, simulate

quick = settings(derandomize=True, max_examples=60, deadline=None)


def grid(*raters):
    """One sequence of answers for each rater. A dot is a gap."""
    return collect_ratings(
        (item, f"r{rater}", value if isinstance(value, frozenset) else str(value))
        for rater, answers in enumerate(raters)
        for item, value in enumerate(answers)
        if value != "."
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "weights"), [("kappa", None), ("linear", "linear"), ("quadratic", "quadratic")])
def test_every_pair_matches_statsmodels(seed, name, weights):
    random = np.random.default_rng(seed)
    answers = np.where(random.random((3, 200)) < 0.6, random.integers(5, size=200), random.integers(5, size=(3, 200)))
    gaps = random.random(answers.shape) < 0.2
    found = pairwise_kappa(grid(*np.where(gaps, ".", answers.astype(str))))
    assert len(found) == 3
    for pair in found:
        a, b = (int(rater[1]) for rater in pair.raters)
        both = ~gaps[a] & ~gaps[b]
        table = np.bincount(answers[a, both] * 5 + answers[b, both], minlength=25).reshape(5, 5)
        theirs, ours = inter_rater.cohens_kappa(table, wt=weights), getattr(pair, name)
        assert (ours.value, ours.items) == pytest.approx((theirs.kappa, both.sum()))
        assert (ours.low, ours.high) == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.025)


@pytest.mark.parametrize("name", ["2 answers", "5 answers, unequal marginals", "5 answers, quadratic"])
def test_the_interval_covers_a_rare_findings_kappa_and_stays_narrow_for_a_common_one(name):
    results = list(simulate(DESIGNS[name], 600, (0.02, 0.1, 0.5), (0.2, 0.6, 0.9), (50, 200)))
    assert min(one.coverage for one in results) >= 0.93
    assert min(one.usual_coverage for one in results) < 0.85
    assert max(one.width / one.usual_width for one in results if one.prevalence == 0.5 and one.kappa < 0.9) < 1.15


def test_a_pairs_figures_do_not_depend_on_the_other_raters():
    raters, order = ["2334", "2343", "19.5", "..4.", "3..3", "33.3"], list("123459")
    for pair in pairwise_kappa(grid(*raters), order):
        [alone] = pairwise_kappa(grid(*(raters[int(name[1])] for name in pair.raters)), order)
        assert [str(getattr(pair, name)) for name in ("linear", "quadratic", "items", "observed")] == [
            str(getattr(alone, name)) for name in ("linear", "quadratic", "items", "observed")
        ]


def test_one_positive_each_gives_a_wide_interval_in_either_order():
    first, second = "y" + "n" * 99, "nyy" + "n" * 97
    one, other = (pairwise_kappa(grid(*raters))[0].kappa for raters in [(first, second), (second, first)])
    assert one.low < one.value < 0 < 0.6 < one.high
    assert (one.low, one.high) == pytest.approx((other.low, other.high))


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        *((*two, True) for two in [("1", "1.00"), ("10", "+10.0"), ("0", "-0.0"), (".5", "0,50"), ("−2", "-２.０")]),
        *((*two, True) for two in [("1,080.250", "1080.25"), ("1,000,000", "1000000")]),
        *(
            (*two, True)
            for two in [("No", "ｎｏ\u200b"), ("Crohn’s", "crohn's"), ("ｶﾞﾝ", "ガン"), ("ﬁbrosis", "Fibrosis")]
        ),
        *(
            (*two, False)
            for two in [("1", "10"), ("100", "1.00"), ("1", "1,000"), ("007", "7"), ("-", "0"), (".", "0")]
        ),
        *(
            (*two, False)
            for two in [("10²", "102"), ("1+", "1"), ("-1", "1"), ("C50.1", "C50.10"), ("1" * 20, "1" * 19 + "2")]
        ),
    ],
)
def test_spellings_of_one_answer_agree(first, second, is_same):
    assert multi_rater.observed_agreement(collect_ratings([(1, "a", first), (1, "b", second)])).value == is_same


def test_fleiss_worked_example():
    table = [
        [0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1],
        [7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7],
    ]  # fmt: skip
    ratings = grid(*np.transpose([np.repeat(range(5), row) for row in table]))
    assert multi_rater.fleiss_kappa(ratings).value == pytest.approx(0.210, abs=5e-4)
    assert multi_rater.fleiss_kappa(ratings).value == pytest.approx(inter_rater.fleiss_kappa(table))
    for one in multi_rater.by_option(ratings):
        chose = np.array(table)[:, int(one.option)]
        assert one.kappa.value == pytest.approx(inter_rater.fleiss_kappa(np.c_[chose, 14 - chose]))


@pytest.mark.parametrize(("scale", "alpha"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)])
def test_krippendorffs_worked_example(scale, alpha):
    ratings = grid("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    assert multi_rater.krippendorff_alpha(ratings, scale).value == pytest.approx(alpha, abs=5e-4)


def test_alpha_of_sets_follows_the_definition():
    def masi(a, b):
        return 0 if a == b else 1 - len(a & b) / len(a | b) * (2 / 3 if a <= b or b <= a else 1 / 3)

    raters = [[frozenset(s) for s in row.split(",")] for row in ("ab,a,,c,abc", "ab,ab,,bc,ad", "b,a,c,c,abc")]
    within = np.mean([masi(*two) for unit in zip(*raters, strict=True) for two in permutations(unit, 2)])
    alpha = 1 - within / np.mean([masi(*two) for two in permutations([s for row in raters for s in row], 2)])
    assert multi_rater.krippendorff_alpha(grid(*raters)).value == pytest.approx(alpha)
    assert consensus(grid(*raters)).proposals[0].value == {"a", "b"}


def test_undefined_figures_say_why():
    assert multi_rater.fleiss_kappa(grid("ab..", "..ab")).reason == statistic.NO_OVERLAP
    assert multi_rater.krippendorff_alpha(grid("aab", "aa.")).reason == statistic.ONE_CLASS
    assert multi_rater.krippendorff_alpha(grid("ab", "ab"), "interval").reason == statistic.NOT_NUMBERS
    assert str(pairwise_kappa(grid("aa", "aa"))[0].kappa) == f"not defined: {statistic.ONE_CLASS}"
    assert pairwise_kappa(grid("ab", "ab"))[0].linear.reason == statistic.NO_ORDER


def test_perfect_agreement_on_few_items_has_a_wide_interval():
    few, many = (pairwise_kappa(grid("ab" * n, "ab" * n))[0].kappa for n in (3, 300))
    assert few.value == many.value == 1
    assert few.low < 0.2 < 0.98 < many.low


@quick
@given(st.lists(st.text("123.", max_size=6), max_size=4), st.booleans())
def test_any_table_gives_finite_figures_or_reasons(raters, many):
    ratings = grid(*raters)
    if many:
        ratings = ratings.recoded(lambda value: frozenset("ab"[: int(value) - 1]))
    found = [multi_rater.fleiss_kappa(ratings), *(one.kappa for one in multi_rater.by_option(ratings))]
    found += [multi_rater.krippendorff_alpha(ratings, scale) for scale in ("nominal", "ordinal", "interval", "sets")]
    found += [figure for pair in pairwise_kappa(ratings) for figure in (pair.kappa, pair.linear, pair.quadratic)]
    for figure in found:
        assert figure.reason if figure.value is None else -2 <= figure.value <= 1 + 1e-9
        assert figure.low is None or -1 - 1e-9 <= figure.low <= figure.value <= figure.high <= 1 + 1e-9
    proposals = consensus(ratings).proposals
    assert set(proposals) == set(ratings.items)
    assert all(0 < proposal.confidence <= 1 for proposal in proposals.values())


def test_tree_levels_and_confusion_matrix():
    ratings = grid(["ct", "mri", "lab", "lab"], ["mri", "mri", "lab", "lab"])
    top, leaves = multi_rater.by_level(ratings, {"ct": "scan", "mri": "scan"})
    assert [multi_rater.observed_agreement(level).value for level in (top, leaves)] == [1, 0.75]
    agreed = {("mri", "mri"): [1], ("lab", "lab"): [2, 3]}
    assert confusion_matrix(ratings, ("r1", "r0")) == agreed | {("mri", "ct"): [0]}
    assert confusion_matrix(ratings) == agreed | {("mri", "ct"): [0], ("ct", "mri"): [0]}


def test_field_agreement():
    spans = [(1, "a", [(0, 5), (10, 20), (30, 31)]), (1, "b", [(0, 5), (10, 12), (15, 18), (31, 33)]), (2, "a", [])]
    assert span_f1(spans).overall.value == pytest.approx(2 / 7)
    assert span_f1(spans, exact=False).pairs["a", "b"].value == pytest.approx(4 / 7)
    assert span_f1([(1, "a", [(7, 0, 5)]), (1, "b", [(8, 0, 5)])], exact=False).overall.value == 0
    assert value_f1([(1, "a", ["Left  Lung", "x"]), (1, "b", ["left lung"])]).overall.value == pytest.approx(2 / 3)
    assert value_f1([(1, "a", []), (1, "b", [])]).overall.reason == statistic.NOTHING_MARKED


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_consensus_favours_reliable_raters_and_is_calibrated(classes):
    random = np.random.default_rng(0)
    truth, skill = random.integers(classes, size=1500), np.array([[0.9], [0.8], [0.4], [0.3], [0.2]])
    answers = np.where(random.random((5, 1500)) < skill, truth, random.integers(classes, size=(5, 1500)))
    settled = consensus(grid(*answers))
    right = np.mean([settled.proposals[item].value == str(value) for item, value in enumerate(truth)])
    vote = np.mean([np.bincount(column).argmax() for column in answers.T] == truth)
    assert 1 - right < 0.7 * (1 - vote)
    assert np.mean([proposal.confidence for proposal in settled.proposals.values()]) == pytest.approx(right, abs=0.04)
    assert settled.reliability["r0"] > settled.reliability["r2"] > settled.reliability["r4"]


def test_a_second_different_answer_is_named():
    assert len(collect_ratings([(1, "ann", "Yes"), (1, "ann", " yes")]).value) == 1
    with pytest.raises(UserError, match="'ann' answered item 1 with both 'yes' and 'no'"):
        collect_ratings([(1, "ann", "yes"), (1, "bo", "no"), (1, "ann", "no")])


def test_command_reads_a_table_as_people_type_it(tmp_path, capsys):
    table = tmp_path / "answers.csv"
    table.write_text(
        "Item;Rater;Answer\n1;Ann;No  growth\n1;Bo;no growth\n2;ann;Mass\n2.0;Bo;Mass\n\n3;Ann;\n3;Bo;MASS\n"
    )
    assert main(["agreement", str(table)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(pair["raters"], pair["items"], pair["kappa"]) for pair in report["pairs"]] == [(["Ann", "Bo"], 2, 1)]
    assert report["consensus"] == {"1": "No growth", "2": "Mass", "3": "Mass"}
    assert main(["agreement", "--order", "mass", str(table)]) == 1
    assert "leaves out 'No growth'" in capsys.readouterr().err
