import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotation", "0005_replies_and_recomputed_facts")]

    operations = [
        migrations.RemoveIndex("subject", "subject_queue"),
        migrations.RenameField("subject", "open_seats", "open_slots"),
        migrations.AddIndex(
            "subject",
            models.Index(
                fields=["project", "is_audit", "batch", "-is_started", "-priority", "id"],
                condition=models.Q(open_slots__gt=0),
                name="subject_queue",
            ),
        ),
        migrations.AlterField("assignment", "expires_at", models.DateTimeField(default=django.utils.timezone.now)),
    ]
