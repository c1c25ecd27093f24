from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("erasure", "0001_initial"), ("contenttypes", "0002_remove_content_type_name")]

    operations = [
        migrations.AlterModelTable("erasure", None),
        migrations.RunSQL("UPDATE django_content_type SET app_label = 'erasure' WHERE app_label = 'workflows'"),
    ]
