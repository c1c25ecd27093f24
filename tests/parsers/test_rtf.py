import random
from contextlib import suppress

import pytest

from chartsift.errors import UserError
from chartsift.parsers.formatting.runs import NotRead
from chartsift.parsers.rtf.reader import rtf_text

HEADER = (
    r"{\rtf1\ansi\ansicpg1251\deff0{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset2{\*\panose 0505}Symbol{\*\falt S};}"
    r"{\f2\fcharset2 Wingdings 2;}{\f3\fcharset128 Mincho;}{\f4 Courier;}{\f5\fcharset2 Private;}}"
    r"{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}{\info{\title Template}}"
    r"{\*\listtable{\list{\listlevel\levelnfc3\levelstartat2{\leveltext\'02\'00);}{\levelnumbers\'01;}}\listid7}}"
    r"{\*\listoverridetable{\listoverride\listid7\ls1}}"
)
SHOWN = [
    (r"25 {\f1 m}g {\f1\u-3917?}3 {\f2 R}", "25 µg ≥3 ☑"),
    (r"{\f1 a\plain a}", "αa"),
    (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol"}{\fldrslt m}}g', "5 µg"),
    (r'{\field{\*\fldinst HYPERLINK "x"}{\fldrslt link}}', "link"),
    (r"\'e9 {\f3 \'83\\\'83A} {\f4 \'e9}", "é ソア й"),
    (r"\uc2\u50948\'c0\'a7a{\uc0\u8805 5}\uc1\u181\'b5g", "위a≥5µg"),
    (r"{\upr{a?}{\*\ud{a\u8804?}}}", "a≤"),
    (r"10{\super\b -}{\super 6} 10\up8 3\up0 /L CO\sub 2\nosupersub  3{\super rd}", "10⁻⁶ 10³/L CO₂ 3rd"),
    (r"1{\mmath{\*\moMath{\mf{\mfPr{\mctrlPr}}{\mnum{\mr 1}}{\mden{\mr 2}}}}{\mmathPict x}} tab", "1 1/2 tab"),
    (r"\v\v0\strike\strike0 a{\xe\v index}", "a"),
    (r"{\cf1\chcbpat2 a}{\cbpat2 b}", "ab"),
    (r"\trowd\clcbpat2\cellx9\intbl\cf1 Heading\cell\row", "Heading"),
    (r"Urea 10{\super\chftn{\*\footnote\chftn  Old}} now\par", "Urea 10[1] now\n\n[1] Old\n"),
    (r"{\footer Signed\par}{\header Ann{\pict\pichgoal9000 00}\par}Body", "Ann\nBody\n\nSigned\n"),
    (r"No {\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Box\par}}{\shprslt Box}}mass\par End", "No mass\nBox\nEnd"),
    (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}Yes", "☒Yes"),
    (r"{\field{\*\fldinst{\*\formfield\fftype2\ffres1{\*\ffl G1}{\*\ffl G2}}}}", "G2"),
    (r"{\field{\*\fldinst FORMTEXT{\*\formfield\fftype0{\*\ffdeftext 0}}}{\fldrslt 12}}", "12"),
    (r"{\listtext\f1\'b7\tab}\ls1 a\par{\listtext iv.\tab}b", "a\niv. b"),
    (r"\ls1 a\par b\par\pard c", "B) a\nC) b\nc"),
    (r"\intbl\cell May\cell\row\intbl Na\par\cell\cell\row\pard End", "\tMay\nNa\t\nEnd"),
    (
        r"\trowd\cellx1\cellx2\cellx3 a\cell b\cell c\cell\row\trowd\cellx2\cellx3 d\cell e\cell\row",
        "a\tb\tc\nd\t\te",
    ),
    (
        r"\intbl\itap2 a\nestcell b\nestcell{\*\nesttableprops\nestrow}{\nonesttables\par}"
        r"\nestcell d\nestcell{\*\nesttableprops\nestrow}\itap1\cell\row\pard End",
        "a\tb\n\td\nEnd",
    ),
]


@pytest.mark.parametrize(("rtf", "text"), SHOWN)
def test_rtf_reads_as_it_is_shown(rtf, text):
    found = rtf_text(HEADER + rtf + "}")
    assert (found.text, found.not_read) == (text, ())


@pytest.mark.parametrize(
    ("unseen", "note"),
    [
        (r"{\v not\par }", NotRead.HIDDEN),
        (r"{\cf1 not }", NotRead.HIDDEN),
        (r"{\highlight2 not }", NotRead.HIDDEN),
        (r"{\headerf Another patient}", NotRead.HIDDEN),
        (r"\striked1 not \striked0 ", NotRead.STRUCK),
        (r"\deleted not\par \plain ", NotRead.DELETED),
        (r"{\*\atnid A}\chatn{\*\annotation Why?}", NotRead.COMMENTS),
        (r"{\*\shppict{\pict\picwgoal8000\pichgoal6000 00ff}}", NotRead.PICTURES),
        (r"{\object{\*\objdata 00}{\result{\pict 00}}}", NotRead.OBJECTS),
    ],
)
def test_what_is_left_out_is_named(unseen, note):
    found = rtf_text(HEADER + f"Nodes {unseen}involved}}")
    assert (found.text.split(), found.not_read) == (["Nodes", "involved"], (note,))


def test_letters_of_an_unknown_symbol_font_are_in_doubt():
    assert rtf_text(HEADER + r"5 {\f5 m}g}").not_read == (NotRead.SYMBOLS,)


def test_bytes_are_read_by_their_font_and_binary_data_is_skipped():
    picture = b"{\\pict\\pichgoal100\\bin6 }\0\\{\xff}}"
    assert rtf_text(HEADER.encode() + b"\xe9" + picture + b"{\\f4 \xe9}}\0").text == "éй"
    assert rtf_text((HEADER + "é ≥}").encode("utf-8-sig")).text == "é ≥"


def test_a_file_that_is_cut_short_or_too_deep_says_so():
    assert rtf_text(HEADER + "a{b}").not_read == (NotRead.CUT_SHORT,)
    with pytest.raises(UserError, match="cut short"):
        rtf_text(HEADER + r"a{\pict {}")
    with pytest.raises(UserError, match="nested more than 256 deep"):
        rtf_text(HEADER + "{" * 5000 + "}" * 5001)


def test_damaged_rtf_is_read_or_refused():
    generator = random.Random(0)
    whole = HEADER + "".join(rtf for rtf, _ in SHOWN) + "}"
    for _ in range(200):
        start, other = generator.randrange(len(whole)), generator.randrange(len(whole))
        with suppress(UserError):
            rtf_text(whole[:start] + whole[other : other + 20] + whole[start + generator.randrange(20) :]).text.encode()
