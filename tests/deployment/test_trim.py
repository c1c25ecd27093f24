"""What docker/trim.py would take, tried on copies, and the smoke test that follows it."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw, ImageFont

from chartsift.launcher.tools import tesseract_command
from chartsift.ocr.pages import LANGUAGES
from testing.server import clean_environment

CHECKOUT = Path(__file__).parents[2]
trim = SimpleNamespace(**runpy.run_path(str(CHECKOUT / "docker/trim.py")))


@pytest.fixture
def trimmed_tesseract(tmp_path):
    program = Path(tesseract_command())
    whole, unneeded = program.parents[1], trim.unneeded_in_tesseract(program)
    shutil.copytree(
        whole,
        tmp_path / "copy",
        symlinks=True,
        ignore=lambda folder, names: [name for name in names if Path(folder, name) in unneeded],
    )
    yield tmp_path / "copy/bin/tesseract"
    shutil.rmtree(tmp_path / "copy")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Other processors' wheels hold other files.")
def test_every_rule_names_something_that_is_installed():
    packages = Path(sysconfig.get_path("platlib"))
    assert [pattern for pattern in trim.FILES if not any(packages.glob(pattern))] == []
    pinned = {line.partition("==")[0] for line in (CHECKOUT / "requirements/run.txt").read_text().splitlines()}
    assert set(trim.DISTRIBUTIONS) - pinned == {"pip", "setuptools"}


def test_none_of_chartsifts_own_files_goes():
    for folder in ("apps", "platform", "templates"):
        assert list(trim.unneeded_in_python(CHECKOUT / folder)) == []


@pytest.mark.slow
def test_what_is_left_of_tesseract_reads_with_every_language_on_offer(trimmed_tesseract, tmp_path):
    folder = trimmed_tesseract.parents[1]
    assert {file.stem for file in folder.rglob("*.traineddata")} == set(LANGUAGES)
    page = Image.new("L", (500, 100), "white")
    ImageDraw.Draw(page).text((30, 30), "No pleural effusion", "black", ImageFont.load_default(40))
    page.save(tmp_path / "scan.png", dpi=(300, 300))
    command = [trimmed_tesseract, tmp_path / "scan.png", "-", "-l", "+".join(["eng", *LANGUAGES.keys() - {"eng"}])]
    env = os.environ | {"TESSDATA_PREFIX": str(folder / "share/tessdata"), "OMP_THREAD_LIMIT": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == ("No pleural effusion", "")


def test_a_missing_library_ends_the_build(trimmed_tesseract):
    for library in trimmed_tesseract.parents[1].glob("lib/libleptonica*"):
        library.unlink()
    with pytest.raises(SystemExit, match=r"libleptonica\S+ => not found"):
        trim.libraries_of(trimmed_tesseract)


@pytest.mark.slow
def test_the_smoke_test_passes_and_fails_without_the_reading_networks(tmp_path):
    prove = [sys.executable, CHECKOUT / "docker/smoke_test.py"]
    subprocess.run(prove, env=clean_environment(), check=True)
    env = clean_environment(CHARTSIFT_OCR_MODELS=str(tmp_path))
    assert "'method': 'tesseract'" in subprocess.run(prove, env=env, capture_output=True, text=True, check=False).stderr
