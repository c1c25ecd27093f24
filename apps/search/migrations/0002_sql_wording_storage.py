from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("search", "0001_initial")]

    operations = [
        # A search tests thousands of rows, so all but the longest stay whole in the page, and none is compressed.
        migrations.RunSQL(
            "ALTER TABLE search_wording SET (toast_tuple_target = 8160),"
            " ALTER words SET STORAGE EXTERNAL, ALTER sequence SET STORAGE EXTERNAL,"
            " ALTER sequence SET STATISTICS 0",
            migrations.RunSQL.noop,
        ),
    ]
