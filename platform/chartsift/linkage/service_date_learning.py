"""Learns from filed documents which caption stands before the date that a project's clerks want."""

from collections.abc import Iterable
from functools import lru_cache

from chartsift.linkage.page_text.captions import caption_keys
from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.labels import label_page
from chartsift.linkage.service_date import DateProposal, find_service_date
from chartsift.linkage.training_examples import MAX_EXAMPLES, FilingExample, consensus


def learn_captions(examples: Iterable[FilingExample]) -> frozenset[str]:
    """Captions that nearly always gave the filed date, on pages where the built-in labels gave another or none."""
    outcomes = consensus(outcome for example in examples if example.date for outcome in _outcomes_of(example))
    return frozenset(caption for caption, was_right in outcomes.items() if was_right)


@lru_cache(4 * MAX_EXAMPLES)
def _outcomes_of(example: FilingExample) -> tuple[tuple[str, bool], ...]:
    """Each caption that would have changed the proposal, and whether to the date that was filed."""
    general, form = find_service_date([example.first_page], received=example.received), label_page(example.first_page)
    proposed = {general.date, *general.choices} - {None}
    if not proposed and general != DateProposal():
        return ()  # The date was misread, which says nothing about its label.
    keys = caption_keys(form)
    firsts = {keys.get(one.start): one.days(example.received) for one in reversed(labelled_dates(form))}
    rivals = {caption: days for caption, days in firsts.items() if caption and days and proposed.isdisjoint(days)}
    return tuple((caption, example.date in days) for caption, days in rivals.items())
