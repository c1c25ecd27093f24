from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("search", "0012_cost_of_matching")]

    operations = [migrations.AddField("pendingdocument", "is_priority", models.BooleanField(db_default=False))]
