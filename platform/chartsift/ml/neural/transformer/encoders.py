"""Pretrained encoders from a folder or the hub. None of their code is ever run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from chartsift.errors import UserError
from chartsift.ml import hub

BERT_FAMILY = ("bert", "distilbert", "electra", "roberta", "xlm-roberta", "camembert")
"""These take a ready-made attention mask and never wait for the GPU, so their steps can be recorded."""
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout")
_SAMPLE = 200


def default_encoder(texts: Sequence[str]) -> str:
    """The configured encoder, or else the default learner's, which is already on this machine."""
    for setting in ("CHARTSIFT_TRANSFORMER", "CHARTSIFT_ENCODER"):
        if (named := os.environ.get(setting, "").strip()) and named.lower() != "off":
            return named
    from chartsift.ml.classification.sentence_encoder import choose_encoder

    return choose_encoder(texts[:: len(texts) // _SAMPLE + 1])


def load_pretrained(name: str) -> tuple[Any, Tokenizer]:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    # Otherwise transformers asks a web service to convert older weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    source, revision = hub.split_name(name)
    try:
        [config_file] = hub.find_files(name, ["config.json"])
    except hub.MissingWeightsError as error:
        raise UserError(
            f"The encoder {name!r} cannot be loaded: {error}. With no internet, copy its files to this machine and "
            "name their folder in CHARTSIFT_TRANSFORMER, or train a smaller network, which needs none."
        ) from error
    try:
        config = AutoConfig.from_pretrained(config_file.parent, trust_remote_code=False)
        # On a CPU, attention dropout takes longer than the rest of the step.
        config.update({key: 0.0 for key in _ATTENTION_DROPOUTS if hasattr(config, key)})
        encoder, loading = AutoModel.from_pretrained(
            source,
            revision=revision,
            config=config,
            weights_only=True,
            output_loading_info=True,
            **_model_options(config),
        )
        try:
            tokenizer = Tokenizer.from_file(str(*hub.find_files(name, ["tokenizer.json"])))
        except hub.MissingWeightsError:  # Older models have only a vocabulary file.
            converted = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
            tokenizer = converted.backend_tokenizer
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
