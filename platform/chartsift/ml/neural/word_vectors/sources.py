"""Where a model's vectors come from: files, or the project's own text."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from chartsift.errors import UserError
from chartsift.ml.neural.settings import StageCallback, ignore_stage
from chartsift.ml.neural.word_vectors.alignment import map_onto_english
from chartsift.ml.neural.word_vectors.files import read_vectors
from chartsift.ml.neural.word_vectors.options import WordOptions
from chartsift.ml.neural.word_vectors.skipgram import train_vectors
from chartsift.ml.neural.word_vectors.table import WordVectors
from chartsift.ml.neural.word_vectors.words import is_korean

MIN_WORDS_TO_MAP = 20
_SENTENCE_ENDS = frozenset(".?;")

Corpus = Sequence[Sequence[str]]


def make_vectors(
    texts: Corpus,
    options: WordOptions,
    seed: int = 0,
    device: torch.device | str = "cpu",
    on_stage: StageCallback = ignore_stage,
) -> WordVectors:
    """`texts` are lists of folded words."""
    if not options.file:
        return _from_text(texts, options, seed, device, on_stage)
    wanted = {word for text in texts for word in text}
    vectors = read_vectors(options.file, wanted, on_stage=on_stage).centred()
    if options.korean_file:
        korean = _read_korean(options.korean_file, wanted, vectors.size, on_stage)
        vectors = map_onto_english(korean, vectors, seed=seed, device=device, on_stage=on_stage)
    if not any(word in vectors.index for word in wanted if word.isalpha()):
        raise UserError(f"{options.file.name} holds no word of these documents. Give vectors for their language.")
    return vectors.with_subwords() if options.words == "subwords" else vectors


def _read_korean(path: Path, wanted: set[str], size: int, on_stage: StageCallback) -> WordVectors:
    korean = read_vectors(path, wanted, on_stage=on_stage)
    if not any(map(is_korean, korean.words)):
        raise UserError(f"{path.name} holds no Korean words. Were the two files swapped?")
    if korean.size != size:
        raise UserError(
            f"The English vectors have {size} numbers each and the Korean ones {korean.size}. "
            "Give two files whose vectors have one size."
        )
    return korean.centred()


def _from_text(
    texts: Corpus, options: WordOptions, seed: int, device: torch.device | str, on_stage: StageCallback
) -> WordVectors:
    """For the mapping, sentences with and without Korean words are trained separately."""
    train = partial(
        train_vectors, with_subwords=options.words == "subwords", seed=seed, device=device, on_stage=on_stage
    )
    if not options.map_korean:
        return train(texts)
    sides: tuple[list[Sequence[str]], list[Sequence[str]]] = ([], [])
    for sentence in _sentences(texts):
        sides[is_korean("".join(sentence))].append(sentence)
    english, korean = map(train, sides)
    for language, side in (("English", english), ("Korean", korean)):
        if len(side.words) < MIN_WORDS_TO_MAP:
            raise UserError(
                f"These documents have too few {language} sentences to map Korean onto English. "
                "Train without the mapping, or give a file of vectors for each language."
            )
    return map_onto_english(korean, english, seed=seed, device=device, on_stage=on_stage)


def _sentences(texts: Corpus) -> Iterator[Sequence[str]]:
    for text in texts:
        start = 0
        for end, word in enumerate(text, 1):
            if end == len(text) or word in _SENTENCE_ENDS:
                yield text[start:end]
                start = end
