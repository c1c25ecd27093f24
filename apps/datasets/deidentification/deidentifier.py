"""What the rows of a de-identified dataset share: the redactor, the project's identifiers and the tagger's cache."""

import datetime as dt
import time
from collections import Counter
from dataclasses import replace
from functools import cached_property

from django.utils import timezone

from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.definitions import AGE_CAP, find_question
from chartsift.apps.datasets.deidentification import known_identifiers, phrases
from chartsift.apps.datasets.deidentification.erased_phrases import ErasedPhrases
from chartsift.apps.datasets.deidentification.marks import SUSPECT, Mark, word_checksum
from chartsift.apps.datasets.deidentification.tag_cache import TagCache
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.models import Patient, ReadingSettings
from chartsift.deid.known_identifiers import Known, ProjectIdentifiers
from chartsift.deid.redactor import Detection, Redactor
from chartsift.deid.replacements import Redacted
from chartsift.text.tokens import folded_words

# For a rare word that the tagger did not score. They only order such words below the tagger's candidates.
CAPITALISED_WORD_SCORE = 0.01
OTHER_WORD_SCORE = 0.002


class Deidentifier:
    """Everything costly is loaded on first use, so a dataset without free text never loads the model."""

    def __init__(self, dataset: Dataset, counts: Counter[str]) -> None:
        self.dataset, self.project, self.definition, self.counts = dataset, dataset.project, dataset.definition, counts
        self.today = timezone.localdate(dataset.created_at)
        # An earlier date, such as a birth date, could show an age over 89.
        self.earliest_date = self.today - dt.timedelta(AGE_CAP * 365.25 - 2)
        self.setup_seconds = 0.0

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor()

    @cached_property
    def tag_cache(self) -> TagCache:
        return TagCache(self.redactor)

    @cached_property
    def day_first(self) -> bool | None:
        return ReadingSettings.of(self.project.pk).day_first

    def row_identifiers(self, row: SnapshotRow) -> tuple[Known, list[str]]:
        merged = self._merged_patients.get(row.patient_id or 0, ())
        return known_identifiers.row_identifiers(row, merged, self._on_file.answers_of(row))

    def is_number_on_file(self, number: int) -> bool:
        return str(number) in self._unpadded_numbers

    def detect(self, row: SnapshotRow, text: str, known: Known, *, is_number: bool = False) -> Detection:
        if erased := self._erased_phrases.found_in(text):
            known = replace(known, phrases=[*known.phrases, *erased])
        self.counts[f"redactor {self.redactor.description}"] += 1
        self.counts[f"version {self._redactor_version}"] += 1
        tagged = [span for span in self.tag_cache.spans(row, text) if not (is_number and span.kind == "date")]
        return self.redactor.find(text, known, self._project_identifiers, tagged)

    def marks(self, original: str, detection: Detection, redacted: Redacted) -> list[Mark]:
        """In the redacted text. Words that a manager has cleared are not suspects."""
        scores = {
            (word.start, word.end): CAPITALISED_WORD_SCORE if original[word.start].isupper() else OTHER_WORD_SCORE
            for word in detection.rare_words
        }
        for span in detection.candidates:
            scores[span.start, span.end] = max(round(span.score, 3), scores.get((span.start, span.end), 0))
        marks = []
        for one in redacted.replacements:
            named = folded_words(original[one.start : one.end]) if one.kind in ("name", "place") else ()
            marks.append(Mark(one.new_start, one.new_end, one.kind, 0, list(map(word_checksum, named))))
        for (start, end), score in scores.items():
            words, place = original[start:end], redacted.move(start, end)
            is_in_text = redacted.text[slice(*place)] == words and len(words) > 1
            if is_in_text and phrases.word_digest(self.project, words) not in self._cleared:
                marks.append(Mark(*place, SUSPECT, score))
        return marks

    @cached_property
    def age_and_year_questions(self) -> tuple[set[int], set[int]]:
        form = form_of(self.project.pk)
        ages, years = (
            {find_question(form, key).pk for key in keys} for keys in (self.definition.ages, self.definition.years)
        )
        return ages, years

    @cached_property
    def _merged_patients(self) -> dict[int, list[Patient]]:
        return known_identifiers.merged_patients(self.project.pk)

    @cached_property
    def _redactor_version(self) -> str:
        return self.redactor.version

    @cached_property
    def _on_file(self) -> known_identifiers.IdentifiersOnFile:
        started = time.monotonic()
        found = known_identifiers.project_identifiers(self.project.pk)
        self.setup_seconds += time.monotonic() - started
        return found

    @cached_property
    def _project_identifiers(self) -> ProjectIdentifiers:
        on_file, started = self._on_file, time.monotonic()
        found = ProjectIdentifiers(on_file.names, on_file.addresses, on_file.numbers, self.dataset.phrases)
        self.setup_seconds += time.monotonic() - started
        return found

    @cached_property
    def _unpadded_numbers(self) -> set[str]:
        return {"".join(filter(str.isdigit, number)).lstrip("0") for number in self._on_file.numbers}

    @cached_property
    def _erased_phrases(self) -> ErasedPhrases:
        return ErasedPhrases(self.project, self.dataset.erased_phrases)

    @cached_property
    def _cleared(self) -> set[str]:
        return phrases.cleared_digests(self.project)
