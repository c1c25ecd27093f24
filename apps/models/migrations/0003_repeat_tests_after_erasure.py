from django.db import migrations

# As `goals.revoke_and_test_again` does, for the goals that an earlier release's erasure left waiting.
STRIKE_LAST_TEST = """
    UPDATE models_goal SET tests = tests - 1, tested_on = 0, needed = 0, reviewed = ''
    WHERE version_id IS NULL AND tests > 0 AND starts_with(note, 'A patient was erased')
"""


class Migration(migrations.Migration):
    dependencies = [("models", "0002_deep_models")]

    operations = [migrations.RunSQL(STRIKE_LAST_TEST, migrations.RunSQL.noop)]
