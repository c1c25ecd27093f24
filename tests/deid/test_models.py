"""Loading the built-in tagger, and an operator's own model beside it."""

import shutil

import pytest
from safetensors.numpy import load_file, save_file

from chartsift.deid.model_files import MODEL_FOLDER
from chartsift.deid.redactor import ENCODER, ENCODER_SETTING, SETTING, Redactor
from chartsift.errors import UserError
from chartsift.ml.hub import find_files

ENCODER_FILES = ["config.json", "tokenizer.json", "model.safetensors"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "kid", "##ney", "liver", "45", "95", "left", "pain"]
LABELS = {"kid": "B-PATIENT", "liver": "I-SOMETHING_NEW", "45": "B-AGE", "95": "B-AGE", "pain": "B-MISC"}


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """A DistilBERT without layers, whose classifier reads each piece's label from its embedding."""
    import torch
    from transformers import BertTokenizer, DistilBertConfig, DistilBertForTokenClassification

    labels = ["O", *sorted(set(LABELS.values()))]
    sizes = {"vocab_size": len(PIECES), "dim": len(labels), "n_layers": 0, "n_heads": 1, "max_position_embeddings": 32}
    model = DistilBertForTokenClassification(DistilBertConfig(id2label=dict(enumerate(labels)), **sizes))
    identity = torch.eye(len(labels))
    model.distilbert.embeddings.word_embeddings.weight.data = identity[
        [labels.index(LABELS.get(p, "O")) for p in PIECES]
    ]
    model.distilbert.embeddings.position_embeddings.weight.data.zero_()
    model.classifier.weight.data = 9 * identity
    folder = tmp_path_factory.mktemp("model")
    model.save_pretrained(folder)
    BertTokenizer(vocab={piece: at for at, piece in enumerate(PIECES)}).save_pretrained(folder)
    return folder


@pytest.fixture
def encoder_copy(tmp_path, monkeypatch):
    for name, file in zip(ENCODER_FILES, find_files(ENCODER, ENCODER_FILES), strict=True):
        (tmp_path / name).symlink_to(file)
    monkeypatch.setenv(ENCODER_SETTING, str(tmp_path))
    return tmp_path


def test_the_committed_model_is_under_five_megabytes():
    assert 1e6 < sum(file.stat().st_size for file in MODEL_FOLDER.iterdir()) < 5e6


def test_an_operators_model_adds_whole_words_to_the_taggers_finds(own_model, monkeypatch):
    monkeypatch.setenv(SETTING, str(own_model))
    text = "Dr. Wrenfield felt the kidney and the liver. Pain lasted 45 or 95 minutes."
    assert (
        Redactor().redact(text).text == "Dr. [NAME] felt the [NAME] and the [ID]. Pain lasted 45 or [AGE 90+] minutes."
    )


def test_an_operators_model_reads_past_a_broken_character_and_its_window(own_model):
    assert Redactor(str(own_model)).redact("\ud800 " + "the left " * 100 + "kidney").text.endswith("left [NAME]")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_an_operators_model_with_a_missing_file_is_refused(own_model, tmp_path, file):
    shutil.copytree(own_model, tmp_path / "copy")
    (tmp_path / "copy" / file).unlink()
    with pytest.raises(UserError, match=SETTING):
        Redactor(str(tmp_path / "copy"))


def test_an_encoder_with_no_classifier_is_refused_as_an_operators_model(encoder_copy, monkeypatch):
    monkeypatch.delenv(ENCODER_SETTING)
    with pytest.raises(UserError, match="not a trained token-classification model"):
        Redactor(str(encoder_copy))


def test_the_encoder_can_come_from_a_folder(encoder_copy):
    assert Redactor().redact("Later Priya Raman drove her to Tucson.").text == "Later [NAME] drove her to [PLACE]."


@pytest.mark.parametrize("file", ENCODER_FILES)
def test_a_damaged_encoder_is_refused_with_the_way_out(encoder_copy, file):
    (encoder_copy / file).unlink()
    (encoder_copy / file).write_bytes(b"\xff{")
    with pytest.raises(UserError, match=ENCODER_SETTING):
        Redactor()


def test_another_encoder_of_the_same_size_is_refused(encoder_copy):
    weights = load_file(encoder_copy / "model.safetensors")
    (encoder_copy / "model.safetensors").unlink()
    save_file({name: values * 2 for name, values in weights.items()}, encoder_copy / "model.safetensors")
    with pytest.raises(UserError, match="not the encoder"):
        Redactor()


def test_the_version_and_the_description_tell_the_setups_apart_and_name_no_folder(own_model, monkeypatch):
    redactors = [Redactor(), Redactor(str(own_model))]
    monkeypatch.setenv(SETTING, " Off ")
    redactors.append(Redactor())
    assert len({one.version for one in redactors}) == len({one.description for one in redactors}) == 3
    assert str(own_model) not in redactors[1].description
    assert "turned off" in redactors[2].description
