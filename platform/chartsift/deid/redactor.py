"""Finds a text's identifiers in every way that there is, and replaces them."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chartsift.deid import names
from chartsift.deid.dates import DATES, find_days, find_misread_months
from chartsift.deid.known_identifiers import Known, ProjectIdentifiers, find_known, find_known_names
from chartsift.deid.korean import KOREAN
from chartsift.deid.numbers import CONTACTS, NUMBERS, find_codes
from chartsift.deid.ocr_confusions import plain, repaired, tightened
from chartsift.deid.patterns import find_all
from chartsift.deid.places import PLACES
from chartsift.deid.replacements import Redacted, Span, replace
from chartsift.deid.span_expansion import as_place, widened
from chartsift.deid.words import is_clinical
from chartsift.errors import UserError

if TYPE_CHECKING:
    from chartsift.deid.named_entities import EntityModel

SETTING = "CHARTSIFT_REDACTION_MODEL"
DEFAULT_MODEL = "dslim/bert-base-NER"
OFF = "off"

_NOTHING_KNOWN = Known()
_IN_LOWER_CASE = re.compile(r"(?<= )[a-z]{3,30}(?=[.,]?(?:\s|$))")


@dataclass(frozen=True)
class Detection:
    spans: list[Span]
    """The identifiers to replace."""
    candidates: list[Span]
    """Spans that scored below the threshold and stay in the text, the likeliest miss first."""
    rare_words: list[Span]
    """Words that stay in the text and are in no English or medical vocabulary."""


class Redactor:
    """Raises a UserError if the model cannot be used, unless it is turned off. A process loads the model once."""

    def __init__(self, model: str | None = None) -> None:
        self._name = model or os.environ.get(SETTING, "").strip() or DEFAULT_MODEL
        self._model = None if self._name.lower() == OFF else _load(self._name)

    @property
    def description(self) -> str:
        """For a data sheet. It names no folder of this machine."""
        found = "Identifiers were found from what is known of the patient"
        if not self._model:
            return (
                f"{found} and by patterns. The named-entity model was turned off, so other people's names, and places, "
                "remain unless a title or a label announced them."
            )
        name = self._name if self._name == DEFAULT_MODEL else "one that the operator chose"
        return f"{found}, by patterns and by a named-entity model ({name})."

    @property
    def version(self) -> str:
        """Changes whenever `tag` could give another result for the same text."""
        return hashlib.sha256(self._name.encode()).hexdigest()[:16]

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """The costly step. It depends only on the text and `version`, so its result can be cached."""
        return [list(self._model.find(repaired(plain(text)))) if self._model else [] for text in texts]

    def redact(self, text: str, known: Known = _NOTHING_KNOWN) -> Redacted:
        return replace(text, self.find(text, known).spans)

    def find(
        self,
        text: str,
        known: Known = _NOTHING_KNOWN,
        project: ProjectIdentifiers | None = None,
        tagged: Sequence[Span] | None = None,
    ) -> Detection:
        as_read = plain(text)
        mended = repaired(as_read)
        in_lower_case = set(_IN_LOWER_CASE.findall(mended))

        def is_ordinary(word: str) -> bool:
            return self._model.is_ordinary(word) if self._model else word in in_lower_case or is_clinical(word)

        korean = [] if mended.isascii() else KOREAN
        finds = list(find_all([*DATES, *CONTACTS, *NUMBERS, *PLACES, *korean], mended))
        tight, places = tightened(mended)
        if tight != mended:
            again = find_all([*DATES, *CONTACTS, *PLACES, *korean], tight)
            finds += [Span(places[start], places[end - 1] + 1, kind) for start, end, kind, _ in again]
        finds += [*find_known(as_read, known), *find_codes(mended), *find_days(mended), *find_misread_months(mended)]
        if mended != as_read:
            finds += find_codes(as_read)
        people = [*find_known_names(mended, known.names), *names.find_cued_names(mended, is_ordinary)]
        people += self.tag([text])[0] if tagged is None else tagged
        finds = [widened(mended, find) for find in finds]
        # A year or a record number before a name is no house number.
        ends = {find.end + 1 for find in finds if find.kind in ("date", "phone") or find.end - find.start > 5}
        people = list(names.complete(mended, people, is_ordinary))
        finds += [name if name.start in ends else as_place(mended, name) for name in people]
        finds += project.find(text) if project else ()
        removed = {at for find in finds for at in range(find.start, find.end)}
        left = [word for word in re.finditer(r"[A-Za-z]{3,}", mended) if word.start() not in removed]
        rare = [Span(*word.span(), "word", 0) for word in left if not is_ordinary(word[0].lower())]
        return Detection(finds, [word._replace(kind="name") for word in rare if text[word.start].isupper()], rare)


def _load(name: str) -> "EntityModel":
    # Imported here, because a process that never redacts should not pay for onnx and scipy.
    from chartsift.deid.named_entities import load_model
    from chartsift.ml.hub import MissingWeightsError

    try:
        return load_model(name)
    except MissingWeightsError as error:
        raise UserError(
            f"Text cannot be redacted, because the named-entity model cannot be used: {error}. Leave out the free "
            f"text, or ask the operator to set {SETTING} to a folder with a copy of {DEFAULT_MODEL}. Set to "
            f"“{OFF}”, it redacts without a model and leaves more names."
        ) from error
