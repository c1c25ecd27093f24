"""The slow look through a fax that has been read: what its pages are like, and whether it has come before."""

from functools import partial

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import IntegerField, QuerySet
from django.db.models.expressions import RawSQL

from chartsift.apps.documents.intake.copying import update_rows
from chartsift.apps.mailroom import schedule
from chartsift.apps.mailroom.models import Fax, Sheet
from chartsift.apps.mailroom.sorting import cues, repeats
from chartsift.jobs.models import Job

CANDIDATES = 20


def study(job: Job, fax: Fax) -> None:
    theirs = fax.sheets.order_by("number")
    rows = theirs.values_list("page__reading__text", "page__reading__words", "page__image").iterator(100)
    ids = list(theirs.values_list("pk", flat=True))
    pages = (
        cues.Sheet(text or "", words or (), partial(stored_image, name) if name else None) for text, words, name in rows
    )
    sheets = [Sheet(pk=pk, cues=found) for pk, found in zip(ids, cues.bundle_cues(pages), strict=True)]
    texts = _texts(fax)
    fax.signature = repeats.signature(texts)
    with transaction.atomic():
        job.report()
        Fax.objects.filter(pk=fax.pk).update(signature=fax.signature)
        update_rows(Sheet, ("cues",), sheets)
    # After the commit, so that of two copies that are studied at once, at least one sees the other.
    _find_repeat(fax, texts)
    schedule.ask(schedule.SORT, fax)


def stored_image(name: str) -> bytes:
    with default_storage.open(name) as file:
        return bytes(file.read())


def _texts(fax: Fax) -> list[str]:
    return [text or "" for text in fax.sheets.order_by("number").values_list("page__reading__text", flat=True)]


def alike(fax: Fax) -> QuerySet[Fax]:
    """The faxes that share the most keys with it."""
    shared = RawSQL("SELECT count(*) FROM unnest(signature) key WHERE key = ANY(%s)", [fax.signature], IntegerField())
    others = Fax.objects.filter(project=fax.project_id, signature__overlap=fax.signature).exclude(pk=fax.pk)
    return others.order_by(shared.desc(), "-pk").only("pk")[:CANDIDATES]


def _find_repeat(fax: Fax, texts: list[str]) -> None:
    for other in alike(fax) if fax.signature else ():
        earlier, later = sorted([(other.pk, _texts(other)), (fax.pk, texts)])
        if repeats.is_repeat(later[1], earlier[1]):
            Fax.objects.filter(pk=later[0], repeats=None).update(repeats=earlier[0])
            if later[0] == fax.pk:
                return
