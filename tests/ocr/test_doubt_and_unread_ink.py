"""What a reading says about its own gaps."""

import io
import math

import pytest
from PIL import Image, ImageDraw

from chartsift.ocr.pages import ReadOptions
from tests.ocr.synthetic_pages import REPORT, bilevel, printed, saved

RESULTS = ["Sodium 139 mmol/L", "Creatinine 1.62 mg/dL", "Range 3.5 - 5.1", "Page 1 of 1"]


def scrawled(image):
    """Loops such as a pen makes, from a third to two thirds of the page's width."""
    turns = [step / 6 for step in range(400)]
    points = [(320 + 4 * t + 14 * math.cos(t), 320 + (14 + 10 * math.sin(t / 3)) * math.sin(t)) for t in turns]
    ImageDraw.Draw(image).line(points, 0, 2)
    return image


def test_clean_print_in_a_ruled_form_has_no_marks(read_page, tmp_path):
    image = printed(RESULTS)
    for top in range(50, 250, 50):
        ImageDraw.Draw(image).rectangle((30, top, 800, top + 50), outline=0, width=2)
    ImageDraw.Draw(image).ellipse((400, 320, 430, 350), 0)  # a punched hole
    page = read_page(saved(image, tmp_path))
    assert (page.text.split(), page.doubtful, page.unread_ink) == (" ".join(RESULTS).split(), (), ())


def test_a_digit_that_could_be_two_makes_its_number_doubtful(read_page, tmp_path):
    other = [line.replace("1.62", "1.82") for line in RESULTS]
    page = read_page(saved(Image.blend(printed(RESULTS), printed(other), 0.45), tmp_path))
    assert [page.text[start:end] for start, end in page.doubtful] in (["1.62"], ["1.82"])


@pytest.mark.parametrize("turn", [0, 90])
def test_handwriting_is_marked_on_the_upright_page(read_page, tmp_path, turn):
    page = read_page(saved(bilevel(scrawled(printed())).rotate(turn, expand=True), tmp_path))
    assert page.text.splitlines()[: len(REPORT)] == REPORT
    assert page.unread_ink == (pytest.approx((0.345, 0.74, 0.665, 0.86), abs=0.03),)


def test_a_printed_label_is_kept_beside_the_handwriting_after_it(read_page, tmp_path):
    page = read_page(saved(scrawled(printed([*REPORT, (85, 305, "Other concerns:")])), tmp_path))
    assert "other concerns" in page.text.lower()
    assert [box[0] for box in page.unread_ink] == [pytest.approx(0.345, abs=0.03)]


def test_reading_a_stored_image_again_marks_it_too(shared_reader):
    scrawled(printed()).rotate(180).save(stored := io.BytesIO(), "PNG")
    page = shared_reader.read_stored_image(stored.getvalue(), ReadOptions())
    assert page.unread_ink == (pytest.approx((0.335, 0.14, 0.655, 0.26), abs=0.03),)
