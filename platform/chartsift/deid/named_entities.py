"""Names and places that no cue announces, from a named-entity model of the BERT family."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.special import softmax
from tokenizers import Tokenizer

from chartsift.deid.replacements import Span
from chartsift.deid.words import WORD, is_clinical, is_term
from chartsift.ml.classification.sentence_encoder import load_bert
from chartsift.ml.hub import MissingWeightsError, find_files

_TOKEN = re.compile(rf"{WORD.pattern}|[0-9]+|[!-~]|\n")
_ENTITIES = ("PER", "LOC", "ORG")
_INFLECTIONS = ("s", "d", "ed", "ing", "ly")
_LEAST_CHANCE = 0.3
_CONTEXT = 5  # words on each side of one that may be a name
_WINDOW, _OVERLAP = 96, 12  # pieces of words
_MOST_PIECES = 6  # of one word


class EntityModel:
    def __init__(self, name: str) -> None:
        pieces = find_files(name, ["vocab.txt"])[0].read_text("utf-8", "replace").split("\n")
        self._ranks = {piece: rank for rank, piece in enumerate(pieces)}
        self._bert = load_bert(name)
        try:
            self._weight, self._bias = self._bert.head["classifier.weight"], self._bert.head["classifier.bias"]
            labels = [self._bert.config["id2label"][str(at)] for at in range(len(self._bias))]
            self._opening, self._closing = self._ranks["[CLS]"], self._ranks["[SEP]"]
        except KeyError as error:
            raise MissingWeightsError("it is not a named-entity model") from error
        self._entity_of_label = np.array([[entity in label for entity in _ENTITIES] for label in labels], np.float32)
        if not self._entity_of_label[:, 0].any():
            raise MissingWeightsError("it has no label PER, for people")
        settings = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 40}
        specification = {"version": "1.0", "model": {"type": "WordPiece", "vocab": self._ranks, **settings}}
        tokenizer: Any = Tokenizer.from_str(json.dumps(specification | {"added_tokens": []}))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._pieces = lru_cache(50_000)(lambda word: tuple(tokenizer.encode(word).ids)[:_MOST_PIECES])
        self._chances = lru_cache(2000)(self._read_window)

    def is_ordinary(self, word: str) -> bool:
        """Whether it is commoner in lower case than with a capital. The vocabulary is in order of frequency."""
        unseen = len(self._ranks)
        for stem in (word, *(word.removesuffix(ending) for ending in _INFLECTIONS if len(word) > 5)):
            lower, capital = self._ranks.get(stem, unseen), self._ranks.get(stem.capitalize(), unseen)
            if lower != capital:
                return lower < capital or is_clinical(word)
        return is_clinical(word)

    def find(self, text: str) -> Iterator[Span]:
        tokens = list(_TOKEN.finditer(text))
        words = [self._as_in_prose(token[0]) for token in tokens]
        suspects = [at for at in range(len(words)) if self._may_be_name(words, at)]
        suspects = [at for at in suspects if not is_term(text, *tokens[at].span())]
        near = sorted({n for at in suspects for n in range(max(0, at - _CONTEXT), min(len(words), at + _CONTEXT + 1))})
        chances = dict(zip(near, self._read([words[at] for at in near]), strict=True))
        suspected = set(suspects)
        for at in suspects:
            token, word = tokens[at], words[at].lower()
            person, place, organisation = chances[at]
            # The model takes many a heading for an organisation, but also many a name.
            is_alone = suspected.isdisjoint((at - 1, at + 1)) and words[at] not in self._ranks
            is_heading = self.is_ordinary(word) or (token[0].isupper() and is_alone)
            chance = person + place + (0 if is_heading else organisation)
            if chance >= _LEAST_CHANCE:
                yield Span(*token.span(), "place" if place > max(person, organisation) else "name")

    def _as_in_prose(self, word: str) -> str:
        """The model goes by capitals, so it is lost in text that has nothing else."""
        if word == "\n":
            return ";"
        if not word.isupper() or len(word) < 2:
            return word
        if self.is_ordinary(word.lower()):
            return word.lower()
        is_abbreviation = len(word) < 4 and self._ranks.get(word.capitalize(), np.inf) >= self._ranks.get(word, 1e9)
        return word if is_abbreviation else word.capitalize()

    def _may_be_name(self, words: Sequence[str], at: int) -> bool:
        word, lower = words[at], words[at].lower()
        if word[0].islower() or word == lower or word.isupper() or is_clinical(lower):
            return False
        opens_sentence = at == 0 or (words[at - 1] in ".;" and not (at > 1 and words[at - 2].isupper()))
        has_partner = at + 1 < len(words) and (words[at + 1].istitle() or words[at + 1] == ",")
        return not self.is_ordinary(lower) or has_partner or not opens_sentence

    def _read(self, words: Sequence[str]) -> np.ndarray:
        """Each word's chance of each entity, by its first piece."""
        split = [self._pieces(word) for word in words]
        pieces = [piece for word in split for piece in word]
        chances = np.zeros((len(pieces), len(_ENTITIES)), np.float32)
        for start in range(0, max(1, len(pieces) - _OVERLAP), _WINDOW - _OVERLAP) if pieces else ():
            window = chances[start : start + _WINDOW]
            np.maximum(window, self._chances(tuple(pieces[start : start + _WINDOW])), out=window)
        return chances[np.cumsum([0, *map(len, split)])[:-1]]

    def _read_window(self, pieces: tuple[int, ...]) -> np.ndarray:
        _, states = self._bert.states([self._opening, *pieces, self._closing])
        return softmax(states[1:-1] @ self._weight.T + self._bias, axis=1) @ self._entity_of_label


@cache
def load_model(name: str) -> EntityModel:
    return EntityModel(name)
