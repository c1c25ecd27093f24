"""The embedding layer and tokeniser that the small networks share."""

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
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence, TrainingSchedule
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
    unknown_vectors: Sequence[Matrix] = ()
    """For each out-of-vocabulary word, the mean of its subwords' vectors."""


class WordNetwork(NeuralNetwork):
    schedule = TrainingSchedule(epochs=20, batch_size=32, learning_rate=3e-3, patience=5, min_steps=300)
    mixed_precision = False
    default_words = "learned"

    def __init__(
        self, words: Sequence[str], subword_vectors: WordVectors, cleaning: Sequence[str], outputs: int
    ) -> None:
        """`subword_vectors` holds subwords only."""
        super().__init__()
        self.ids = {word: i for i, word in enumerate(words, _FIRST_WORD)}
        self.subword_vectors, self.cleaning = subword_vectors, cleaning
        self.embedding = nn.Embedding(_FIRST_WORD + len(words), subword_vectors.size, padding_idx=_PADDING)
        nn.init.normal_(self.embedding.weight, std=_INITIAL_STD)
        self.build(subword_vectors.size, outputs)

    def build(self, size: int, outputs: int) -> None:
        """Add the layers above vectors of this size."""
        raise NotImplementedError

    @classmethod
    def create(
        cls, texts: Sequence[str], outputs: int, settings: TrainingSettings, on_stage: StageCallback = ignore_stage
    ) -> Self:
        options = WordOptions.read(settings, cls.default_words)
        corpus, count = list[list[str]](), 0
        for words, _ in _split_words(texts, options.cleaning):
            on_stage("Reading the documents", max(len(corpus) / len(texts), count / MAX_CORPUS_WORDS))
            corpus.append(words)
            if (count := count + len(words)) >= MAX_CORPUS_WORDS:
                break
        if options.words == "learned":
            known = vocabulary(Counter(word for words in corpus for word in words))
            return cls(known, WordVectors([], [], np.zeros((0, DIMENSIONS), np.float32)), options.cleaning, outputs)
        vectors = make_vectors(corpus, options, settings.seed, choose_device(settings.device), on_stage)
        subword_vectors = replace(vectors, words=[], rows=vectors.rows[len(vectors.words) :])
        network = cls(vectors.words, subword_vectors, options.cleaning, outputs)
        network.embedding.weight.data[_FIRST_WORD:] = torch.from_numpy(_scaled(vectors, vectors.words))
        return network

    def save_config(self, folder: Path) -> None:
        about = {"words": list(self.ids), "subwords": self.subword_vectors.ngrams, "cleaning": self.cleaning}
        (folder / _WORDS).write_text(json.dumps(about))
        save_file({"rows": self.subword_vectors.rows}, folder / _SUBWORDS)

    @classmethod
    def from_config(cls, folder: Path, outputs: int) -> Self:
        about = json.loads((folder / _WORDS).read_text())
        subword_vectors = WordVectors([], about["subwords"], load_file(folder / _SUBWORDS)["rows"])
        return cls(about["words"], subword_vectors, about["cleaning"], outputs)

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        """Most words occur in few steps, so the embeddings get a higher learning rate."""
        above = [weight for weight in self.parameters() if weight is not self.embedding.weight]
        return [{"params": above, "lr": rate}, {"params": [self.embedding.weight], "lr": rate * _VECTOR_RATE}]

    def tokenise(self, texts: Sequence[str]) -> list[TokenSequence]:
        read = [(words or [""], spans or [(0, 0)]) for words, spans in _split_words(texts, self.cleaning)]
        unknown = list({word for words, _ in read for word in words if word not in self.ids})
        unknown_vectors = (
            dict(zip(unknown, _scaled(self.subword_vectors, unknown), strict=True))
            if self.subword_vectors.ngrams
            else {}
        )
        return [
            WordSequence(
                np.array([self.ids.get(word, _UNKNOWN) for word in words], np.int32),
                np.array(spans, np.int32),
                [unknown_vectors[word] for word in words if word in unknown_vectors],
            )
            for words, spans in read
        ]

    def embed(self, texts: Sequence[TokenSequence]) -> tuple[Tensor, Tensor]:
        """[texts, longest, size], with zeros for padding, and the mask of real words."""
        ids, mask = self.pad(texts)
        vectors = self.embedding(ids)
        if unknown_vectors := [
            vector for text in texts if isinstance(text, WordSequence) for vector in text.unknown_vectors
        ]:
            unknown = [np.flatnonzero(text.ids == _UNKNOWN) + i * ids.shape[1] for i, text in enumerate(texts)]
            places = self.send(np.concatenate(unknown))
            vectors = vectors.flatten(0, 1).index_add(0, places, self.send(np.array(unknown_vectors))).view_as(vectors)
        kept = nn.functional.dropout(mask[..., None].float(), _WORD_DROPOUT, self.training)
        channels = nn.functional.dropout(torch.ones_like(vectors[:, :1]), _CHANNEL_DROPOUT, self.training)
        return vectors * kept * channels, mask


def _scaled(vectors: WordVectors, words: Sequence[str]) -> Matrix:
    return vectors.look_up(words) * (_PRETRAINED_STD * vectors.size**0.5)


def _split_words(texts: Iterable[str], cleaning: Sequence[str]) -> Iterator[tuple[list[str], list[Span]]]:
    """Each text's words and their spans. Punctuation gets an empty span, so that it is never evidence."""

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
