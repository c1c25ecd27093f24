"""Caches feature vectors between refits, and refits the feature space when the items change."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from chartsift.ml.classification.embeddings import Embedder, choose_networks
from chartsift.ml.classification.feature_space import FeatureSpace, FeatureVector, fit_feature_space
from chartsift.ml.classification.term_features import find_terms
from chartsift.ml.protocol import Item

SAMPLE_SIZE = 2000
BATCH_SIZE = 500

_SMALL_SAMPLE = 400
_STALE_SHARE = 1 / 3
_MAX_CACHE_BYTES = 128 << 20


class FeatureCache:
    def __init__(self, cache: Path | None) -> None:
        self.embedder = Embedder(cache)
        self.space: FeatureSpace | None = None
        self.sample: list[Item] = []
        self._pool: Sequence[Item] = ()
        self._networks: dict[str, str] = {}
        self._pinned: dict[str, FeatureVector] = {}
        self._recent: OrderedDict[str, FeatureVector] = OrderedDict()
        self._recent_bytes = 0
        self._phrases: tuple[Sequence[str], list[FeatureVector]] | None = None

    def prepare(self, items: Sequence[Item]) -> None:
        if items and not self._networks:
            self._networks = choose_networks(items)
        for start in range(0, len(items), BATCH_SIZE):
            self.embedder.embed(items[start : start + BATCH_SIZE], self._networks)

    def update_space(self, labelled: Sequence[Item], pool: Sequence[Item], phrases: Sequence[str]) -> None:
        """Refit the space if the sample has changed much. Without a pool, do so only while the sample is small."""
        if len(self.sample) >= _SMALL_SAMPLE and not pool:
            return
        self._pool = pool[:SAMPLE_SIZE] or self._pool
        spread = labelled[:: len(labelled) // SAMPLE_SIZE + 1]
        sample = list({item.id: item for item in (*self._pool, *spread)}.values())[:SAMPLE_SIZE]
        before, after = ({item.id for item in items} for items in (self.sample, sample))
        had_scans, has_scans = (any(item.image for item in items) for items in (self.sample, sample))
        if self.space and len(before ^ after) <= _STALE_SHARE * len(before) and had_scans == has_scans and before:
            return
        # With no item at all, the options' names are the only text there is.
        fitted_on = sample or [_phrase(text) for text in phrases]
        networks = choose_networks(fitted_on)
        self.use(
            fit_feature_space(
                networks, [find_terms(item.text) for item in fitted_on], self.embedder.embed(fitted_on, networks)
            )
        )
        self.sample = sample

    def use(self, space: FeatureSpace) -> None:
        self.space, self.sample, self._networks = space, [], dict(space.networks)
        self._pinned, self._recent, self._recent_bytes, self._phrases = {}, OrderedDict(), 0, None

    def pin(self, items: Sequence[Item]) -> list[FeatureVector]:
        """These items' vectors, which are exempt from eviction until the next call."""
        vectors = self.vectors(items)
        self._pinned = {item.id: vector for item, vector in zip(items, vectors, strict=True)}
        return vectors

    def vectors(self, items: Sequence[Item]) -> list[FeatureVector]:
        assert self.space
        found = {
            item.id: vector for item in items if (vector := self._pinned.get(item.id) or self._recent.get(item.id))
        }
        new = list({item.id: item for item in items if item.id not in found}.values())
        for start in range(0, len(new), BATCH_SIZE):
            part = new[start : start + BATCH_SIZE]
            networks = self.space.networks if self.space.centres else {}
            terms = [find_terms(item.text, assertions=self.space.uses_assertions) for item in part]
            transformed = self.space.transform(terms, self.embedder.embed(part, networks))
            found.update(zip((item.id for item in part), transformed, strict=True))
        self._remember(found)
        return [found[item.id] for item in items]

    def phrase_vectors(self, phrases: Sequence[str]) -> list[FeatureVector]:
        """Vectors for options' names and examples. Layout features are left out, since these are not documents."""
        assert self.space
        if not self._phrases or self._phrases[0] != phrases:
            embeddings = self.embedder.embed([_phrase(text) for text in phrases], self.space.networks)
            # Centring on their own mean removes what all short phrases have in common.
            centres = dict(self.space.centres)
            for view in ("meaning", "opening meaning"):
                if view in centres and (rows := [embedding[view] for embedding in embeddings if view in embedding]):
                    centres[view] = np.mean(rows, axis=0)
            embedded = [{view: row for view, row in one.items() if view != "style"} for one in embeddings]
            terms = [
                find_terms(text).subset("words", "characters", "bigrams", "opening characters") for text in phrases
            ]
            space = replace(self.space, centres=centres, topics=np.zeros_like(self.space.topics))
            self._phrases = phrases, space.transform(terms, embedded)
        return self._phrases[1]

    def _remember(self, vectors: dict[str, FeatureVector]) -> None:
        for key, vector in vectors.items():
            self._recent_bytes += vector.size * (key not in self._recent)
            self._recent[key] = vector
            self._recent.move_to_end(key)
        while self._recent_bytes > _MAX_CACHE_BYTES:
            self._recent_bytes -= self._recent.popitem(last=False)[1].size


def _phrase(text: str) -> Item:
    return Item(f"phrase:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}", text)
