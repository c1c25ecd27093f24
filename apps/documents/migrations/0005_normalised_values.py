from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("documents", "0004_lent_attributes")]

    operations = [
        migrations.AddField("document", "normalised_metadata", models.JSONField(db_default={}, default=dict)),
        migrations.AddField("patient", "normalised_attributes", models.JSONField(db_default={}, default=dict)),
    ]
