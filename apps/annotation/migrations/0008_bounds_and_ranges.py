from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0007_formulas_and_dimensions"),
        ("documents", "0006_report_versions"),
    ]

    operations = [
        migrations.AddField(
            model_name="fact",
            name="high",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="fact",
            name="is_strict",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="fact",
            name="low",
            field=models.FloatField(null=True),
        ),
        migrations.AddIndex(
            model_name="fact",
            index=models.Index(
                condition=models.Q(("low__isnull", False), ("high__isnull", False), _connector="OR"),
                fields=["question", "document"],
                name="fact_inexact",
            ),
        ),
    ]
