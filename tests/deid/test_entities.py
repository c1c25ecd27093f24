"""The named-entity model: a tiny one that these tests make, and the real one if this machine has it."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from chartsift.deid.redactor import DEFAULT_MODEL, SETTING, Redactor
from chartsift.errors import UserError
from chartsift.ml.hub import cached_file

PIECES = ["[UNK]", "[CLS]", "[SEP]", "we", "met", "Zeb", "##ulon", "Fuhrman", "Drab"]
PEOPLE = ["Zeb", "Fuhrman"]
WIDTH = 8


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Its one layer changes nothing, and its classifier reads from a piece's embedding whether it is a person."""
    words = np.zeros((len(PIECES), WIDTH))
    words[:, 0] = [1 if piece in PEOPLE else -1 for piece in PIECES]
    weights = {"embeddings.word_embeddings.weight": words, "classifier.bias": np.zeros(2)}
    weights["classifier.weight"] = np.outer([-3, 3], np.eye(WIDTH)[0])
    weights |= {f"embeddings.{name}_embeddings.weight": np.zeros((512, WIDTH)) for name in ("position", "token_type")}
    layer = "encoder.layer.0"
    linear = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in [*linear, "attention.output.dense", "intermediate.dense", "output.dense"]:
        weights |= {f"{layer}.{name}.weight": np.zeros((WIDTH, WIDTH)), f"{layer}.{name}.bias": np.zeros(WIDTH)}
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights |= {f"{name}.LayerNorm.weight": np.ones(WIDTH), f"{name}.LayerNorm.bias": np.zeros(WIDTH)}
    weights |= {key.replace("layer.0", "layer.1"): value for key, value in weights.items()}
    save_file({key: value.astype(np.float32) for key, value in weights.items()}, tmp_path / "model.safetensors")
    config = {"model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": 1, "num_hidden_layers": 2}
    config |= {"layer_norm_eps": 1e-12, "id2label": {"0": "O", "1": "B-PER"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "vocab.txt").write_text("\n".join(PIECES))
    monkeypatch.setenv(SETTING, str(tmp_path))
    return tmp_path


def test_the_model_finds_a_name_with_no_cue_in_any_case_but_spares_an_eponym(folder):
    text = "we met Zebulon. WE MET ZEB. we met Drab. Fuhrman 3."
    assert Redactor().redact(text).text == "we met [NAME]. WE MET [NAME]. we met Drab. Fuhrman 3."
    assert Redactor("off").redact(text).text == text


@pytest.mark.parametrize("sentences", [19, 20, 21, 22, 23, 24, 25, 400])
def test_the_model_reads_to_the_end(folder, sentences):
    before = "we met Drab. " * sentences
    assert Redactor().redact(before + "we met Zeb").text == before + "we met [NAME]"


@pytest.mark.parametrize("file", ["model.safetensors", "vocab.txt", "config.json"])
@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(b"\xff{")])
def test_a_model_that_cannot_be_used_is_refused_with_the_way_out(folder, file, spoil):
    spoil(folder / file)
    with pytest.raises(UserError, match=SETTING):
        Redactor()


def test_the_description_tells_whether_a_model_was_used_and_names_no_folder(folder, monkeypatch):
    assert "by a named-entity model" in Redactor().description
    assert str(folder) not in Redactor().description
    monkeypatch.setenv(SETTING, " Off ")
    assert "turned off" in Redactor().description


def test_the_default_model_finds_people_and_towns():
    if not cached_file(DEFAULT_MODEL, "model.safetensors"):
        pytest.skip("The default model has not been downloaded.")
    redact = Redactor(DEFAULT_MODEL).redact
    assert redact("Later Priya Raman drove her to Tucson.").text == "Later [NAME] drove her to [PLACE]."
    assert redact("RESULTS WENT TO WALTER BRZEZINSKI.").text == "RESULTS WENT TO [NAME]."
    for kept in ("RENAL CELL CARCINOMA, FUHRMAN 3, INVADES GEROTA'S FASCIA.", "Positive Murphy sign. Ativan 1 mg."):
        assert redact(kept).text == kept
