import pytest

from chartsift.apps.documents.reading.pages import ReadOptions
from chartsift.apps.documents.reading.records.characters import decode
from chartsift.apps.documents.reading.records.kinds import kind_of
from chartsift.apps.documents.reading.records.texts import attachment_text, encoding_used, read_text_file
from chartsift.errors import UserError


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


def test_a_named_encoding_reaches_the_reader(save, shared_reader):
    path = save("Śliwa", encoding="iso-8859-2")
    texts = [next(shared_reader.read(path, [1], ReadOptions(encoding=name))).text for name in ("latin2", "cp1252")]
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
