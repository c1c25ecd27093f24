import pytest

from chartsift.errors import UserError
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions
from chartsift.parsers.decoding import decode
from chartsift.parsers.file_types import kind_of
from chartsift.parsers.tables.reader import open_table
from chartsift.parsers.text_files import attachment_text, encoding_used, read_text_file


@pytest.mark.parametrize(
    ("start", "content_type"),
    [
        ('<!DOCTYPE html><html><head><meta charset="iso-8859-2"></head>', "text/html"),
        ('<META http-equiv="Content-Type" content="text/html; charset=ISO-8859-2">', "text/html"),
        ("<?xml version='1.0' encoding='ISO-8859-2'?>", "application/xhtml+xml"),
        ('<meta charset="windows-1252">', "text/html; charset=iso-8859-2"),
    ],
)
def test_a_declared_encoding_is_used(start, content_type):
    assert attachment_text(f"{start}<p>Śliwa</p>".encode("iso-8859-2"), content_type).text == "Śliwa"


def test_declarations_that_cannot_be_meant_as_written():
    assert decode("é".encode("utf-8-sig"), "cp1250") == "é"
    assert decode("it’s".encode("cp1252"), "ISO-8859-1") == "it’s"
    assert decode('<?xml version="1.0" encoding="utf-16"?>é'.encode()).endswith(">é")
    assert decode('Write <meta charset="koi8-r"> é'.encode()).endswith("> é")


def test_undecodable_bytes_are_reported(save):
    data = "Müller’s café, Größe ".encode() + b"\xe9"
    with pytest.raises(UserError, match="not valid utf-8"):
        decode(data)
    found = read_text_file(save(data))
    assert found.text == "Müller’s café, Größe \ufffd"
    assert "not valid utf-8" in found.not_read[0]
    assert found.not_read[0] in attachment_text(data, "text/html").not_read


def test_one_broken_byte_does_not_outvote_a_repeated_word(save):
    assert read_text_file(save("Müller\n".encode() * 9 + b"caf\xe9")).text.startswith("Müller")


def test_a_named_encoding_reaches_the_reader(save):
    path = save("Śliwa", encoding="iso-8859-2")
    with OcrClient() as reader:
        texts = [next(reader.read(path, [1], ReadOptions(encoding=name))).text for name in ("latin2", "cp1252")]
    assert texts == ["Śliwa", "¦liwa"]
    assert encoding_used(path, "latin2") == "latin2"


@pytest.mark.parametrize(
    ("content", "encoding"),
    [(b"plain", "utf-8"), (b"caf\xe9", "Windows-1252"), (rb"{\rtf1 a}", ""), (b"%PDF-1.4", ""), ({"a": "b"}, "")],
)
def test_only_plain_text_has_an_encoding(save, content, encoding):
    assert encoding_used(save(content)) == encoding


@pytest.mark.parametrize(
    ("name", "encoding"), [("山田^太郎", "iso2022_jp"), ("Łęcka", "iso8859-2"), ("Ив", "iso8859-5")]
)
def test_hl7_is_recognised_in_any_encoding(save, name, encoding):
    assert kind_of(save(f"\vMSH|^~\\&|RIS\rPID|1||7||{name}\r\x1c\r", encoding=encoding), "a") == "hl7"


@pytest.mark.parametrize("encoding", ["cp949", "utf-8"])
@pytest.mark.parametrize("start", ["", "a", "ab"])
def test_a_sample_that_ends_inside_a_character_is_still_recognised(save, start, encoding):
    text = start + "폐렴소견없음" * 15_000
    assert read_text_file(save(text, encoding=encoding)).text == text


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Wałęsa", "cp1250"), ("Dvořák", "cp1250"), ("Śliwa", "iso8859-2"), ("Ив", "cp1251"), ("山田太郎", "cp932")],
)
def test_a_doubtful_guess_is_named_until_an_encoding_is_chosen(save, name, encoding):
    path = save(f"id,text\n1,{name}\n", encoding=encoding)
    warning, _ = open_table(path)
    assert "guessed" in warning.cause
    assert (
        read_text_file(path).not_read == attachment_text(path.read_bytes(), "text/plain").not_read == (warning.cause,)
    )
    assert [row.cells["text"] for row in open_table(path, encoding=encoding)] == [name]


@pytest.mark.parametrize(
    ("name", "encoding"), [("김철수", "cp949"), ("à", "cp1252"), ("Müller, 50 µg, 37°C, £5, 2 cm³", "cp1252")]
)
def test_words_that_repeat_in_every_row_read_without_a_warning(save, name, encoding):
    rows = open_table(save("name\ttext\n" + f"{name}\tNo mass is seen.\n" * 200, encoding=encoding))
    assert {row.cells["name"] for row in rows} == {name}
