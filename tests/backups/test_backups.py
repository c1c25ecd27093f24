import io
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction

from chartsift.apps.annotation.models import Fact
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.versions import create_dataset
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Page, Upload
from chartsift.apps.documents.stored_files import list_files, save_file
from chartsift.apps.models.models import Version
from chartsift.apps.models.scopes import project_models
from chartsift.apps.models.versions import add_version
from chartsift.backups import archive, stored_files, tables, verify
from chartsift.backups.create import atomic_private_file, create_backup
from chartsift.errors import UserError
from chartsift.jobs.worker import claim, run_job
from testing.factories import add_document, add_question, answer, facts_of, subject_of

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _own_store(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "files"


def upload(member, text):
    return receive(member, io.BytesIO(text.encode()), name="note.txt")


def elsewhere(act):
    """On another connection, as a web process or a worker would."""

    def acting():
        try:
            return act()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(acting).result()


def saved(folder):
    with atomic_private_file(path := folder / "backup.tar") as stream:
        return path, create_backup(stream)


def rows_of(table):
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT whole::text FROM "{table}" whole ORDER BY 1')
        return cursor.fetchall()


def schema():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema UNION ALL"
            " SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint"
            " WHERE connamespace = current_schema::regnamespace UNION ALL"
            " SELECT tgname || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1"
        )
        return cursor.fetchall()


def test_a_backup_is_of_one_instant_while_work_goes_on(manager, project, tmp_path, monkeypatch):
    add_question(project, "note", kind="text")
    first, second = (add_document(project, text) for text in ("Tab\there \\N, 폐렴\r\n\\.\n😀", "Second"))
    answer(manager, first, note="before")
    uploads = [upload(manager, f"Note {number}") for number in range(4)]
    Upload.objects.filter(pk=upload(manager, "The newest id is gone.").pk).delete()
    opening, dumping, instant = stored_files.open_if_exists, tables.dump, {}

    def replace(name):
        Upload.objects.filter(file=name).delete()
        default_storage.delete(name)
        upload(manager, "Its successor")

    def open_amid_changes(name):
        # Each of the first files goes just before it is copied, in a snapshot too, and another takes its place.
        if len(uploads) < 10:
            uploads.append(elsewhere(lambda: replace(name)))
        return opening(name)

    def dump_amid_changes(*arguments):
        instant.update({table: rows_of(table) for table in tables.columns()})
        instant.update(files=set(Upload.objects.values_list("file", flat=True)), last=Upload.objects.latest("pk").pk)
        elsewhere(lambda: (answer(manager, second, note="after"), replace(min(instant["files"]))))
        return dumping(*arguments)

    monkeypatch.setattr(stored_files, "open_if_exists", open_amid_changes)
    monkeypatch.setattr(tables, "dump", dump_amid_changes)
    path, outcome = saved(tmp_path)
    assert not outcome.problems

    before = schema()
    with archive.open_backup(path) as backup, transaction.atomic():
        assert {name for name, _, _ in backup.members(archive.FILES)} == instant["files"]
        connection.cursor().execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        assert tables.load(backup) == []
        assert {table: rows_of(table) for table in tables.columns()}.items() <= instant.items()
        assert (facts_of(first), facts_of(second)) == ({"note": ("one_person", ["before"])}, {})
        assert schema() == before
        assert upload(manager, "After the restore").pk > instant["last"]
        transaction.set_rollback(True)


def test_damage_to_any_kind_of_file_is_found_and_repaired(manager, project, tmp_path):
    add_question(project, "type", "lab", "scan")
    document = add_document(project)
    Page.objects.update(image=save_file(project.pk, "pages", ContentFile(b"picture"), ".png"))
    model = save_file(project.pk, "models", ContentFile(b"model"), ".tar")
    add_version(project_models(project.pk)[0][0], "default", [], file=model, size=5)
    dataset = create_dataset(manager, name="All", definition=DatasetDefinition(questions=["type"]))
    while job := claim("test", ["read"]):
        run_job(job)
    names = {
        "upload": upload(manager, "A note").file.name,
        "page image": document.pages.get().image.name,
        "model version": Version.objects.get().file,
        "dataset": dataset.files.get().file.name,
    }
    path, _ = saved(tmp_path)
    assert verify.check_files(Counter()) == []

    for problem in ("altered", "missing"):
        for name in names.values():
            content = (file := tmp_path / "files" / name).read_bytes()
            file.write_bytes(b"\0" + content[1:]) if problem == "altered" else file.unlink()
        problems = verify.check_files(Counter())
        assert {problem.kind: (problem.problem, problem.file) for problem in problems} == {
            kind: (problem, name) for kind, name in names.items()
        }
        assert create_backup(io.BytesIO()).problems == problems
        with archive.open_backup(path) as backup:
            verify.restore_files(problems, backup)
        assert verify.check_files(Counter()) == []


def test_a_changed_lost_or_doubled_fact_is_found_and_derived_again(manager, project):
    add_question(project, "size", kind="number")
    documents = [add_document(project, f"Size {number}") for number in range(4)]
    for number, document in enumerate(documents):
        answer(manager, document, size=str(number))
    right = [facts_of(document) for document in documents]
    assert list(verify.check_facts(Counter())) == []

    documents[0].facts.update(number=9)
    documents[1].facts.all().delete()
    Fact.objects.bulk_create([Fact(**{**documents[2].facts.values().get(), "id": None})])
    inconsistent = [problem.id for problem in verify.check_facts(Counter())]
    assert inconsistent == [subject_of(document).pk for document in documents[:3]]
    verify.rebuild_facts(inconsistent)
    assert list(verify.check_facts(Counter())) == []
    assert [facts_of(document) for document in documents] == right


def test_only_old_files_that_no_row_names_are_strays(manager, project, tmp_path):
    named = upload(manager, "A note").file.name
    old, young = (save_file(project.pk, "pages", ContentFile(b"picture")) for _ in range(2))
    foreign = {default_storage.save(name, ContentFile(b"more")) for name in ("backup.tar", f"staging/{old}")}
    for name in (named, old, *foreign):
        os.utime(tmp_path / "files" / name, (time.time() - 90_000,) * 2)
    (path := tmp_path / "files" / named).rename(moved := path.with_name("moved"))
    with pytest.raises(UserError, match="files are missing"):
        verify.remove_orphans(verify.check_files(Counter()))
    moved.rename(path)
    assert verify.remove_orphans(verify.check_files(Counter())) == 1
    assert set(list_files()) == {named, young, *foreign}


def test_a_backup_that_fails_leaves_no_file(project, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "dump", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        saved(tmp_path)
    assert not list(tmp_path.glob("backup*"))
