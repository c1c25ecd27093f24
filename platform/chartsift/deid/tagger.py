"""The built-in identifier tagger: a public encoder with this project's adapter, run without torch.

`training/deid` holds the recipe for the adapter.
"""

import re
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import groupby

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax

from chartsift.deid.features import LABELS, WINDOW, Encoded, FeatureEncoder
from chartsift.deid.model_files import ADAPTER_FILE
from chartsift.deid.replacements import MIN_SCORE, OLD_AGE, THRESHOLD, Span
from chartsift.ml.classification.onnx_graph import OnnxGraph
from chartsift.ml.classification.sentence_encoder import load_bert
from chartsift.ml.hub import MissingWeightsError, find_files
from chartsift.text.folding import fold
from chartsift.text.lexicon import Listed, is_listed
from chartsift.text.ocr_confusions import as_digits

_ENCODER_CHECKSUM = 2148046454
_MARGIN = 14  # pieces at a window's edge that only give context
_NEIGHBOUR_THRESHOLD = 0.1
_AGE = LABELS.index("age")
_BOUND_BELOW_ONE = re.compile(r"[<>≤≥]0\.\d{1,3}")  # A lab result. No date or telephone number has this form.
_OLD_IN_WORDS = re.compile(r"ninet(?!een)|hundred|nonagen|centen")


class Tagger:
    def __init__(self, encoder: str) -> None:
        self._adapter = {name: values.astype(np.float32) for name, values in load_file(ADAPTER_FILE).items()}
        self._bert = load_bert(encoder, self._adapted)
        try:
            self._encoder = FeatureEncoder(*find_files(encoder, ["tokenizer.json"]))
        except (KeyError, ValueError) as error:
            raise MissingWeightsError("its tokenizer.json is damaged") from error

    def _adapted(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        # On another encoder of the same size, the adapter would run and miss identifiers.
        sample = weights.get("embeddings.LayerNorm.bias", np.zeros(1)).astype("<f2")
        if zlib.crc32(sample.tobytes()) != _ENCODER_CHECKSUM:
            raise MissingWeightsError("it is not the encoder that the tagger was trained on")
        for layer in [name.removesuffix(".up") for name in self._adapter if name.endswith(".up")]:
            update = self._adapter[f"{layer}.up"] @ self._adapter[f"{layer}.down"]
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + update
        return weights | self._adapter

    def tag(self, text: str) -> list[Span]:
        """Every span that scores at least `MIN_SCORE`."""
        encoded = self._encoder.encode(text)
        if not encoded.spans:
            return []
        probabilities = softmax(self._token_logits(encoded), axis=1)
        for at in np.flatnonzero(probabilities[:, _AGE] >= MIN_SCORE):
            if _is_under_90(text, *encoded.spans[at]):
                probabilities[at, _AGE] = 0
        probabilities[:, 0] = 0
        # The encoder has no word pieces for Hangul, so the rules in `korean` read it.
        probabilities[["가" <= text[start] <= "힣" for start, _ in encoded.spans]] = 0
        spans = _spans(text, encoded.spans, probabilities)
        return [span for span in spans if not _BOUND_BELOW_ONE.fullmatch(text, max(0, span.start - 1), span.end)]

    def _token_logits(self, encoded: Encoded) -> np.ndarray:
        count, step = len(encoded.pieces), WINDOW - 2 * _MARGIN
        logits = np.empty((count, len(LABELS)), np.float32)
        for start in range(0, max(1, count - 2 * _MARGIN), step):
            skipped = _MARGIN if start else 0
            logits[start + skipped : start + WINDOW] = self._read(encoded.pieces[start : start + WINDOW])[skipped:]
        return np.add.reduceat(logits, encoded.first_pieces) / np.diff([*encoded.first_pieces, count])[:, None]

    def _read(self, pieces: np.ndarray) -> np.ndarray:
        ids, *features = np.vstack([[self._encoder.opening, 0, 0, 0], pieces, [self._encoder.closing, 0, 0, 0]]).T
        added = sum(table[values] for table, values in zip(self._adapter["features"], features, strict=True))
        embeddings = self._bert.word_embeddings[ids] + self._bert.position_embeddings[: len(ids)] + added
        _, (states,) = self._bert.session.run(None, {OnnxGraph.INPUT: embeddings[None]})
        return states[1:-1] @ self._adapter["classifier.weight"].T + self._adapter["classifier.bias"]


def _is_under_90(text: str, start: int, end: int) -> bool:
    """Whether the age that this token is part of can be read, and is under 90. The tagger marks every age."""
    before = re.search(r"(?:[^\W\d_]+[\s-]+(?:and )?)?\w*\Z", text[max(0, start - 30) : start])
    token = text[start:end]
    if digits := re.match(r"\d{1,3}(?!\d)[OolIS]?", text[start : end + 1]):
        return int(as_digits(digits[0])) < 90 and not re.search(r"(?:\b[Il]|\b1 ?|\b9 )\Z", before[0] if before else "")
    is_readable = not token.isalnum() or is_listed(fold(token), Listed.ENGLISH)
    words = fold(f"{before[0] if before else ''}{text[start:end]}")
    follows = text[end : end + 9].lower().lstrip(" -")
    return is_readable and not _OLD_IN_WORDS.search(words) and not follows.startswith("hundred")


def _spans(text: str, tokens: list[tuple[int, int]], probabilities: np.ndarray) -> Iterator[Span]:
    scores = probabilities.sum(axis=1).clip(max=1)
    # A doubtful token goes with a sure neighbour, so that no identifier is removed in part.
    positions = np.flatnonzero(scores >= MIN_SCORE).tolist()
    for is_likely, run in groupby(positions, lambda at: scores[at] >= _NEIGHBOUR_THRESHOLD):
        for group in _adjacent(text, tokens, list(run)):
            score = float(scores[group].max())
            for kind, members in _by_kind(tokens, group, probabilities):
                span = Span(tokens[members[0]][0], tokens[members[-1]][1], kind, round(score, 4))
                if trimmed := _whole_words(text, span, widen=is_likely and score >= THRESHOLD):
                    yield trimmed


def _adjacent(text: str, tokens: list[tuple[int, int]], positions: list[int]) -> list[list[int]]:
    """Groups the tokens that have at most a space between them."""
    groups: list[list[int]] = []
    for at in positions:
        if not groups or groups[-1][-1] != at - 1 or text[tokens[at - 1][1] : tokens[at][0]] not in ("", " ", "\xa0"):
            groups.append([])
        groups[-1].append(at)
    return groups


def _by_kind(
    tokens: list[tuple[int, int]], group: list[int], probabilities: np.ndarray
) -> Iterator[tuple[str, list[int]]]:
    """Tokens with no space between them vote together."""
    words: list[list[int]] = []
    for at in group:
        if not words or tokens[at - 1][1] != tokens[at][0]:
            words.append([])
        words[-1].append(at)
    for best, same in groupby(words, lambda word: int(probabilities[word].sum(axis=0).argmax())):
        yield OLD_AGE if best == _AGE else LABELS[best], [at for word in same for at in word]


def _whole_words(text: str, span: Span, *, widen: bool) -> Span | None:
    """Without punctuation at the ends, and with the rest of a word that mixes letters and digits."""
    inner = re.search(r"(?:\+|\((?=\d+\) ?\d))?[^\W_](?:.*[^\W_])?[\u0300-\u036f]*", text[span.start : span.end])
    if not inner:
        return None
    start, end = span.start + inner.start(), span.start + inner.end()
    if text.count("(", start, end) > text.count(")", start, end) and text[end : end + 1] == ")":
        end += 1
    if widen and span.kind not in (OLD_AGE, "date"):
        if before := re.search(r"[A-Za-z0-9]+\Z", text[max(0, start - 20) : start]):
            start -= len(before[0])
        if after := re.match(r"[A-Za-z0-9]+", text[end : end + 20]):
            end += len(after[0])
    return span._replace(start=start, end=end)


@cache
def load_tagger(encoder: str) -> Tagger:
    return Tagger(encoder)
