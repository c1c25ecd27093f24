"""Hands a file to its format. A ZIP is written again with the files in it that are neither theirs nor uploads."""

import copy
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from uuid import UUID

from chartsift.apps.erasure.owners import Whose
from chartsift.apps.integrations.project_import import KIND as TASKS
from chartsift.checksums import sha256_of
from chartsift.errors import UserError
from chartsift.parsers import archives, decoding, text_files
from chartsift.parsers.erasure import KEPT, MENTIONS, REMOVED, UNATTRIBUTED, FileErasure
from chartsift.parsers.fhir import rewriter as fhir_rewriter
from chartsift.parsers.file_types import kind_of
from chartsift.parsers.hl7 import rewriter
from chartsift.parsers.rows import Source
from chartsift.parsers.tables import delimited_rewriter, json_rewriter, workbook_rewriter
from chartsift.parsers.tables.formats import json_rows, ods, parquet, xls, xlsx
from chartsift.parsers.tables.reader import format_of

Cutter = Callable[[FileErasure, Source, Path], None]
TABLES: dict[object, Cutter] = {
    None: delimited_rewriter.cut_delimited,
    json_rows: json_rewriter.cut_json,
    parquet: json_rewriter.cut_parquet,
    xlsx: partial(workbook_rewriter.cut_workbook, xlsx.worksheets),
    xls: partial(workbook_rewriter.cut_workbook, xls.worksheets),
    ods: partial(workbook_rewriter.cut_workbook, ods.worksheets),
}
OTHERS: dict[str, Cutter] = {"hl7": rewriter.cut_hl7, "fhir": fhir_rewriter.cut_fhir, TASKS: json_rewriter.cut_tasks}
_HEADER_BYTES, _HAS_DESCRIPTOR, _MOST_IN_A_DESCRIPTOR = 30, 0x8, 2**32 - 1


def rewrite_file(cut: FileErasure, source: Source, kind: str, out: Path) -> str:
    """Writes what stays, if the tally then has any. Returns the suffix that it needs in place of its own, if any."""
    kind = kind or kind_of(source.path, source.name, source.chosen_encoding)
    try:
        if kind == "zip" or (kind == TASKS and kind_of(source.path, source.name) == "zip"):
            _cut_zip(cut, source, out, has_tasks=kind == TASKS)
        elif kind == "document":
            cut.tally[REMOVED] += _is_their_document(cut, source)
        elif kind != "table":
            OTHERS[kind](cut, source, out)
        elif (form := format_of(source)) or source.chosen_encoding or text_files.is_plain_text(source):
            TABLES[form](cut, source, out)
            return ".xlsx" if form in (xlsx, xls, ods) else ""
        else:
            raise UserError("It is not a table.")
    except (UserError, RecursionError) as error:
        cut.note_damage(error)
        cut.tally[KEPT] = 0
        cut.tally[REMOVED] += _names_them(cut, source)
    return ""


def _names_them(cut: FileErasure, source: Source) -> bool:
    """In a file that no reader can make sense of."""
    with suppress(UserError):
        lines = decoding.read_lines(source.path, source.encoding) if text_files.is_plain_text(source) else ()
        return any(map(cut.owners.theirs.sure_marks.are_in, lines))
    return False


def _is_their_document(cut: FileErasure, source: Source) -> bool:
    if cut.owners.theirs.sure_marks.are_in(source.name) or UUID(sha256_of(source.path)[:32]) in cut.owners.hashes:
        return True
    return (
        text_files.is_text_file(source.path)
        and cut.owners.of_text(text_files.read_text_file(source.path, source.chosen_encoding).text) is Whose.THEIRS
    )


def _cut_zip(cut: FileErasure, source: Source, out: Path, *, has_tasks: bool) -> None:
    gone = set(_their_brat_texts(cut, source)) if has_tasks else set()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as rest, TemporaryDirectory() as room:
        for member in cut.readable(archives.members(source.path)):
            path = member.path if isinstance(member, archives.Member) else _unpacked(member, Path(room, "refused"))
            if cut.owners.theirs.sure_marks.are_in(member.name) or _stem(member.name) in gone:
                cut.tally[REMOVED] += 1
            elif any(map(cut.owners.may_be_their_number, PurePosixPath(_stem(member.name)).parts)):
                cut.tally[UNATTRIBUTED] += not (path and sha256_of(path) in cut.unpacked)
            elif isinstance(member, archives.BadMember) and not path:
                is_anothers = cut.owners.is_another_named_in(_pieces_of(member.name))
                cut.tally[KEPT if is_anothers else UNATTRIBUTED] += 1
                if is_anothers:
                    _copy_sealed(member, rest)
            elif path and sha256_of(path) not in cut.unpacked:
                _add_member(cut, Source(path, member.name), rest, Path(room, "rest"), has_tasks)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _pieces_of(name: str) -> list[str]:
    return [*PurePosixPath(_stem(name) or name).parts, *re.split(r"[\W_]+", name)]


def _their_brat_texts(cut: FileErasure, source: Source) -> Iterator[str]:
    """Each takes its annotations with it."""
    with suppress(UserError):
        for member in archives.members(source.path):
            if isinstance(member, archives.Member) and member.name.lower().endswith(".txt"):
                with suppress(UserError):
                    if _is_their_document(cut, Source(member.path, member.name)):
                        yield _stem(member.name)


def _unpacked(member: archives.BadMember, path: Path) -> Path | None:
    """One that was refused only for its path can be looked into. A ZIP that is nested too deeply cannot."""
    with suppress(UserError):
        if member.packed:
            archives.unpack(*member.packed, path)
            return None if member.name.lower().endswith(".zip") else path
    return None


def _add_member(cut: FileErasure, source: Source, rest: zipfile.ZipFile, out: Path, has_tasks: bool) -> None:
    inner = replace(cut, unpacked=(), tally=Counter())
    kind = TASKS if has_tasks and source.suffix in (".json", ".jsonl") else kind_of(source.path, source.name)
    if has_tasks and source.suffix in (".txt", ".ann") and text_files.is_text_file(source.path):
        with suppress(UserError):
            text = [decoding.clean(decoding.decode_marked(source.path.read_bytes()))]
            out.write_bytes(inner.without_mentions(text, separators="\t\r\n", keeps_length=True)[0].encode())
        suffix, inner.tally[KEPT] = "", 1
    elif kind == "zip":  # Under another suffix, so it was never opened.
        cut.tally[UNATTRIBUTED] += 1
        return
    else:
        suffix = rewrite_file(inner, source, kind, out)
    if not inner.holds_them:
        path, name = source.path, source.name
    else:
        cut.tally.update({count: inner.tally[count] for count in (REMOVED, MENTIONS, UNATTRIBUTED)})
        path, name = out, _stem(source.name) + suffix if suffix else source.name
    if inner.tally[KEPT] or not inner.holds_them:
        cut.tally[KEPT] += 1
        rest.write(path, name)


def _copy_sealed(member: archives.BadMember, rest: zipfile.ZipFile) -> None:
    """Its packed bytes as they are, which `zipfile` has no call for."""
    assert member.packed
    archive, entry = member.packed
    old, new, copied = archive.fp, rest.fp, copy.copy(entry)
    assert old
    assert new
    old.seek(entry.header_offset)
    lengths = struct.unpack("<2H", old.read(_HEADER_BYTES).ljust(_HEADER_BYTES)[-4:])
    old.seek(sum(lengths), 1)
    copied.filename, copied.comment, copied.header_offset = member.name, b"", new.tell()
    new.write(copied.FileHeader())
    left = entry.compress_size
    while chunk := old.read(min(left, 2**20)):
        left -= new.write(chunk)
    if entry.flag_bits & _HAS_DESCRIPTOR:
        layout = "<4sLQQ" if max(entry.file_size, entry.compress_size) > _MOST_IN_A_DESCRIPTOR else "<4sLLL"
        new.write(struct.pack(layout, b"PK\x07\x08", entry.CRC, entry.compress_size, entry.file_size))
    rest.filelist.append(copied)
    rest.start_dir = new.tell()
