"""The text of an RTF document."""

import re

from striprtf.striprtf import rtf_to_text

from chartsift.apps.documents.reading.pages import Text
from chartsift.apps.documents.reading.records import characters
from chartsift.errors import UserError

# The library would drop headers, footers and the rows of inner tables, keep deleted text, and read 10⁹ as 109.
_RTF_REWORDED = {
    **{f"{part}{pages}": "\\plain " for part in ("header", "footer") for pages in ("", "f", "l", "r")},
    "nonesttables": "\\plain ",
    "cell": "\\tab ",
    "nestcell": "\\tab ",
    "deleted": "\\*\\deleted ",
    "super": "\\plain ^",
}
_RTF_WORD = re.compile(r"\\(?:\\|(super(?= ?\d)|(?!super)[a-z]++)(?!\d) ?)")


def rtf_text(rtf: str) -> Text:
    if not rtf.rstrip().endswith("}"):
        raise UserError("The RTF is cut short. Copy or save it again.")
    try:
        text = rtf_to_text(_RTF_WORD.sub(lambda found: _RTF_REWORDED.get(found[1], found[0]), rtf), errors="replace")
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise UserError("The RTF is damaged. Save it again.") from error
    # RTF writes a character beyond U+FFFF as two surrogates.
    return Text(characters.clean(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))
