"""Training examples for proposals, read from filed documents each time, so that any correction applies."""

from collections.abc import Collection

from django.db.models import QuerySet, Window
from django.db.models.functions import Left, RowNumber, TruncDate

from chartsift.apps.documents.models import Document
from chartsift.apps.mailroom.models import Fax, Sheet
from chartsift.linkage.page_text.labels import MAX_CHARACTERS
from chartsift.linkage.splitting.blank_and_rotated_pages import RotationModel
from chartsift.linkage.training_examples import MAX_EXAMPLES, FilingExample

MAX_PER_PATIENT, MAX_PAGES = 20, 2000


def latest_examples(fax: Fax) -> list[FilingExample]:
    """Examples from the project's most recently filed faxes, other than this one."""
    return _examples(_first_pages(fax).filter(fax__in=_latest_faxes(fax)))


def rotation_model(fax: Fax) -> RotationModel:
    filed = Sheet.objects.filter(fax__in=_latest_faxes(fax), aside="", features__isnull=False).order_by("-pk")
    rows = filed.values_list("features", "fax", "rotation")[:MAX_PAGES] if filed.exclude(rotation=0).exists() else ()
    return RotationModel((features or {}, fax_id, quarters) for features, fax_id, quarters in rows)


def examples_of_patients(fax: Fax, patient_ids: Collection[int]) -> list[FilingExample]:
    """Each patient's most recent examples, however old."""
    first_pages = _first_pages(fax).filter(page__document__patient__in=list(patient_ids))
    newest = first_pages.annotate(place=Window(RowNumber(), partition_by="page__document__patient", order_by="-pk"))
    return _examples(Sheet.objects.filter(pk__in=newest.filter(place__lte=MAX_PER_PATIENT).values("pk")))


def _latest_faxes(fax: Fax) -> QuerySet[Fax]:
    filed = Fax.objects.filter(project=fax.project_id, state=Fax.State.FILED)
    return filed.order_by("-received_at", "-pk")[:MAX_EXAMPLES]


def _first_pages(fax: Fax) -> QuerySet[Sheet]:
    filed = Sheet.objects.filter(aside="", page__document__mail=Document.Mail.FILED).exclude(fax=fax)
    return filed.filter(page__number=1, page__reading__isnull=False)


def _examples(sheets: QuerySet[Sheet]) -> list[FilingExample]:
    text, received = Left("page__reading__text", MAX_CHARACTERS), TruncDate("fax__received_at")
    rows = sheets.values_list(text, received, "page__document__clinical_date", "page__document__patient", "fax")
    return [FilingExample(*row) for row in rows.order_by("-pk")[:MAX_EXAMPLES]]
