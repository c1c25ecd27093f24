"""Short examples cut from long texts. From labels alone, a network is slow to find the sentence that matters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from chartsift.ml.protocol import Example, Item, Task

_CONTEXT_CHARACTERS = 60
_MAX_SHARE = 0.5


def excerpts(task: Task, examples: Sequence[Example]) -> Iterator[Example]:
    """The text around each example's highlights, or else around the terms that name its finding."""
    if task.many:  # A highlight does not say which of the options it is for.
        return
    named = (task.terms or (task.name.strip(" ?"),)) if task.kind == "finding" else ()
    terms = [re.compile(re.escape(stem), re.IGNORECASE) for term in named if (stem := term.strip().rstrip("-*"))]
    for example in examples:
        text, pieces, done = example.item.text, list[str](), 0
        for start, end in sorted(example.spans or [found.span() for term in terms for found in term.finditer(text)]):
            if pieces and start - _CONTEXT_CHARACTERS > done:
                pieces.append("\n")
            pieces.append(text[max(done, start - _CONTEXT_CHARACTERS) : end + _CONTEXT_CHARACTERS])
            done = max(done, end + _CONTEXT_CHARACTERS)
        if 0 < len(excerpt := "".join(pieces)) < _MAX_SHARE * len(text):
            yield replace(example, item=Item(f"{example.item.id} in short", excerpt), spans=())
