"""The papers' small networks. test_architectures.py has them learn word order."""

import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from chartsift.errors import UserError
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.protocol import Example, Item, Task
from chartsift.ml.registry import load_learner, make_learner, save_learner
from testing.synthetic.bilingual_reports import split_patterns, write_reports
from tests.ml import test_invariants as invariants
from tests.ml.synthetic import FILLER, KEYWORDS, TASK, chosen, examples, items, truth

NAMES = ("lstm", "cnn", "cnn-lstm", "bilstm-attention")
QUICK = TrainingSettings(epochs=15, learning_rate=0.01)
TRAIN, TEST = examples([*KEYWORDS] * 40), examples([*KEYWORDS] * 3, seed=1)
KOREAN = {word: chr(ord("가") + 28 * i) * 2 for i, word in enumerate(w for words in KEYWORDS.values() for w in words)}


def fitted(name="bilstm-attention", train=TRAIN, pool=(), task=TASK, **changes):
    learner = make_learner(name, task, settings=replace(QUICK, **changes))
    learner.fit(train, pool)
    return learner


def write_vectors(path, names=None, turned=False, size=20):
    """Words of one kind of document lie together."""
    draw = np.random.default_rng(0)
    rows = {word: draw.normal(size=size) for word in FILLER}
    for words in KEYWORDS.values():
        centre = draw.normal(size=size)
        rows |= {(names or {}).get(word, word): centre + draw.normal(0, 0.1, size) for word in words}
    turn = np.linalg.qr(draw.normal(size=(size, size)))[0] if turned else np.eye(size)
    path.write_text("".join(f"{word} {' '.join(map(str, row @ turn))}\n" for word, row in rows.items()), "utf-8")
    return str(path)


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_invariants_of_every_learner(name, monkeypatch, tmp_path):
    monkeypatch.setattr(invariants, "make_learner", partial(make_learner, settings=QUICK))
    invariants.test_it_learns_and_gives_the_same_answers_alone_together_and_from_disk(name, tmp_path)
    invariants.test_several_labels_stay_consistent_up_the_tree(name)
    invariants.test_a_refit_forgets_withdrawn_answers_and_ignores_unknown_options(name)
    for labels in ([], ["lab"], ["lab", "lab", "ct"]):
        invariants.test_a_few_answers_never_make_it_sure(name, labels)


@pytest.mark.parametrize("name", NAMES)
def test_evidence_is_the_keywords_of_a_long_text_even_after_cleaning(name):
    draw = random.Random(0)

    def amid(words, count):
        return " ".join([*draw.choices(FILLER, k=count), words, *draw.choices(FILLER, k=20)])

    train = [replace(one, item=Item(one.item.id, amid(one.item.text, draw.randrange(20)))) for one in TRAIN]
    learner = fitted(name, train, switches={"cleaning": "pp1"})
    text = amid("😀 12 of the Serum, SODIUM, creatinine.", 150)
    (predicted,) = learner.predict([Item("long", text)])[0].chosen
    assert predicted.value == "lab"
    shown = " ".join(text[start:end] for start, end in predicted.evidence).split()
    assert {"Serum", "SODIUM", "creatinine"} & set(shown)


def test_attention_answers_a_finding_and_shows_its_cue():
    cues, draw = {"positive": "관찰됨", "negative": "없음", "uncertain": "의심됨"}, random.Random(0)
    texts = [(f"{' '.join(draw.sample(FILLER, 6))}. Pneumonia {cues[key]}.", key) for key in [*cues] * 13]
    given = [Example(Item(str(i), text), (key,)) for i, (text, key) in enumerate(texts)]
    learner = fitted(train=given[3:], task=Task("Pneumonia", "finding"))
    for example, predicted in zip(given[:3], learner.predict(items(given[:3])), strict=True):
        (answer,) = predicted.chosen
        assert (answer.value, answer.uncertain) == (example.values[0], example.values == ("uncertain",))
        assert any(cues[answer.value] in example.item.text[start:end] for start, end in answer.evidence)


def test_unlabelled_text_teaches_words_that_no_answer_has():
    first, last = ({key: words[part] * 2 for key, words in KEYWORDS.items()} for part in (slice(2), slice(2, None)))
    train, asked = examples([*KEYWORDS] * 40, signs=first), examples([*KEYWORDS] * 5, seed=1, signs=last)
    pool = [Item(f"{key} {i}", " ".join(words)) for key, words in KEYWORDS.items() for i in range(100)]
    right = [np.mean(np.array(chosen(fitted(train=train, pool=p), asked)) == truth(asked)) for p in ((), pool)]
    assert right[0] <= 0.5 < 0.8 <= right[1]


def test_english_answers_serve_korean_texts_through_two_files_which_the_saved_model_does_without(tmp_path):
    english, korean = write_vectors(tmp_path / "en.vec"), write_vectors(tmp_path / "ko.vec", KOREAN, turned=True)
    asked = examples([*KEYWORDS] * 3, seed=1, signs={key: [*map(KOREAN.get, words)] for key, words in KEYWORDS.items()})
    save_learner(fitted(vectors=english, switches={"korean-vectors": korean}), tmp_path / "model")
    for file in tmp_path.glob("*.vec"):
        file.unlink()
    assert np.mean(np.array(chosen(load_learner(tmp_path / "model"), asked)) == truth(asked)) >= 0.9


def test_korean_is_mapped_from_the_project_s_own_text():
    reports = write_reports(split_patterns(0)[0], 1000, 0.5, random.Random(0))
    pool = [Item(f"report {i}", report.text) for i, report in enumerate(reports)]
    network = fitted(pool=pool, epochs=1, switches={"Korean": " Map "}).network
    pairs = {"폐렴": "pneumonia", "골절": "fracture", "삼출": "effusion", "결절": "nodule"}
    korean, english = (network.embedding.weight[[network.ids[w] for w in side]] for side in (pairs, pairs.values()))
    assert (korean @ english.T).argmax(dim=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("vectors", "switches", "message"),
    [
        ("", {"colour": "red"}, "no switch 'colour'"),
        ("", {"words": "bert"}, "one of learned, word2vec, subwords"),
        ("", {"korean": "map"}, "too few Korean sentences"),
        ("en", {"words": "learned"}, "needs words=word2vec"),
        ("en", {"korean": "map"}, "and one of Korean vectors"),
        ("ko", {"korean-vectors": "en"}, "swapped"),
        ("en", {"korean-vectors": "small"}, "20 numbers each and the Korean ones 5"),
        ("other", {}, "no word of these documents"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, monkeypatch, vectors, switches, message):
    monkeypatch.chdir(tmp_path)
    write_vectors(tmp_path / "en")
    write_vectors(tmp_path / "ko", KOREAN)
    write_vectors(tmp_path / "small", KOREAN, size=5)
    (tmp_path / "other").write_text("lunge 1 2\nherz 3 4\n")
    with pytest.raises(UserError, match=message):
        fitted(vectors=vectors, switches=switches)
