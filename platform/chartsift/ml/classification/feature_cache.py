"""Items as points, kept warm between one answer and the next."""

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
        self._held: dict[str, FeatureVector] = {}
        self._warm: OrderedDict[str, FeatureVector] = OrderedDict()
        self._warm_bytes = 0
        self._phrases: tuple[Sequence[str], list[FeatureVector]] | None = None

    def prepare(self, items: Sequence[Item]) -> None:
        if items and not self._networks:
            self._networks = choose_networks(items)
        for start in range(0, len(items), BATCH_SIZE):
            self.embedder.embed(items[start : start + BATCH_SIZE], self._networks)

    def keep_up(self, labelled: Sequence[Item], pool: Sequence[Item], phrases: Sequence[str]) -> None:
        """Study the items again if they have changed much. Without a pool, only while that is quick."""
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
        studied = sample or [_phrase(text) for text in phrases]
        networks = choose_networks(studied)
        self.use(
            fit_feature_space(
                networks, [find_terms(item.text) for item in studied], self.embedder.embed(studied, networks)
            )
        )
        self.sample = sample

    def use(self, space: FeatureSpace) -> None:
        self.space, self.sample, self._networks = space, [], dict(space.networks)
        self._held, self._warm, self._warm_bytes, self._phrases = {}, OrderedDict(), 0, None

    def hold(self, items: Sequence[Item]) -> list[FeatureVector]:
        """These items' points, which stay in memory until the next call."""
        points = self.points(items)
        self._held = {item.id: point for item, point in zip(items, points, strict=True)}
        return points

    def points(self, items: Sequence[Item]) -> list[FeatureVector]:
        assert self.space
        found = {item.id: point for item in items if (point := self._held.get(item.id) or self._warm.get(item.id))}
        new = list({item.id: item for item in items if item.id not in found}.values())
        for start in range(0, len(new), BATCH_SIZE):
            part = new[start : start + BATCH_SIZE]
            networks = self.space.networks if self.space.centres else {}
            placed = self.space.place([find_terms(item.text) for item in part], self.embedder.embed(part, networks))
            found.update(zip((item.id for item in part), placed, strict=True))
        self._keep_warm(found)
        return [found[item.id] for item in items]

    def phrase_points(self, phrases: Sequence[str]) -> list[FeatureVector]:
        """Options' names and examples. Only their words and meaning count, as they look like no document."""
        assert self.space
        if not self._phrases or self._phrases[0] != phrases:
            embeddings = self.embedder.embed([_phrase(text) for text in phrases], self.space.networks)
            # Centred on each other, they lose what all short phrases have in common.
            centres = dict(self.space.centres)
            for view in ("meaning", "opening meaning"):
                if view in centres and (rows := [embedding[view] for embedding in embeddings if view in embedding]):
                    centres[view] = np.mean(rows, axis=0)
            meanings = [{view: row for view, row in one.items() if view != "style"} for one in embeddings]
            terms = [find_terms(text).only("words", "letters", "pairs", "opening letters") for text in phrases]
            space = replace(self.space, centres=centres, topics=np.zeros_like(self.space.topics))
            self._phrases = phrases, space.place(terms, meanings)
        return self._phrases[1]

    def _keep_warm(self, points: dict[str, FeatureVector]) -> None:
        for key, point in points.items():
            self._warm_bytes += point.size * (key not in self._warm)
            self._warm[key] = point
            self._warm.move_to_end(key)
        while self._warm_bytes > _MAX_CACHE_BYTES:
            self._warm_bytes -= self._warm.popitem(last=False)[1].size


def _phrase(text: str) -> Item:
    return Item(f"phrase:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}", text)
