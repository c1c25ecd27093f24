import io

import pytest
import xlsxwriter
import xlwt

from chartsift.errors import UserError
from chartsift.parsers.rows import BadRow, Row
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.reader import open_table, read_rows
from chartsift.parsers.tables.records import records

FORMULA = object()
# A cell is a text, a number with its format, or runs of text with their looks.
ROWS = [
    ["mrn", "text", "value", "draft"],
    [(12345, "000000"), [("10", ""), ("5", "raised"), (" cells, 50 ", ""), ("m", "symbol"), ("g", "")], (45, '0"%"')],
    [None, [("Margins ", ""), ("not ", "struck"), ("involved", "")], (250.1, "000.00"), "Old"],
    ["2", "In a hidden row"],
    [FORMULA, "Never calculated"],
]
HIDDEN_ROW, HIDDEN_COLUMN = 3, 3


def as_xlsx():
    book = xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True})
    looks = {"": {}, "raised": {"font_script": 1}, "symbol": {"font_name": "Symbol"}, "struck": {"font_strikeout": 1}}
    sheet, drafts = book.add_worksheet("Final"), book.add_worksheet("Drafts")
    sheet.merge_range(1, 0, 2, 0, None)
    for row, column, cell in places():
        if cell is FORMULA:
            sheet.write_formula(row, column, "=1+1")
        elif isinstance(cell, tuple):
            sheet.write(row, column, cell[0], book.add_format({"num_format": cell[1]}))
        elif isinstance(cell, list):
            parts = [part for text, look in cell for part in (book.add_format(looks[look]), text)]
            sheet.write_rich_string(row, column, *parts)
        else:
            sheet.write(row, column, cell)
    sheet.set_row(HIDDEN_ROW, options={"hidden": True})
    sheet.set_column(HIDDEN_COLUMN, HIDDEN_COLUMN, options={"hidden": True})
    drafts.write_column(0, 0, ["text", "Draft"])
    drafts.hide()
    book.close()
    return out.getvalue()


def as_xls():
    book = xlwt.Workbook()
    looks = {"": "", "raised": "escapement superscript", "symbol": "name Symbol", "struck": "struck_out on"}
    sheet, drafts = book.add_sheet("Final", cell_overwrite_ok=True), book.add_sheet("Drafts")
    sheet.merge(1, 2, 0, 0)
    for row, column, cell in places():
        if isinstance(cell, tuple):
            sheet.write(row, column, cell[0], xlwt.easyxf(num_format_str=cell[1]))
        elif isinstance(cell, list):
            sheet.write_rich_text(row, column, [(text, xlwt.easyfont(looks[look])) for text, look in cell])
        else:
            sheet.write(row, column, xlwt.Formula("1+1") if cell is FORMULA else cell)
    sheet.row(HIDDEN_ROW).hidden = sheet.col(HIDDEN_COLUMN).hidden = drafts.visibility = 1
    drafts.write(0, 0, "text")
    drafts.write(1, 0, "Draft")
    book.save(out := io.BytesIO())
    return out.getvalue()


def places():
    return [(row, column, cell) for row, cells in enumerate(ROWS) for column, cell in enumerate(cells) if cell]


def as_ods():
    names = {"o": "office", "t": "table", "x": "text", "s": "style", "n": "datastyle"}
    spaces = " ".join(f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in names.items())
    formats = {
        "000000": '<n:number n:min-integer-digits="6"/>',
        '0"%"': '<n:number n:min-integer-digits="1"/><n:text>%</n:text>',
        "000.00": '<n:number n:min-integer-digits="3" n:decimal-places="2"/>',
    }
    looks = {
        "raised": 'text-position="super 58%"',
        "symbol": 'font-name="Symbol"',
        "struck": 'text-line-through-type="single"',
    }
    styles = '<s:style s:name="hidden"><s:table-properties t:display="false"/></s:style>'
    for name, look in looks.items():
        styles += f'<s:style s:name="{name}"><s:text-properties s:{look}/></s:style>'
    for code, parts in formats.items():
        styles += f"<n:number-style s:name='N{code}'>{parts}</n:number-style>"
        styles += f"<s:style s:name='{code}' s:data-style-name='N{code}'/>"

    def cell(value):
        if value is FORMULA:
            return '<t:table-cell t:formula="of:=1+1"/>'
        if isinstance(value, tuple):
            span = f't:number-rows-spanned="{1 + (value is ROWS[1][0])}"'
            return f"<t:table-cell {span} t:style-name='{value[1]}' o:value-type='float' o:value='{value[0]}'/>"
        if isinstance(value, list):
            value = "".join(f'<x:span x:style-name="{look}">{text}</x:span>' for text, look in value)
        return f"<t:table-cell><x:p>{value}</x:p></t:table-cell>" if value else "<t:covered-table-cell/>"

    def rows(lines):
        states = ["filter" if place == HIDDEN_ROW else "visible" for place in range(len(lines))]
        cells = ["".join(map(cell, line)) for line in lines]
        return "".join(map('<t:table-row t:visibility="{}">{}</t:table-row>'.format, states, cells))

    columns = f'<t:table-column t:number-columns-repeated="{HIDDEN_COLUMN}"/><t:table-column t:visibility="collapse"/>'
    return {
        "content.xml": f"<o:document {spaces}><o:automatic-styles>{styles}</o:automatic-styles>"
        f'<t:table t:name="Final">{columns}{rows(ROWS)}</t:table>'
        f'<t:table t:name="Drafts" t:style-name="hidden">{rows([["text"], ["Draft"]])}</t:table></o:document>'
    }


@pytest.fixture(params=[as_xlsx, as_xls, as_ods])
def workbook(request, save):
    return save(request.param(), request.param.__name__.replace("_", "."))


def test_cells_read_as_they_are_shown(workbook):
    rows = [row for row in open_table(workbook) if isinstance(row, Row)]
    assert [row.cells for row in rows] == [
        {"mrn": "012345", "text": "10⁵ cells, 50 µg", "value": "45%"},
        {"mrn": "012345", "text": "Margins involved", "value": "250.10"},
    ]
    found = records(open_table(workbook), ColumnMapping(text=("text",)))
    assert [len(one.not_read) for one in found if not isinstance(one, BadRow)] == [0, 1]


def test_whatever_is_left_out_is_named(workbook):
    problems = [row for row in open_table(workbook) if isinstance(row, BadRow)]
    expected = [
        ("Drafts", 1, True, "“Drafts” is hidden"),
        ("Final", 1, True, "Hidden columns (draft) are left out"),
        ("Final", 3, True, "struck through"),
        ("Final", 4, True, "Hidden or filtered rows"),
        ("Final", 5, False, "never been calculated"),
    ]
    assert [(one.sheet, one.line, one.is_warning) for one in problems] == [one[:3] for one in expected]
    assert all(words in one.cause for one, (*_, words) in zip(problems, expected, strict=True))


def test_a_hidden_sheet_or_column_can_be_asked_for(workbook):
    assert [row.cells for row in open_table(workbook, sheet="Drafts")] == [{"text": "Draft"}]
    rows = open_table(workbook, expected=["Draft"])
    assert [row.cells["draft"] for row in rows if isinstance(row, Row)] == ["", "Old"]


@pytest.fixture
def new_sheet(tmp_path):
    """A workbook, its first sheet, and a function that saves it."""

    def make(**options):
        book = xlsxwriter.Workbook(tmp_path / "a.xlsx", options)
        return book, book.add_worksheet("One"), lambda: book.close() or tmp_path / "a.xlsx"

    return make


@pytest.mark.parametrize("options", [{}, {"constant_memory": True}], ids=["shared strings", "inline strings"])
def test_other_kinds_of_cell(new_sheet, options):
    book, sheet, saved = new_sheet(date_1904=True, **options)
    sheet.write_row(0, 0, "abcde")
    sheet.write(1, 0, 44622, book.add_format({"num_format": 31}))
    sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    sheet.write_formula(1, 2, "=1+1", None, 2)
    sheet.write_row(1, 3, [True, "a\r_x000D_"])
    assert list(read_rows(saved())[0].values()) == ["2026-03-03", "#DIV/0!", "2", "true", "a\r_x000D_"]


def test_a_calculated_zero_is_kept(new_sheet):
    book, sheet, saved = new_sheet()
    book.calc_on_load = False
    sheet.write_column(0, 0, ["count", "=1-1"])
    assert read_rows(saved()) == [{"count": "0"}]


def test_merged_titles_headers_and_tall_rows_add_no_records(new_sheet):
    _, sheet, saved = new_sheet()
    for place, text in {"A1:B2": "Reports", "A3:A4": "mrn", "B3:B4": "text", "A5:A6": "7", "B5:B6": "Clear"}.items():
        sheet.merge_range(place, text)
    assert read_rows(saved()) == [{"mrn": "7", "text": "Clear"}]


def test_commands_print_warnings_and_go_on(new_sheet, capsys):
    _, sheet, saved = new_sheet()
    sheet.write_column(0, 0, ["text", "Shown", "Filtered"])
    sheet.set_row(2, options={"hidden": True})
    sheet.write_comment(1, 0, "Ask again")
    assert read_rows(saved()) == [{"text": "Shown"}]
    assert [line.split(": ")[2][:8] for line in capsys.readouterr().err.splitlines()] == ["Comments", "Hidden o"]


def test_a_workbook_with_only_hidden_data_says_so(new_sheet):
    book, sheet, saved = new_sheet()
    book.add_worksheet("Empty").activate()
    sheet.write_column(0, 0, ["text", "Draft"])
    sheet.hide()
    with pytest.raises(UserError, match="only on hidden sheets: One"):
        open_table(saved())


def test_xml_entities_are_refused(save):
    content = '<!DOCTYPE a [<!ENTITY b "c">]>' + as_ods()["content.xml"]
    with pytest.raises(UserError, match="damaged"):
        open_table(save({"content.xml": content}, "a.ods"))
