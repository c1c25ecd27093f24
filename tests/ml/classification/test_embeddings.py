import json
import os
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from chartsift.ml.classification import sentence_encoder
from chartsift.ml.classification.embedding_cache import EmbeddingCache, delete_items
from chartsift.ml.classification.learner import ChoiceLearner
from chartsift.ml.protocol import Example, Item, Task, TaskOption
from tests.ml.synthetic import KEYWORDS, TASK, chosen, examples, items, truth, without_networks

WIDTH, HEADS = 32, 4
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *(word for words in KEYWORDS.values() for word in words)]
LINEAR = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
LINEAR += ["intermediate.dense", "output.dense"]
TRAIN = examples([*KEYWORDS] * 4)


@pytest.fixture
def tiny_bert(tmp_path, monkeypatch):
    """Two layers of random weights, in a folder that the setting names."""
    random = np.random.default_rng(0)
    shapes = {f"embeddings.{n}_embeddings.weight": (64, WIDTH) for n in ("word", "position", "token_type")}
    norms = ["embeddings"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        for name in LINEAR:
            shapes |= {f"{layer}.{name}.weight": (WIDTH, WIDTH), f"{layer}.{name}.bias": (WIDTH,)}
    shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for name in norms for part in ("weight", "bias")}
    weights = {
        key: random.normal(key.endswith("Norm.weight"), 0.2, shape).astype(np.float32) for key, shape in shapes.items()
    }
    folder = tmp_path / "bert"
    folder.mkdir()
    save_file({f"bert.{key}": value for key, value in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 2}
    (folder / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 1e-12}))
    pieces = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": pieces | {"max_input_chars_per_word": 100, "vocab": {word: i for i, word in enumerate(VOCABULARY)}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    without_networks(monkeypatch)
    monkeypatch.setenv("CHARTSIFT_ENCODER", str(folder))
    return folder, weights


def plain_bert(weights, tokens):
    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    words, places, kinds = (weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type"))
    x = norm(words[tokens] + places[: len(tokens)] + kinds[0], "embeddings")
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (linear(x, f"{layer}.{name}").reshape(len(x), HEADS, -1).swapaxes(0, 1) for name in LINEAR[:3])
        mixed = (softmax(q @ k.swapaxes(1, 2) / (WIDTH / HEADS) ** 0.5, axis=2) @ v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        x = norm(x + linear(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(axis=0)


def test_the_graph_computes_bert(tiny_bert):
    folder, weights = tiny_bert
    encode = sentence_encoder.load_encoder(str(folder))
    assert encode("axial serum tesla")[0] == pytest.approx(plain_bert(weights, [1, 4, 11, 10, 2]), abs=0.06)
    assert np.isfinite([encode(text) for text in ("", "\ud800\0", "serum " * 999)]).all()


def test_the_cache_is_shared_and_deletes_securely(tiny_bert, tmp_path):
    cache, network = tmp_path / "cache", str(tiny_bert[0])
    ChoiceLearner(TASK, cache=cache).prepare(items(TRAIN))
    kept = EmbeddingCache(cache).get(network, [item.id for item in items(TRAIN)])
    assert len(kept) == len(TRAIN)
    (file,) = cache.iterdir()
    assert file.stat().st_mode & 0o077 == 0
    before = file.read_bytes()
    assert kept["0-1"] in before
    ChoiceLearner(TASK, cache=cache).prepare(items(TRAIN))
    assert file.read_bytes() == before
    delete_items(cache, ["0-1"])
    assert kept["0-1"] not in file.read_bytes()
    assert kept["0-2"] in file.read_bytes()


def test_a_damaged_cache_is_reported_and_changes_nothing(tiny_bert, tmp_path):
    predicted = []
    for _ in range(2):
        learner = ChoiceLearner(TASK, cache=tmp_path / "cache")
        learner.fit(TRAIN)
        predicted.append(learner.predict(items(TRAIN)))
        next((tmp_path / "cache").iterdir()).write_bytes(b"not a database" * 99)
    assert predicted[0] == predicted[1]
    assert "delete the folder" in learner.notices[0]


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
def test_damaged_weights_are_reported_and_learning_continues(tiny_bert, file):
    (tiny_bert[0] / file).write_text("{")
    learner = ChoiceLearner(TASK)
    learner.fit(TRAIN)
    assert chosen(learner, TRAIN) == truth(TRAIN)
    assert "CHARTSIFT_ENCODER" in learner.notices[0]


def test_learning_continues_when_the_encoder_cannot_be_downloaded(tmp_path):
    code = """
from chartsift.ml.classification import learner
from tests.ml.synthetic import *
taught, model = examples([*KEYWORDS] * 2), learner.ChoiceLearner(TASK)
model.fit(taught)
print(chosen(model, taught) == truth(taught), *model.notices)
"""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "CHARTSIFT_ENCODER": ""}
    predicted = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True, timeout=120)
    assert predicted.startswith("True Learning goes on without the sentence encoder")


def with_real_networks(monkeypatch, task, train):
    monkeypatch.delenv("CHARTSIFT_ENCODER", raising=False)
    monkeypatch.delenv("CHARTSIFT_PAGE_NETWORK", raising=False)
    learner = ChoiceLearner(task)
    learner.fit(train)
    assert learner.notices == []
    return learner


def test_zero_shot_classification_from_option_names(monkeypatch):
    task = Task("organ", options=tuple(TaskOption(name, name) for name in ("Heart", "Brain", "Digestion")))
    texts = ["Atrial fibrillation after myocardial infarction", "Seizures from a cerebral glioma", "Gastric reflux"]
    asked = [Example(Item(text, text), (option.key,)) for text, option in zip(texts, task.options, strict=True)]
    assert chosen(with_real_networks(monkeypatch, task, []), asked) == truth(asked)
    assert (
        sentence_encoder.choose_encoder(["No focal consolidation, pleural effusion or other acute disease."])
        == sentence_encoder.ENGLISH
    )
    for text in (
        "Nessun versamento pleurico, cuore nei limiti della norma.",
        "양측 폐에 특이 소견 없음",
        "未见胸腔积液",
    ):
        assert sentence_encoder.choose_encoder([text]) == sentence_encoder.MULTILINGUAL


def test_image_features_separate_pages_with_the_same_text(monkeypatch):
    def scan(kind, number):
        page, file = Image.new("L", (300, 400), 255), BytesIO()
        for top in range(20 + 3 * number, 380, 30):
            shape = ImageDraw.Draw(page).rectangle if kind == "lab" else ImageDraw.Draw(page).ellipse
            shape((20, top, 270 - 9 * number, top + (20 if kind == "lab" else 90)), outline=0, width=3)
        page.save(file, "PNG")
        return Example(Item(f"{kind}{number}", "page", image=file.getvalue), (kind,))

    scans = [scan(kind, number) for number in range(4) for kind in ("lab", "bill")]
    learner = with_real_networks(monkeypatch, TASK, scans[:4])
    assert chosen(learner, scans[4:]) == truth(scans[4:])
    assert learner.predict([Item("damaged", "page", image=lambda: b"no image")])[0].confidence < 0.6
