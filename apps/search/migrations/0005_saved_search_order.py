from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("search", "0004_sign_off_patient_and_met_rules")]

    operations = [
        migrations.AddField(
            model_name="savedsearch",
            name="order",
            field=models.CharField(
                choices=[
                    ("-received", "Newest arrival"),
                    ("received", "Oldest arrival"),
                    ("-date", "Latest report date"),
                    ("date", "Earliest report date"),
                    ("relevance", "Relevance"),
                ],
                db_default="-received",
                default="-received",
                max_length=10,
            ),
        ),
    ]
