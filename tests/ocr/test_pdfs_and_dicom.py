import io

import numpy as np
import pydicom
import pypdfium2
import pytest
from pydicom.dataset import Dataset, FileMetaDataset

from chartsift.ocr.pages import ReadPage, UnreadableFileError, WordBox
from chartsift.ocr.pdf.searchable import write_searchable_pdf
from tests.ocr.synthetic_pages import (
    REPORT,
    bilevel,
    ink_box,
    pdf,
    picture_object,
    printed,
    saved,
    stream,
    typed,
    words_box,
)

FINDING = "Invasive ductal carcinoma of the left breast"


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_a_pdf_s_own_text_is_used(read_page, tmp_path, rotation):
    page = read_page(pdf(tmp_path, typed(FINDING) + typed("Il1 O0 record", y=680), page=f"/Rotate {rotation}"))
    assert (page.text, page.method, page.quality) == (f"{FINDING}\nIl1 O0 record", "pdf", 1)
    assert page.height > page.width
    assert words_box(page) == pytest.approx(ink_box(page), abs=0.01)


def test_text_that_is_drawn_sideways_is_stood_upright(read_page, tmp_path):
    page = read_page(pdf(tmp_path, "0 1 -1 0 600 0 cm " + typed(FINDING, y=400)))
    assert (page.text, page.method) == (FINDING, "pdf")
    assert page.words[0].right < page.words[1].left


def with_picture(folder, drawing, image):
    return pdf(folder, drawing, resources="/XObject<</I 5 0 R>>", extra=[picture_object(image)])


def test_words_in_a_picture_join_the_page_s_own(read_page, tmp_path):
    page = read_page(with_picture(tmp_path, typed(FINDING) + "450 0 0 200 20 450 cm /I Do", printed()))
    assert (page.text.partition("\n")[0], page.method) == (FINDING, "pdf+fast")
    # OCR may misread a letter. No word may be missing, doubled or out of place.
    assert sum(a != b for a, b in zip(page.text.split(), " ".join([FINDING, *REPORT]).split(), strict=True)) <= 1


@pytest.mark.parametrize("layers", ["{scan} 3 Tr {text}", "{text} {scan}"])
def test_a_scanner_s_hidden_guess_is_not_used(read_page, tmp_path, layers):
    drawing = layers.format(scan="q 612 0 0 792 0 0 cm /I Do Q", text=typed("Chcst radiograph, twa vicws", y=735))
    assert read_page(with_picture(tmp_path, drawing, printed(size=(900, 1165)))).text.splitlines() == REPORT


def test_what_is_blacked_out_or_white_stays_unread(read_page, tmp_path):
    drawing = typed(FINDING) + typed("Secret name", y=600) + "30 590 200 30 re f 1 g " + typed("Unseen", y=500)
    assert read_page(pdf(tmp_path, drawing)).text == FINDING


@pytest.mark.parametrize("first", ["0044", "E000"])
def test_a_wrongly_mapped_font_is_read_from_the_pixels(read_page, tmp_path, first):
    mapping = "begincmap 1 begincodespacerange <00> <ff> endcodespacerange "
    mapping += f"1 beginbfrange <41> <7a> <{first}> endbfrange endcmap"
    page = read_page(pdf(tmp_path, typed(FINDING), font="/ToUnicode 5 0 R", extra=[stream(mapping)]))
    assert (page.text, page.method) == (FINDING, "fast")


def test_a_filled_in_form_gives_its_values_beside_their_labels(read_page, tmp_path):
    widget = "<</Type/Annot/Subtype/Widget/T({0})/DA(/F 12 Tf 0 g)/Rect[120 {0} 300 {1}]{2}>>".format
    fields = [
        widget(695, 715, "/FT/Tx/V<FEFFAE400020CCA0C218>"),
        widget(665, 685, "/FT/Ch/Ff 131072/Opt[[(1)(Left)][(2)(Right)]]/V(2)"),
        widget(635, 655, "/FT/Btn/V/Yes/AS/Yes/AP<</N<</Yes 9 0 R>>>>"),
        widget(605, 625, "/FT/Tx/F 2/V(Hidden)"),
    ]
    references = "[5 0 R 6 0 R 7 0 R 8 0 R]"
    path = pdf(
        tmp_path,
        typed("Name") + typed("Side", y=670) + typed("Urgent", y=640),
        page=f"/Annots{references}",
        catalog=f"/AcroForm<</Fields{references}>>",
        extra=[*fields, stream("", "/Subtype/Form/BBox[0 0 9 9]")],
    )
    rows = [line.split() for line in read_page(path).text.splitlines()]
    assert rows == [["Name", "김", "철수"], ["Side", "Right"], ["Urgent", "☒"]]


def test_an_xfa_form_is_named(shared_reader, tmp_path):
    catalog = "/NeedsRendering true/AcroForm<</Fields[]/XFA 5 0 R>>"
    with pytest.raises(UnreadableFileError, match="XFA"):
        shared_reader.count_pages(pdf(tmp_path, typed("Please wait..."), catalog=catalog, extra=[stream("<xdp/>")]))


def test_a_locked_pdf_is_named(shared_reader, tmp_path):
    lock = f"<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>"
    with pytest.raises(UnreadableFileError, match="password"):
        shared_reader.count_pages(pdf(tmp_path, trailer="/Encrypt 5 0 R/ID[<01><01>]", extra=[lock]))


def dicom(folder, dataset):
    dataset.file_meta = getattr(dataset, "file_meta", FileMetaDataset())
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    dataset.save_as(folder / "dicom", enforce_file_format=True)
    return folder / "dicom"


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def test_dicom_frames_are_pages(read_page, tmp_path):
    frames = np.stack([np.zeros((400, 900)), (255 - np.asarray(printed())) * 16.0]).astype(np.uint16)
    dataset = Dataset()
    dataset.set_pixel_data(frames, "MONOCHROME1", 12)
    page = read_page(dicom(tmp_path, dataset), 2)
    assert page.text.splitlines() == REPORT
    assert words_box(page) == pytest.approx(ink_box(page), abs=0.04)


def test_a_pdf_inside_dicom(read_page, tmp_path):
    dataset = item(EncapsulatedDocument=pdf(tmp_path, typed(FINDING)).read_bytes())
    assert read_page(dicom(tmp_path, dataset)).text == FINDING


def test_a_structured_report_is_text_and_fails_if_cut_short(read_page, tmp_path):
    size = item(NumericValue="12", MeasurementUnitsCodeSequence=[item(CodeValue="mm")])
    content = [
        item(ConceptNameCodeSequence=[item(CodeMeaning="Diameter")], MeasuredValueSequence=[size]),
        item(ConceptNameCodeSequence=[item(CodeMeaning="Finding")], TextValue=FINDING),
    ]
    path = dicom(tmp_path, item(ContentSequence=content))
    assert read_page(path).text == f"Diameter: 12 mm\nFinding: {FINDING}"
    path.write_bytes(path.read_bytes()[:-10])
    assert "cut short" in read_page(path).error


def searchable(pages):
    out = io.BytesIO()
    write_searchable_pdf(iter(pages), out)
    return pypdfium2.PdfDocument(out.getvalue())


@pytest.mark.parametrize("change", [bilevel, lambda image: image.convert("RGB")])
def test_a_searchable_pdf_shows_the_scan_and_finds_words_where_they_lie(read_page, tmp_path, change):
    scan = read_page(saved(change(printed()), tmp_path))
    page = searchable([scan])[0]
    text = page.get_textpage()
    assert text.get_text_range().split() == scan.text.split()
    left, _, _, top = text.get_charbox(text.search("pleural").get_next()[0], loose=True)
    word = next(word for word in scan.words if scan.text[word.start : word.end] == "pleural")
    assert (left / page.get_width(), 1 - top / page.get_height()) == pytest.approx((word.left, word.top), abs=0.01)
    shown = page.render(900 / page.get_width()).to_pil().convert("L").resize((900, 400))
    assert np.corrcoef(np.ravel(shown), np.ravel(printed()))[0, 1] > 0.8


def test_a_typeset_page_keeps_its_ticks_and_columns():
    table = f"Review of systems\tYes\tNo\nWheezing\t\tX\n{'Short of breath ' * 9}\t1.62\t\n"
    text = searchable([ReadPage(1, f"☒ Gout ☐ Asthma\n{table}End")])[0].get_textpage()

    def left(word):
        return text.get_charbox(text.search(word, match_case=True).get_next()[0], loose=True)[0]

    assert text.get_text_range().startswith("[X] Gout [ ] Asthma")
    assert text.get_text_range().endswith("End")
    assert (left("1.62"), left("| X")) == pytest.approx((left("Yes"), left("| No")), abs=0.5)


def test_a_searchable_pdf_holds_any_script(tmp_path):
    words = (WordBox(0, 2, 0.1, 0.1, 0.2, 0.2, 1), WordBox(3, 9, 0.3, 0.1, 0.5, 0.2, 1))
    scan = ReadPage(1, "폐렴 (Łódź)", words, saved(printed([]), tmp_path).read_bytes(), "image/png", 900, 400)
    document = searchable([scan, ReadPage(2, "소견: 5 µg ≥ (a\\b) Łódź\n" + "line\n" * 70)])
    texts = [page.get_textpage().get_text_range() for page in document]
    assert texts[0].split() == ["폐렴", "(Łódź)"]
    assert texts[1].splitlines()[0] == "소견: 5 µg ≥ (a\\b) Łódź"
    assert (len(texts), "".join(texts).count("line")) == (3, 70)
    assert np.min(document[2].render().to_numpy()) < 128
