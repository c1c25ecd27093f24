"""Looks for a pattern everywhere that ChartSift keeps anything."""

import gzip
import io
import re
import tarfile
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pypdf
import pypdfium2
from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.files.storage import default_storage
from django.db import connection

from chartsift.apps.documents.stored_files import list_files
from chartsift.backups import tables


def unpacked(content):
    """The bytes, and whatever is packed in them."""
    yield content.replace(b"\0", b"")  # which also reads UTF-16 and UTF-32
    if content.startswith(b"\x1f\x8b"):
        yield from unpacked(gzip.decompress(content))
    elif content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        open_ones = [entry for entry in archive.infolist() if not entry.flag_bits & 1]
        yield from (part for entry in open_ones for part in unpacked(archive.read(entry)))
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            yield from (part for one in tar if one.isfile() for part in unpacked(tar.extractfile(one).read()))
    elif content.startswith(b"PAR1"):
        table = pq.read_table(io.BytesIO(content))
        dictionaries = [getattr(chunk, "dictionary", None) for column in table.columns for chunk in column.chunks]
        yield f"{table.to_pylist()}{table.schema.metadata}{[one.to_pylist() for one in dictionaries if one]}".encode()
    elif content.startswith(b"%PDF"):
        yield from (page.get_textpage().get_text_range().encode() for page in pypdfium2.PdfDocument(content))
        reader = pypdf.PdfReader(io.BytesIO(content))
        for one in map(reader.get_object, reader.xref[0]):  # drawn or not
            yield one.get_data() if isinstance(one, pypdf.generic.StreamObject) else repr(one).encode()


def _files():
    for root in (Path(settings.MEDIA_ROOT), settings.DATA.cache):
        yield from ((path, path.read_bytes()) for path in root.rglob("*") if path.is_file())
    for name in list_files():
        with default_storage.open(name) as file:
            yield Path(name), file.read()


def traces_of(pattern):
    """The tables and the folders in which it stands."""
    found = set()
    with connection.cursor() as cursor:
        for table in tables.columns():
            cursor.execute(f'SELECT FROM "{table}" whole WHERE whole::text ~* %s', [pattern])
            found |= {table} if cursor.rowcount else set()
    if any(re.search(pattern, str(session.get_decoded()), re.I) for session in Session.objects.all()):
        found.add("django_session")
    for path, content in _files():
        if any(re.search(pattern.encode(), part, re.I) for part in (bytes(path), *unpacked(content))):
            found.add(f"{path.parents[1].name}/")
    return found
