"""A bad file fails only its own pages, and OCR opens no network connection."""

import io
import json
import os
import platform
import resource
import signal
import struct
import subprocess
import sys
import threading
import zlib

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from chartsift.cli import main
from chartsift.launcher.tools import cache_folder
from chartsift.ocr.client import OcrClient
from chartsift.ocr.layout import in_reading_order
from chartsift.ocr.limits import OcrLimits
from chartsift.ocr.lines import Box, RecognisedWord, text_of
from chartsift.ocr.pages import FailedPage, ReadOptions, UnreadableFileError
from tests.ocr.synthetic_pages import REPORT, bilevel, pdf, printed, saved, stream


def ocr_processes():
    return {child for child in psutil.Process().children() if "ocr.server" in " ".join(child.cmdline())}


@pytest.fixture
def note(tmp_path):
    (tmp_path / "note").write_text("One\nTwo\nThree")
    return tmp_path / "note"


def bundle(folder, count):
    first, *rest = (bilevel(printed([f"This is sheet {number}"], (400, 150))) for number in range(1, count + 1))
    return saved(first, folder, "TIFF", save_all=True, append_images=rest, compression="group4")


def endless_pdf(folder):
    """Each drawing draws the next one 30 times."""
    box = "/Subtype/Form/BBox[0 0 600 600]"
    forms = [stream("/X Do " * 30, f"{box}/Resources<</XObject<</X {number} 0 R>>>>") for number in range(6, 13)]
    return pdf(folder, "/X Do", resources="/XObject<</X 5 0 R>>", extra=[*forms, stream("0 0 500 500 re f", box)])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "PDF"])
def test_a_file_that_is_cut_short_says_so(read_page, tmp_path, kind):
    path = saved(printed(), tmp_path, kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "cut short" in read_page(path).error


def test_a_fax_that_breaks_off_keeps_its_first_pages(shared_reader, tmp_path):
    path = bundle(tmp_path, 4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 8])
    *good, last = shared_reader.read(path, range(1, shared_reader.count_pages(path) + 1), ReadOptions())
    assert [page.text for page in good] == ["This is sheet 1", "This is sheet 2"]
    assert "later pages are missing" in last.error


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (bytes(range(256)) * 9, "kind of file"), (None, "open")]
)
def test_what_is_no_document_is_refused(shared_reader, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(UnreadableFileError, match=cause):
        shared_reader.count_pages(tmp_path / "file")


def test_a_picture_of_enormous_size_is_refused_unread(read_page, tmp_path):
    path = saved(printed(), tmp_path)
    data, header = path.read_bytes(), b"IHDR" + struct.pack(">2I5B", 60_000, 60_000, 8, 0, 0, 0, 0)
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert "120 million" in read_page(path).error


@pytest.mark.parametrize(
    ("limits", "cause"), [(OcrLimits(memory_mib=200), "200 MiB"), (OcrLimits(decoding_seconds=0.5), "too long")]
)
def test_a_file_that_exceeds_a_limit_does_not_affect_the_next(tmp_path, note, limits, cause):
    with OcrClient(limits) as reader:
        (page,) = reader.read(endless_pdf(tmp_path), [1], ReadOptions())
        assert cause in page.error
        assert reader.count_pages(note) == 1


def test_a_crash_fails_one_page(tmp_path, note):
    others = ocr_processes()
    with OcrClient() as reader:
        reader.count_pages(note)
        (child,) = ocr_processes() - others
        threading.Timer(0.1, child.send_signal, [signal.SIGSEGV]).start()
        (page,) = reader.read(endless_pdf(tmp_path), [1], ReadOptions())
        assert "crashed" in page.error
        assert [page.text for page in reader.read(note, [1], ReadOptions())] == ["One\nTwo\nThree"]
    assert ocr_processes() == others


def test_a_page_is_retried_when_the_ocr_process_is_killed(note):
    others = ocr_processes()
    with OcrClient() as reader:
        reader.count_pages(note)
        (child,) = ocr_processes() - others
        child.suspend()
        threading.Timer(0.1, child.kill).start()
        assert [page.text for page in reader.read(note, [1], ReadOptions())] == ["One\nTwo\nThree"]


def test_a_crash_on_a_full_disk_is_an_outage_and_not_a_bad_page(tmp_path, note):
    others, endless, usual = ocr_processes(), endless_pdf(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    with OcrClient() as reader:
        reader.count_pages(note)
        (child,) = ocr_processes() - others
        threading.Timer(0.1, child.send_signal, [signal.SIGSEGV]).start()
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, usual[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                list(reader.read(endless, [1], ReadOptions()))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_any_page_is_read_in_any_order(shared_reader, tmp_path):
    *pages, beyond = shared_reader.read(bundle(tmp_path, 120), [120, 3, 121], ReadOptions(), images=False)
    assert [(page.number, page.text, page.image) for page in pages] == [
        (120, "This is sheet 120", None),
        (3, "This is sheet 3", None),
    ]
    assert isinstance(beyond, FailedPage)


def test_the_command_reads_on_past_a_bad_file_and_leaves_no_process(tmp_path, note, capsys):
    others, files = ocr_processes(), [str(bundle(tmp_path, 6)), str(tmp_path / "missing"), str(note)]
    assert main(["read", "--jobs", "2", *files]) == 1
    *pages, missing, text = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(row["file"], row["page"], row["text"]) for row in pages] == [
        (files[0], number, f"This is sheet {number}") for number in range(1, 7)
    ]
    assert (set(missing), text["text"]) == ({"file", "error"}, "One\nTwo\nThree")
    assert ocr_processes() == others


def test_without_weights_it_says_so_and_reads_with_tesseract(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("CHARTSIFT_OCR_MODELS", str(tmp_path))
    assert main(["read", str(saved(printed(), tmp_path))]) == 0
    out, errors = capfd.readouterr()
    assert (json.loads(out)["method"], json.loads(out)["text"].splitlines()) == ("tesseract", REPORT)
    assert "no PP-OCR weights" in errors
    with OcrClient() as reader:
        (page,) = reader.read(tmp_path / "stored", [1], ReadOptions())
        assert "OCR model is missing" in page.not_read[0]
        assert reader.read_stored_image(page.image, ReadOptions()).not_read == page.not_read
        assert reader.read_stored_image(page.image, ReadOptions("tesseract")).not_read == ()


WATCHED_READING = """
import sys
from pathlib import Path
import psutil

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"):
        print(event)
        raise RuntimeError(event)

sys.addaudithook(refuse)
from chartsift.ocr import engines, pages, pipeline
from chartsift.ocr.formats.detection import open_file
sheet = open_file(Path(sys.argv[1])).decode_page(0)
for profile in "fast", "careful":
    print(pipeline.read_page(1, sheet, engines.choose_engine(pages.ReadOptions(profile)), keep_image=True).method)
print(psutil.Process().net_connections("inet"), [name for name in sys.modules if "telemetry" in name])
"""


def test_reading_opens_no_connection_and_starts_no_telemetry(tmp_path):
    (home := tmp_path / "home").mkdir()
    # Nothing else is passed on, as both runtimes keep quiet by themselves when they see that they are under test.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "CHARTSIFT_CACHE": str(cache_folder())}
    command = [sys.executable, "-c", WATCHED_READING, saved(printed(), tmp_path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["fast", "careful", "[] []"]
    # Their native code cannot be audited, but it files an identifier for the machine before it reports.
    assert [file for file in home.rglob("*") if file.is_file()] == []


def test_the_gpu_s_code_reads_the_same_on_the_processor(monkeypatch):
    from chartsift.ocr.engines import gpu, ppocr, weights

    monkeypatch.setattr(gpu, "PROVIDERS", {"CPUExecutionProvider"})
    monkeypatch.setattr(ppocr.runtime, "load_on_cpu", None)
    lines = ppocr.load(weights.find(), ReadOptions("careful")).read(np.asarray(printed()), 24)
    assert sorted(map(text_of, lines)) == sorted(REPORT)


OTHER_PROCESSOR = """
import platform, sys
from pathlib import Path
platform.machine = lambda: sys.argv[2]
from chartsift.ocr import engines, pages, pipeline
from chartsift.ocr.formats.detection import open_file
from chartsift.ocr.engines import runtime
runtime.SETTINGS["INFERENCE_PRECISION_HINT"] = "f32"  # as OpenVINO would choose on a real one
sheet = open_file(Path(sys.argv[1])).decode_page(0)
print(pipeline.read_page(1, sheet, engines.choose_engine(pages.ReadOptions()), keep_image=False).text)
"""


@pytest.mark.parametrize("machine", [platform.machine(), "aarch64"])
def test_it_reads_the_same_without_vnni_or_integers_and_without_a_cache(tmp_path, machine):
    path = saved(printed(), tmp_path)
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE", "CHARTSIFT_CACHE": str(path / "cannot be made")}
    text = subprocess.check_output([sys.executable, "-c", OTHER_PROCESSOR, path, machine], env=environment, text=True)
    assert text.splitlines() == REPORT


def test_colour_is_kept(read_page, tmp_path):
    page = read_page(saved(Image.new("RGB", (50, 50), (200, 30, 30)), tmp_path))
    assert Image.open(io.BytesIO(page.image)).getpixel((9, 9)) == pytest.approx((200, 30, 30), abs=4)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 300), st.integers(0, 350), st.integers(0, 30)), max_size=50)
)
def test_reading_order_loses_and_repeats_no_word(places):
    words = [
        RecognisedWord(f"{'a' * (width // 8)}{number}", Box(300 * column, top, 300 * column + width, top + height), 1)
        for number, (column, top, width, height) in enumerate(places)
    ]
    assert sorted(word for _, word in in_reading_order([word] for word in words)) == sorted(words)


def test_the_command_reads_a_folder_and_names_an_empty_one(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/b.txt", "in/a/deep.txt", "in/Thumbs.db", "empty/.hidden"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assert main(["read", "in/", "empty"]) == 1
    *pages, empty = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(row["file"], row["text"]) for row in pages] == [("in/b.txt",) * 2, ("in/a/deep.txt",) * 2]
    assert (empty["file"], "folder" in empty["error"]) == ("empty", True)
