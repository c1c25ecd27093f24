"""From the recogniser's probabilities to words."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from chartsift.ocr.engines import ctc, quantisation, runtime
from chartsift.ocr.engines.language_model import LanguageModel
from chartsift.ocr.engines.recogniser import RecognisedLine
from chartsift.ocr.engines.regions import Region
from chartsift.ocr.engines.rereading import decode_words


def chosen(seen, other, odds, is_english=True):
    """The words of a line whose letters look like `seen`, and `odds` times less like `other`."""
    share = 1 / (1 + odds)
    letters = (
        [(a, 1.0)] if a == b else [(a, 1 - share), (b.strip("_"), share)] for a, b in zip(seen, other, strict=True)
    )
    line = RecognisedLine(Region(0, 400, 20j), [step for letter in letters for step in (letter, [("", 1.0)])])
    return decode_words(None, [line], None, (), LanguageModel(is_english))[0]


@pytest.mark.parametrize(
    ("seen", "meant"),
    [
        ("Metoprotol 50 mg", "Metoprolol 50 mg"),
        ("gréatest dimension", "greatest dimension"),
        ("Page 1 of ↑", "Page 1 of 1"),
        ("Tota1 5O0", "Total 500"),
        ("HbAlc", "HbA1c"),
        ("l0mg", "10mg"),
        ("09-0ct-24", "09-Oct-24"),
        ("x10°/L", "x10⁹/L"),
        ("109/L", "10⁹/L"),
        ("mlU/L", "mIU/L"),
        ("Creatinine 1,62", "Creatinine 1.62"),
    ],
)
def test_a_likely_text_beats_one_that_only_looks_a_little_closer(seen, meant):
    assert " ".join(word.text for word in chosen(seen, meant, odds=3)) == meant


@pytest.mark.parametrize(
    "pair",
    [
        ("macrocytic", "microcytic"),
        ("Lodine", "Iodine"),
        ("dysphagia", "dysphasia"),
        ("ileum", "ilium"),
        ("1.6", "7.6"),
    ],
)
def test_only_the_pixels_choose_between_two_words_drugs_or_numbers(pair):
    for seen, other in itertools.permutations(pair):
        [word] = chosen(seen, other, odds=1.1)
        assert (word.text, word.confidence) == (seen, pytest.approx(0.52, abs=0.01))


def test_a_broken_l_is_mended_but_a_ratio_is_not():
    texts = ["mmol/1.", "mg/dt.", "1.ow", "1/1.", "mg/1.73", "1.Aspirin"]
    assert [chosen(text, text, 1)[0].text for text in texts] == ["mmol/L", "mg/dL", "Low", *texts[3:]]


def test_a_second_decimal_point_is_a_speck_and_leaves_a_doubt():
    [mended], [kept] = chosen(".12.5", ".12.5", 1), chosen(".25", ".25", 1)
    assert (mended.text, kept.text) == ("12.5", ".25")
    assert mended.confidence < 0.9


def test_letters_before_a_dose_unit_are_a_doubtful_number():
    assert [(word.text, word.confidence) for word in chosen("Soo mg", "Soo mg", 1)] == [("500", 0.5), ("mg", 1)]
    assert chosen("so much", "so much", 1)[0].text == "so"


def test_a_clear_unlisted_name_or_sign_and_another_language_are_left_alone():
    assert chosen("Metoprotol", "Metoprolol", odds=5000)[0].text == "Metoprotol"
    assert chosen("5.9 ↑", "5.9 1", odds=100)[1].text == "↑"
    assert chosen("médical", "medical", odds=2, is_english=False)[0].text == "médical"


@pytest.mark.parametrize("seed", range(20))
def test_beam_search_gives_the_sum_over_all_paths(seed, monkeypatch):
    for name, value in ("BEAM_WIDTH", 1000), ("BEAM_DEPTH", 0), ("SPACE_WEIGHT", 1):
        monkeypatch.setattr(ctc, name, value)
    rng, sums = random.Random(seed), Counter()
    steps = [list(zip(rng.sample(["a", "b", " ", ""], 3), (0.6, 0.3, 0.1), strict=True)) for _ in range(5)]
    for path in itertools.product(*steps):
        spelled = "".join(letter for letter, _ in itertools.groupby(letter for letter, _ in path))
        sums[" ".join(spelled.split())] += math.prod(probability for _, probability in path)
    assert ctc.likeliest_texts(steps) == pytest.approx(dict(sums))


def test_quantisation_keeps_a_quiet_channel_beside_a_loud_one():
    ops, values = quantisation.ops, np.random.default_rng(0).uniform(-1, 1, (1, 16, 8, 8)).astype(np.float32)
    values[:, 1:] *= 0.01
    source = ops.parameter(values.shape, np.float32)
    identity = ops.constant(np.eye(16, dtype=np.float32)[:, :, None, None])
    convolution = ops.convolution(source, identity, [1, 1], [0, 0], [0, 0], [1, 1])
    model = quantisation.quantise(runtime.ov.Model([convolution], [source]), [[values]], [convolution])
    found = runtime.compile_model(model, INFERENCE_PRECISION_HINT="f32")(values)[0]
    assert abs(found - values)[:, 1:].max() < 0.002
