"""Takes over these tables, with their rows, from the search app."""

from django.db import migrations

from chartsift.apps.search.migrations._operations import CopyModelState


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("search", "0007_dataset_erasures"),
    ]

    operations = [
        migrations.RunSQL(
            sql=[
                "ALTER TABLE search_following RENAME TO charts_followedpatient",
                "ALTER TABLE search_seen RENAME TO charts_seendocument",
                "ALTER TABLE search_signoff RENAME TO charts_signoff",
                "ALTER TABLE search_triagerule RENAME TO charts_triagerule",
                "UPDATE django_content_type SET model = 'followedpatient' WHERE app_label = 'search' AND model = 'following'",
                "UPDATE django_content_type SET model = 'seendocument' WHERE app_label = 'search' AND model = 'seen'",
                "UPDATE django_content_type SET app_label = 'charts' WHERE app_label = 'search' AND model IN ('followedpatient', 'seendocument', 'signoff', 'triagerule')",
            ],
            state_operations=[
                CopyModelState("SignOff"),
                CopyModelState("TriageRule"),
                CopyModelState("Following", "FollowedPatient"),
                CopyModelState("Seen", "SeenDocument"),
            ],
        ),
    ]
