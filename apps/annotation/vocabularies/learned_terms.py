"""Adds people's answers to a vocabulary as terms, and counts accepted and rejected suggestions."""

from collections import Counter

from django.db import transaction
from django.db.models import Count, Min, Q

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Fact, Kind, Subject, Term, Vocabulary
from chartsift.apps.annotation.vocabularies.lookup import term_key, terms_by_key
from chartsift.apps.annotation.vocabularies.storage import MAX_CODE_LENGTH, store_terms
from chartsift.jobs.queue import Priority, enqueue
from chartsift.text.term_matcher import VocabularyEntry as PlainTerm

RECOUNT_DELAY_SECONDS = 2


def on_answers_changed(project_id: int, question_ids: list[int], **_: object) -> None:
    questions = form_of(project_id).questions
    for vocabulary_id in {questions[pk].vocabulary_id for pk in question_ids if pk in questions} - {None}:
        enqueue_recount(project_id, vocabulary_id or 0)


def enqueue_recount(project_id: int, vocabulary_id: int) -> None:
    enqueue(
        "vocabulary.recount",
        project_id=project_id,
        payload={"vocabulary": vocabulary_id},
        key=f"vocabulary:{vocabulary_id}",
        delay=RECOUNT_DELAY_SECONDS,
        priority=Priority.HIGH,
    )


@transaction.atomic
def recount(vocabulary_id: int) -> None:
    if not Vocabulary.objects.select_for_update(no_key=True).filter(pk=vocabulary_id).first():
        return
    # Terms from unfinished or evaluation items would leak to the other rater or to the model.
    counted = Q(question__vocabulary=vocabulary_id, subject__is_audit=False, subject__state=Subject.State.COMPLETE)
    counted &= Q(question__kind__in=[Kind.TEXT, Kind.CODE])
    given = Fact.objects.filter(counted, state__in=Fact.BY_PEOPLE).exclude(key="").values_list("key", "code")
    uses = list(given.annotate(Min("text"), Count("pk")))
    accepted: Counter[tuple[str, str]] = Counter({(key, code): count for key, code, _, count in uses})
    rejected: Counter[tuple[str, str]] = Counter()
    corrected = Answer.objects.filter(counted, standing=Answer.Standing.CURRENT, took_suggestion=False)
    for values, shown in corrected.exclude(suggestion_shown=None).values_list("values", "suggestion_shown"):
        kept = {term_key(value["text"]) for value in values}
        offered = {(term_key(value["text"]), value.get("code", "")) for value in (shown or {})["values"]}
        rejected.update(spelling for spelling in offered if spelling[0] not in kept)

    known = terms_by_key(vocabulary_id, {key for key, _ in accepted})
    new = {key: PlainTerm(text, text) for key, _, text, _ in uses if key not in known and len(text) <= MAX_CODE_LENGTH}
    store_terms(vocabulary_id, list(new.values()), is_learned=True)
    _write_counts(vocabulary_id, accepted, rejected)


def _write_counts(vocabulary_id: int, accepted: Counter[tuple[str, str]], rejected: Counter[tuple[str, str]]) -> None:
    known = terms_by_key(vocabulary_id, {key for key, _ in accepted + rejected})

    def by_term(counts: Counter[tuple[str, str]]) -> Counter[int]:
        found: Counter[int] = Counter()
        for (key, code), count in counts.items():
            terms = [term for term in known.get(key, []) if term.code == code] or known.get(key, [])
            if len(terms) == 1:
                found[terms[0].pk] += count
        return found

    accepted_by_term, rejected_by_term = by_term(accepted), by_term(rejected)
    terms = Term.objects.filter(vocabulary=vocabulary_id)
    involved = terms.filter(Q(accepted__gt=0) | Q(rejected__gt=0) | Q(pk__in=accepted_by_term + rejected_by_term))
    changed = [
        Term(pk=pk, accepted=accepted_by_term[pk], rejected=rejected_by_term[pk])
        for pk, *stored in involved.values_list("pk", "accepted", "rejected")
        if stored != [accepted_by_term[pk], rejected_by_term[pk]]
    ]
    Term.objects.bulk_update(changed, ["accepted", "rejected"], batch_size=500)
    # Delete learned terms whose only answers were undone or corrected.
    terms.filter(pk__in=[term.pk for term in changed], is_learned=True, accepted=0, is_blocked=False).delete()
