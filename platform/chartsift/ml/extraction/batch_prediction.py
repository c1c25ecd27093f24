"""Predicts a whole form for many texts, on every core."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context, parent_process
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Thread
from typing import cast

from threadpoolctl import threadpool_limits

from chartsift.ml.protocol import Item, Learner, Prediction
from chartsift.ml.registry import load_learner, save_learner

TEXTS_WORTH_A_PROCESS = 400
_AT_A_TIME = 50


def predict_forms(learners: Sequence[Learner], items: Sequence[Item], cores: int) -> Iterator[list[Prediction]]:
    """For each item in turn, each learner's suggestion. The fields share the work of parsing a text."""
    processes = min(cores, len(items) // TEXTS_WORTH_A_PROCESS)
    if processes < 2:
        yield from map(partial(_form, learners), items)
        return
    with tempfile.TemporaryDirectory(prefix="chartsift-fields-") as scratch:
        folders = tuple(Path(scratch, str(number)) for number in range(len(learners)))
        for learner, folder in zip(learners, folders, strict=True):
            save_learner(learner, folder)
        # Not forked, since a child hangs in the thread pools that learning has started.
        with ProcessPoolExecutor(processes, get_context("spawn"), _end_with_parent, (scratch,)) as pool:
            yield from pool.map(partial(_form_by_saved, folders), items, chunksize=_AT_A_TIME)


def _end_with_parent(scratch: str) -> None:
    """A command that is killed must leave neither processes nor its models, which hold patients' words."""

    def watch() -> None:
        cast(BaseProcess, parent_process()).join()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _form(learners: Sequence[Learner], item: Item) -> list[Prediction]:
    return [learner.predict([item])[0] for learner in learners]


def _form_by_saved(folders: tuple[Path, ...], item: Item) -> list[Prediction]:
    return _form(_loaded(folders), item)


@cache
def _loaded(folders: tuple[Path, ...]) -> list[Learner]:
    threadpool_limits(1)
    return [load_learner(folder) for folder in folders]
