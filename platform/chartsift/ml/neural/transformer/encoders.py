"""Pretrained encoders from a folder or the hub. None of their code is ever run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from chartsift.errors import UserError
from chartsift.ml import hub

BERT_FAMILY = ("bert", "distilbert", "electra", "roberta", "xlm-roberta", "camembert")
"""These take a ready-made attention mask and never wait for the GPU, so their steps can be recorded."""
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout")
_PATIENCE_SECONDS = 5
_SAMPLE = 200


def default_encoder(texts: Sequence[str]) -> str:
    """The administrator's choice, or else the default learner's, which is on this machine already."""
    for setting in ("CHARTSIFT_TRANSFORMER", "CHARTSIFT_ENCODER"):
        if (named := os.environ.get(setting, "").strip()) and named.lower() != "off":
            return named
    from chartsift.ml.classification.sentence_encoder import choose_encoder

    return choose_encoder(texts[:: len(texts) // _SAMPLE + 1])


def load_pretrained(name: str) -> tuple[Any, Tokenizer]:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    # Otherwise transformers asks a web service to convert older weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    try:
        folder = _find_folder(name)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # Drawing a number for every pair of tokens would take a CPU longer than the rest of the step.
        config.update({key: 0.0 for key in _ATTENTION_DROPOUTS if hasattr(config, key)})
        encoder, loading = AutoModel.from_pretrained(
            folder, config=config, weights_only=True, output_loading_info=True, **_model_options(config)
        )
        if (folder / "tokenizer.json").exists():
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    except UserError:
        raise
    except Exception as error:  # Each library and each kind of model raises its own.
        raise UserError(
            f"The encoder {name!r} cannot be loaded. It needs a config.json, plain weights and a tokenizer, "
            "and must be of a kind that transformers runs without the model's own code."
        ) from error
    if config.is_encoder_decoder or not hasattr(config, "max_position_embeddings"):
        raise UserError(f"{name!r} is not a text encoder such as BERT.")
    if any("pooler" not in key for key in loading["missing_keys"]):
        raise UserError(f"The weights of the encoder {name!r} do not match its config.json.")
    if not len(tokenizer.get_added_tokens_decoder()) < tokenizer.get_vocab_size() <= config.vocab_size:
        raise UserError(f"The encoder {name!r} has no tokenizer that matches its weights.")
    return _without_pooler(encoder), tokenizer


def load_untrained(folder: Path) -> tuple[Any, Tokenizer]:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises a bare Exception.
        raise ValueError("tokenizer.json is damaged") from error
    return _without_pooler(AutoModel.from_config(config, **_model_options(config))), tokenizer


def _model_options(config: Any) -> dict[str, Any]:
    # The attention is named, since a config.json could otherwise ask for a kernel from the hub.
    attention = "sdpa" if config.model_type in (*BERT_FAMILY, "modernbert") else "eager"
    return {"trust_remote_code": False, "dtype": torch.float32, "attn_implementation": attention}


def _without_pooler(encoder: Any) -> Any:
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    return encoder


def _find_folder(name: str) -> Path:
    """The hub is asked only if its cache lacks the model."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        if (cached := hub.cached_file(name, "config.json")) and _is_whole(cached.parent):
            return cached.parent
        config = hub.download(name, "config.json", _PATIENCE_SECONDS)
        _fetch_first(name, "tokenizer_config.json")
        if not _fetch_first(name, "tokenizer.json"):
            repository, revision = hub.split_name(name)
            AutoTokenizer.from_pretrained(repository, revision=revision, trust_remote_code=False)
        _fetch_first(name, "model.safetensors", "pytorch_model.bin")
        return config.parent
    except Exception as error:  # The hub's client raises those of whichever HTTP library it uses.
        raise UserError(
            f"The encoder {name!r} is not a folder, and could not be downloaded. With no internet, copy its files to "
            "this machine and name their folder in CHARTSIFT_TRANSFORMER, or train a smaller network, which needs none."
        ) from error


def _fetch_first(name: str, *files: str) -> bool:
    repository, revision = hub.split_name(name)
    for file in files:
        try:
            return bool(huggingface_hub.hf_hub_download(repository, file, revision=revision))
        except huggingface_hub.errors.EntryNotFoundError:
            continue
    return False


def _is_whole(folder: Path) -> bool:
    files = {path.name for path in folder.iterdir()}
    weights = files & {"model.safetensors", "pytorch_model.bin"}
    return bool(weights) and any(file == "tokenizer.json" or "vocab" in file or ".model" in file for file in files)
