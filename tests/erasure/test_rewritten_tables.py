"""A table is written again in its own format, with every row but the patient's."""

import datetime as dt
import errno
import gzip
import io
import json
import re
import zipfile
from decimal import Decimal
from unittest.mock import Mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName

from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.apps.documents.patients import move_document
from chartsift.apps.erasure import actions
from chartsift.apps.erasure.attribution import DatabaseOwnerResolver
from chartsift.apps.erasure.scope import ErasureScope
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from chartsift.parsers.erasure import FileErasure
from chartsift.parsers.rewriter import rewrite_file
from chartsift.parsers.rows import InputFile, Row
from chartsift.parsers.tables.reader import open_table
from tests.documents.sample_files import current_texts, table, zipped
from tests.erasure.test_no_trace_left import workbook
from tests.erasure.traces import traces_of, unpacked

NUMBER, NAME, OTHER = "00770319", "Zoë Quillfeather", "52296408"
MARKERS = "quillfeather|xyzq|770319"
HEADER = ("mrn", "name", "kin", "text")
HERS, HIS = (NUMBER, NAME, "xyzqkin", "xyzq"), (OTHER, "Dunlin Birch", "Aunt", "Well")


@pytest.fixture
def erase(manager, project):
    """Checks that nothing of hers is left, and gives what is left of an upload."""
    patient = Patient.objects.create(project=project, record_number=NUMBER, name=NAME)

    def erase(upload):
        actions.erase(manager, patient.pk, record_number=NUMBER)
        drain()
        assert traces_of(MARKERS) == set()
        return Upload.objects.get(pk=upload.pk).file.read()

    return erase


@pytest.fixture
def cut(manager, project, tmp_path):
    """What is left of a file, without importing it."""
    patient = Patient.objects.create(project=project, record_number=NUMBER, name=NAME)
    Patient.objects.create(project=project, record_number=OTHER, name="Dunlin Birch")
    owners = DatabaseOwnerResolver(ErasureScope(manager, [patient.pk]))

    def cut(name, content):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        rewrite_file(FileErasure(owners), InputFile(path, name), "table", tmp_path / "rest")
        return tmp_path / "rest"

    return cut


def test_others_rows_are_copied_byte_for_byte(cut):
    lines = [
        (b"sep=;\r\nWard list, March\r\n\r\nmrn;name;kin;text\r\n", True),
        (f'{OTHER};"Dunlin Birch";Aunt;"Two\nlines, \xe9"\r\n'.encode("cp1252"), True),
        (f"{NUMBER};{NAME};;xyzq, with no quotes\r\nxyzq; goes on\r\n;;;xyzq\r\n".encode("cp1252"), False),
        (f"{OTHER};too;many;cells;here\r\n;;;No number\r\n".encode(), True),
        (b"770319;;;xyzq without its zeros\r\n", False),
        (b";Cy Cedar;;Only a name\r\n", True),
        (";QUILLFEATHER, Zoë;;xyzq\r\n".encode("cp1252"), False),
        (b'68853190;Di Hazel;;"A quote is open\r\n;;;Total: 9', True),
    ]
    left = cut("ward.csv.gz", gzip.compress(b"".join(line for line, _ in lines)))
    assert gzip.decompress(left.read_bytes()) == b"".join(line for line, stays in lines if stays)


def test_a_mention_is_replaced_but_not_an_id_that_is_alike(cut):
    header, rest = ("report_id", "mrn", "kin first", "kin last", "text"), (NUMBER, OTHER)
    lot = f"LOT{NUMBER}"
    left = cut("a.csv", table(header, (*rest, "Zoë", "Quillfeather", f'Child of "{NAME}", MRN{NUMBER}, {lot}')))
    assert left.read_bytes().decode() == table(
        header, (*rest, "erased", "erased", f'Child of "erased", MRNerased, {lot}')
    )


@pytest.mark.parametrize(
    ("written", "left"),
    [
        (f"text,mrn\nWell,{OTHER}\nxyzq starts here\nand ends,{NUMBER}\n", f"text,mrn\nWell,{OTHER}\n"),
        (f"mrn,text\n{OTHER},Well\ntext,mrn\nxyzq,{NUMBER}\n", f"mrn,text\n{OTHER},Well\ntext,mrn\n"),
        (f"mrn,text\n{OTHER},Well\nNote: {NAME} withdrew,xyzq\n", f"mrn,text\n{OTHER},Well\n"),
        (f"a,b,c\nQuillfeather,xyzq,Zoë\nx,xyzq,y\nz,{OTHER},Well\n", f"a,b,c\nz,{OTHER},Well\n"),
        (f"Results of {NAME}\nname,dose,unit\nxyzq,5,mg\nxyzq,6,mg\n", ""),
        (f"mrn,text\n{NUMBER},xyzq\nS-99881,Well\n", "mrn,text\nS-99881,Well\n"),
        (f"test,{NUMBER},{OTHER}\nHb,xyzq,13\nNa,xyzq,139\n", f"test,,{OTHER}\nHb,,13\nNa,,139\n"),
        (
            f"Patient,Dunlin Birch,{NAME}\nMRN,{OTHER},{NUMBER}\nHb,13,xyzq\n",
            f"Patient,Dunlin Birch,\nMRN,{OTHER},\nHb,13,\n",
        ),
        (f"{NUMBER},Dunlin Birch,xyzq\n{OTHER},Aunt,Well\n,,Total\n", f"{OTHER},Aunt,Well\n,,Total\n"),
        (f"Without {NAME}\nmrn,name,text\n,,Well\n", "mrn,name,text\n,,Well\n"),
    ],
)
def test_irregular_rows_are_attributed(written, left, cut):
    assert cut("a.csv", written).read_text() == left


@pytest.mark.parametrize(("encoding", "words"), [("cp1252", "Café €"), ("cp949", "정상 소견"), ("utf-16", "Łódź")])
def test_quoted_line_breaks_stay_in_any_encoding_and_her_lines_go_with_her_row(encoding, words, send, erase):
    his = (OTHER, "Dunlin Birch", "", f'{words}\r\n\r\n"Well"; and\nfit\rtoo')
    hers = (NUMBER, NAME.replace("ë", "e"), "", f"xyzq\n{OTHER};Dunlin Birch;;xyzq\n")
    naming, cleaned = ((OTHER, "", kin, f"{words}\nagain") for kin in (hers[1], "erased"))
    upload = send("a.csv", table(HEADER, his, hers, naming, separator=";").encode(encoding))
    Document.objects.update(metadata={})  # Another's document keeps its mention.
    assert erase(upload) == table(HEADER, his, cleaned, separator=";").encode(encoding)


def test_a_row_in_another_encoding_is_still_known(cut):
    others = (table(HEADER, *[(OTHER, "Dunlin Birch", "Renée", "Well")] * 3)).encode()
    his, hers = (table(row).encode("cp1252") for row in ((OTHER, "", "", "Café"), ("", NAME, "", "xyzq")))
    assert cut("a.csv", others + hers + his).read_bytes() == others + his


def test_a_row_whose_document_was_moved_to_her_goes_and_its_twin_stays(manager, send, erase):
    header = ("mrn", "date", "text", "note")
    twin = (OTHER, "14/03/2025", "Normal", "stays")
    upload = send("a.b.csv.gz", gzip.compress(table(header, (OTHER, "13/03/2025", "Normal", "xyzq"), twin).encode()))
    move_document(manager, Document.objects.earliest("pk").pk, record_number=NUMBER)
    assert gzip.decompress(erase(upload)).decode() == table(header, twin)
    assert Upload.objects.get().name == "a.b (rest).csv.gz"


@pytest.mark.parametrize("answer", ["join", "separate"])
def test_rows_that_shared_an_id_go_with_the_report_that_was_moved_to_her(manager, send, erase, answer):
    header, his = ("report_id", "mrn", "text"), ("R2", OTHER, "Well")
    content = table(header, ("R1", OTHER, "xyzq one"), his, ("R1", OTHER, "xyzq two"))
    upload = send("a.csv", content, mapping={"repeated_ids": answer})
    for document in Document.objects.exclude(source_id="R2"):
        move_document(manager, document.pk, record_number=NUMBER)
    assert erase(upload).decode() == table(header, his)


def test_a_scan_of_the_same_name_in_anothers_folder_keeps_its_row(send, erase):
    index = table(("mrn", "file"), (NUMBER, "a/note.txt"), (OTHER, "b/note.txt"))
    send("all.zip", zipped({"index.csv": index, "a/note.txt": "xyzq", "b/note.txt": "Well"}))
    assert erase(Upload.objects.get(kind="table")).decode() == table(("mrn", "file"), (OTHER, "b/note.txt"))


def test_an_import_that_stopped_goes_on_without_skipping_rows(manager, send, erase):
    upload = send("a.csv", table(HEADER, HERS, HIS), wait=False)
    uploads.cancel(manager, upload)
    Upload.objects.update(kind="table")
    Job.objects.update(done=1)
    erase(upload)
    uploads.retry(manager, Upload.objects.get())
    drain()
    assert current_texts() == ["Well"]


def test_a_workbook_keeps_its_sheets_types_and_comments_and_nothing_hidden(send, erase):
    book = openpyxl.load_workbook(
        io.BytesIO(
            workbook(
                Reports=[
                    ("March",),
                    (*HEADER, "seen"),
                    HERS,
                    (int(OTHER), "Dunlin Birch", "x", "Well", dt.date(2025, 3, 4)),
                ],
                Doses=[("patient id", "dose"), (770319, "xyzq"), (None, "xyzq"), (68853190, 0.25), (None, "=B4*2")],
                **{NAME: [("test", "value"), ("xyzq", 5)]},
            )
        )
    )
    reports = book["Reports"]
    reports["C4"].value, reports["C4"].data_type = "=not a formula", "s"
    reports["D3"].comment, reports["D4"].comment = Comment("xyzq", "Dr A"), Comment(f"Brother of {NAME}", "Dr A")
    book["Doses"]["B4"].number_format, book["Doses"].sheet_state = "0%", "hidden"
    book.properties.title, reports.oddHeader.center.text = "xyzq", "xyzq"
    book.defined_names["xyzq"] = DefinedName("xyzq", attr_text="Reports!$A$3")
    book.save(content := io.BytesIO())

    left = openpyxl.load_workbook(io.BytesIO(erase(send("a.xlsx", content.getvalue()))))
    assert left.sheetnames == ["Reports", "Doses", "erased"]
    assert [cell.value for cell in left["Reports"][4]] == [cell.value for cell in reports[4]]
    assert (left["Reports"]["A1"].value, left["Reports"]["C4"].data_type) == ("March", "s")
    assert left["Reports"]["D4"].comment.text == "Brother of erased"
    assert list(left["Doses"].values)[3:] == [(68853190, 0.25), (None, "=B4*2")]
    assert (left["Doses"]["B4"].number_format, left["Doses"].sheet_state) == ("0%", "hidden")


def test_a_column_of_hers_takes_its_comments_along_and_a_comment_needs_no_cell(cut):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Labs=[("test", NAME, "Dunlin Birch"), ("Hb", 7, 13.5)])))
    book.active["B2"].comment, book.active["F2"].comment = Comment("xyzq", "Dr A"), Comment("Repeat it", "Dr A")
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as packed:  # Excel stores no cell for a comment alone.
        parts = {name: re.sub(rb'<c r="F2".*?(/>|</c>)', b"", packed.read(name)) for name in packed.namelist()}
    left = openpyxl.load_workbook(io.BytesIO(cut("a.xlsx", zipped(parts)).read_bytes())).active
    assert [row[:3] for row in left.values] == [("test", None, "Dunlin Birch"), ("Hb", None, 13.5)]
    assert [(cell.coordinate, cell.comment.text) for cell in left[2] if cell.comment] == [("F2", "Repeat it")]


def test_she_is_found_in_what_a_workbook_does_not_show_and_the_rest_stays_unseen(cut):
    rows = [
        ("mrn", "text", "draft"),
        (NUMBER, "xyzq in a hidden row"),
        (OTHER, "Hidden", "Old"),
        (OTHER, CellRichText("Seen", TextBlock(InlineFont(strike=True), f" with {NAME}")), NAME),
        (int(NUMBER), "xyzq under a formatted number"),
        (None, "xyzq under a merged number"),
        (OTHER, "Withdrawn"),
        (NUMBER, "xyzq under a struck number"),
    ]
    sheet = (book := openpyxl.Workbook()).active
    for row in rows:
        sheet.append(row)
    sheet.row_dimensions[2].hidden = sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True
    sheet["A5"].number_format = '"A"0"Z"'
    sheet["B7"].font = sheet["A8"].font = Font(strike=True)
    sheet.merge_cells("A5:A6")
    book.save(content := io.BytesIO())
    left = cut("a.xlsx", content.getvalue())
    assert [row for row in openpyxl.load_workbook(io.BytesIO(left.read_bytes())).active.values if any(row)][1:] == [
        (OTHER, "Hidden", "Old"),
        (OTHER, "Seen", "erased"),
        (OTHER, "Withdrawn", None),
    ]
    shown = [tuple(row.cells.values()) for row in open_table(left) if isinstance(row, Row)]
    assert shown == [(OTHER, "Seen"), (OTHER, "")]


def test_a_workbook_that_has_her_only_in_hidden_cells_is_rewritten(send, erase):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Reports=[HEADER, HIS])))
    book.properties.subject = f"All but {NAME}"
    book.save(content := io.BytesIO())
    left = openpyxl.load_workbook(io.BytesIO(erase(send("a.xlsx", content.getvalue()))))
    assert list(left.active.values) == [HEADER, HIS]


def test_parquet_keeps_its_types(send, erase):
    columns = dict(zip(HEADER, zip(HERS, HIS, strict=True), strict=True))
    more = {"ward": pa.array(["xyzq", "East"]).dictionary_encode(), "dose": [Decimal("1.50"), Decimal("2.50")]}
    whole = pa.table(columns | more | {"tags": [["xyzq"], ["a", NAME]]}, metadata={"about": "xyzq"})
    pq.write_table(whole, content := io.BytesIO())
    left = pq.read_table(io.BytesIO(erase(send("a.parquet", content.getvalue(), mapping={"ignored": ["tags"]}))))
    assert left.to_pylist() == [whole.to_pylist()[1] | {"tags": ["a", "erased"]}]
    assert left.schema.types[:-1] == whole.schema.types[:-1]


def test_a_full_disk_is_not_taken_for_a_damaged_file(cut, monkeypatch):
    content = as_parquet([HEADER, HERS, HIS])
    monkeypatch.setattr(pq.ParquetWriter, "write_table", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match="No space"):
        cut("a.parquet", content)


def test_json_keeps_its_numbers_as_written_and_others_broken_lines(cut):
    his, broken = f'{{"mrn":"{OTHER}",  "code": 250.10, "text": "Well"}}\n', f'{{"mrn": "{OTHER}", "text": "Cut sh\n'
    mention = f'{{"mrn": "{OTHER}", "code": 1.50, "kin": {{"name": %s}}}}\n'
    hers = json.dumps({"who": NAME, "text": "xyzq"})
    written = f"{his}{hers}\n{broken}{hers[:-3]}\n{mention % json.dumps(NAME)}"
    assert cut("a.jsonl", written).read_text() == his + broken + mention % '"erased"'


def as_xls(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("One")
    for place, cell in ((place, cell) for place, row in enumerate(rows) for cell in enumerate(row)):
        sheet.write(place, *cell)
    book.save(out := io.BytesIO())
    return out.getvalue()


def as_ods(rows):
    def element(name, parts):
        return "".join(f"<{name}>{part}</{name}>" for part in parts)

    cells = (element("table:table-cell", (element("text:p", [cell]) for cell in row)) for row in rows)
    spaces = "".join(f' xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("table", "text"))
    return zipped(
        {"content.xml": f'<table:table table:name="One"{spaces}>{element("table:table-row", cells)}</table:table>'}
    )


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(as_objects(rows)), out := io.BytesIO())
    return out.getvalue()


def as_objects(rows):
    return [dict(zip(HEADER, row, strict=True)) for row in rows[1:]]


WRITERS = {
    "commas.csv": lambda rows: table(*rows),
    "wide.tsv": lambda rows: table(("A title",), *rows, separator="\t").encode("utf-16"),
    "book.xlsx": lambda rows: workbook(One=rows, Two=rows),
    "old.xls": as_xls,
    "open.ods": as_ods,
    "array.json": lambda rows: json.dumps(as_objects(rows), indent=1),
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, as_objects(rows))),
    "columns.parquet": as_parquet,
}
TEXTS = st.text(" ,;\"'\n\t|{}\\é한ab1", max_size=12).map("a{}".format)
HER_NAMES = st.sampled_from([NAME, NAME.upper(), "Quillfeather, Zoë", "Zoe\u0308 Quillfeather"])
HER_ROWS = st.tuples(st.sampled_from([NUMBER, NUMBER[2:]]), HER_NAMES | st.just(""), TEXTS, TEXTS.map("xyzq{}".format))
HER_ROWS |= st.tuples(st.sampled_from(["", "NULL", "12345678"]), HER_NAMES, TEXTS, TEXTS.map("xyzq{}".format))
KIN = TEXTS | st.sampled_from([NAME, NUMBER])
OTHERS_ROWS = st.tuples(st.sampled_from([OTHER, "68853190", "9"]), st.sampled_from(["", "Zoë Birch"]), KIN, TEXTS)
OTHERS_ROWS |= st.tuples(st.just(""), st.just("Cy Cedar"), KIN, TEXTS)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck), database=None)
@given(name=st.sampled_from(list(WRITERS)), rows=st.lists(HER_ROWS | OTHERS_ROWS, max_size=8))
def test_any_table_loses_her_rows_and_no_cell_of_anothers(cut, name, rows):
    def cells(path):
        return [tuple(row.cells.values()) for row in open_table(path, name=name)]

    left = cut(name, WRITERS[name]([HEADER, HIS, *rows]))
    others = [row for row in cells(left.with_name(name)) if "xyzq" not in row[3]]
    assert cells(left) == [tuple("erased" if cell in (NAME, NUMBER) else cell for cell in row) for row in others]
    remains = b"".join(unpacked(left.read_bytes())).lower()
    assert [mark for mark in MARKERS.split("|") if mark.encode() in remains] == []
