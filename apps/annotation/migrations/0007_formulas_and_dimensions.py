from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0006_open_slots_and_shared_leases"),
    ]

    operations = [
        migrations.AddField(
            model_name="question",
            name="dimensions",
            field=models.CharField(blank=True, db_default="", max_length=10),
        ),
        migrations.AddField(
            model_name="question",
            name="formula",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="question",
            name="is_also_asked",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
