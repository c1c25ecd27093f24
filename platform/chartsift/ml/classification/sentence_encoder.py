"""Text embeddings from a BERT sentence encoder, quantised to 8 bits."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from chartsift.ml.classification.onnx_graph import OnnxGraph, read_weights
from chartsift.ml.classification.term_features import find_words
from chartsift.ml.hub import MissingWeightsError, find_files

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_TOKENS = 256
_OPENING_TOKENS = 32
_MAX_CHARACTERS = 2500
# The English encoder knows about 80% of the longer words of English, and under 30% of another language's.
_ENGLISH_SHARE = 0.45

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Bert:
    config: dict[str, Any]
    session: Any
    word_embeddings: np.ndarray
    position_embeddings: np.ndarray
    head: Weights
    """The weights of its classifier, if it has one."""

    def states(self, tokens: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """A row for each token, from the middle layer and from the last."""
        (middle,), (last,) = self.session.run(
            None, {OnnxGraph.INPUT: (self.word_embeddings[tokens] + self.position_embeddings[: len(tokens)])[None]}
        )
        return middle, last


def choose_encoder(texts: Sequence[str]) -> str:
    """The English encoder, which is twice as fast and a fifth of the size, if it knows most of the words."""
    tokenizer = _find_tokenizer(ENGLISH)
    if isinstance(tokenizer, MissingWeightsError):
        return ENGLISH if isinstance(_find_tokenizer(MULTILINGUAL), MissingWeightsError) else MULTILINGUAL
    words = [word for text in texts for word in find_words(text[:_MAX_CHARACTERS]) if not word.isdigit()]
    known = [w.isascii() and tokenizer.token_to_id(w) is not None for w in words if len(w) > 3 or not w.isascii()]
    foreign = sum(known) < _ENGLISH_SHARE * len(known)
    return MULTILINGUAL if foreign else ENGLISH


def load_encoder(name: str) -> Callable[[str], np.ndarray]:
    """Returns a function that gives three mean-pooled rows: the last layer, its first tokens, and the middle layer."""
    tokenizer = _find_tokenizer(name)
    if isinstance(tokenizer, MissingWeightsError):
        raise tokenizer
    bert = load_bert(name)

    def encode(text: str) -> np.ndarray:
        # One text at a time: the 8-bit scale is chosen for a whole batch, so texts would affect each other.
        *tokens, end = tokenizer.encode(text.strip()[:_MAX_CHARACTERS].encode(errors="replace").decode()).ids
        middle, last = bert.states([*tokens[: len(bert.position_embeddings) - 1], end])
        return np.array([last.mean(axis=0), last[:_OPENING_TOKENS].mean(axis=0), middle.mean(axis=0)])

    return encode


def load_bert(name: str, adapt: Callable[[Weights], Weights] | None = None) -> Bert:
    """`adapt` may change the weights before the graph is built, such as by merging an adapter into them."""
    weights = {
        key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): np.asarray(value, np.float32)
        for key, value in read_weights(name).items()
    }
    try:
        weights = adapt(weights) if adapt else weights
        config = json.loads(find_files(name, ["config.json"])[0].read_bytes())
        if config["model_type"] != "bert":
            raise MissingWeightsError("it is not of the type bert")
        session = _build(config, weights)
        words = weights["embeddings.word_embeddings.weight"].astype(np.float16)
        positions = weights["embeddings.position_embeddings.weight"][:_TOKENS]
        positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    except (KeyError, ValueError) as error:
        raise MissingWeightsError("its files do not describe a BERT encoder") from error
    head = {key: value for key, value in weights.items() if key.startswith("classifier.")}
    return Bert(config, session, words, positions, head)


@cache
def _find_tokenizer(name: str) -> Any:
    """The tokenizer, or the error. The error is cached too, so that an offline machine times out only once."""
    try:
        specification = json.loads(find_files(name, ["tokenizer.json"])[0].read_bytes())
        tokenizer: Any = Tokenizer.from_str(json.dumps(specification | {"padding": None, "truncation": None}))
    except MissingWeightsError as error:
        return error
    except Exception:  # tokenizers raises a bare Exception.
        return MissingWeightsError("its tokenizer.json is damaged")
    # tokenizers 1 has to compile. The `deep` extra installs an older one, which cannot.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _build(config: dict[str, Any], weights: Weights) -> Any:
    graph = OnnxGraph()

    def normalise(given: str, name: str) -> str:
        scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return graph.add("LayerNormalization", given, scale, shift, epsilon=config["layer_norm_eps"])

    def linear(given: str, name: str) -> str:
        matrix = weights[f"{name}.weight"].T
        # Seven bits: with eight, the sums overflow on processors without VNNI.
        scale = np.abs(matrix).max(axis=0).clip(1e-12) / 63
        rounded = np.round(matrix / scale).astype(np.int8)
        return graph.add("com.microsoft.DynamicQuantizeMatMul", given, rounded, scale, "", weights[f"{name}.bias"])

    def add_residual(state: str, change: str, name: str) -> str:
        return normalise(graph.add("Add", state, linear(change, f"{name}.dense")), name)

    state = normalise(OnnxGraph.INPUT, "embeddings")
    states = []
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [linear(state, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = graph.add("com.microsoft.MultiHeadAttention", *parts, num_heads=config["num_attention_heads"])
        state = add_residual(state, attended, f"{layer}.attention.output")
        hidden = graph.add("com.microsoft.Gelu", linear(state, f"{layer}.intermediate.dense"))
        state = add_residual(state, hidden, f"{layer}.output")
        states.append(state)
    return graph.start([1, "tokens", config["hidden_size"]], [states[len(states) // 2 - 1], state])
