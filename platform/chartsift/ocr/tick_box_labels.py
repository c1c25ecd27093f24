"""Puts each tick box directly before its label."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from chartsift.ocr.lines import Box, Line, RecognisedWord, bounding_box
from chartsift.ocr.table_columns import Phrase
from chartsift.text.assertion.forms import is_answer

BOXES = frozenset("☐☑☒")
MARKS = frozenset("xX×✓✔✗✘•●■")
_REMAINS = frozenset("(){}[]/\\'`,.")
MAX_GAP = 2.5  # line heights between a box and its label


def with_boxes(lines: Sequence[Line], boxes: Sequence[RecognisedWord]) -> list[Line]:
    """One sign for each box, though a PDF may draw it, type it, lay a form field over it and type an X on top."""
    words = [word for line in lines for word in line]
    printed = [word for word in words if word.text[:1] in BOXES]
    if not boxes and not printed:
        return list(lines)
    marks = [word for word in words if word.text in MARKS]
    changed: dict[int, RecognisedWord | None] = {}
    for box in (signs := [*sorted(printed, key=lambda word: len(word.text) == 1), *boxes]):
        if id(box) not in changed:
            place = box.box._replace(right=min(box.box.right, box.box.left + 1.5 * box.box.height))
            same = [
                one
                for one in (*signs, *marks)
                if one is not box and len(one.text) == 1 and place.contains_centre_of(one.box)
            ]
            changed |= dict.fromkeys(map(id, same))
            is_marked = box.text[0] == "☐" and any(one.text != "☐" for one in same)
            changed[id(box)] = box._replace(text="☒" + box.text[1:]) if is_marked else box
    # What is left of a tick or a ring reads as punctuation.
    ticked = [box.box for box in boxes if box.text != "☐"]
    around = [
        Box(left - (bottom - top) * 0.7, top, right + (bottom - top) * 0.4, bottom)
        for left, top, right, bottom in ticked
    ]
    changed |= {
        id(word): None
        for word in words
        if word.text in _REMAINS and any(one.contains_centre_of(word.box) for one in around)
    }
    lines = [*lines, *([box] for box in boxes)]
    return [kept for line in lines if (kept := [new for word in line if (new := changed.get(id(word), word))])]


def label_boxes(phrases: list[Phrase]) -> list[Phrase]:
    """The phrases of one printed line, with each box and its label as one. A grid's boxes stay cells of their own."""
    words = list(chain(*(phrase.words for phrase in phrases)))
    if not any(word.text in BOXES for word in words):
        return phrases
    words.sort(key=lambda word: word.box[::2])
    height = max(word.box.height for word in words)
    starts = {id(phrase.words[0]) for phrase in phrases}
    places = [at for at, word in enumerate(words) if word.text in BOXES]
    gaps = [MAX_GAP, *(min(MAX_GAP, (b.box.left - a.box.right) / height) for a, b in pairwise(words)), MAX_GAP]
    cuts = {at for at, word in enumerate(words) if id(word) in starts and gaps[at] > 0.5}
    follow_labels = all(gaps[at] < MAX_GAP and words[at - 1].text[-1:] not in ":?" for at in places)
    if any(after == before + 1 for before, after in pairwise(places)):
        cuts |= {*places, *(at + 1 for at in places)}
    elif follow_labels and sum(gaps[at + 1] - gaps[at] for at in places) > 1:
        for start, at in _labels_before(words, places, cuts):
            box = words[at]._replace(box=bounding_box(word.box for word in words[start : at + 1]))
            words[start : at + 1] = [box, *words[start:at]]
            cuts.discard(at)
    else:
        for at in (at for at in places if gaps[at + 1] < MAX_GAP):
            if gaps[at + 1] > 1:
                words[at] = words[at]._replace(box=words[at].box._replace(right=words[at + 1].box.left - height))
            cuts.discard(at + 1)
    return [Phrase.of(words[start:end]) for start, end in pairwise(sorted({0, *cuts, len(words)}))]


def _labels_before(words: Line, places: list[int], cuts: set[int]) -> Iterator[tuple[int, int]]:
    for previous, at in pairwise([-1, *places]):
        start = at - 1
        while (
            start > previous + 1
            and start not in cuts
            and not is_answer(words[at - 1].text)
            and words[start - 1].text[-1:] not in ":?"
        ):
            start -= 1
        yield start, at
