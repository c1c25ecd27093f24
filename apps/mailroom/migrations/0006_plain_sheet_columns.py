from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("mailroom", "0005_shared_leases_and_plain_names")]

    operations = [
        migrations.RenameField("sheet", "arrived", "original_page"),
        migrations.RenameField("sheet", "names", "named_patient"),
        migrations.RenameField("sheet", "turned", "rotation"),
    ]
