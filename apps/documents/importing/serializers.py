from typing import Any

from rest_framework import serializers

from chartsift.apps.documents.importing.mappings import ImportPreview
from chartsift.apps.documents.importing.upload_status import Summary
from chartsift.apps.documents.models import Page, Problem, ReadingSettings, Upload
from chartsift.ocr.pages import LANGUAGES, PROFILES
from chartsift.parsers.record import Record
from chartsift.parsers.rows import BadRow
from chartsift.web.concurrency import EditSerializer
from chartsift.web.serializers import id_field, reply_of

PREVIEW_CHARACTERS = 400
MAPPING_HELP = (
    "Roles and their columns: text, file, source_id, record_number, authority, patient_name (or family_name, "
    "given_name and middle_name), birth_date, sex, clinical_date, title, labels (column to question), rater, metadata "
    "and ignored. By column: types (text, number or date), date_orders and decimal_marks (point or comma). Also "
    "of_patients, repeated_ids (join, separate or replace), sheet, encoding and add_options. If it names no text or "
    "file, the rest is as proposed, so `{}` takes the proposal."
)


class NewUploadSerializer(serializers.Serializer[Any]):
    file = serializers.FileField(allow_empty_file=True)
    name = serializers.CharField(required=False, help_text="Its path inside a folder. The default is its own name.")
    patient = id_field(required=False, help_text="The id of the patient whose chart it is for.")
    mail = serializers.BooleanField(
        allow_null=True, default=None, help_text="Whether its scans go to the mail room. The default is the project's."
    )
    mapping = serializers.JSONField(required=False, help_text=f"A table with none waits for one. {MAPPING_HELP}")
    batch = serializers.UUIDField(required=False, help_text="Any new UUID, the same for files that belong together.")
    batch_size = serializers.IntegerField(
        default=1, min_value=1, max_value=10**7, help_text="How many files those are."
    )


class UploadFilterSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(Upload.State.choices, required=False)
    archive = id_field(required=False, help_text="Only the files inside this ZIP.")
    patient = id_field(required=False)


class UploadSerializer(serializers.Serializer[Summary]):
    id = serializers.IntegerField(source="upload.pk")
    name = serializers.CharField(source="upload.name")
    size = serializers.IntegerField(source="upload.size")
    sha256 = serializers.CharField(source="upload.sha256")
    kind = serializers.CharField(source="upload.kind", help_text="document, table, hl7, fhir or zip, once opened.")
    encoding = serializers.CharField(source="upload.encoding", help_text="What it was read in, if it is text.")
    state = serializers.ChoiceField(Upload.State.choices, source="upload.state")
    error = serializers.CharField(source="upload.error")
    archive = serializers.IntegerField(source="upload.archive_id", allow_null=True)
    patient = serializers.IntegerField(source="upload.patient_id", allow_null=True)
    created_at = serializers.DateTimeField(source="upload.created_at")
    seconds_left = serializers.FloatField(allow_null=True)
    counts = serializers.DictField(
        child=serializers.IntegerField(),
        help_text="accepted, failed, warnings, labels, pages, pages_read, failed_pages, poor_pages and blank_pages. "
        "Those who may browse also get the parts of accepted: added, skipped, superseded and updated.",
    )


class UploadProblemSerializer(serializers.ModelSerializer[Problem]):
    class Meta:
        model = Problem
        fields = ["id", "upload", "part", "line", "cause", "is_warning"]


class TroubledPageSerializer(serializers.ModelSerializer[Page]):
    quality = serializers.FloatField(source="reading.quality", allow_null=True)

    class Meta:
        model = Page
        fields = ["id", "document", "number", "trouble", "quality", "error", "is_waiting"]


UploadedDocumentSerializer = reply_of(
    "UploadedDocument", id=int, source_id=str, title=str, status=str, state=str, page_count=int
)


class TableMappingSerializer(serializers.Serializer[Any]):
    mapping = serializers.JSONField(help_text=MAPPING_HELP)


class TablePreviewSerializer(TableMappingSerializer):
    columns = serializers.ListField(child=serializers.CharField())
    sheets = serializers.ListField(child=serializers.CharField())
    encoding = serializers.CharField(help_text="The one that the text was read in. Empty for a workbook or Parquet.")
    records = serializers.ListField(child=serializers.DictField(), help_text="What the first rows would become.")
    date_orders = serializers.DictField(
        child=serializers.CharField(allow_null=True), help_text="What each date column shows. Null must be asked."
    )
    types = serializers.DictField(child=serializers.CharField(), help_text="Of each column that becomes metadata.")
    repeated_ids = serializers.IntegerField(
        help_text="How many ids come again for the same patient with another text or date. Any must be asked about."
    )
    would_supersede = serializers.IntegerField(
        help_text="How many of these records have the id of a document with another text. 0 unless you may browse."
    )
    problems = serializers.ListField(child=serializers.CharField(), help_text="It can be imported when there are none.")
    warnings = serializers.ListField(child=serializers.CharField(), help_text="They do not stop the import.")


def preview_json(result: ImportPreview) -> dict[str, Any]:
    profile = result.preview.profile
    return {
        "mapping": result.mapping.to_json(),
        "columns": list(result.preview.columns),
        "sheets": list(result.sheet_names),
        "encoding": result.encoding,
        "records": [_record_json(record) for record in result.preview.records],
        "date_orders": {column: found.order for column, found in profile.date_orders.items()},
        "types": {column: found.type for column, found in profile.types.items()},
        "repeated_ids": len(profile.repeated.last_rows),
        "would_supersede": result.would_supersede,
        "problems": result.problems,
        "warnings": result.warnings,
    }


def _record_json(record: Record | BadRow) -> dict[str, Any]:
    if isinstance(record, BadRow):
        return {"line": record.line, "error": record.cause}
    patient = record.patient
    return {
        **{name: getattr(record, name) for name in ("line", "source_id", "title", "file", "metadata")},
        "text": record.text[:PREVIEW_CHARACTERS],
        "clinical_date": record.clinical_date and record.clinical_date.isoformat(),
        "record_number": patient.key if patient else "",
        "patient_name": patient.name if patient else "",
        "family_name": patient.family_name if patient else "",
        "given_name": patient.given_name if patient else "",
        "birth_date": patient.birth_date.isoformat() if patient and patient.birth_date else None,
        "labels": [{"question": label.question, "value": label.value, "rater": label.rater} for label in record.labels],
    }


class ReadAgainSerializer(serializers.Serializer[Any]):
    """The pages that match everything given."""

    upload = id_field(required=False)
    document = id_field(required=False)
    page = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1, help_text="A page's number.")
    poor = serializers.BooleanField(default=False, help_text="Only pages that were read poorly, or not at all.")
    profile = serializers.ChoiceField(list(PROFILES), default="", allow_blank=True, help_text="Or else the project's.")


class ReadingSettingsSerializer(EditSerializer, serializers.ModelSerializer[ReadingSettings]):
    profile = serializers.ChoiceField(list(PROFILES))
    languages = serializers.ListField(child=serializers.ChoiceField(list(LANGUAGES)))
    headings = serializers.ListField(child=serializers.CharField())
    record_authority = serializers.ListField(
        child=serializers.CharField(), help_text="The names of the authority that assigns the project's record numbers."
    )

    class Meta:
        model = ReadingSettings
        fields = ["profile", "languages", "headings", "day_first", "record_authority", "accept_test_messages"]
