"""The files that `training/deid` writes for the tagger and the surrogates."""

from pathlib import Path

MODEL_FOLDER = Path(__file__).with_name("model")
ADAPTER_FILE = MODEL_FOLDER / "adapter.safetensors"
SURROGATE_WORDS_FILE = MODEL_FOLDER / "surrogate_words.json"
