"""The mail room's models, cached in the `learn` worker and refreshed when their data changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from django.db.models import Count, Max

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Source
from chartsift.apps.documents.models import Page, Patient, ReadingSettings
from chartsift.apps.mailroom import page_labels
from chartsift.apps.mailroom.models import Sheet
from chartsift.apps.mailroom.settings import type_question
from chartsift.apps.models.online.model_cache import TimeSlice, get_model_cache
from chartsift.apps.models.scopes import digest
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.jobs.queue import Continue
from chartsift.linkage.patients.index import CandidateIndex, IndexedPatient
from chartsift.linkage.splitting.blank_and_rotated_pages import BlankPageModel
from chartsift.linkage.splitting.page_classifier import COVER, STARTS, PageClassifier
from chartsift.ml.protocol import Item
from chartsift.sql import fetch_rows
from chartsift.text.sections import section_span

CACHED_PROJECTS = 8
MAX_LABELLED_PAGES = 5000
_PATIENTS = """
    SELECT sum(hash) FILTER (WHERE id <= %s), sum(hash), max(id) FROM documents_patient,
        hashtextextended((id, record_number, name, birth_date, merged_into_id)::text, 0) AS hash
    WHERE project_id = %s
"""


def classify_pages(project_id: int, sheets: Sequence[Sheet]) -> None:
    """Give each sheet its guess, confidence and reason."""
    labelled = page_labels.current_answers(project_id).aggregate(Count("pk"), Max("pk"))
    starts, covers, blanks = _page_classifiers(project_id, *labelled.values())
    for sheet in sheets:
        features = sheet.features or {}
        start, cover = starts.probability(features), covers.probability(features)
        sheet.reason = ""
        if sheet.page.trouble == Page.Trouble.FAILED:
            # An unreadable page stays with the previous document, which then shows a warning.
            sheet.guess, sheet.confidence = page_labels.CONTINUES, None
        elif features.get("blank") or blanks.include(features):
            sheet.guess, sheet.confidence = page_labels.BLANK, None
        elif cover > 0.5:
            sheet.guess, sheet.confidence = page_labels.COVER, round(cover, 2)
        else:
            sheet.guess = page_labels.STARTS if start > 0.5 else page_labels.CONTINUES
            sheet.confidence, sheet.reason = round(max(start, 1 - start), 2), starts.reason(features)[:100]


@lru_cache(maxsize=CACHED_PROJECTS)
def _page_classifiers(project_id: int, *_answers: int | None) -> tuple[PageClassifier, PageClassifier, BlankPageModel]:
    keys = page_labels.option_keys(project_id)
    newest = page_labels.current_answers(project_id).order_by("-pk")[:MAX_LABELLED_PAGES]
    labels = {page_id: keys[values[0]["option"]] for page_id, values in newest.values_list("subject__page", "values")}
    labelled = Sheet.objects.filter(original_page__in=list(labels), features__isnull=False).order_by("pk")
    examples = [(found or {}, labels[page_id]) for page_id, found in labelled.values_list("original_page", "features")]
    starts, covers = PageClassifier(STARTS), PageClassifier(COVER)
    starts.fit([(features, key in (page_labels.STARTS, page_labels.COVER)) for features, key in examples])
    covers.fit([(features, key == page_labels.COVER) for features, key in examples])
    return starts, covers, BlankPageModel((features, key == page_labels.BLANK) for features, key in examples)


@dataclass
class _CachedIndex:
    index: CandidateIndex = field(default_factory=CandidateIndex)
    last_id: int = 0
    checksum: int | None = None


@lru_cache(maxsize=CACHED_PROJECTS)
def _cached_index(project_id: int) -> _CachedIndex:
    return _CachedIndex()


def patient_index_of(project_id: int) -> CandidateIndex:
    """The cached patient index. New patients are added to it, and any other change rebuilds it."""
    known = _cached_index(project_id)
    [(known_checksum, checksum, last_id)] = fetch_rows(_PATIENTS, [known.last_id, project_id])
    if checksum != known.checksum:
        is_merged = Patient.objects.filter(project=project_id, pk__gt=known.last_id).exclude(merged_into=None).exists()
        if known_checksum != known.checksum or is_merged:
            known.index, known.last_id = CandidateIndex(), 0
        known.index.add(_patients_between(project_id, known.last_id, last_id or 0))
        known.last_id, known.checksum = last_id or 0, checksum
    return known.index


def _patients_between(project_id: int, after: int, last: int) -> Iterator[IndexedPatient]:
    """A merged patient's row has the id of the patient who was kept."""
    patients = Patient.objects.filter(project=project_id)
    merged_into = dict(patients.exclude(merged_into=None).values_list("pk", "merged_into"))
    rows = patients.filter(pk__gt=after, pk__lte=last).values_list("pk", "record_number", "name", "birth_date")
    for pk, record_number, name, born in rows:
        while pk in merged_into:
            pk = merged_into[pk]
        yield IndexedPatient(pk, record_number, name, born)


class TypeProposer:
    """Proposes a type with the type question's own model, for pages that are not yet a subject."""

    def __init__(self, project_id: int) -> None:
        question = type_question(project_id, form_of(project_id))
        online_models = get_model_cache(project_id).online_models if question else []
        self.online = next((online for online in online_models if online.scope.question == question), None)
        self.project_id = project_id
        if self.online and not self.online.catch_up(TimeSlice()):
            raise Continue

    def propose(self, text: str, image: Callable[[], bytes] | None) -> dict[str, Any]:
        """Returns `type`, in the format of `Answer.suggestion_shown`, and `types`, the likeliest options."""
        if not self.online or not text.strip():
            return {}
        scope, version = self.online.scope, self.online.model.frozen
        if scope.section:
            text = text[slice(*section_span(text, scope.section, ReadingSettings.of(self.project_id).headings))]
        # Deep and external models only have stored predictions for existing subjects.
        version = version if version and version.is_default and version.layout == scope.layout else None
        with self.online.catching_errors():
            if learner := self.online.load(version) if version else self.online.learner:
                [prediction] = learner.predict([Item(f"0-{digest(text)}", text, image=image)], evidence=False)
                found = SuggestionBuilder(scope).propose(prediction).suggested[scope.question.pk]
                live = Source.named(self.project_id, Source.Type.MODEL, f"{scope.question.key}, learning")
                shown = {
                    "source": version.source_id if version else live.pk,
                    "status": found.reply.status,
                    "values": [{"option": value.option} for value in found.reply.values],
                    "confidence": round(float(found.confidence), 2),
                }
                likely = (*found.reply.values, *found.runners_up)
                return {"type": shown, "types": [[v.option, round(float(v.confidence or 0), 2)] for v in likely]}
        return {}
