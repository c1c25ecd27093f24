"""Tables and tick boxes, in PDFs and in scans."""

import random

import pytest
from PIL import ImageDraw, ImageFont

from chartsift.ocr.layout import in_reading_order
from chartsift.ocr.lines import Box, RecognisedWord
from testing.synthetic.sheets import Sheet
from tests.ocr.synthetic_pages import korean_font, pdf, printed, saved, typed


def laid_out(picture):
    """Reads a page that is written in characters of equal width."""
    lines = []
    for row, line in enumerate(picture.strip("\n").split("\n")):
        top, start = 24 * row, 0
        words = []
        for word in line.split(" "):
            words += [RecognisedWord(word, Box(8 * start, top, 8 * (start + len(word)), top + 20), 1)] if word else []
            start += len(word) + 1
        lines += [words] if words else []
    return "".join(gap + word.text for gap, word in in_reading_order(lines)).replace("\t", "|")


PAGES = {
    "empty cells, first and last": (
        """
              03/04/24    02/04/24
Potassium                 6.4
Urea          9.2
""",
        "|03/04/24|02/04/24\nPotassium||6.4\nUrea|9.2|",
    ),
    "a form's fields above, and prose below": (
        """
Name: Doe                Born: 1950
Test         Result      Range
Sodium                   135 - 145
Urea         9.2         3 - 7
The sample was taken while the patient was fasting.
""",
        "Name: Doe|Born: 1950\n\nTest|Result|Range\nSodium||135 - 145\nUrea|9.2|3 - 7\n\n"
        "The sample was taken while the patient was fasting.",
    ),
    "sections and comments": (
        """
Test         Today      Before
CHEMISTRY
Sodium                  140
  The sample was haemolysed.

BLOOD COUNT
  Platelets             210
""",
        "Test|Today|Before\nCHEMISTRY||\nSodium||140\nThe sample was haemolysed.||\nBLOOD COUNT||\nPlatelets||210",
    ),
    "wrapped cells and headings": (
        """
                          Usual
Drug            Dose      directions
Metoprolol      25 mg     With an anti-
succinate                 emetic
Digoxin                   Daily
""",
        "Drug|Dose|Usual directions\nMetoprolol succinate|25 mg|With an anti-emetic\nDigoxin||Daily",
    ),
    "dates above times": (
        """
Test       03/04/24    03/04/24
           08:15       16:40
Lactate                4.1
Urea       9           8
""",
        "Test|03/04/24 08:15|03/04/24 16:40\nLactate||4.1\nUrea|9|8",
    ),
    "headings on the left of their numbers": (
        """
Test       Now             Then
Sodium             131             140
Urea                                 8
""",
        "Test|Now|Then\nSodium|131|140\nUrea||8",
    ),
    "two tables": (
        """
Test       Result    Units
Sodium     131       mmol/L
Urea       9

Drug       Dose      Route
Digoxin    1 mg      oral
""",
        "Test|Result|Units\nSodium|131|mmol/L\nUrea|9|\n\nDrug|Dose|Route\nDigoxin|1 mg|oral",
    ),
    "long cells are not columns of prose": (
        "\n".join(f"Metoprolol succinate tablets {n}      Take one tablet every morning" for n in range(5)),
        "\n".join(f"Metoprolol succinate tablets {n}|Take one tablet every morning" for n in range(5)),
    ),
    "a fax header is no row": (
        "09:14 FROM: Harbour      P.001\nHISTORY\n☐ Gout                   ☒ Asthma\n☒ Stroke                 ☐ COPD",
        "09:14 FROM: Harbour|P.001\nHISTORY\n☐ Gout|☒ Asthma\n☒ Stroke|☐ COPD",
    ),
    "a numbered list keeps its lines": (
        "A.     Skin of the back\n       with a scar\nB.     Skin\nC.     Node",
        "A.|Skin of the back\nwith a scar\nB.|Skin\nC.|Node",
    ),
    "boxes after their labels": ("Ever smoked Yes ☐ No ☒", "Ever smoked ☐ Yes ☒ No"),
    "boxes before their labels": ("Smoker: ☐ Yes ☒     No", "Smoker: ☐ Yes ☒ No"),
}


@pytest.mark.parametrize(("picture", "text"), PAGES.values(), ids=PAGES)
def test_cells_keep_their_rows_and_columns(picture, text):
    assert laid_out(picture) == text


def test_every_word_is_read_once_whatever_the_layout():
    rng = random.Random(0)
    for _ in range(150):
        pieces = ["Yes", "No", "Test", "1.5", "☐", "☒", "and", "Name:", "-", "    ", "    ", "        ", "\n", "\n"]
        picture = " ".join(rng.choices(pieces, k=rng.randint(1, 60)))
        kept = [word for word in picture.split() if word[0].isupper() or word[0] in "1☐☒"]
        read = [word for word in laid_out(picture).replace("|", " ").split() if word in kept]
        assert sorted(read) == sorted(kept), picture


def test_a_pdfs_grid_keeps_wrapped_cells_and_an_empty_column(read_page, tmp_path):
    cells = typed("Alanine", 45, 700) + typed("Aminotransferase", 45, 684) + typed("41", 305, 700)
    cells += typed("Urea", 45, 660) + typed("9", 305, 660) + typed("Iron", 45, 636) + typed("12", 305, 636)
    rules = [f"40 {y} m 400 {y} l S " for y in (716, 677, 653, 629)]
    rules += [f"{x} 716 m {x} 629 l S " for x in (40, 200, 300, 400)]
    text = read_page(pdf(tmp_path, cells + "".join(rules))).text
    assert text == "Alanine Aminotransferase\t\t41\nUrea\t\t9\nIron\t\t12"


def test_a_pdfs_box_has_one_sign_however_it_is_filled_in(read_page, tmp_path):
    labels = "Gout", "Asthma", "Stroke", "Anaemia"
    drawing = "".join(
        f"40 {699 - 30 * row} 13 13 re S " + typed(label, 60, 700 - 30 * row) for row, label in enumerate(labels)
    )
    drawing += typed("X", 42, 670.5) + "42 646 m 46 641 l 55 656 l S"
    widget = "<</Type/Annot/Subtype/Widget/T(a)/Rect[40 609 53 622]/FT/Btn/V/Yes/AS/Yes/AP<</N<</Yes 6 0 R>>>>>>"
    extra = [widget, "<</Subtype/Form/BBox[0 0 9 9]/Length 0>>\nstream\n\nendstream"]
    path = pdf(tmp_path, drawing, page="/Annots[5 0 R]", catalog="/AcroForm<</Fields[5 0 R]>>", extra=extra)
    assert read_page(path).text == "☐ Gout\n☒ Asthma\n☒ Stroke\n☒ Anaemia"


def faxed(sheet, folder):
    image, density = sheet.scanned("fine fax")
    return saved(image.crop((0, 0, 1100, 800)), folder, "TIFF", dpi=density)


def test_a_faxed_form_says_what_was_ticked_or_circled(read_page, tmp_path):
    sheet = Sheet(2)
    options = [
        ("Gout", 0, None),
        ("Asthma", 0, "tick"),
        ("Stroke", 0, "cross"),
        ("Left", 20, None),
        ("Right", 20, "dot"),
    ]
    for row, (label, radius, mark) in enumerate(options):
        y = 150 + 80 * row
        sheet.pen.rounded_rectangle((200, y - 20, 240, y + 20), radius, None, 0, 3)
        sheet.write(265, y, label)
        if mark:
            sheet.mark(220, y, 40, mark)
    for y, words in (620, ("Smoker", "Yes", "No")), (740, ("Creatinine", "", "88")):
        for x, word in zip((300, 650, 850), words, strict=True):
            sheet.write(x, y, word, "mm")
        sheet.ring(850, y, 60, 42)
    words = " ".join(read_page(faxed(sheet, tmp_path)).text.split())
    assert words == "☐ Gout ☒ Asthma ☒ Stroke ☐ Left ☒ Right Smoker ☐ Yes ☑ No Creatinine 88"


def test_a_faxed_table_keeps_ticks_and_dashes_in_their_columns(read_page, tmp_path):
    sheet = Sheet(2)
    for row, cells in enumerate(
        [("Condition", "Yes", "No", "Year"), ("Gout", "", "", "-"), ("Asthma", "", "", "1999")]
    ):
        for x, cell in zip((200, 600, 800, 1000), cells, strict=True):
            sheet.write(x, 200 + 80 * row, cell)
    sheet.mark(825, 280, 32, "tick")
    sheet.mark(630, 360, 32, "tick")
    text = read_page(faxed(sheet, tmp_path)).text
    assert text == "Condition\tYes\tNo\tYear\nGout\t\tX\t-\nAsthma\tX\t\t1999"


def test_letters_bullets_and_entries_are_no_boxes(read_page, tmp_path):
    image = printed(
        ["Group O positive, D 0", "OBSERVED 00 DD", (80, 160, "Cough"), (80, 210, "Fever"), (90, 260, "Score")]
    )
    pen = ImageDraw.Draw(image)
    pen.text((450, 60), "몸 마음 미음 ㅁ음", 0, korean_font(28))
    pen.ellipse((50, 168, 68, 186), None, 0, 2)
    pen.ellipse((50, 218, 68, 236), None, 0, 2)
    pen.rectangle((45, 260, 79, 294), None, 0, 2)
    pen.text((62, 277), "7", 0, anchor="mm", font_size=26)
    text = read_page(saved(image, tmp_path)).text
    assert "positive" in text
    assert not {"☐", "☒"} & set(text)


def test_a_struck_word_in_a_scan_is_left_out_with_a_warning(read_page, tmp_path):
    image = printed(["There is no free air", "Potassium 44 is underlined"])
    pen, width = ImageDraw.Draw(image), ImageFont.load_default(28).getlength
    pen.line((50 + width("There is "), 80, 50 + width("There is no"), 80), 0, 2)
    pen.line((50, 140, 50 + width("Potassium 44"), 140), 0, 2)
    page = read_page(saved(image, tmp_path))
    assert page.text == "There is free air\nPotassium 44 is underlined"
    assert "struck out" in page.not_read[0]
