import gzip

import pytest

from chartsift.parsers.file_types import kind_of


@pytest.mark.parametrize(
    ("content", "name", "kind"),
    [
        ("Dear Ann,\nAll clear, thanks\nYours, Bo\n", "a.txt", "document"),
        ("a,b\nc,d\ne,f\n", "a.txt", "document"),
        ("History, findings\nCough, clear\nFever, none\n", "a.txt", "document"),
        ("Name\tDOB\nAnn\t1962\nSeen today.\nAll is well.\n", "a.txt", "document"),
        ("Name\tDOB\tMRN\nAnn\t1962\t7\nAll is well.", "a.txt", "document"),
        ("[Draft] {not json}", "a", "document"),
        (b"%PDF-1.4\n", "a.csv", "document"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a.doc", "document"),
        ({"[Content_Types].xml": "", "word/document.xml": ""}, "a.zip", "document"),
        ("a,b\nc,d\n", "A.CSV", "table"),
        ("mrn\ttext\r\n1\tclear\r\n".encode("utf-16"), "a.txt", "table"),
        (gzip.compress(b'{"text": "a"}', mtime=0), "a", "table"),
        ({"xl/workbook.xml": ""}, "a", "table"),
        ("\x0bMSH|^~\\&|RIS", "a.txt", "hl7"),
        ('{"id": "a", "resourceType": "Bundle"}', "a.ndjson", "fhir"),
        ({"a.pdf": ""}, "a", "zip"),
        (b"PK\x03\x04cut", "a.zip", "zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kind(save, content, name, kind):
    assert kind_of(save(content), name) == kind
