import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from chartsift.errors import UserError
from chartsift.ocr.pages import POOR_QUALITY, PROFILES, ReadOptions
from tests.ocr.synthetic_pages import REPORT, bilevel, ink_box, korean_font, printed, saved, words_box


def assert_report(page, slips=0):
    pairs = zip(page.text.split(), " ".join(REPORT).split(), strict=True)
    assert len([found for found, true in pairs if found != true]) <= slips, page.text
    assert words_box(page) == pytest.approx(ink_box(page), abs=0.04)


@pytest.mark.parametrize("profile", PROFILES)
def test_each_profile_gives_the_words_with_their_places(read_page, tmp_path, profile):
    page = read_page(saved(printed(), tmp_path), profile=profile)
    assert_report(page)
    assert page.text.splitlines() == REPORT
    assert [page.text[word.start : word.end] for word in page.words] == page.text.split()
    assert (page.method, page.is_blank, page.width, page.height) == (profile, False, 900, 400)
    assert page.quality > POOR_QUALITY


@pytest.mark.parametrize(
    ("profile", "degrees"),
    [*(("fast", degrees) for degrees in (90, 180, 270, 4, -9, 93)), ("tesseract", 180), ("tesseract", 87)],
)
def test_a_turned_or_skewed_page_is_stored_upright(read_page, tmp_path, profile, degrees):
    image = printed().rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    page = read_page(saved(image, tmp_path), profile=profile)
    assert_report(page, slips=int(degrees % 90 != 0))  # skewing and straightening each blur the print
    second_line = [word.top * page.height for word in page.words[4:15]]
    assert max(second_line) - min(second_line) < 12


def test_an_upright_stamp_does_not_keep_a_page_upside_down(read_page, tmp_path):
    lines = [(40, 40 + 150 * row, line) for row, line in enumerate(REPORT * 2)]
    image = printed(lines, (800, 1200), ImageFont.load_default(12)).rotate(180)
    stamp = "Received March 14\nRiverside Family Clinic\nPlease file in the chart\nand call the patient"
    ImageDraw.Draw(image).text((20, 20), stamp, 0, ImageFont.load_default(13))
    assert read_page(saved(image, tmp_path)).text.count("pleural effusion") == 2


def sixteen_bits(image):
    return Image.fromarray(np.asarray(image).astype(np.uint16) * 200 + 3000)


def ink_on_nothing(image):
    return Image.merge("LA", [Image.new("L", image.size), ImageOps.invert(image)])


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("JPEG", lambda image: image.convert("CMYK")),
        ("WEBP", lambda image: image.convert("RGB")),
        ("GIF", lambda image: image.convert("P")),
        ("TIFF", sixteen_bits),
        ("PNG", ink_on_nothing),
        ("PDF", bilevel),
    ],
)
def test_formats_are_told_by_content(read_page, tmp_path, kind, change):
    assert_report(read_page(saved(change(printed()), tmp_path, kind)))


def test_light_print_on_a_dark_ground(read_page, tmp_path):
    assert read_page(saved(ImageOps.invert(printed()), tmp_path)).text.splitlines() == REPORT


def test_a_standard_fax_gets_square_pixels(read_page, tmp_path):
    fax = bilevel(printed().resize((900, 200)))
    page = read_page(saved(fax, tmp_path, "TIFF", compression="group3", dpi=(200, 100)))
    assert (page.width, page.height) == Image.open(io.BytesIO(page.image)).size == (900, 400)
    # At this resolution the dot of an i is a toss-up, which processors decide differently.
    assert "The lungs are clear and the heart" in page.text


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_camera_s_orientation_is_followed(read_page, tmp_path, kind):
    exif = Image.Exif()
    exif[0x112] = 5  # mirrored, which no turning could mend
    page = read_page(saved(printed().transpose(Image.Transpose.TRANSPOSE), tmp_path, kind, exif=exif))
    assert_report(page)


def test_a_blank_page_with_specks_and_a_shadow_is_marked(read_page, tmp_path):
    image = Image.new("L", (1700, 2200), 250)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 14, 2200), 20)
    for x, y in np.random.default_rng(0).integers(0, 1700, (60, 2)).tolist():
        draw.ellipse((x, y, x + 3, y + 3), 0)
    page = read_page(saved(image, tmp_path))
    assert (page.is_blank, page.text, page.quality) == (True, "", None)


def test_one_word_or_a_drawing_is_not_blank(read_page, tmp_path):
    assert read_page(saved(printed([(700, 900, "Negative")], (1700, 2200)), tmp_path)).text == "Negative"
    drawing = Image.new("L", (850, 1100), 255)
    ImageDraw.Draw(drawing).line([(100, 300), (400, 800), (500, 200), (750, 900)], 0, 3)
    assert not read_page(saved(drawing, tmp_path)).is_blank


def test_a_ruined_scan_has_poor_quality(read_page, tmp_path):
    page = read_page(saved(bilevel(printed().filter(ImageFilter.GaussianBlur(3.5)).point(lambda v: v - 75)), tmp_path))
    assert page.quality < POOR_QUALITY


def test_runs_of_one_figure_keep_their_length(read_page, tmp_path):
    values = ["MRN 1110011", "Total 111.11", "Count 2000111", "Number 00012345", "Code 5811111"]
    assert read_page(saved(printed(values).resize((720, 400)), tmp_path)).text.splitlines() == values


def test_columns_are_read_down_and_tables_across(read_page, tmp_path):
    left = [f"The {word} sample was sent in formalin" for word in ("first", "second", "third", "fourth", "fifth")]
    right = [f"No tumour is seen in the {word} margin" for word in ("upper", "lower", "deep", "inner", "outer")]
    table = [("Sodium", "142", "normal"), ("Potassium", "5.9", "high"), ("Urea", "27", "normal")]
    lines = [(x, 40 + 40 * row, text) for x, column in ((40, left), (680, right)) for row, text in enumerate(column)]
    lines += [(40 + 400 * x, 400 + 40 * y, cell) for y, row in enumerate(table) for x, cell in enumerate(row)]
    page = read_page(saved(printed(lines, (1300, 560)), tmp_path))
    assert list(filter(None, page.text.splitlines())) == [*left, *right, *map("\t".join, table)]


def test_tesseract_takes_over_for_korean(read_page, tmp_path):
    lines = ["환자는 기침과 발열로 내원하였다", "검사 결과 pneumonia 소견이 있습니다", "Chest CT shows no nodule"]
    page = read_page(saved(printed(lines, font=korean_font(30)), tmp_path), languages=("eng", "kor"))
    assert page.method == "tesseract"
    assert {"환자는", "기침과", "결과", "pneumonia", "있습니다", "nodule"} <= set(page.text.split())


@pytest.mark.parametrize("degrees", [0, 90, 180, 2])
def test_reading_again_keeps_the_stored_geometry(shared_reader, degrees):
    stored, image = io.BytesIO(), printed().rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    image.save(stored, "PNG")
    page = shared_reader.read_stored_image(stored.getvalue(), ReadOptions())
    assert (page.image, page.image_type, (page.width, page.height)) == (stored.getvalue(), "image/png", image.size)
    assert_report(page)


@pytest.mark.parametrize("size", [(1, 1), (3, 4000), (4000, 2), (40, 40)])
def test_odd_shapes_of_noise_are_read(read_page, tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 2, size[::-1], np.uint8) * 255
    page = read_page(saved(Image.fromarray(noise), tmp_path))
    assert len(page.text) < 5


@pytest.mark.parametrize("options", [{"profile": "best"}, {"languages": ("english",)}, {"languages": ()}])
def test_unknown_options_are_refused(options):
    with pytest.raises(UserError):
        ReadOptions(**options)
