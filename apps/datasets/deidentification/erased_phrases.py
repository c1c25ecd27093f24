"""An added redaction that names an erased patient is kept as a keyed hash, so that the name stays redacted."""

import hashlib
from collections import defaultdict
from collections.abc import Collection

from chartsift.accounts.models import Project
from chartsift.deid.known_identifiers import squeezed_forms
from chartsift.text.ocr_confusions import lookalike_characters


class ErasedPhrases:
    """Each is stored as `length:hash`, and is found by hashing every stretch of a text that has that length."""

    def __init__(self, project: Project, stored: Collection[str] = ()) -> None:
        self._keyed = hashlib.blake2b(key=project.keyed_hash("erased phrase", ""), digest_size=16)
        self._by_length: dict[int, set[str]] = defaultdict(set)
        for length, digest in (one.split(":") for one in stored):
            self._by_length[int(length)].add(digest)

    def hashes_of(self, phrase: str) -> set[str]:
        return {f"{len(form)}:{self._digest(lookalike_characters(form))}" for form in squeezed_forms(phrase)}

    def found_in(self, text: str) -> list[str]:
        """The phrases as this text spells them, for the redactor to look for."""
        found = set()
        for form in squeezed_forms(text) if self._by_length else ():
            shaped = lookalike_characters(form)
            for length, digests in self._by_length.items():
                starts = range(len(form) - length + 1)
                found |= {form[at : at + length] for at in starts if self._digest(shaped[at : at + length]) in digests}
        return sorted(found)

    def _digest(self, shaped: str) -> str:
        keyed = self._keyed.copy()
        keyed.update(shaped.encode())
        return keyed.hexdigest()
