"""Stored files leave a reserve of free space, so that a database on the same disk can still save answers."""

import shutil
from pathlib import Path

from chartsift.configuration import setting

MB = 10**6
DEFAULT_RESERVE = 500 * MB
MAX_RESERVE_FRACTION = 0.05


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


def reserved_bytes(path: Path) -> int:
    """How many bytes of the disk that holds `path` no stored file may take."""
    if (chosen := setting("CHARTSIFT_KEEP_FREE_MB")) is not None:
        return int(chosen) * MB
    return min(DEFAULT_RESERVE, int(shutil.disk_usage(path).total * MAX_RESERVE_FRACTION))
