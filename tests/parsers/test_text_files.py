import random

import pytest

from chartsift.errors import UserError
from chartsift.parsers.text_files import is_text_file, read_text_file


def part(body):
    return f'<w:d xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">{body}</w:d>'


def paragraph(text, more=""):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r>{more}</w:p>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_keeps_its_line_endings_and_loses_nul(save, encoding):
    assert (
        read_text_file(save("Dear Dr Müller,\r\n37°C\0\nAnn", encoding=encoding)).text == "Dear Dr Müller,\r\n37°C\nAnn"
    )


@pytest.mark.parametrize(
    "content", [b"", b"\0" * 99, random.Random(0).randbytes(999), b"%PDF-1.4\nplain", b"\x89PNG\r\n\x1a\n", {"a": "b"}]
)
def test_what_is_not_text_is_refused(save, content):
    path = save(content)
    assert not is_text_file(path)
    with pytest.raises(UserError):
        read_text_file(path)


@pytest.mark.parametrize("text", ["a", "OK\n", "\n\n", "a\fb", "é\fb", "x\x1b[0m"])
def test_the_shortest_text_is_still_text(save, text):
    assert read_text_file(save(text, encoding="cp1252")).text == text


def test_word_in_reading_order(save):
    changes = "<w:del><w:r><w:t>not</w:t></w:r></w:del>"
    power = '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>9</w:t></w:r>'
    row = f"<w:tr><w:tc>{paragraph('Cells')}</w:tc><w:tc>{paragraph('10', power)}</w:tc></w:tr>"
    box = "<w:r><w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox></w:r>"
    parts = {
        "word/footer1.xml": part(paragraph("Signed")),
        "word/document.xml": part(f"{paragraph('Seen', changes)}<w:tbl>{row}</w:tbl>{paragraph('Smoker ', box)}"),
        "word/header1.xml": part(paragraph("Ann Lee")),
        "word/header2.xml": part(paragraph("Ann Lee")),
    }
    path = save(parts)
    assert is_text_file(path)
    assert read_text_file(path).text == "Ann Lee\n\nSeen\nCells\t10⁹\nSmoker ☒\n\nSigned"


@pytest.mark.parametrize(
    "xml", ["<a>", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "<a>" * 5000 + "</a>" * 5000], ids=len
)
def test_a_damaged_word_file_says_so(save, xml):
    with pytest.raises(UserError, match="damaged"):
        read_text_file(save({"word/document.xml": xml}))


def test_rtf(save):
    rtf = r"{\rtf1\ansi{\header Ann\par}Caf\'e9 {\deleted not }\u-10179?\u-8704?\par a\cell 10{\super 9}\row C:\\cell}"
    assert read_text_file(save(rtf)).text == "Ann\nCafé 😀\na\t10⁹\nC:\\cell"
    with pytest.raises(UserError, match="cut short"):
        read_text_file(save(rtf[:-3]))


def test_rtf_is_decoded_by_its_own_fonts_and_may_hold_binary_pictures(save):
    rtf = b"{\\rtf1{\\fonttbl{\\f0\\fcharset238 Arial;}}\xa3ukasz{\\pict\\bin3 \0\0}} Nowak}"
    assert read_text_file(save(rtf)).text == "Łukasz Nowak"


def test_an_html_file_is_read_as_it_is_shown(save):
    found = read_text_file(save("<!DOCTYPE html><p>Nodes <s>not</s> involved</p>"))
    assert (found.text, len(found.not_read)) == ("Nodes involved", 1)
