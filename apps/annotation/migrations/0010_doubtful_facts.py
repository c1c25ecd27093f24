from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0009_scored_revisions"),
    ]

    operations = [
        migrations.AddField(
            model_name="fact",
            name="is_doubtful",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
