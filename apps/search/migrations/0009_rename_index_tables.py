from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("search", "0008_move_out_charts_and_datasets")]

    operations = [
        migrations.RenameModel("Word", "IndexedWord"),
        migrations.RenameModel("Wording", "IndexEntry"),
        migrations.RenameModel("Unindexed", "PendingDocument"),
        migrations.RenameIndex("indexentry", old_name="wording_words", new_name="index_entry_words"),
        migrations.RemoveIndex("indexedword", "word_outlines"),
        migrations.RenameField("indexedword", "outline", "lookalike_key"),
        migrations.AddIndex(
            "indexedword",
            models.Index(
                fields=["project", "lookalike_key"], condition=~models.Q(lookalike_key=""), name="word_lookalikes"
            ),
        ),
        # Only the related name changes, so the foreign key need not be checked again.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "indexentry",
                    "document",
                    models.OneToOneField(
                        "documents.document",
                        models.CASCADE,
                        primary_key=True,
                        serialize=False,
                        related_name="index_entry",
                    ),
                )
            ]
        ),
        migrations.AddField("indexentry", "has_assertions", models.BooleanField(db_default=True)),
        migrations.AddField("pendingdocument", "has_words", models.BooleanField(db_default=False)),
        migrations.RemoveIndex("pendingdocument", "unindexed_in_order"),
        migrations.AddIndex(
            "pendingdocument", models.Index(fields=["project", "has_words", "id"], name="pending_in_order")
        ),
    ]
