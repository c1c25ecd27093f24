"""RTF's tokens. The text of a file is scanned once, and a group that is not needed is skipped quickly."""

import re
from collections.abc import Iterator

from chartsift.errors import UserError

# One of: a control word and its number, bytes in hexadecimal, a control symbol, a brace, text.
_TOKEN = re.compile(
    r"[\r\n\0]*+(?:\\([a-zA-Z]++)(-?\d{1,10})?\d*+ ?|((?:\\'[0-9a-fA-F]{2})++)|\\(.)|([{}])|([^\\{}\r\n\0]++))",
    re.DOTALL,
)
_BRACE = re.compile(r"\\bin(\d{1,10}) ?|\\.|[{}]", re.DOTALL)
_NUMBER = re.compile(r"\\([a-zA-Z]++)(-?\d{1,10})")


class Tokens:
    def __init__(self, rtf: str) -> None:
        self.rtf = rtf
        self.position = 0

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        while token := _TOKEN.match(self.rtf, self.position):
            self.position = token.end()
            if token[1] == "bin":
                self.position += max(0, int(token[2] or 0))
            yield token.groups("")

    def rest_of_group(self) -> str:
        """Moves on to the brace that closes the group, and gives what lay before it."""
        start, depth = self.position, 1
        while found := _BRACE.search(self.rtf, self.position):
            depth += (found[0] == "{") - (found[0] == "}")
            if not depth:
                self.position = found.start()
                return self.rtf[start : self.position]
            self.position = found.end() + int(found[1] or 0)
        raise UserError("The RTF is cut short. Copy or save it again.")


def numbers(rtf: str) -> dict[str, int]:
    """The number that each control word has where it first appears."""
    return {word: int(number) for word, number in reversed(_NUMBER.findall(rtf))}


def split_at(word: str, rtf: str) -> list[str]:
    """What follows each use of the control word, up to the next."""
    return re.split(rf"\\{word}(?![a-zA-Z])", rtf)[1:]
