"""Two ways to simulate a full disk without filling the real one."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from testing.processes import processes_of
from testing.server import wait_for

MOST_SLACK = 4096  # Bytes left free, so that some writes start and cannot finish.


class SmallDisks:
    """The data folder and its files/ are each a small filesystem in memory. Only root can mount them."""

    def __init__(self, data):
        self.places = {"database": (data, "400m"), "files": (data / "files", "100m")}

    def __enter__(self):
        for place, size in self.places.values():
            place.mkdir(exist_ok=True)
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "chartsift-trial", place], check=True
            )
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.places["database"][0]], check=True)

    @contextmanager
    def full(self, disk, slack):
        place, _ = self.places[disk]
        assert place.is_mount()
        with (place / "ballast").open("wb", buffering=0) as ballast:
            with suppress(OSError):
                os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(place).free - 2**22)
            ballast.seek(0, os.SEEK_END)
            with suppress(OSError):
                while True:
                    ballast.write(bytes(2**16))
            ballast.truncate(ballast.tell() - slack)
        try:
            yield
        finally:
            (place / "ballast").unlink()


class SizeLimits:
    """Needs no root. The kernel refuses the processes' writes past a size, as a quota would."""

    def __init__(self, data):
        self.data = data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    @contextmanager
    def full(self, disk, slack):
        limited = []
        for process in processes_of(self.data):
            line = " ".join(process.info["cmdline"] or [])
            writes_files = any(word in line for word in ("gunicorn", "launcher.cluster", "ocr.server"))
            if writes_files if disk == "files" else process.info["cwd"] == str(self.data / "postgres"):
                _limit(process, slack)
                limited.append(_is_limited(process))
        try:
            assert any(limited), "`prlimit` limited no process, so this would be no fault."
            yield
        finally:
            wait_for(self._lift)

    def _lift(self):
        """Returns whether no limit was left. A child may have inherited one meanwhile."""
        limited = list(filter(_is_limited, processes_of(self.data)))
        for process in limited:
            _limit(process, "unlimited")
        return not limited


def _limit(process, size):
    with suppress(psutil.NoSuchProcess):
        # When root starts ChartSift, the database has a user of its own.
        owner = {"user": process.uids().real, "group": process.gids().real} if os.geteuid() == 0 else {}
        subprocess.run(["prlimit", f"--pid={process.pid}", f"--fsize={size}:"], capture_output=True, cwd="/", **owner)


def _is_limited(process):
    with suppress(OSError), Path(f"/proc/{process.pid}/limits").open() as limits:
        return any(line.startswith("Max file size") and line.split()[3] != "unlimited" for line in limits)
    return False
