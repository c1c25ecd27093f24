"""Takes over these tables, with their rows, from the search app."""

import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations

from chartsift.apps.search.migrations._operations import CopyModelState


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("search", "0007_dataset_erasures"),
    ]

    operations = [
        migrations.RunSQL(
            sql=[
                "ALTER TABLE search_dataset RENAME TO datasets_dataset",
                "ALTER TABLE search_datasetfile RENAME TO datasets_datasetfile",
                "ALTER TABLE search_datasetrow RENAME TO datasets_datasetrow",
                "ALTER TABLE search_dataset_readers RENAME TO datasets_dataset_readers",
                "ALTER TABLE search_dataset_seen_by RENAME TO datasets_dataset_seen_by",
                "DROP FUNCTION pgtrigger_frozen_datasets_never_change_7eab7 CASCADE",
                "UPDATE django_content_type SET app_label = 'datasets' WHERE app_label = 'search' AND model ~ '^dataset'",
            ],
            state_operations=[CopyModelState("Dataset"), CopyModelState("DatasetFile"), CopyModelState("DatasetRow")],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="dataset",
            trigger=pgtrigger.compiler.Trigger(
                name="frozen_datasets_never_change",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.frozen_at IS NOT NULL AND (OLD.name, OLD.version, OLD.choices, OLD.sheet, OLD.checksum, OLD.frozen_at) IS DISTINCT FROM (NEW.name, NEW.version, NEW.choices, NEW.sheet, NEW.checksum, NEW.frozen_at))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="f4e28a347e146a7b2b9ec24bc5cefb907a2d1a2a",
                    operation="UPDATE",
                    pgid="pgtrigger_frozen_datasets_never_change_09552",
                    table="datasets_dataset",
                    when="BEFORE",
                ),
            ),
        ),
    ]
