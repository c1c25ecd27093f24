from django.db import migrations

MOVED = ["DatasetFile", "DatasetRow", "Dataset", "Following", "Seen", "SignOff", "TriageRule"]


class Migration(migrations.Migration):
    dependencies = [
        ("charts", "0001_move_from_search"),
        ("datasets", "0001_move_from_search"),
        ("search", "0007_dataset_erasures"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel(name) for name in MOVED])
    ]
