"""Temporary files may hold patients' text, so each process keeps them in the data folder, under a lock."""

import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.locks import is_locked, locked

_held = ExitStack()


def use_own_scratch(folder: DataFolder) -> None:
    """Point `tempfile`, here and in this process's children, at a new folder. Remove those of processes that died."""
    own = str(folder.cache)  # The fallback for a full disk, on which the process must still start.
    with suppress(OSError):
        folder.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(folder.scratch):
            _remove_abandoned(folder)
            own = tempfile.mkdtemp(prefix="", dir=folder.scratch)
            _held.enter_context(locked(Path(own)))
    tempfile.tempdir = os.environ["TMPDIR"] = own


def sweep_scratch(folder: DataFolder) -> None:
    if folder.scratch.exists():
        with locked(folder.scratch):
            _remove_abandoned(folder)


def _remove_abandoned(folder: DataFolder) -> None:
    for other in folder.scratch.iterdir():
        with suppress(OSError):
            if not is_locked(other):
                shutil.rmtree(other)
