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
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence
from chartsift.ml.neural.settings import StageCallback, TrainingSettings, ignore_stage
from chartsift.ml.neural.word_vectors.options import WordOptions
from chartsift.ml.neural.word_vectors.skipgram import DIMENSIONS, vocabulary
from chartsift.ml.neural.word_vectors.sources import make_vectors
from chartsift.ml.neural.word_vectors.table import Matrix, WordVectors
from chartsift.ml.neural.word_vectors.words import WORD, fold
from chartsift.ml.protocol import Span

MAX_WORDS = 20_000
"""Of one text."""
MAX_CORPUS_WORDS = 20_000_000
"""Of all the texts that vectors are trained on."""
_PADDING, _UNKNOWN, _FIRST_WORD = range(3)
_PRETRAINED_STD = 0.3
_INITIAL_STD = 0.05
_VECTOR_RATE = 3
_WORD_DROPOUT, _CHANNEL_DROPOUT = 0.1, 0.2
_WORDS, _SUBWORDS = "words.json", "subwords.safetensors"


@dataclass(frozen=True, eq=False)
class WordSequence(TokenSequence):
    guesses: Sequence[Matrix] = ()
    """For each unknown word, what its subwords make of it."""


class WordNetwork(NeuralNetwork):
    mixed_precision = False
    usual_words = "learned"

    def __init__(self, words: Sequence[str], spelling: WordVectors, cleaning: Sequence[str], outputs: int) -> None:
        """`spelling` holds subwords only."""
        super().__init__()
        self.ids = {word: at for at, word in enumerate(words, _FIRST_WORD)}
        self.spelling, self.cleaning = spelling, cleaning
        self.embedding = nn.Embedding(_FIRST_WORD + len(words), spelling.size, padding_idx=_PADDING)
        nn.init.normal_(self.embedding.weight, std=_INITIAL_STD)
        self.build(spelling.size, outputs)

    def build(self, size: int, outputs: int) -> None:
        """Add the layers above vectors of this size."""
        raise NotImplementedError

    @classmethod
    def create(
        cls, texts: Sequence[str], outputs: int, settings: TrainingSettings, tell: StageCallback = ignore_stage
    ) -> Self:
        options = WordOptions.read(settings, cls.usual_words)
        studied, count = list[list[str]](), 0
        for words, _ in _split_words(texts, options.cleaning):
            tell("Reading the documents", max(len(studied) / len(texts), count / MAX_CORPUS_WORDS))
            studied.append(words)
            if (count := count + len(words)) >= MAX_CORPUS_WORDS:
                break
        if options.words == "learned":
            known = vocabulary(Counter(word for words in studied for word in words))
            return cls(known, WordVectors([], [], np.zeros((0, DIMENSIONS), np.float32)), options.cleaning, outputs)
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
        spelling = WordVectors([], about["subwords"], load_file(folder / _SUBWORDS)["rows"])
        return cls(about["words"], spelling, about["cleaning"], outputs)

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        """Most words come up in few steps, so their vectors move faster."""
        above = [weight for weight in self.parameters() if weight is not self.embedding.weight]
        return [{"params": above, "lr": rate}, {"params": [self.embedding.weight], "lr": rate * _VECTOR_RATE}]

    def tokenise(self, texts: Sequence[str]) -> list[TokenSequence]:
        read = [(words or [""], spans or [(0, 0)]) for words, spans in _split_words(texts, self.cleaning)]
        unknown = list({word for words, _ in read for word in words if word not in self.ids})
        guesses = dict(zip(unknown, _scaled(self.spelling, unknown), strict=True)) if self.spelling.runs else {}
        return [
            WordSequence(
                np.array([self.ids.get(word, _UNKNOWN) for word in words], np.int32),
                np.array(spans, np.int32),
                [guesses[word] for word in words if word in guesses],
            )
            for words, spans in read
        ]

    def embed(self, texts: Sequence[TokenSequence]) -> tuple[Tensor, Tensor]:
        """[texts, longest, size], with zeros for padding, and the mask of real words."""
        ids, mask = self.pad(texts)
        vectors = self.embedding(ids)
        if guesses := [guess for text in texts if isinstance(text, WordSequence) for guess in text.guesses]:
            unknown = [np.flatnonzero(text.ids == _UNKNOWN) + at * ids.shape[1] for at, text in enumerate(texts)]
            places = self.send(np.concatenate(unknown))
            vectors = vectors.flatten(0, 1).index_add(0, places, self.send(np.array(guesses))).view_as(vectors)
        kept = nn.functional.dropout(mask[..., None].float(), _WORD_DROPOUT, self.training)
        channels = nn.functional.dropout(torch.ones_like(vectors[:, :1]), _CHANNEL_DROPOUT, self.training)
        return vectors * kept * channels, mask


def _scaled(vectors: WordVectors, words: Sequence[str]) -> Matrix:
    return vectors.look_up(words) * (_PRETRAINED_STD * vectors.size**0.5)


def _split_words(texts: Iterable[str], cleaning: Sequence[str]) -> Iterator[tuple[list[str], list[Span]]]:
    """Each text's words and their spans. A mark's span is empty, since it is no evidence."""

    @cache
    def cleaned(written: str) -> list[str]:
        return clean(fold(written), cleaning).split()

    for text in texts:
        words, spans = [], []
        for found in islice(WORD.finditer(text), MAX_WORDS):
            for word in cleaned(found[0]):
                words.append(word)
                spans.append(found.span() if word[0].isalnum() else (found.start(), found.start()))
        yield words, spans
