"""What a table would do to the patients and documents on file. Only those who may browse are told."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from chartsift.accounts.models import Member
from chartsift.apps.documents.bulk_writes import text_list
from chartsift.apps.documents.importing import incoming_documents
from chartsift.apps.documents.models import UNPADDED_NUMBER, Document, Patient
from chartsift.parsers.hashes import document_identity
from chartsift.parsers.record import Record
from chartsift.parsers.rows import BadRow


def would_supersede(member: Member, records: Iterable[Record | BadRow]) -> int:
    """A column of row numbers, taken for ids, would have one table correct another. This shows it beforehand."""
    hashes = {}
    for record in records:
        if isinstance(record, Record) and record.source_id:
            who, content = record.patient.key if record.patient else "", incoming_documents.content_hash(record)
            hashes[document_identity(who, record.source_id, content, None)] = content
    on_file = Document.objects.visible_to(member).current().filter(identity__in=hashes)
    return sum(hashes[identity] != content for identity, content in on_file.values_list("identity", "content_hash"))


def unpadded_forms(key: str) -> list[str]:
    """Without leading zeros, and as the bare number that a workbook may hold under a format such as "MRN-"000000."""
    number, at, authority = key.partition("@")
    digits = "" if number.isdecimal() else re.sub(r"\D", "", number).lstrip("0")
    return [key.lstrip("0"), digits + at + authority] if digits else [key.lstrip("0")]


def leading_zeros_warning(project_id: int, numbers: Collection[str]) -> str:
    """A spreadsheet drops the zeros when it saves a file again, so either side may be the one without them."""
    if not numbers:
        return ""
    forms = {number: unpadded_forms(number) for number in numbers}
    sought = text_list(chain.from_iterable(forms.values()))
    patients = Patient.objects.filter(project=project_id).alias(bare=UNPADDED_NUMBER).filter(bare__in=sought)
    on_file = defaultdict(list)
    for number in patients.values_list("record_number", flat=True):
        on_file[number.lstrip("0")].append(number)
    found = {number: [one for form in own for one in on_file.get(form, ())] for number, own in forms.items()}
    alike = [number for number, others in found.items() if others and number not in others]
    if not alike:
        return ""
    example = min(alike)
    subject = f"{len(alike):,} record numbers differ" if alike[1:] else "1 record number differs"
    return (
        f"{subject} only by leading zeros or a prefix from those on file: this table has {example} "
        f"where {found[example][0]} is on file. A row with that patient's name or birth date is taken for them. Any "
        "other adds a second patient, with a warning. To avoid that, write the numbers as they are on file."
    )
