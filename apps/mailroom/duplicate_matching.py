"""Links a fax's pages to their copies in another fax."""

from operator import itemgetter

from django.db import transaction
from django.db.models import IntegerField, QuerySet
from django.db.models.expressions import RawSQL

from chartsift.apps.documents.bulk_writes import update_rows
from chartsift.apps.documents.importing.filing import lock_project
from chartsift.apps.documents.models import Page
from chartsift.apps.mailroom import schedule
from chartsift.apps.mailroom.models import Fax, Sheet
from chartsift.linkage import duplicate_pages

MAX_CANDIDATES = 20
MATCHED_INLINE = 3


def texts_of(fax: Fax) -> list[str]:
    return [text or "" for text in fax.sheets.order_by("number").values_list("page__reading__text", flat=True)]


def similar_faxes(fax: Fax) -> QuerySet[Fax]:
    """The faxes that share the most lookup keys with this one."""
    shared = RawSQL("SELECT count(*) FROM unnest(signature) key WHERE key = ANY(%s)", [fax.signature], IntegerField())
    others = Fax.objects.filter(project=fax.project_id, signature__overlap=fax.signature).exclude(pk=fax.pk)
    return others.order_by(shared.desc(), "-pk").only("pk")[:MAX_CANDIDATES]


def match_pages(fax: Fax) -> list[int]:
    """Link its sheets to their duplicates in the most similar fax. Returns all the faxes that have a duplicate."""
    fields = ("pk", "page__reading__text", "page__trouble", "aside")
    own = list(fax.sheets.order_by("number").values_list(*fields, named=True))
    texts, candidates = [row.page__reading__text or "" for row in own], []
    for other in similar_faxes(fax) if fax.signature else ():
        other_sheets = list(other.sheets.order_by("number").values_list(*fields, named=True))
        if found := duplicate_pages.match_pages(texts, [row.page__reading__text or "" for row in other_sheets]):
            # Prefer a filed copy to one that was set aside.
            kept = [match.is_same for match in found.values() if not other_sheets[match.place].aside]
            candidates.append(((len(kept), sum(kept), len(found), -other.pk), other, other_sheets, found))
    sheets, repeated = [Sheet(pk=row.pk) for row in own], None
    if candidates:
        _, other, other_sheets, found = max(candidates, key=itemgetter(0))
        for index, match in found.items():
            sheets[index].match_id, sheets[index].is_same = other_sheets[match.place].pk, match.is_same
        is_read = all(row.page__trouble != Page.Trouble.FAILED for row in own)
        if other.pk < fax.pk and is_read and duplicate_pages.is_repeat(texts, texts_of(other)):
            repeated = other.pk
    with transaction.atomic():
        lock_project(fax.project_id)  # Filing updates these rows in another order.
        # A filed fax keeps its link, by which erasure finds it.
        Fax.objects.filter(pk=fax.pk).exclude(state=Fax.State.FILED).update(repeats=repeated)
        update_rows(Sheet, ("match_id", "is_same"), sheets)
    return [other.pk for _, other, _, _ in candidates]


def rematch_after_filing(filed: Fax) -> None:
    """Match waiting faxes again if this filing set aside or replaced their duplicates.

    The oldest few are matched inline, because the clerk opens the next fax at once.
    """
    involved = [filed.pk, *filed.sheets.exclude(match=None).values_list("match__fax", flat=True).distinct()]
    linked = Sheet.objects.filter(match__in=Sheet.objects.filter(fax__in=involved).exclude(aside=""))
    waiting = Fax.objects.filter(pk__in=linked.values("fax")).exclude(state=Fax.State.FILED)
    for index, fax in enumerate(waiting.order_by("received_at", "pk")):
        if index < MATCHED_INLINE:
            match_pages(fax)
        else:
            schedule.enqueue_for_fax(schedule.ANALYSE, fax)
