"""Files that a program has pasted whole into a Word document (altChunk): HTML, MHT, RTF or plain text."""

import codecs
import email
import email.policy
import re

from chartsift.parsers import decoding
from chartsift.parsers.formatting.runs import NotRead
from chartsift.parsers.html.reader import html_text
from chartsift.parsers.parsed_text import ParsedText
from chartsift.parsers.rtf.reader import rtf_text

_MHT = re.compile(rb"(?:[\w-]+:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)*?(?:MIME-Version|Content-Type):", re.IGNORECASE)


def chunk_text(data: bytes, name: str) -> ParsedText:
    content = data.removeprefix(codecs.BOM_UTF8).lstrip()
    start = content[:4096]
    if start.startswith(b"{\\rtf"):
        return rtf_text(content)
    if _MHT.match(start):
        page = email.message_from_bytes(content, policy=email.policy.default).get_body(("html", "plain"))
        if page is not None and isinstance(payload := page.get_payload(decode=True), bytes):
            is_html = page.get_content_subtype() == "html"
            return _decoded(payload, page.get_content_charset(), is_html=is_html)
    elif data and b"schemas.microsoft.com/office/2006/xmlPackage" not in start:
        is_html = not name.lower().endswith(".txt") and (b"</" in data.replace(b"\0", b"") or "htm" in name.lower())
        return _decoded(data, None, is_html=is_html)
    return ParsedText("", (NotRead.OBJECTS,))


def _decoded(data: bytes, encoding: str | None, *, is_html: bool) -> ParsedText:
    text = decoding.decode(data, encoding)
    return html_text(text) if is_html else ParsedText(text.replace("\r\n", "\n"))
