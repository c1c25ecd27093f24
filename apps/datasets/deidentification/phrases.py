"""A manager's verdicts on the words that redaction left. They carry over to the project's later datasets."""

from collections.abc import Iterable, Sequence

from django.db.models.functions import Lower

from chartsift.accounts.models import Project
from chartsift.apps.datasets.models import ClearedWord, Dataset
from chartsift.errors import UserError
from chartsift.text.folding import fold

MAX_PHRASES = 20_000
MAX_PHRASE_LENGTH = 200


def word_key(words: str) -> str:
    return " ".join(fold(words).split())


def word_digest(project: Project, words: str) -> str:
    """Keyed, so that a stored digest gives no name away and need not be erased."""
    return project.keyed_hash("reviewed word", word_key(words))[:12].hex()


def cleared_digests(project: Project) -> set[str]:
    return set(ClearedWord.objects.filter(project=project).values_list("digest", flat=True))


def clear_words(project: Project, words: Iterable[str]) -> None:
    """The preview stops pointing at them. They are still redacted wherever the redactor finds them."""
    digests = sorted({word_digest(project, word) for word in words})
    cleared = [ClearedWord(project=project, digest=digest) for digest in digests]
    ClearedWord.objects.bulk_create(cleared, ignore_conflicts=True)


def set_phrases(dataset: Dataset, phrases: Iterable[str]) -> None:
    """Replaces the list of missed identifiers. The caller has locked the dataset."""
    tidied = list(dict.fromkeys(filter(None, (" ".join(phrase.split()) for phrase in phrases))))
    if len(tidied) > MAX_PHRASES or any(not 1 < len(phrase) <= MAX_PHRASE_LENGTH for phrase in tidied):
        problem = f"Give at most {MAX_PHRASES:,} phrases, each of 2 to {MAX_PHRASE_LENGTH} characters."
        raise UserError(problem, field="phrases")
    before, after = ({word_digest(dataset.project, one) for one in some} for some in (dataset.phrases, tidied))
    if before - after:
        # A check of an earlier draft bounds a later one only while no redaction has been taken back.
        dataset.sample_checks.update(bounds_later_drafts=False)
    dataset.phrases, dataset.removed_phrases = tidied, sorted({*dataset.removed_phrases, *before} - after)
    dataset.needs_redaction |= before != after and dataset.state == Dataset.State.PREVIEW
    dataset.save(update_fields=["phrases", "removed_phrases", "needs_redaction"])


def inherit_phrases(dataset: Dataset, predecessors: Sequence[Dataset] = ()) -> None:
    """Adds the phrases of the predecessors, and of the newest version of each of the project's datasets.

    A phrase that a manager took off a dataset's list does not come back to its later versions. Nothing is saved.
    """
    versions = Dataset.objects.filter(project=dataset.project_id, version__isnull=False).defer("sheet")
    newest = versions.annotate(lowered=Lower("name")).order_by("lowered", "-version").distinct("lowered")
    own, everything = [dataset, *predecessors], [dataset, *predecessors, *newest]
    kept = {word_digest(dataset.project, phrase) for one in own for phrase in one.phrases}
    removed = {digest for one in own for digest in one.removed_phrases} - kept
    phrases = dict.fromkeys(phrase for one in everything for phrase in one.phrases)
    dataset.phrases = [phrase for phrase in phrases if word_digest(dataset.project, phrase) not in removed]
    dataset.removed_phrases = sorted(removed)
    dataset.erased_phrases = sorted({digest for one in everything for digest in one.erased_phrases})
