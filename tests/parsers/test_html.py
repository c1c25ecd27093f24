import pytest

from chartsift.errors import UserError
from chartsift.parsers.formatting.runs import NotRead
from chartsift.parsers.html.reader import html_text

STYLES = """<style><!--
    .old, #draft b { text-decoration: line-through } .off { display: none } span.off.on { display: inline }
    .forced { display: none !important } .up { vertical-align: super } .greek { font: 10pt Symbol, serif }
    @media print { .screen { display: none } } @media screen { .paper { display: none } }
    a:hover, p::after { color: red }
--></style>"""


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ('25 <font face="symbol">m</font>g <span class=greek>&sup3;</span>3', "25 µg ≥3"),
        ("<span style=\"font-family: 'Wingdings 2'\">R</span> <font face='Arial, Symbol'>m</font>", "☑ m"),
        ("10<sup>-<b>6</b></sup> 10<span class=up>3</span> 88<sup>a</sup> CO<sub>2</sub>", "10⁻⁶ 10³ 88ᵃ CO₂"),
        ('10<i style="position:relative;top:-.5em">4</i> <i style="position:relative;top:4px">12</i>', "10⁴ 12"),
        ("1<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> <math><msqrt><mi>RR</mi></msqrt></math>", "1 1/2 √RR"),
        ('<span class="off on">a</span><i class=screen>b</i><s style="text-decoration:none">c</s>', "abc"),
        ('<p style="visibility:hidden"> <b style="visibility:visible">a</b></p>', "a"),
        ('<p style="font-size:0"><b style="font-size:12px">a</b></p>', "a"),
        ('<table bgcolor=navy><tr><td style="color:#fff;width:5%;overflow:hidden">a</table>', "a"),
        ("<input type=radio checked>Yes <input type=radio>No", "☒Yes ☐No"),
        ("Size<input value=12>mm<input type=hidden value=x><input placeholder=y>", "Size 12 mm"),
        ("<select><option>G1<option selected>G2</select> <select><option value=''>Choose<option>x</select>", "G2"),
        ("<ol type=A><li><p>a<ol style='list-style:lower-roman'><li>b</ol><li value=4>c</ol>", "A. a\ni. b\nD. c"),
        ("<ol reversed><li><li>a</ol><ul><li>b</ul><ol style='list-style:none'><li>c</ol>", "2.\n1. a\nb\nc"),
        (
            "<table><tr><td></td><th><p>May</p></th><th>June<tr><td rowspan=2>Na<td>&nbsp;<td>140"
            "<tr><td>138 <td><tr><td colspan=2>K<td>4</table>End",
            "\tMay\tJune\nNa\t\t140\n\t138\t\nK\t\t4\nEnd",
        ),
        (
            "<table><tr><td colspan=1>Drugs<tr><td>Iron<br>sulfate<td>1<td><p>No food</p><p>Daily</p></table>",
            "Drugs\t\t\nIron sulfate\t1\tNo food; Daily",
        ),
        ("<table><tr><td>Name: A<br>Born: B<td>c<tr><td>One<br>Two</table>", "Name: A\nBorn: B\tc\nOne\nTwo"),
        ("<table><tr><td>a<td><table><tr><td>b<td>c<tr><td>d<td>e</table></table>", "a\tb\tc\nd\te"),
        ('<div style="display:flex"><span>1</span><span>2</span></div>', "1 2"),
        ("<div><title/><s/>a<br/>b <LOD</div><pre>c\n  d</pre>", "a\nb <LOD\nc\n  d"),
        ('<img src="logo.png"><p>a</p><img src="sign.png" width=120 height=40>', "a"),
        ("<div>" * 490 + "a", "a"),
    ],
    ids=lambda text: text[:30],
)
def test_html_reads_as_it_is_shown(html, text):
    found = html_text(STYLES + html)
    assert (found.text, found.not_read) == (text, ())


@pytest.mark.parametrize(
    ("unseen", "note"),
    [
        ("<span hidden><span>not</span> at all</span>", NotRead.HIDDEN),
        ("<span class=off>not</span>", NotRead.HIDDEN),
        ("<span class=paper>not</span>", NotRead.HIDDEN),
        ('<span class=forced style="display:inline">not</span>', NotRead.HIDDEN),
        ('<span style="VISIBILITY: Hidden">not</span>', NotRead.HIDDEN),
        ('<span style="opacity:0">not</span>', NotRead.HIDDEN),
        ('<span style="position:absolute;left:-9999px">not</span>', NotRead.HIDDEN),
        ("<font color=white>not</font>", NotRead.HIDDEN),
        ('<span style="background:rgb(0, 0, 0)">not</span>', NotRead.HIDDEN),
        ('<span class=old><i style="text-decoration:none">not</i></span>', NotRead.STRUCK),
        ("<span id=draft><b>not</b></span>", NotRead.STRUCK),
        ('<span style="color:Navy;background:#000080">not</span>', NotRead.HIDDEN),
        ('<span style="color:hsl(0, 0%, 100%)">not</span>', NotRead.HIDDEN),
        ("<style>b::after { content: counter(item) }</style><b></b>", NotRead.GENERATED),
        ("<del>not</del>", NotRead.DELETED),
        ('<img src="scan.png">', NotRead.PICTURES),
        ('<iframe src="report.pdf"></iframe>', NotRead.OBJECTS),
    ],
)
def test_what_is_left_out_is_named(unseen, note):
    found = html_text(f"{STYLES}<p>Nodes {unseen} involved</p>")
    assert (found.text, found.not_read) == ("Nodes involved", (note,))


def test_a_page_that_is_only_a_picture_says_so():
    assert html_text('<img src="scan.png">').not_read == (NotRead.PICTURES,)


def test_tags_that_nest_too_deep_are_refused():
    with pytest.raises(UserError, match="nested more than 500 deep"):
        html_text("<div>" * 5000 + "<s>not</s>")


@pytest.mark.parametrize(
    ("rules", "text"),
    [
        ('b::before { content: "<" } b:AFTER { content: " \\b5 g/" attr(data-per) }', "K <5 µg/dL"),
        ("b::after { content: ' H' } p b::after { content: ' L' }", "K 5 L"),
        ('i:not(.a, .b), p > ::after { content: "2"; vertical-align: super }', "K 5²"),
        ('b::after { content: "1"; display: inline-block }', "K 5 1"),
        ('b::after { content: "↑" / "high" }', "K 5↑"),
        ('b::before { content: "1"; display: none } b::after { content: none; color: white }', "K 5"),
        ('*::before, *::after { content: ""; display: table } b:hover::after { content: "tip" }', "K 5"),
    ],
)
def test_text_that_a_style_sheet_adds_is_read(rules, text):
    found = html_text(f"<style>{rules}</style><p>K <b data-per=dL>5</b></p>")
    assert (found.text, found.not_read) == (text, ())
