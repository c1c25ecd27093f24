"""The transformer: long texts, findings, fields, and encoders that cannot be trusted."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

from chartsift.errors import UserError
from chartsift.ml.neural.augmentation import excerpts
from chartsift.ml.neural.network import TokenSequence
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.neural.transformer.network import Transformer
from chartsift.ml.neural.transformer.windows import OWN, PADDING, ROLE, WindowSplitter
from chartsift.ml.protocol import Example, Item, Task
from chartsift.ml.registry import load_learner, make_learner, save_learner
from tests.ml.synthetic import FILLER, KEYWORDS, MANY, TASK, chosen, examples, truth

QUICK = TrainingSettings(epochs=8, batch_size=8, learning_rate=5e-3)


def fitted(task, train, settings=QUICK):
    learner = make_learner("transformer", task, settings=settings)
    learner.fit(train)
    return learner


def filler(count, seed):
    return " ".join(np.random.default_rng(seed).choice(FILLER, count))


def test_words_at_the_very_end_of_a_long_text_decide_and_are_shown():
    def long(labels, seed, length):
        return [
            replace(e, item=Item(e.item.id, f"😀 {filler(length, seed + i)} {e.item.text}"))
            for i, e in enumerate(examples(labels, seed))
        ]

    learner = fitted(TASK, long(["lab", "bill"] * 40, 0, 70), replace(QUICK, epochs=12))
    asked = long(["lab", "bill"] * 3, 1000, 1000)
    assert chosen(learner, asked) == truth(asked)
    shown = " ".join(e.item.text[slice(*i)] for e in asked for i in learner.predict([e.item])[0].chosen[0].evidence)
    assert set(shown.split()) & {*KEYWORDS["lab"], *KEYWORDS["bill"]}


def test_highlights_or_a_findings_terms_give_short_examples():
    text = f"{'a' * 300}no Pneumonic change, pneumonia{'b' * 300}😀{'c' * 300}"
    plain, task = Example(Item("1", text), ("negative",)), Task("Lungs", "finding", terms=("pneumo-",))
    (named,) = excerpts(task, [plain, Example(Item("2", "no pneumonia"), ("negative",))])
    assert (named.item.text, named.values) == (text[243:387], plain.values)
    marked = replace(plain, spans=((630, 631), (0, 2)))
    assert [one.item.text for one in excerpts(TASK, [plain, marked])] == [f"{text[:62]}\n{text[570:691]}"]
    assert not [*excerpts(MANY, [marked])]


def test_a_text_over_the_token_budget_gives_the_same_scores_and_gradients():
    network = Transformer.create([], 2, TrainingSettings()).eval()
    texts, found = network.tokenise([filler(900, 0)]), []
    for network.token_budget in (4096, 256):
        network.zero_grad()
        logits = network(texts).logits
        logits[0, 0].backward()
        found.append(torch.cat([logits[0], network.reader.marks.grad.flatten()]).detach().numpy())
    assert found[0] == pytest.approx(found[1], abs=1e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 400), min_size=1, max_size=4), st.sampled_from([16, 62, 128]), st.integers(0, 2))
def test_windows_cover_every_token_once_and_in_order(lengths, width, margin):
    texts = [TokenSequence(np.tile(np.arange(n)[:, None] + 10, 2), np.zeros((n, 2))) for n in lengths]
    cut = WindowSplitter(width, margin, (2,), (3,)).split(texts)
    for owner, text in enumerate(texts):
        cells = cut.cells[cut.text_index == owner]
        assert cells[cells[..., ROLE] == OWN][:, 0].tolist() == text.ids[:, 0].tolist()
    assert all(row[0, 0] == 2 and row[row[:, ROLE] != PADDING][-1, 0] == 3 for row in cut.cells)


def test_token_offsets_are_code_points_and_independent_of_the_batch():
    network, text = Transformer.create([], 2, TrainingSettings()), "İ😀 é\n\nFEVER, [SEP] Surgery"
    tokens = network.tokenise(["", "a\n", text, "\0"])[2]
    assert [text[start:end] for start, end in tokens.spans] == ["İ😀", "é", "FEVER", ",", *"[SEP]", "Surgery"]
    assert (tokens.ids == network.tokenise([text])[0].ids).all()


def test_several_labels_and_findings():
    asked = examples(["ct lab", "bill", ""], seed=1)
    train = examples(["ct", "mri", "lab", "bill", "ct lab", "mri bill", ""] * 12)
    assert chosen(fitted(MANY, train, replace(QUICK, epochs=14)), asked) == truth(asked)
    signs = dict(zip(("positive", "negative", "uncertain"), KEYWORDS.values(), strict=False))
    learner = fitted(Task("fever", "finding"), examples([*signs] * 30, signs=signs))
    predicted = learner.predict([e.item for e in examples([*signs], 1, signs)])
    assert [(one.chosen[0].value, one.chosen[0].uncertain) for one in predicted] == [
        (s, s == "uncertain") for s in signs
    ]


def form(seed, marked):
    random = np.random.default_rng(seed)
    size, weight = random.choice(np.arange(1, 10), 2, replace=False)
    drugs = [str(word) for word in random.choice(KEYWORDS["lab"], 2, replace=False)]
    parts = [f"drug {drugs[0]}.", f"drug {drugs[1]}.", f"size {size}."] if seed % 5 else []
    text = f"😀 {filler(seed % 70, seed)} " + " ".join(random.permutation([*parts, f"fever {filler(2, seed)}"]))
    if not parts:
        return dict.fromkeys(("text", "number"), Example(Item(str(seed), text), ()))
    spans = tuple((text.index(drug), text.index(drug) + len(drug)) for drug in drugs) if marked else ()
    item = Item(str(seed), f"{text} weight x{weight}x")
    return {"text": Example(item, tuple(drugs), spans), "number": Example(item, (str(size),))}


@pytest.mark.parametrize(("kind", "marked"), [("text", True), ("text", False), ("number", False)])
def test_a_field_is_tagged_from_spans_or_values_with_exact_offsets(kind, marked, tmp_path):
    learner = fitted(Task("field", kind, many=kind == "text"), [form(seed, marked)[kind] for seed in range(60)])
    asked = [form(seed, marked)[kind] for seed in range(125, 140)]
    predicted = learner.predict([e.item for e in asked])
    assert sum(a == b for a, b in zip(chosen(learner, asked), truth(asked), strict=True)) >= 13
    for example, found in zip(asked, predicted, strict=True):
        assert all(example.item.text[slice(*one.evidence[0])] == one.value for one in found.chosen)
    assert learner.predict([Item("empty", "")])[0].chosen == ()
    save_learner(learner, tmp_path)
    assert load_learner(tmp_path).predict([e.item for e in asked]) == predicted


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_older_weights_load_but_no_code_in_an_encoder_runs(encoder, tmp_path):
    folder, ran = Path(shutil.copytree(encoder, tmp_path / "encoder")), tmp_path / "ran"
    weights, named = load_file(folder / "model.safetensors"), TrainingSettings(encoder=str(folder))
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    words = Transformer.create([], 2, named).reader.encoder.get_input_embeddings().weight
    assert torch.equal(words, weights["embeddings.word_embeddings.weight"])
    del words  # It maps the file.
    torch.save(dict(list(weights.items())[:3]), folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="do not match"):
        Transformer.create([], 2, named)
    torch.save(weights | {"trap": Trap(ran)}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot be loaded"):
        Transformer.create([], 2, named)
    (folder / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(UserError, match="cannot be loaded"):
        Transformer.create([], 2, named)
    assert not ran.exists()


def test_a_saved_model_needs_no_encoder_and_damage_is_named(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    save_learner(fitted(TASK, examples([*KEYWORDS]), TrainingSettings(str(folder), epochs=1)), tmp_path / "model")
    shutil.rmtree(folder)
    with pytest.raises(UserError, match="not a folder"):
        fitted(TASK, examples([*KEYWORDS]), TrainingSettings(str(folder)))
    assert load_learner(tmp_path / "model").predict([Item("new", "serum")])[0].chosen
    for name in ("weights.safetensors", "tokenizer.json", "config.json", "deep.json"):
        (tmp_path / "model" / name).write_text("{")
        with pytest.raises(UserError, match="damaged"):
            load_learner(tmp_path / "model")
