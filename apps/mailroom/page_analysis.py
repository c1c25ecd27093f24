"""The job that runs after OCR: it extracts each page's features and looks for duplicates."""

from collections.abc import Callable

from django.core.files.storage import default_storage
from django.db import transaction

from chartsift.apps.documents.bulk_writes import update_rows
from chartsift.apps.mailroom import schedule
from chartsift.apps.mailroom.duplicate_matching import match_pages, texts_of
from chartsift.apps.mailroom.models import Fax, Sheet
from chartsift.jobs.models import Job
from chartsift.linkage import duplicate_pages
from chartsift.linkage.splitting import boundary_features
from chartsift.linkage.splitting.page_features import FaxPageInput


def analyse_pages(job: Job, fax: Fax) -> None:
    in_order = fax.sheets.order_by("number")
    rows = in_order.values_list("page__reading__text", "page__reading__words", "page__image").iterator(100)
    ids = list(in_order.values_list("pk", flat=True))
    pages = (FaxPageInput(text or "", words or (), image_loader(name)) for text, words, name in rows)
    features = boundary_features.fax_features(pages)
    sheets = [Sheet(pk=pk, features=found) for pk, found in zip(ids, features, strict=True)]
    texts = texts_of(fax)
    fax.signature = duplicate_pages.lookup_keys(texts)
    with transaction.atomic():
        job.report()
        Fax.objects.filter(pk=fax.pk).update(signature=fax.signature)
        update_rows(Sheet, ("features",), sheets)
    # Match after the commit, so that if two copies are analysed at once, at least one finds the other.
    matched = match_pages(fax)
    for other in Fax.objects.filter(pk__in=matched).exclude(state=Fax.State.FILED):
        match_pages(other)
    schedule.enqueue_for_fax(schedule.SPLIT, fax)


def image_loader(name: str | None) -> Callable[[], bytes] | None:
    def load() -> bytes:
        with default_storage.open(name or "") as file:
            return bytes(file.read())

    return load if name else None
