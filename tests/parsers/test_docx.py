import random

import pytest

from chartsift.errors import UserError
from chartsift.parsers.docx.reader import read_word
from chartsift.parsers.formatting.runs import NotRead

RAISED = '<w:vertAlign w:val="superscript"/>'
WHITE = '<w:color w:val="FFFFFF"/>'
SYMBOL = '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'


def part(body):
    return f'<w:root xmlns:w="urn:w" xmlns:m="urn:m" xmlns:r="urn:r">{body}</w:root>'


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs, properties=""):
    content = "".join(piece if piece.startswith("<") else run(piece) for piece in runs)
    return f"<w:p><w:pPr>{properties}</w:pPr>{content}</w:p>"


def cell(content, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content if content.startswith('<') else paragraph(content)}</w:tc>"


def table(*rows, style=""):
    content = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    return f'<w:tbl><w:tblPr><w:tblStyle w:val="{style}"/></w:tblPr>{content}</w:tbl>'


def style(kind, name, properties="", more=""):
    return f'<w:style w:type="{kind}" w:styleId="{name}">{more}<w:rPr>{properties}</w:rPr></w:style>'


def field(instruction, result="", data=""):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
        for kind in ("begin", "separate", "end")
    )
    if not instruction.startswith("<"):
        instruction = f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
    return begin + instruction + (separate + run(result) if result else "") + end


def math(kind, **arguments):
    content = "".join(f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in arguments.items())
    return f"<m:oMath><m:{kind}>{content}</m:{kind}></m:oMath>"


def picture(inches):
    size = f'<w:extent cx="{inches * 914400}" cy="{inches * 914400}"/>'
    return f"<w:r><w:drawing><w:inline>{size}<w:pic/></w:inline></w:drawing></w:r>"


def links(**targets):
    return "<a>" + "".join(f'<Relationship Id="{name}" Target="{to}"/>' for name, to in targets.items()) + "</a>"


@pytest.fixture
def read(save):
    def read(body, files=None, **parts):
        parts = {f"word/{name}.xml": part(xml) for name, xml in {"document": body, **parts}.items()}
        return read_word(save(parts | {f"word/{name}": data for name, data in (files or {}).items()}))

    return read


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (["25 ", run("m", SYMBOL), "g"], "25 µg"),
        ([run("\uf0b3", '<w:rFonts w:hAnsi="Symbol"/>'), "3"], "≥3"),
        ([run("mg", '<w:rFonts w:ascii="Arial" w:cs="Symbol"/>')], "mg"),
        (['<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>', " Yes"], "☑ Yes"),
        (["5 ", field('SYMBOL 109 \\f "Symbol"', "m"), "g"], "5 µg"),
        (['<w:fldSimple w:instr="SYMBOL 0xFE \\f Wingdings"/>'], "☑"),
        (["10", run("-", RAISED), run("6", RAISED)], "10⁻⁶"),
        (["10", run("1", RAISED), run(".5", RAISED)], "10^(1.5)"),
        (["10", run("7", '<w:position w:val="6"/>'), "/mL"], "10⁷/mL"),
        (["Na ", run("140", '<w:position w:val="6"/>')], "Na 140"),
        (["1", run("40", '<w:position w:val="1"/>')], "140"),
        (["2", run("nd", RAISED), " T", run("4", '<w:vertAlign w:val="subscript"/>')], "2nd T₄"),
        (["1", math("f", num="1", den="2"), " tablets"], "1 1/2 tablets"),
        ([math("f", num="a+b", den="72")], "(a+b)/72"),
        ([math("sSup", e="10", sup="-3"), " ", math("rad", deg="3", e="RR")], "10⁻³ ³√RR"),
        (["2", field("EQ \\f(3,4)")], "2 3/4"),
        ([field(run("IF ") + field("MERGEFIELD Sex", "F"), "She")], "She"),
        ([field("FORMCHECKBOX", data='<w:checkBox><w:default w:val="1"/></w:checkBox>'), "Yes"], "☒Yes"),
        ([field("", data='<w:ddList><w:result w:val="1"/><w:listEntry/><w:listEntry w:val="G2"/></w:ddList>')], "G2"),
        (["Grade:", f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>{run('Choose')}</w:sdt>"], "Grade:"),
        ([run("seen", '<w:vanish w:val="0"/><w:strike w:val="false"/><w:webHidden/>')], "seen"),
        ([run("seen", WHITE + '<w:shd w:val="clear" w:fill="002060"/>')], "seen"),
        ([run("seen", '<w:shd w:val="clear" w:fill="000000"/>')], "seen"),
        ([picture(1), "Signed", picture(1)], "Signed"),
    ],
)
def test_a_paragraph_reads_as_it_is_shown(read, runs, text):
    found = read(paragraph(*runs))
    assert (found.text, found.not_read) == (text, ())


@pytest.mark.parametrize(
    ("unseen", "note"),
    [
        (run("not ", "<w:vanish/>"), NotRead.HIDDEN),
        (run("not ", WHITE), NotRead.HIDDEN),
        (run("not ", '<w:highlight w:val="black"/>'), NotRead.HIDDEN),
        (run("not ", '<w:sz w:val="2"/>'), NotRead.HIDDEN),
        (run("not ", '<w:rStyle w:val="Derived"/>'), NotRead.HIDDEN),
        (run("not ", "<w:dstrike/>"), NotRead.STRUCK),
        ("<w:del><w:r><w:delText>not </w:delText></w:r></w:del>", NotRead.DELETED),
        ('<w:r><w:commentReference w:id="1"/></w:r>', NotRead.COMMENTS),
        (picture(4), NotRead.PICTURES),
        ("<w:r><w:object><w:OLEObject/></w:object></w:r>", NotRead.OBJECTS),
    ],
)
def test_what_is_left_out_is_named(read, unseen, note):
    styles = style("character", "Base", "<w:vanish/>") + style("character", "Derived", more='<w:basedOn w:val="Base"/>')
    found = read(paragraph("Nodes ", unseen, "involved"), styles=styles)
    assert (found.text, found.not_read) == ("Nodes involved", (note,))


def test_an_unknown_symbol_is_not_guessed(read):
    found = read(paragraph("5 ", '<w:r><w:sym w:font="Private" w:char="F06D"/></w:r>', "g"))
    assert (found.text, found.not_read) == ("5 \ufffdg", (NotRead.SYMBOLS,))


def test_formats_are_inherited_and_switched_off(read):
    styles = (
        style("paragraph", "Old", "<w:strike/>")
        + style("character", "Again", "<w:strike/>")
        + style("character", "Greek", SYMBOL)
        + style("table", "Gone", "<w:vanish/>")
        + style("table", "Banded", more='<w:tblStylePr><w:tcPr><w:shd w:fill="000080"/></w:tcPr></w:tblStylePr>')
    )
    runs = ["a", run("b", '<w:strike w:val="0"/>'), run("c", '<w:rStyle w:val="Again"/>')]
    body = (
        paragraph(*runs, properties='<w:pStyle w:val="Old"/>')
        + paragraph(run("m", '<w:rStyle w:val="Greek"/>'), run("m", '<w:rStyle w:val="Greek"/><w:rFonts w:ascii="A"/>'))
        + table(cell(paragraph(run("Heading", WHITE))), style="Banded")
        + table(cell("secret"), style="Gone")
    )
    assert read(body, styles=styles).text == "bc\nµm\nHeading"
    defaults = "<w:docDefaults><w:rPrDefault><w:rPr><w:vanish/></w:rPr></w:rPrDefault></w:docDefaults>"
    assert read(paragraph("a", run("b", '<w:vanish w:val="0"/>')), styles=defaults).text == "b"


def test_a_value_stays_in_its_column(read):
    rows = [
        cell("") + cell("May") + cell("June"),
        cell("Na") + cell(paragraph() + paragraph()) + cell("140"),
        cell("Not done", '<w:gridSpan w:val="2"/>') + cell("4.1"),
        "<w:trPr><w:del/></w:trPr>" + cell("Cl") + cell("1") + cell("2"),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("7") + cell(""),
    ]
    found = read(paragraph("Results") + table(*rows) + paragraph("End"))
    assert found.text == "Results\n\tMay\tJune\nNa\t\t140\nNot done\t\t4.1\n\t7\t\nEnd"


def test_list_labels(read):
    def level(index, number_format, text, more=""):
        settings = f'<w:start w:val="1"/><w:numFmt w:val="{number_format}"/><w:lvlText w:val="{text}"/>{more}'
        return f'<w:lvl w:ilvl="{index}">{settings}</w:lvl>'

    def item(text, list_id, index=0, more=""):
        settings = f'<w:numPr><w:ilvl w:val="{index}"/><w:numId w:val="{list_id}"/></w:numPr>{more}'
        return paragraph(text, properties=settings) if text else paragraph(properties=settings)

    levels = level(0, "upperLetter", "%1.") + level(1, "lowerRoman", "%1(%2)") + level(2, "bullet", "-")
    levels += level(3, "bullet", "\uf0fe", '<w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr>')
    definition = '<w:abstractNumId w:val="0"/>'
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum><w:num w:numId="1">{definition}</w:num>'
        f'<w:num w:numId="2">{definition}'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="26"/></w:lvlOverride></w:num>'
    )
    styles = style("paragraph", "Part", more='<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>')
    body = [
        *(item("a", 1), item("b", 1, 1), item("c", 1, 1), item("", 1, more="<w:rPr><w:del/></w:rPr>")),
        *(paragraph("d", properties='<w:pStyle w:val="Part"/>'), item("e", 1, 1), item("5 mm", 1, 2), item("f", 1, 3)),
        *(item("g", 0, more='<w:pStyle w:val="Part"/>'), item("h", 2), item("i", 2)),
    ]
    found = read("".join(body), numbering=numbering, styles=styles)
    assert found.text == "A. a\nA(i) b\nA(ii) c\nB. d\nB(i) e\n5 mm\n☑ f\ng\nZ. h\nAA. i"


def test_a_note_mark_joins_no_number(read):
    def note(number, text):
        return f'<w:footnote w:id="{number}">{paragraph("<w:r><w:footnoteRef/></w:r>", text)}</w:footnote>'

    live, hidden = (
        f'<w:r><w:rPr>{properties}</w:rPr><w:footnoteReference w:id="{number}"/></w:r>'
        for number, properties in ((7, RAISED), (8, "<w:vanish/>"))
    )
    found = read(paragraph("Urea 10", hidden, live), footnotes=note(7, " Haemolysed") + note(8, " Old"))
    assert found.text == "Urea 10[1]\n\n[1] Haemolysed"


def test_a_text_box_is_read_once_after_its_paragraph(read):
    box = f"<w:txbxContent>{paragraph(run('Urgent', WHITE))}</w:txbxContent>"
    both = (
        f"<w:r><w:AlternateContent><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:AlternateContent></w:r>"
    )
    assert read(paragraph("No ", both, "fracture") + paragraph("End")).text == "No fracture\nUrgent\nEnd"


@pytest.mark.parametrize(("switch", "text"), [("", "Body"), ("<w:titlePg/>", "Ann Lee\n\nBody")])
def test_a_header_that_is_switched_off_is_left_out(read, switch, text):
    body = paragraph("Body") + f'<w:sectPr><w:headerReference w:type="first" r:id="h"/>{switch}</w:sectPr>'
    files = {"_rels/document.xml.rels": links(h="header1.xml")}
    assert read(body, files, header1=paragraph("Ann Lee", picture(9))).text == text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<p>5 µg<s> x</s></p>".encode("utf-16")),
        ("a.txt", "5 µg".encode()),
        ("a.dat", rb"{\rtf1 5 \'b5g}"),
        (
            "a.mht",
            b'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\nContent-Type: text/html; '
            b"charset=cp1252\nContent-Transfer-Encoding: quoted-printable\n\n<p>5 =B5=\ng</p>\n--b--\n",
        ),
        ("a.docx", {"word/document.xml": part(paragraph("5 µg"))}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_embedded_file_is_read_in_its_place(read, save, name, content):
    files = {name: save(content, "chunk").read_bytes(), "_rels/document.xml.rels": links(c=f"/word/{name}")}
    assert (
        read(paragraph("Before") + '<w:altChunk r:id="c"/>' + paragraph("After"), files).text == "Before\n5 µg\nAfter"
    )


def test_embedded_files_have_limits_and_a_missing_one_is_named(read, save):
    assert read(paragraph("a") + '<w:altChunk r:id="c"/>').not_read == (NotRead.OBJECTS,)
    data = b""
    for _ in range(4):
        parts = {"word/document.xml": part('<w:altChunk r:id="c"/>'), "word/_rels/document.xml.rels": links(c="c")}
        data = save(parts | {"word/c": data}).read_bytes()
    with pytest.raises(UserError, match="nested more than 3 deep"):
        read_word(save(data))


def test_however_runs_are_split_the_text_is_the_same(read):
    spans = [("Hb 9.5 ", ""), ("not ", "<w:vanish/>"), ("x10", ""), ("-12", RAISED), (" ", ""), ("mL", SYMBOL)]
    generator = random.Random(0)
    lines = []
    for _ in range(50):
        cuts = [(text, properties, generator.randrange(len(text) + 1)) for text, properties in spans]
        lines.append(paragraph(*(run(text[:cut], own) + run(text[cut:], own) for text, own, cut in cuts)))
    assert read("".join(lines)).text.split("\n") == ["Hb 9.5 x10⁻¹² µΛ"] * 50


@pytest.mark.parametrize(
    ("region", "look", "text"),
    [
        ("firstRow", 'w:val="0020"', "c d e f"),
        ("firstRow", 'w:val="0020" w:firstRow="0"', "a b c d e f"),
        ("lastRow", 'w:lastRow="1"', "a b c d"),
        ("lastCol", 'w:val="0100"', "a c e"),
        ("band1Horz", 'w:firstRow="1"', "a b e f"),
        ("band1Horz", 'w:noHBand="1"', "a b c d e f"),
        ("swCell", 'w:val="00C0"', "a b c d f"),
    ],
)
def test_a_table_style_hides_only_the_regions_that_are_switched_on(read, region, look, text):
    hidden = f'<w:tblStylePr w:type="{region}"><w:rPr><w:vanish/></w:rPr></w:tblStylePr>'
    styles = style("table", "Base", more=f'<w:tblPr><w:tblStyleRowBandSize w:val="1"/></w:tblPr>{hidden}')
    styles += style("table", "Own", more='<w:basedOn w:val="Base"/>')
    body = table(*(cell(a) + cell(b) for a, b in ("ab", "cd", "ef")), style="Own")
    found = read(body.replace("</w:tblPr>", f"<w:tblLook {look}/></w:tblPr>"), styles=styles)
    assert found.text.split() == text.split()
    assert found.not_read == (() if text == "a b c d e f" else (NotRead.HIDDEN,))


def test_text_in_the_colour_of_its_highlight_is_left_out(read):
    unseen = run("not ", '<w:color w:val="000080"/><w:highlight w:val="darkBlue"/>')
    assert read(paragraph("Nodes ", unseen, "involved")).text == "Nodes involved"
