import csv
import datetime as dt
import gzip
import io
import json
import tracemalloc
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chartsift.errors import UserError
from chartsift.parsers import decoding, gzip_files
from chartsift.parsers.rows import BadRow
from chartsift.parsers.tables import delimited
from chartsift.parsers.tables.reader import open_table, read_rows

ROWS = [
    {"mrn": "00012345", "text": 'Café, 5 µm; a "round"\r\nshadow\t| José’s', "site": "NA"},
    {"mrn": "1e5", "text": "None", "site": ""},
]
seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


def written(rows, separator=",", **options):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=separator, **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def is_warning(row):
    return isinstance(row, BadRow) and row.is_warning


def cells(path, **options):
    rows = open_table(path, **options)
    return [row.line if isinstance(row, BadRow) else row.cells for row in rows if not is_warning(row)]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_cells_stay_as_typed(save, separator, encoding):
    assert cells(save(written(ROWS, separator), encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("홍길동", "cp949"), ("폐렴 없음", "utf-16")]
    + [(text, "cp1252") for text in ("é", "37°C", "it’s", "Müller", "5 µm ± 2", "Größe", "à", "– ½ –", "Muñoz", "£5")]
    + [("2 × 3 cm", "cp1252"), ("50 µg", "cp1252")],
)
@pytest.mark.parametrize("plain_rows", [0, 9000])
def test_a_few_letters_tell_the_encoding_however_late(save, text, encoding, plain_rows):
    path = save("id,text\n" + "1,plain words\n" * plain_rows + f"2,{text}\n", encoding=encoding)
    assert cells(path)[-1]["text"] == text


def test_another_encoding_can_be_named(save):
    assert cells(save("id,text\n1,Łódź\n", encoding="cp1250"), encoding="cp1250") == [{"id": "1", "text": "Łódź"}]


def test_one_broken_byte_does_not_garble_the_other_rows(save):
    path = save("id,text\n1,Müller’s café\n2,Größe\n".encode() + b"3,caf\xe9\n" + "4,폐렴\n".encode())
    assert [row if row == 4 else row["text"] for row in cells(path)] == ["Müller’s café", "Größe", 4, "폐렴"]


@pytest.mark.parametrize(
    "above", ["Reports\n\n", "Reports,,\n,,\n", "Reports, March\nPrinted:,today,\n", "sep=,\n", "# a, b, c\n", "\n\n"]
)
@pytest.mark.parametrize("header", ["mrn,text,site", "a,b,c"])
def test_titles_and_empty_rows_are_passed_over(save, above, header):
    rows = list(open_table(save(f"{above}{header}\n1,x,y\n,,\n\n2,z,w\n")))
    assert [row.cells for row in rows] == [dict(zip(header.split(","), row, strict=True)) for row in ("1xy", "2zw")]
    assert [row.line - above.count("\n") for row in rows] == [2, 5]


@pytest.mark.parametrize(
    ("text", "columns", "count"),
    [
        (",a,b\n0,x,y\n1,x,y\n", ("Column 1", "a", "b"), 2),
        ("a,,b\n0,x,y\n1,x,y\n", ("a", "Column 2", "b"), 2),
        ("a,,,b\n0,x,y,z\n1,x,y,z\n", ("a", "Column 2", "Column 3", "b"), 2),
        ("a,b\n1,x,extra\n2,y,extra\n3,z\n", ("a", "b"), 3),
        ("a,A\n1,2\n", ("a", "A (column 2)"), 1),
        ("a,b\nnote,report\nnote,note\n", ("a", "b"), 2),
        ("text\nclear, no effusion\nnormal, stable\n", ("text",), 2),
        ("a,b\n1,2\na,b\n3,4\n", ("a", "b"), 2),
        ("Report\nid,text\n1,x\n", ("id", "text"), 1),
    ],
)
def test_no_row_is_taken_for_the_header(save, text, columns, count):
    table = open_table(save(text))
    assert (table.columns, len(list(table))) == (columns, count)


@pytest.mark.parametrize("bad", ["2,a,b", "2", '2,"never closed', '2,"a "b" c"'])
@pytest.mark.parametrize("after", ["3,c", '3,"c"'])
def test_a_bad_row_costs_only_itself(save, bad, after):
    path = save(f'id,text\n1,"a\nb"\n{bad}\n{after}\n')
    assert cells(path) == [{"id": "1", "text": "a\nb"}, 4, {"id": "3", "text": "c"}]


def test_quotes_are_text_in_an_unquoted_tsv(save):
    assert cells(save('id\ttext\n1\t"Mass" of 2"\n')) == [{"id": "1", "text": '"Mass" of 2"'}]


def test_nul_and_lone_surrogates_never_come_out(save):
    assert cells(save("id,text\n1,a\0b\n" + "\0" * 500)) == [{"id": "1", "text": "ab"}]
    assert cells(save(r'{"text": "a\u0000b\ud800"}')) == [{"text": "ab\ufffd"}]


def test_a_huge_cell_is_read(save):
    rows = [{"id": "1", "text": "word, word\n" * 100_000}]
    assert cells(save(written(rows, ";"))) == rows


@seeded
@given(
    st.lists(st.text(st.sampled_from('ab é폐,;\t|"\r\n'), max_size=12), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_comes_back(save, texts, separator):
    rows = [{"id": str(number), "text": text} for number, text in enumerate(texts)]
    assert cells(save(written(rows, separator))) == rows


@seeded
@given(st.sampled_from([b"", b"a,b\n", b'{"a":', b"[{", b"PK\x03\x04", b"PAR1\x15", b"\x1f\x8b"]), st.binary())
def test_junk_gives_rows_or_a_message(save, start, junk):
    try:
        rows = cells(save(start + junk))
    except UserError:
        return
    assert b"\\u0000" not in json.dumps(rows, ensure_ascii=False).encode()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "text",
    ["\n\n".join(map(json.dumps, ROWS * 500)), json.dumps(ROWS * 500), json.dumps(ROWS * 500, indent=1)],
    ids=len,
)
def test_json_in_any_layout(save, text, pack):
    table = open_table(save(pack(text.encode())))
    assert [row.cells for row in table] == [row.cells for row in table] == ROWS * 500


def test_json_keeps_numbers_as_written_and_nested_values(save):
    first, bad, deep, last = open_table(
        save('{"code": 250.10, "x": null, "y": [1]}\n{"a\n' + "[" * 9999 + '\n{"x": 1}')
    )
    assert (first.cells, first.nested) == ({"code": "250.10", "x": "", "y": "[1]"}, {"y": [1]})
    assert (bad.line, deep.line, last.line) == (2, 3, 4)


@pytest.mark.parametrize("text", ['[{"a": "1"},\n{"a": "2', '[{"a": "1"},\n'])
def test_a_json_array_that_is_cut_short_says_so(save, text):
    assert cells(save(text)) == [{"a": "1"}, 2]


def test_gzip_that_is_cut_short_or_expands_is_refused(save, monkeypatch):
    packed = gzip.compress(b"id,text\n" + b"1,a\n" * 100_000)
    with pytest.raises(UserError, match="cut short"):
        cells(save(packed[:-30]))
    monkeypatch.setattr(gzip_files, "MAX_GZIP_BYTES", 1000)
    with pytest.raises(UserError, match="expands"):
        cells(save(packed))


def test_parquet(tmp_path):
    columns = {"mrn": ["007"], "day": [dt.date(2025, 3, 4)], "n": [12.0], "gap": [float("nan")], "tags": [["a"]]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path := tmp_path / "stored")
    assert read_rows(path) == [{"mrn": "007", "day": "2025-03-04", "n": "12", "gap": "", "tags": ["a"]}]


SHOWN = {"mrn": "00012345", "date": "2025-03-04", "size": "1.25", "text": "NA"}


def test_xlsx_gives_what_is_shown_and_drops_no_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    for name in ("March", "April"):
        sheet = book.create_sheet(name)
        for row in (["Title"], [], list(SHOWN), [12345, dt.date(2025, 3, 4), 1.25, "NA"]):
            sheet.append(row)
        sheet["A4"].number_format, sheet["C4"].number_format = "00000000", "0"
    book.save(path := tmp_path / "stored")
    other, march, april = open_table(path)
    assert str(other).startswith("Sheet “Sheet”")
    assert (march.cells, april.cells, april.sheet, april.line) == (SHOWN, SHOWN, "April", 4)
    assert cells(path, sheet="April") == [SHOWN]


def test_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("One")
    values = [(12345, "00000000"), (dt.date(2025, 3, 4), "DD/MM/YY"), (1.25, "0"), ("NA", "@")]
    for place, (name, (value, number_format)) in enumerate(zip(SHOWN, values, strict=True)):
        sheet.write(0, place, name)
        sheet.write(1, place, value, xlwt.easyxf(num_format_str=number_format))
    book.save(str(path := tmp_path / "stored"))
    assert cells(path) == [SHOWN]


def test_ods(save):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))

    def row(*cells):
        inner = "".join(f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>" for text, kind in cells)
        return f'<table:table-row>{inner}<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'

    number = 'office:value-type="float" office:value="{}"'.format
    body = row(*((name, "") for name in SHOWN)) + row(
        ("00012345", number(12345)), ("04/03/25", 'office:date-value="2025-03-04"'), ("1", number(1.25)), ("NA", "")
    )
    gap = '<table:table-row table:number-rows-repeated="1048000"/>'
    content = f'<office:document {spaces}><table:table table:name="One">{body}{gap}</table:table></office:document>'
    assert cells(save({"content.xml": content}), name="a.ods") == [SHOWN]


def test_read_rows_matches_headers_loosely(save):
    path = save(" ID ;Report_Text;Extra\n1;a;b\n")
    assert read_rows(path, ("id",), ("report text", "file")) == [{"id": "1", "report text": "a", "extra": "b"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,body\n1,a\n", "no column “text”. Its columns are: id, body"),
        ("id,text\n1,a\n2,b,c\n", "Line 3: The header has 2 columns, but this row has 3"),
        ("text,TEXT\n1,a\n", "two columns"),
        ('{"text": "a"}\n{"id": 1}', "Line 2: It has no “text”"),
        ("", "empty"),
        ("%PDF-1.4\n1 0 obj\n", "not a table"),
    ],
)
def test_read_rows_names_the_fault(save, text, message):
    with pytest.raises(UserError, match=message):
        read_rows(save(text), ("text",))


@pytest.mark.parametrize("write", [written, json.dumps, lambda rows: "\n".join(map(json.dumps, rows))])
def test_memory_does_not_grow_with_the_table(save, write):
    table = open_table(save(write([{"id": "1", "text": "word " * 300}] * 4000)))
    tracemalloc.start()
    count = sum(1 for _ in table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 1_000_000) == (4000, True)


def test_endless_open_quotes_are_refused(save, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_REREAD_LINES", 1000)
    with pytest.raises(UserError, match="Too many quotation marks"):
        cells(save("id,text\n" + 'a","b\n' * 200))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("肺炎の所見は認められません。", "cp932"),
        ("未见明显肺炎征象。双肺纹理清晰。", "gb18030"),
        ("Zapalenie płuc, brak zmian ogniskowych w wątrobie. Łukasz Wałęsa", "cp1250"),
        ("Akciğerlerde aktif infiltrasyon saptanmadı. Ayşe Yılmaz", "cp1254"),
        ("Очаговых изменений не выявлено.", "cp1251"),
        ("The patient’s nodule is 5 µm ± 2, at 37°C – “unchanged” since the last study.", "cp1252"),
        ("Hôpital: aucune lésion décelée. Müller, Muñoz, Sjögren", "cp1252"),
        ("홍길동 김철수 이영희 폐렴 소견 없음", "cp949"),
    ],
)
@pytest.mark.parametrize("rows", [1, 300])
def test_the_encoding_is_detected_and_named(save, text, encoding, rows):
    table = open_table(save("id\ttext\n" + f"1\t{text}\n" * rows, encoding=encoding))
    assert {row.cells["text"] for row in table if not is_warning(row)} == {text}
    assert decoding.codec_of(table.encoding) == encoding


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna", "utf-16", "a\0"])
def test_an_encoding_that_cannot_be_used_says_so(save, encoding):
    with pytest.raises(UserError, match="encoding"):
        cells(save("id,text\n1,ab\n"), encoding=encoding)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Reports, March\nPrinted Monday, 3 May\nmrn;name\n1;Lee, Ann\n2;Roe, Bo\n", ("mrn", "name")),
        ("a;Weight, kg\n1;1,5\n2;2,5\n", ("a", "Weight, kg")),
        ("a,b\n1,x;y;z\n2,x;y;z\n", ("a", "b")),
        ('a|b\n1|"x,\ny,\nz,\nw,"\n', ("a", "b")),
        ("text\nclear; ~5 mm\nnormal; stable\n", ("text",)),
    ],
)
def test_marks_in_cells_and_titles_are_not_taken_for_the_separator(save, text, columns):
    table = open_table(save(text))
    assert table.columns == columns
    assert not any(isinstance(row, BadRow) for row in table)


def test_a_formula_that_was_never_calculated_fails_its_row(save):
    book = openpyxl.Workbook()
    for row in (["mrn", "text"], ["=1+1", "Never."], ["=2+2", "Saved."], ["=3+3", "Empty."], [None, "Blank."]):
        book.active.append(row)
    book.save(packed := io.BytesIO())
    with zipfile.ZipFile(packed) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"].replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
    sheet = sheet.replace("2+2</f><v>", "2+2</f><v>4").replace('r="A4"', 'r="A4" t="str"')
    never, *others = open_table(save(parts | {"xl/worksheets/sheet1.xml": sheet}))
    assert (never.line, "never been calculated" in never.cause) == (2, True)
    assert [row.cells["mrn"] for row in others] == ["4", "", ""]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_the_number_of_rows_is_known_roughly_beforehand(save, name):
    rows = [{"mrn": f"{n:05}", "text": "Two lines,\nof a report."} for n in range(9000)]
    content = written(rows) if name == "a.csv" else "\n".join(map(json.dumps, rows))
    assert open_table(save(content, name)).about_rows == pytest.approx(9000, rel=0.02)


def test_a_failed_lookup_is_named_once(save):
    book = openpyxl.Workbook()
    for row in (["mrn", "text"], ["1", "One."], ["#N/A", "Two."], ["#REF!", "Three."]):
        book.active.append(row)
    book.save(packed := io.BytesIO())
    rows = list(open_table(save(packed.getvalue())))
    assert [row.line for row in rows if is_warning(row)] == [3]
    assert len(rows) == 4
