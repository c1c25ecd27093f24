from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0005_project_purpose")]

    operations = [
        migrations.RenameModel("Receipt", "IdempotencyRecord"),
        migrations.RemoveConstraint("idempotencyrecord", "one_receipt"),
        migrations.AddConstraint(
            "idempotencyrecord", models.UniqueConstraint(fields=("user", "key"), name="one_record_for_a_key")
        ),
    ]
