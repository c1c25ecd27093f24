"""An option implies its question. Not knowing that, the planner expects far too few facts to match a search."""

from django.db import migrations

CREATE = "CREATE STATISTICS fact_options (dependencies, mcv) ON question_id, option_id FROM annotation_fact"


class Migration(migrations.Migration):
    dependencies = [("annotation", "0010_doubtful_facts")]

    operations = [migrations.RunSQL([CREATE, "ANALYZE annotation_fact"], "DROP STATISTICS fact_options")]
