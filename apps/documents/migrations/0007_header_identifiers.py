from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("documents", "0006_report_versions"),
    ]

    operations = [
        migrations.AddField(
            model_name="document",
            name="header_identifiers",
            field=models.JSONField(null=True),
        ),
    ]
