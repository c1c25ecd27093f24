"""What the small networks share: from a text to a vector for each of its words."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from chartsift.ml.baselines.cleaning import clean
from chartsift.ml.neural.devices import choose_device
from chartsift.ml.neural.network import Network, Tokens
from chartsift.ml.neural.settings import Settings, Tell, tell_nobody
from chartsift.ml.neural.vectors.options import WordOptions
from chartsift.ml.neural.vectors.skipgram import SIZE, vocabulary
from chartsift.ml.neural.vectors.sources import make_vectors
from chartsift.ml.neural.vectors.table import Rows, Vectors
from chartsift.ml.neural.vectors.words import WORD, fold
from chartsift.ml.protocol import Span

MOST_WORDS = 20_000
"""Of one text."""
MOST_WORDS_STUDIED = 20_000_000
"""Of all the texts that vectors are trained on."""
_PADDING, _UNKNOWN, _FIRST_WORD = range(3)
_SPREAD = 0.3
_FIRST_SPREAD = 0.05
_VECTOR_RATE = 3
_DROPPED_WORDS, _DROPPED_NUMBERS = 0.1, 0.2
_WORDS, _SUBWORDS = "words.json", "subwords.safetensors"


@dataclass(frozen=True, eq=False)
class Words(Tokens):
    guesses: Sequence[Rows] = ()
    """For each unknown word, what its subwords make of it."""


class WordNetwork(Network):
    mixed_precision = False
    usual_words = "learned"

    def __init__(self, words: Sequence[str], spelling: Vectors, cleaning: Sequence[str], outputs: int) -> None:
        """`spelling` holds subwords only."""
        super().__init__()
        self.ids = {word: at for at, word in enumerate(words, _FIRST_WORD)}
        self.spelling, self.cleaning = spelling, cleaning
        self.embedding = nn.Embedding(_FIRST_WORD + len(words), spelling.size, padding_idx=_PADDING)
        nn.init.normal_(self.embedding.weight, std=_FIRST_SPREAD)
        self.build(spelling.size, outputs)

    def build(self, size: int, outputs: int) -> None:
        """Add the layers above vectors of this size."""
        raise NotImplementedError

    @classmethod
    def create(cls, texts: Sequence[str], outputs: int, settings: Settings, tell: Tell = tell_nobody) -> Self:
        options = WordOptions.read(settings, cls.usual_words)
        studied, count = list[list[str]](), 0
        for words, _ in _read(texts, options.cleaning):
            tell("Reading the documents", max(len(studied) / len(texts), count / MOST_WORDS_STUDIED))
            studied.append(words)
            if (count := count + len(words)) >= MOST_WORDS_STUDIED:
                break
        if options.words == "learned":
            known = vocabulary(Counter(word for words in studied for word in words))
            return cls(known, Vectors([], [], np.zeros((0, SIZE), np.float32)), options.cleaning, outputs)
        vectors = make_vectors(studied, options, settings.seed, choose_device(settings.device), tell)
        spelling = replace(vectors, words=[], rows=vectors.rows[len(vectors.words) :])
        network = cls(vectors.words, spelling, options.cleaning, outputs)
        network.embedding.weight.data[_FIRST_WORD:] = torch.from_numpy(_scaled(vectors, vectors.words))
        return network

    def describe(self, folder: Path) -> None:
        about = {"words": list(self.ids), "subwords": self.spelling.runs, "cleaning": self.cleaning}
        (folder / _WORDS).write_text(json.dumps(about))
        save_file({"rows": self.spelling.rows}, folder / _SUBWORDS)

    @classmethod
    def rebuild(cls, folder: Path, outputs: int) -> Self:
        about = json.loads((folder / _WORDS).read_text())
        spelling = Vectors([], about["subwords"], load_file(folder / _SUBWORDS)["rows"])
        return cls(about["words"], spelling, about["cleaning"], outputs)

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        """Most words come up in few steps, so their vectors move faster."""
        above = [weight for weight in self.parameters() if weight is not self.embedding.weight]
        return [{"params": above, "lr": rate}, {"params": [self.embedding.weight], "lr": rate * _VECTOR_RATE}]

    def tokenise(self, texts: Sequence[str]) -> list[Tokens]:
        read = [(words or [""], spans or [(0, 0)]) for words, spans in _read(texts, self.cleaning)]
        unknown = list({word for words, _ in read for word in words if word not in self.ids})
        guesses = dict(zip(unknown, _scaled(self.spelling, unknown), strict=True)) if self.spelling.runs else {}
        return [
            Words(
                np.array([self.ids.get(word, _UNKNOWN) for word in words], np.int32),
                np.array(spans, np.int32),
                [guesses[word] for word in words if word in guesses],
            )
            for words, spans in read
        ]

    def embed(self, texts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """[texts, longest, size], with zeros for padding, and the mask of real words."""
        ids, mask = self.pad(texts)
        vectors = self.embedding(ids)
        if guesses := [guess for text in texts if isinstance(text, Words) for guess in text.guesses]:
            unknown = [np.flatnonzero(text.ids == _UNKNOWN) + at * ids.shape[1] for at, text in enumerate(texts)]
            places = self.send(np.concatenate(unknown))
            vectors = vectors.flatten(0, 1).index_add(0, places, self.send(np.array(guesses))).view_as(vectors)
        kept = nn.functional.dropout(mask[..., None].float(), _DROPPED_WORDS, self.training)
        channels = nn.functional.dropout(torch.ones_like(vectors[:, :1]), _DROPPED_NUMBERS, self.training)
        return vectors * kept * channels, mask


def _scaled(vectors: Vectors, words: Sequence[str]) -> Rows:
    return vectors.look_up(words) * (_SPREAD * vectors.size**0.5)


def _read(texts: Iterable[str], cleaning: Sequence[str]) -> Iterator[tuple[list[str], list[Span]]]:
    """Each text's words and their spans. A mark's span is empty, since it is no evidence."""

    @cache
    def cleaned(written: str) -> list[str]:
        return clean(fold(written), cleaning).split()

    for text in texts:
        words, spans = [], []
        for found in islice(WORD.finditer(text), MOST_WORDS):
            for word in cleaned(found[0]):
                words.append(word)
                spans.append(found.span() if word[0].isalnum() else (found.start(), found.start()))
        yield words, spans
