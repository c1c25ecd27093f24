"""Training word vectors, and mapping Korean ones onto English."""

import random
import unicodedata

import numpy as np
import pytest

from chartsift.ml.neural.word_vectors.alignment import map_onto_english
from chartsift.ml.neural.word_vectors.skipgram import train_vectors
from chartsift.ml.neural.word_vectors.table import WordVectors
from chartsift.ml.neural.word_vectors.words import WORD, fold
from testing.synthetic.bilingual_reports import PATTERNS, split_patterns, write_reports

TOPICS = [["pneumonia", "cough", "sputum", "의심됨"], ["fracture", "splint", "ankle", "골절됨"]]


def topical(count=200):
    draw = random.Random(0)
    return [draw.choices(TOPICS[i % 2], k=6) for i in range(count)]


def nearest(vectors, word, among):
    return among[(vectors.look_up(among) @ vectors.look_up([word])[0]).argmax()]


def test_particles_are_parted_from_english_words_however_hangul_is_stored():
    text = "RLL에 Pneumonia가 의심됨."
    for form in ("NFC", "NFD"):
        words = [fold(word) for word in WORD.findall(unicodedata.normalize(form, text))]
        assert words == ["rll", "에", "pneumonia", "가", "의심됨", "."]


def test_co_occurring_words_get_similar_vectors_and_unknown_words_none():
    vectors = train_vectors(topical(), with_subwords=False)
    first, second = map(vectors.look_up, TOPICS)
    assert min((first @ first.T).min(), (second @ second.T).min()) > (first @ second.T).max()
    assert not vectors.look_up(["pneumonai"]).any()


@pytest.mark.parametrize("from_a_file", [False, True])
def test_subwords_place_a_misspelling_and_an_unseen_ending(from_a_file):
    texts = [[*text, f"{text[0]}s", f"{text[1]}다"] for text in topical()]
    vectors = train_vectors(texts, with_subwords=not from_a_file)
    vectors = vectors.with_subwords() if from_a_file else vectors
    found = [nearest(vectors, word, ["cough", "ankle"]) for word in ("pneumonai", "fractre", "의심된다", "골절되어")]
    assert found == ["cough", "ankle", "cough", "ankle"]


@pytest.mark.parametrize("texts", [[], [[]], [["once"]], [["alone"], ["alone"]]])
def test_too_little_text_gives_usable_vectors(texts):
    assert np.isfinite(train_vectors(texts, with_subwords=True).look_up(["alone", ""])).all()


@pytest.mark.parametrize("alike", [0, 30])
def test_the_mapping_finds_translations_without_a_dictionary(alike):
    draw = np.random.default_rng(0)
    meanings = (draw.exponential(size=(200, 20)) ** 2).astype(np.float32)
    turned = (meanings + draw.normal(0, 0.2, meanings.shape)) @ np.linalg.qr(draw.normal(size=(20, 20)))[0]
    english = [f"w{i}" for i in range(200)]
    korean = [*english[:alike], *(chr(ord("가") + i) for i in range(alike, 200))]
    order = draw.permutation(200)
    sides = (
        WordVectors([korean[i] for i in order], [], turned[order].astype(np.float32)),
        WordVectors(english, [], meanings),
    )
    mapped = map_onto_english(*(side.centred() for side in sides))
    assert np.mean([nearest(mapped, korean[i], english) == english[i] for i in range(alike, 200)]) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_the_synthetic_reports_keep_their_test_patterns_out_of_training(seed):
    train, test = (
        {pattern for report in write_reports(patterns, 200, 0.5, random.Random(0)) for pattern in report.patterns}
        for patterns in split_patterns(seed)
    )
    assert not train & test
    assert len(train | test) == sum(len(written.split("|")) for written in PATTERNS.values())
