"""Someone who has seen a dataset's values can no longer label those subjects blind."""

from collections.abc import Sequence

from django.db import transaction

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets.deidentification.pseudonyms import parse_row_id
from chartsift.apps.datasets.models import Dataset
from chartsift.sql import execute

_SHOWN = """
    SELECT (said ->> 0)::bigint FROM shown, jsonb_array_elements(coalesce(facts, '[]') || coalesce(answers, '[]')) said
"""
# A row that matched a search on facts reveals something about those facts.
_SEARCHED = """
    UNION ALL SELECT subject_id FROM annotation_fact JOIN shown USING (document_id)
    UNION ALL SELECT fact.subject_id FROM annotation_fact fact
    JOIN documents_document document ON document.id = fact.document_id
    JOIN shown ON shown.patient_id = document.patient_id AND shown.document_id IS NULL
    UNION ALL SELECT subject.id FROM annotation_subject subject JOIN shown USING (patient_id)
    WHERE EXISTS (SELECT FROM annotation_fact WHERE subject_id = subject.id)
"""


@transaction.atomic
def record_exposure(member: Member, dataset: Dataset, row_ids: Sequence[str | int] | None = None) -> None:
    """For the rows with these released ids, or for all rows."""
    if not member.may(Right.LABEL) or dataset.seen_by.filter(pk=member.user_id).exists():
        return
    execute(
        f"""
        WITH shown AS NOT MATERIALIZED (
            SELECT * FROM datasets_datasetrow
            WHERE dataset_id = %(dataset)s {"" if row_ids is None else "AND key = ANY(%(keys)s)"}
        )
        INSERT INTO annotation_exposure (subject_id, user_id)
        SELECT id, %(user)s FROM annotation_subject
        WHERE id IN ({_SHOWN} {_SEARCHED if dataset.sheet["search_uses_facts"] else ""})
        ORDER BY id ON CONFLICT DO NOTHING
        """,
        {"dataset": dataset.pk, "keys": list(map(parse_row_id, row_ids or ())), "user": member.user_id},
    )
    if row_ids is None:
        dataset.seen_by.add(member.user_id)
