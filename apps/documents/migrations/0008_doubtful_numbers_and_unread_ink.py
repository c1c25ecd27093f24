from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("documents", "0007_header_identifiers"),
    ]

    operations = [
        migrations.AddField(
            model_name="page",
            name="has_unread_ink",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="reading",
            name="doubtful",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="reading",
            name="unread_ink",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(
                condition=models.Q(("has_unread_ink", True)), fields=["document"], name="pages_with_unread_ink"
            ),
        ),
    ]
