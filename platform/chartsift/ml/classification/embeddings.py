"""Embeddings of texts and page images, from pretrained networks."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from chartsift.cores import usable_cores
from chartsift.ml.classification.embedding_cache import EmbeddingCache
from chartsift.ml.classification.image_features import PAGE_NETWORK, load_page_network
from chartsift.ml.classification.sentence_encoder import choose_encoder, load_encoder
from chartsift.ml.hub import MissingWeightsError
from chartsift.ml.protocol import Item

Embedding = dict[str, np.ndarray]
"""A unit vector for each available view."""

_OFF = "off"
_LANGUAGE_SAMPLE = 200
_BATCH_SIZE = 100
_map: ContextVar[Callable[..., Iterator[bytes]]] = ContextVar("map", default=map)


@dataclass(frozen=True)
class _Backbone:
    setting: str
    views: tuple[str, ...]
    load: Callable[[str], Callable[[Any], np.ndarray]]


_BACKBONES = {
    "sentence encoder": _Backbone("CHARTSIFT_ENCODER", ("meaning", "opening meaning", "style"), load_encoder),
    "page network": _Backbone("CHARTSIFT_PAGE_NETWORK", ("look",), load_page_network),
}


def choose_networks(items: Sequence[Item]) -> dict[str, str]:
    """The name or folder of each network, by its setting or else by the items' language."""
    texts = [item.text for item in items[:: len(items) // _LANGUAGE_SAMPLE + 1]]
    encoder, page_network = (os.environ.get(backbone.setting, "").strip() for backbone in _BACKBONES.values())
    return {"sentence encoder": encoder or choose_encoder(texts), "page network": page_network or PAGE_NETWORK}


@contextmanager
def use_all_cores() -> Iterator[None]:
    """For commands only. A worker uses one core, to leave the others to OCR and web requests."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        before = _map.set(pool.map)
        try:
            yield
        finally:
            _map.reset(before)


class Embedder:
    def __init__(self, cache: Path | None) -> None:
        self._store = EmbeddingCache(cache)
        self._missing: dict[str, str] = {}

    @property
    def notices(self) -> list[str]:
        return [notice for notice in (*self._missing.values(), self._store.failure) if notice]

    def embed(self, items: Sequence[Item], networks: Mapping[str, str]) -> list[Embedding]:
        embeddings: list[Embedding] = [{} for _ in items]
        for role, name in networks.items():
            backbone = _BACKBONES[role]
            if _OFF in (name.lower(), os.environ.get(backbone.setting, "").strip().lower()):
                continue
            for start in range(0, len(items), _BATCH_SIZE):
                part = items[start : start + _BATCH_SIZE]
                vectors = self._vectors(role, name, part)
                for embedding, item in zip(embeddings[start : start + _BATCH_SIZE], part, strict=True):
                    if item.id in vectors:
                        rows = np.frombuffer(vectors[item.id], np.float16).reshape(len(backbone.views), -1)
                        embedding.update(zip(backbone.views, rows.astype(np.float32), strict=True))
        return embeddings

    def _vectors(self, role: str, name: str, items: Sequence[Item]) -> dict[str, bytes]:
        is_image = role == "page network"
        wanted = {item.id: item for item in items if item.image or not is_image}
        cached = self._store.get(name, list(wanted))
        if len(cached) == len(wanted):
            return cached
        network = _load(role, name)
        if isinstance(network, str):
            self._missing[role] = network
            return cached
        self._missing.pop(role, None)

        def vector(item: Item) -> bytes:
            try:
                rows = network(item.image() if is_image and item.image else item.text)
            except OSError:  # If the image is lost or damaged, only the text is used.
                return b""
            return (rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)).astype(np.float16).tobytes()

        missing = [item for key, item in wanted.items() if key not in cached]
        new = {item.id: found for item, found in zip(missing, _map.get()(vector, missing), strict=True) if found}
        self._store.put(name, new)
        return cached | new


@cache
def _load(role: str, name: str) -> Callable[[Any], np.ndarray] | str:
    """The network, or a notice that says why it could not be loaded."""
    backbone = _BACKBONES[role]
    try:
        return backbone.load(name)
    except MissingWeightsError as error:
        return (
            f"Learning goes on without the {role}, so it may take more answers. {name} cannot be used: {error}. "
            f"Set {backbone.setting} to a folder with the model's files, or to {_OFF}, and start again."
        )
