"""A TIFF that breaks off must never pass for a whole one."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from chartsift.ocr.formats.detection import open_file

pytestmark = pytest.mark.filterwarnings("ignore")
PAGES = [np.random.default_rng(seed).random((24, 96)) < 0.8 for seed in range(3)]


def tiff(compression="group4", **options):
    first, *rest = map(Image.fromarray, PAGES)
    first.save(saved := io.BytesIO(), "TIFF", compression=compression, save_all=True, append_images=rest, **options)
    return saved.getvalue()


def outcome(content, folder):
    """Whether each page is right, wrong or failed, and the warnings."""
    (path := folder / "fax.tif").write_bytes(content)
    try:
        source = open_file(path)
    except (OSError, SyntaxError, TypeError):
        return ["failed"], []
    pages, warnings = [], []
    for index in range(source.count):
        try:
            sheet = source.decode_page(index)
        except Exception:
            pages.append("failed")
        else:
            pages.append("right" if np.array_equal(sheet.pixels > 0, PAGES[index]) else "wrong")
            warnings += sheet.not_read
    return pages, warnings


@pytest.mark.parametrize(
    "options",
    [{"dpi": (200, 200)}, {"compression": "group3", "strip_size": 96}, {"compression": None, "big_tiff": True}],
    ids=str,
)
def test_wherever_it_is_cut_no_page_is_wrong_and_no_loss_is_silent(tmp_path, options):
    whole = tiff(**options)
    assert outcome(whole, tmp_path) == (["right"] * 3, [])
    for length in range(8, len(whole), 13):
        pages, warnings = outcome(whole[:length], tmp_path)
        if pages != ["right"] * 3:
            assert pages == ["right"] * (len(pages) - 1) + ["failed"], length
            assert len(pages) == 1 or f"breaks off after its page {len(pages) - 1}" in warnings[0]


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_a_page_whose_end_was_never_written_fails(tmp_path, compression):
    content = bytearray(tiff(compression))
    image = Image.open(io.BytesIO(content))
    image.seek(1)
    end = image.tag_v2[273][0] + image.tag_v2[279][0]
    content[end - 150 : end] = bytes(150)
    assert outcome(content, tmp_path)[0] == ["right", "failed", "right"]


def test_padding_after_a_page_is_no_damage(tmp_path):
    content = bytearray(tiff())
    image = Image.open(io.BytesIO(content))
    (start,), (length,) = image.tag_v2[273], image.tag_v2[279]
    for tag, old, new in ((273, start, len(content)), (279, length, length + 500)):
        content = content.replace(*(struct.pack("<HHII", tag, 4, 1, value) for value in (old, new)), 1)
    content += content[start : start + length] + bytes(500)
    assert Image.open(io.BytesIO(content)).tag_v2[279] == (length + 500,)
    assert outcome(content, tmp_path) == (["right"] * 3, [])


@pytest.mark.parametrize(
    ("tag", "value", "warning"),
    [(297, (2, 5), "only 3 of the 5 pages"), (297, (2, 3), ""), (297, (7, 9), ""), (328, 40, "garbled"), (328, 1, "")],
)
def test_what_the_fax_server_noted_as_lost_is_told(tmp_path, tag, value, warning):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[tag] = value
    pages, warnings = outcome(tiff(None, tiffinfo=tags), tmp_path)
    assert pages == ["right"] * 3
    assert warning in warnings[-1] if warning else not warnings
