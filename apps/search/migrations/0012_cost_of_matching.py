"""PostgreSQL takes a regular expression to be as cheap as a comparison, and so tries it before cheaper conditions."""

from django.db import migrations

CREATE = """
    CREATE FUNCTION search_sequence_matches(sequence text, pattern text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS 'BEGIN RETURN sequence ~ pattern; END'
"""


class Migration(migrations.Migration):
    dependencies = [("search", "0011_index_changes")]

    operations = [migrations.RunSQL(CREATE, "DROP FUNCTION search_sequence_matches")]
