"""The programs that pip cannot install. Each comes from conda-forge on first use, and needs no root."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import platformdirs

from chartsift.errors import UserError
from chartsift.launcher.locks import locked

SETTINGS = {"postgresql": "DATABASE_URL", "tesseract": "CHARTSIFT_TESSERACT"}


def cache_folder() -> Path:
    """Where downloads are kept. It holds no records, and several data folders may share it."""
    if chosen := os.environ.get("CHARTSIFT_CACHE"):
        return Path(chosen).expanduser().resolve()
    # PostgreSQL refuses to run as root, and no other user can enter root's home folder.
    return platformdirs.site_cache_path("chartsift") if os.geteuid() == 0 else platformdirs.user_cache_path("chartsift")


def tesseract_command() -> str:
    chosen = os.environ.get("CHARTSIFT_TESSERACT")
    if not chosen:
        return str(installed(cache_folder(), "tesseract", 5) / "tesseract")
    if found := shutil.which(chosen):
        return found
    raise UserError(f"CHARTSIFT_TESSERACT names {chosen}, which is not a program.")


def postgres_command(program: str = "postgres") -> str:
    """The path of `postgres`, `initdb`, `pg_dump` or another of PostgreSQL's programs."""
    return str(installed(cache_folder(), "postgresql", 18) / program)


@cache
def installed(cache: Path, package: str, version: int) -> Path:
    """The folder of a package's programs."""
    # A conda package has its folder's path written into it, so it cannot be built aside and renamed.
    # The marker file is written last, so that a partial install is never used.
    prefix = cache / f"{package}-{version}"
    mark = prefix / "installed"
    if not mark.exists():
        try:
            subprocess.run(["mkdir", "-p", cache], umask=0o022, capture_output=True, check=False)
            with locked(cache / f"{package}.lock") as lock:
                if not mark.exists():
                    _install(package, version, prefix, lock)
                    mark.touch()
        except OSError as error:
            raise UserError(f"Cannot install into {cache}: {error.strerror}. Set CHARTSIFT_CACHE.") from error
    return prefix / "bin"


def _install(package: str, version: int, prefix: Path, lock: int) -> None:
    print(f"Installing {package} {version} into {prefix}. This happens once.", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    # In a process of its own, because the installer's threads and memory must not stay in one that forks.
    command = [sys.executable, "-P", "-m", "chartsift.launcher.conda", f"{package} {version}.*", str(prefix)]
    done = subprocess.run(command, umask=0o022, pass_fds=[lock], capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.split())[-300:]
        otherwise = f", or set {SETTINGS[package]} to use your own" if package in SETTINGS else ""
        raise UserError(f"Cannot install {package} from conda-forge ({cause}). Check the network{otherwise}.")
