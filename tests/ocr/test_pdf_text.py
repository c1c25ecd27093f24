"""A PDF's text says what its page shows."""

import random

import pytest
from PIL import Image

from chartsift.ocr.layout import in_reading_order
from chartsift.ocr.pdf import rendering
from tests.ocr.synthetic_pages import REPORT, pdf, picture_object, printed, stream, typed

# In 14-point Helvetica from x = 40, "not" lies from 118.6 to 138.1.
MARGINS = typed("Margins are not involved")
WITHOUT_NOT = "Margins are involved"
FONTS = "/Font<</F<</Subtype/Type1/BaseFont/Helvetica>>/S 5 0 R>>"


@pytest.fixture
def own_text(tmp_path):
    """The file's own words, without the cost of OCR, and the warnings."""

    def read(drawing, **options):
        sheet = rendering.open_pdf(pdf(tmp_path, drawing, **options)).decode_page(0)
        words = in_reading_order(sheet.embedded_lines, overlays=sheet.overlays)
        return "".join(gap + word.text for gap, word in words), sheet.not_read

    return read


def line(*parts):
    """Each part is a text, or a text with its size and rise."""
    sized = (part if isinstance(part, tuple) else (part, 14, 0) for part in parts)
    return "BT 40 700 Td " + "".join(f"/F {size} Tf {rise} Ts ({text}) Tj " for text, size, rise in sized) + "0 Ts ET "


def small(text, x, y):
    return f"BT /F 9 Tf {x} {y} Td ({text}) Tj ET "


def annotated(*entries):
    return {"page": "/Annots[" + "".join(f"<</Rect[118 696 139 712]/Subtype{one}>>" for one in entries) + "]"}


@pytest.mark.parametrize(
    ("drawing", "expected"),
    [
        (line("WBC 6.2 x10", ("9", 9, 5), "/L today"), "WBC 6.2 x10⁹/L today"),
        (line("Load 10", ("-3", 9, 7), " of 88", ("a", 8, 4)), "Load 10⁻³ of 88ᵃ"),
        (line("Count 10", ("5", 14, 5), " cells"), "Count 10⁵ cells"),
        (line("Score 7", ("1,2", 9, 5), " on the 2", ("nd", 9, 5)), "Score 7^(1,2) on the 2nd"),
        (line(("1", 9, 5), "12 patients had ", ("18", 9, 5), "F-FDG"), "¹12 patients had ¹⁸F-FDG"),
        (line("CO", ("2", 9, -2), "24 and H", ("2", 14, -4), "O"), "CO₂24 and H₂O"),
        (line("Take 1", ("1", 9, 5), "/", ("2", 9, 0), " tablets"), "Take 1 1/2 tablets"),
        (line("Count 10", ("5", 9, 5), "/100 mL"), "Count 10⁵/100 mL"),
        (typed("10") + typed("/L", x=60.6) + typed("Next", y=680) + small("9", 55.6, 705), "10⁹/L\nNext"),
        (
            typed("Take 1") + small(1, 84, 706) + small(2, 84, 696) + "83 704 7 .6 re f " + typed("tablets", x=94),
            "Take 1 1/2 tablets",
        ),
        (line("S", ("MALL", 10, 0), " 1", ("2", 14, 0.4), "5 ", ("mg", 9, 0)), "SMALL 125 mg"),
        (typed("Sum 12") + "72 697 16 .6 re f " + typed("30", x=72.7, y=684), "Sum 12\n30"),
    ],
)
def test_raised_and_lowered_text_does_not_join_its_number(own_text, drawing, expected):
    assert own_text(drawing) == (expected, ())


def unicode_map(*pairs):
    entries = " ".join(f"<{code}> <{target}>" for code, target in pairs)
    codes = "1 begincodespacerange <00> <ff> endcodespacerange"
    return stream(f"begincmap {codes} {len(pairs)} beginbfchar {entries} endbfchar endcmap")


@pytest.mark.parametrize(
    ("font", "code", "target", "expected"),
    [
        ("Symbol", "6d", None, "µ"),
        ("Symbol", "6d", "F06D", "µ"),
        ("Symbol", "6d", "006D", "µ"),
        ("Symbol", "b3", None, "≥"),
        ("Symbol", "b4", None, "×"),
        ("Wingdings", "fe", "F0FE", "☑"),
        ("Wingdings", "6f", None, "☐"),
        ("ZapfDingbats", "34", None, "✔"),
        ("ZapfDingbats", "38", "0038", "✗"),
    ],
)
def test_a_symbol_font_s_signs(own_text, font, code, target, expected):
    drawing = f"BT 40 700 Td /F 14 Tf (Dose 50 ) Tj /S 14 Tf <{code}> Tj /F 14 Tf (g) Tj ET"
    metrics = f"/FirstChar 32/LastChar 255/Widths[{'700 ' * 224}]/FontDescriptor<</Flags 4/FontName/{font}>>"
    described = f"<</Type/Font/Subtype/Type1/BaseFont/{font}{metrics}{'/ToUnicode 6 0 R' if target else ''}>>"
    text, _ = own_text(drawing, resources=FONTS, extra=[described, unicode_map((code, target))])
    assert text.replace("μ", "µ") == f"Dose 50 {expected}g"


STRIKES = {
    "stroke": "118 704 m 139 704 l S",
    "rectangle": "1 0 0 rg 118.6 703.5 19.5 .7 re f",
    "hairline": "0 w 118 704 m 139 704 l S",
    "double": ".5 w 118 703 m 139 703 l 118 705.5 m 139 705.5 l S",
    "thick": "3.5 w 118 704 m 139 704 l S",
    "by hand": "116 703 m 123 705 132 703 140 705 c S",
}


@pytest.mark.parametrize("strike", STRIKES)
def test_struck_text_is_left_out_and_named(own_text, strike):
    assert own_text(MARGINS + STRIKES[strike]) == (WITHOUT_NOT, (rendering.STRUCK,))


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_struck_and_covered_text_in_a_form_xobject_on_a_rotated_page(own_text, rotation):
    drawing = MARGINS + STRIKES["stroke"] + " " + typed("Secret", y=670) + "39 668 43 13 re f"
    form = stream(drawing, f"/Subtype/Form/BBox[0 0 612 792]/Matrix[.8 0 0 .8 30 -40]/Resources<<{FONTS}>>")
    options = {"resources": "/XObject<</X 5 0 R>>", "extra": [form], "page": f"/Rotate {rotation}"}
    assert own_text("/X Do", **options) == (WITHOUT_NOT, (rendering.STRUCK,))


def test_struck_words_leave_a_space_and_a_struck_cell_its_tab(own_text):
    drawing = typed("No evidence at all of free air") + "61 704 m 168 704 l S "
    drawing += typed("K", y=680) + typed("6.3", 140, 680) + typed("4.1", 240, 680) + "140 684 m 160 684 l S"
    assert own_text(drawing)[0] == "No free air\nK\t\t4.1"


def test_an_exponent_is_struck_with_its_number(own_text):
    assert own_text(line("10", ("5", 9, 5), " 10", ("3", 9, 5)) + "40 704 m 60.6 704 l S")[0] == "10³"


@pytest.mark.parametrize(
    "drawing",
    [
        "118 698.5 m 139 698.5 l S",
        "30 697 300 14 re S 116.5 690 m 116.5 720 l S",
        "[1 3] 0 d 200 700 m 400 700 l S",
        "1 1 0 rg 118 697 21 14 re f 0 g",
        "1 G 118 704 m 139 704 l S",
        "85 690 m 95 710 105 710 115 690 c 125 720 l S",
        ".85 G 0 704 m 612 704 l S",
    ],
    ids=["underline", "cell", "leader", "highlight", "unseen line", "signature", "grid"],
)
def test_other_lines_strike_nothing(own_text, drawing):
    assert own_text(f"{drawing} {MARGINS}") == ("Margins are not involved", ())


def test_a_long_rule_through_text_is_a_doubt_and_a_box_s_edge_is_nothing(own_text):
    assert own_text(MARGINS + "0 704 m 612 704 l S") == ("Margins are not involved", (rendering.MAYBE_STRUCK,))
    assert own_text(MARGINS + typed("----", x=119))[1] == (rendering.MAYBE_STRUCK,)
    assert own_text(typed("X") + "39 694 11 11 re S") == ("X", ())


@pytest.mark.parametrize(
    ("drawing", "options"),
    [
        (MARGINS + STRIKES["hairline"], {}),
        (MARGINS, annotated("/StrikeOut/C[1 0 0]/QuadPoints[118 712 139 712 118 696 139 696]")),
        (MARGINS, annotated("/Line/L[118 704 139 704]")),
        (MARGINS, annotated("/Redact")),
        (
            MARGINS + STRIKES["hairline"],
            {"font": "/ToUnicode 5 0 R", "extra": [unicode_map(*((c, "E000") for c in ("61", "65", "6e")))]},
        ),
    ],
    ids=["line", "annotation", "line annotation", "redaction", "broken font"],
)
def test_ocr_does_not_bring_it_back(read_page, tmp_path, drawing, options):
    page = read_page(pdf(tmp_path, drawing, **options))
    assert (page.text.replace("■", "").split(), len(page.not_read)) == (WITHOUT_NOT.split(), 1)


LAYER = {
    "catalog": "/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>",
    "resources": "/Properties<</L 5 0 R>>",
    "extra": ["<</Type/OCG/Name(Draft)>>"],
}
PICTURE = {"resources": "/XObject<</I 5 0 R>>", "extra": [picture_object(Image.effect_noise((20, 20), 80))]}


@pytest.mark.parametrize(
    ("drawing", "options"),
    [
        (MARGINS + "118.6 699.7 19.5 8 re f", {}),
        (MARGINS + ".2 .4 1 rg 118 696 21 16 re f", {}),
        (MARGINS + "14 w 118 704 m 139 704 l S", {}),
        ("118 696 21 16 re f " + MARGINS, {}),
        (MARGINS + "21 0 0 16 118 696 cm /I Do", PICTURE),
        (MARGINS, annotated("/Square/IC[0 0 0]/C[0 0 0]")),
        ("0 0 117 792 re 140 0 400 792 re W n " + MARGINS, {}),
        (typed(WITHOUT_NOT) + "/OC /L BDC " + typed("Nothing is involved") + "EMC", LAYER),
        ("1 g " + typed("Nothing is involved") + "0 g " + typed(WITHOUT_NOT), {}),
        (typed(WITHOUT_NOT) + "1 g " + typed("not", y=600) + "0 g " + typed("not", x=700), {}),
        (typed(WITHOUT_NOT) + "BT /F .8 Tf 40 600 Td (not at all) Tj ET", {}),
        (typed(WITHOUT_NOT) * 4, {}),
    ],
    ids=[
        "tight",
        "blue",
        "marker",
        "black on black",
        "image",
        "square",
        "clip",
        "layer",
        "white",
        "off",
        "tiny",
        "bold",
    ],
)
def test_only_what_can_be_seen_is_read(own_text, drawing, options):
    text, warnings = own_text(drawing, **options)
    assert (text.split(), warnings) == (WITHOUT_NOT.split(), ())


@pytest.mark.parametrize(
    ("over", "expected"),
    [
        ("1 g 118 696 21 16 re f 0 g " + small("ALL", 119, 700), "Margins are ALL involved"),
        ("118 696 21 16 re f 1 g " + small("b6", 123, 701), "Margins are b6 involved"),
        ("1 g 39 696 11.9 16 re f 0 g " + typed("W", x=38.4), "Wargins are not involved"),
    ],
)
def test_a_replacement_stands_in_the_place_of_what_it_covers(own_text, over, expected):
    assert own_text(MARGINS + over) == (expected, ())


def test_a_box_over_any_digits_hides_just_those(own_text):
    chance, width = random.Random(3), 0.556 * 14
    drawing, expected = "", []
    for row in range(30):
        digits, first = "".join(chance.choices("0123456789", k=12)), chance.randint(1, 8)
        last, y = chance.randint(first + 1, 11), 740 - 20 * row
        drawing += typed(digits, y=y) + f"q {chance.random():.2f} g {40 + first * width} {y - 1} "
        drawing += f"{(last - first) * width} {chance.uniform(9.5, 14):.1f} re f Q "
        expected.append(f"{digits[:first]} {digits[last:]}")
    assert own_text(drawing)[0].replace("\t", " ").splitlines() == expected


@pytest.mark.parametrize(
    "matrix",
    [".7 .7 -.7 .7 90 520", ".87 -.5 .5 .87 50 700", "0 1 -1 0 200 470", "1 0 0 1 60 650", ".35 .02 -.02 .35 40 665"],
)
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_watermark_comes_after_the_lines_that_it_crosses(own_text, matrix, place):
    parts = [typed(text, y=700 - 17 * row) for row, text in enumerate(REPORT)]
    parts.insert(place, f"q .7 g BT /F 60 Tf {matrix} Tm (NOT FINAL) Tj ET Q ")
    text, warnings = own_text("".join(parts))
    assert (text, warnings) == ("\n".join(REPORT) + "\n\nNOT FINAL", ())


def test_a_watermark_on_a_scan_does_not_hinder_ocr(read_page, tmp_path):
    drawing = "q 612 0 0 792 0 0 cm /I Do Q .5 g BT /F 70 Tf .9 .4 -.4 .9 60 620 Tm (COPY) Tj ET"
    scan = picture_object(printed(size=(900, 1165)))
    page = read_page(pdf(tmp_path, drawing, resources="/XObject<</I 5 0 R>>", extra=[scan]))
    assert page.text.splitlines() == [*REPORT, "", "COPY"]


def test_slanted_italics_and_a_large_title_stay_in_their_places(own_text):
    drawing = "BT /F 48 Tf 40 730 Td (Report) Tj /F 14 Tf 1 0 .3 1 40 700 Tm (Note) Tj ET " + typed(REPORT[1], y=680)
    assert own_text(drawing)[0].split() == ["Report", "Note", *REPORT[1].split()]


def attached(name):
    return {
        "catalog": f"/Names<</EmbeddedFiles<</Names[({name})<</F({name})/EF<</F 5 0 R>>>>]>>>>",
        "extra": [stream("x")],
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (attached("report.pdf"), (rendering.FILES,)),
        (annotated("/FileAttachment/Contents(Report)"), (rendering.FILES,)),
        (annotated("/Highlight/C[1 1 0]/Contents(Amended)"), (rendering.COMMENTS,)),
        (annotated("/Link/Contents(Our site)", "/Highlight/C[1 1 0]", "/StrikeOut/F 2"), ()),
        (attached("press.joboptions"), ()),
    ],
)
def test_what_was_not_read_is_named(own_text, options, expected):
    assert own_text(MARGINS, **options) == ("Margins are not involved", expected)


@pytest.mark.parametrize("crosses", [typed("XX", x=119), typed("xxx", x=118, y=701)])
def test_a_word_that_is_typed_over_with_xs_is_struck(own_text, crosses):
    assert own_text(MARGINS + crosses) == (WITHOUT_NOT, (rendering.STRUCK,))


def test_other_xs_strike_nothing(own_text):
    assert own_text(typed("Karyotype 46,XX or XXY, Maxxis XXX-XX-12")) == (
        "Karyotype 46,XX or XXY, Maxxis XXX-XX-12",
        (),
    )
    assert own_text(typed("Y or N") + typed("X"))[1] == ()


def test_a_small_number_in_the_next_cell_is_no_exponent(own_text):
    drawing = typed("Hb") + small(128, 60.2, 704) + ".5 w 59 690 m 59 720 l S"
    assert own_text(drawing)[0].split() == ["Hb", "128"]
