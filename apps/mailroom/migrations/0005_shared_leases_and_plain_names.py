import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("mailroom", "0004_repair_type_question_and_repeats")]

    operations = [
        migrations.RenameField("sheet", "cues", "features"),
        migrations.RenameField("proposal", "found", "details"),
        migrations.RenameField("fax", "held_until", "expires_at"),
        # A fax that nobody has open gets a lease that has already expired.
        migrations.AlterField("fax", "expires_at", models.DateTimeField(default=django.utils.timezone.now)),
    ]
