"""A web server and two sets of workers that share only a PostgreSQL and an S3 server."""

import io
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import psutil
import pytest
from django.core.files.base import ContentFile

from chartsift.errors import UserError
from chartsift.outages import OutageError
from chartsift.storage import s3 as storage_s3
from chartsift.storage import storage_settings
from testing.database_template import with_migrated_database
from testing.faults import consistency_checks
from testing.faults.injection import LIGHT, FaultTrial, busy_worker, frozen, machine
from testing.faults.seaweed import running_seaweed, storage_for
from testing.faults.workload import TIMEOUT_SECONDS
from testing.processes import processes_of, startup_error
from testing.server import running_server, wait_for


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with running_seaweed(tmp_path_factory.mktemp("s3")) as seaweed:
        listening = [held for held in psutil.Process(seaweed.process.pid).net_connections() if held.status == "LISTEN"]
        assert {held.laddr.ip for held in listening} == {"127.0.0.1"}
        yield seaweed


@pytest.fixture
def s3(seaweed):
    return seaweed.settings


@pytest.mark.slow
def test_either_set_of_workers_can_join_die_or_freeze_and_the_bucket_can_stop(seaweed, tmp_path):
    (outbound := tmp_path / "outbound").mkdir()
    shared = LIGHT | seaweed.settings | {"CHARTSIFT_OUTBOUND": str(outbound)}
    with (
        running_server(with_migrated_database(tmp_path / "web"), "--no-workers", env=shared) as server,
        ExitStack() as machines,
    ):
        trial = FaultTrial(server, shared, seed=1, seaweed=seaweed)
        team = trial.team

        def readers():
            return team.api.get(f"{server.url}/healthz").json()["workers"]["read"]

        def unfinished_uploads():
            return consistency_checks.query(server, "SELECT FROM documents_upload WHERE state <> 'done'")

        def keep_busy():
            if not unfinished_uploads():
                team.upload(team.fax(16))

        def take_over(dying, name, *clusters):
            upload = team.upload(team.fax(16))
            wait_for(lambda: team.read(f"uploads/{upload}/").json()["counts"]["pages_read"], TIMEOUT_SECONDS, pause=0.1)
            with busy_worker(server, "documents.read", otherwise=keep_busy):
                joining = machines.enter_context(machine(server, tmp_path / name, shared, *clusters))
                wait_for(lambda: readers() == 2, TIMEOUT_SECONDS, pause=0.3)
                assert unfinished_uploads()
                dying.kill()
                wait_for(lambda: readers() == 1, TIMEOUT_SECONDS, pause=0.3)
            wait_for(lambda: not unfinished_uploads(), TIMEOUT_SECONDS, pause=0.3)
            return joining

        first = machines.enter_context(machine(server, tmp_path / "first", shared, "read"))
        second = take_over(first, "second", "read")
        take_over(second, "third", "read", "learn")
        machines.enter_context(machine(server, tmp_path / "fourth", shared, "train"))
        for sent in (team.archive(), team.table()):
            team.finish(team.upload(sent))
        for _ in range(12):
            team.labelling()
        team.training()
        trial.inject("frozen machine", "scanning")
        trial.inject("S3 server", "exporting")
        wait_for(
            lambda: not consistency_checks.query(server, consistency_checks.UNFINISHED), TIMEOUT_SECONDS, pause=0.3
        )

        assert consistency_checks.problems(server, team) == []
        assert team.read("models/type/versions/").json()
        address = f"datasets/{max(team.writes.datasets)}/data.csv"
        assert team.api.get(address, headers={"Range": "bytes=100-199"}).content == team.read(address).content[100:200]
        assert list(tmp_path.glob("*/files/*")) == []
        wait_for(lambda: not list(tmp_path.glob("third/cache/scratch/*/chartsift-file-*")))
        assert processes_of(tmp_path / "first") == processes_of(tmp_path / "second") == []
        alone = startup_error("worker", "read", "--data", tmp_path / "astray", DATABASE_URL=server.database_url)
        assert "not among this machine's files" in alone


def test_a_file_in_the_bucket_reads_as_one_on_disk_does(s3):
    store, draw = storage_for(s3), random.Random(1)
    content = draw.randbytes(9 * 2**20)  # Large enough to be sent in parts.
    name, expected = store.save("one/table.csv.gz", ContentFile(content)), io.BytesIO(content)
    with store.open(name) as file:
        assert (file.size, file.read()) == (len(content), content)
        for place, whence in [(5, 0), (-70_000, 2), (-100_000, 1), (0, 2), (10, 2), (len(content) - 3, 0)]:
            assert (file.seek(place, whence), file.read(1000)) == (expected.seek(place, whence), expected.read(1000))
    assert file.open("rb").read(10) == content[:10]
    with store.open(store.save("one/empty", ContentFile(b""))) as file:
        assert file.read() == b""
    store.delete(name)
    assert store.listdir("one") == ([], ["empty"])
    with pytest.raises(FileNotFoundError):
        store.open(name)


def test_a_bucket_that_hangs_holds_only_a_few_threads(seaweed, monkeypatch):
    monkeypatch.setattr(storage_s3, "STALLED_SECONDS", 1)
    store = storage_for(seaweed.settings)
    with ThreadPoolExecutor(8) as pool, frozen(seaweed.process):
        calls = [pool.submit(store.exists, "first") for _ in range(8)]
        wait_for(lambda: sum(call.done() for call in calls) == 8 - storage_s3.MAX_CONCURRENT, seconds=25)
    outcomes = Counter(str(call.exception() or call.result()) for call in calls)
    assert outcomes == {
        "True": storage_s3.MAX_CONCURRENT,
        "The S3 server does not answer.": 8 - storage_s3.MAX_CONCURRENT,
    }


def test_a_bucket_that_is_busy_with_long_work_is_not_taken_for_one_that_hangs(s3, monkeypatch):
    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.3)
            page = int(self.path.partition("marker=")[2][:1] or 0) + 1
            more = f"<IsTruncated>{str(page < 9).lower()}</IsTruncated><NextMarker>{page}</NextMarker>"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"<ListBucketResult>{more}</ListBucketResult>".encode())

    monkeypatch.setattr(storage_s3, "STALLED_SECONDS", 2)
    threads = storage_s3.MAX_CONCURRENT + 1
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as slow, ThreadPoolExecutor(threads) as pool:
        threading.Thread(target=slow.serve_forever, daemon=True).start()
        store = storage_for(s3 | {"CHARTSIFT_S3_ENDPOINT": f"http://127.0.0.1:{slow.server_port}"})
        ready = threading.Barrier(threads)

        def list_all():
            assert store.connection  # Making a thread's client takes seconds on a busy machine.
            ready.wait()
            store.listdir("")

        calls = [pool.submit(list_all) for _ in range(threads)]
        errors = [call.exception() for call in calls]
        slow.shutdown()
    assert not any(errors)


def test_a_wrong_key_is_an_outage_and_not_a_bad_file(s3):
    with pytest.raises(OutageError, match="S3 server refused"):
        storage_for(s3 | {"CHARTSIFT_S3_SECRET_KEY": "wrong"}).save("scan", ContentFile(b"x"))


@pytest.mark.parametrize("missing", ["BUCKET", "ENDPOINT", "ACCESS_KEY", "SECRET_KEY"])
def test_half_of_the_settings_are_refused(s3, missing):
    with pytest.raises(UserError, match=f"CHARTSIFT_S3_{missing}"):
        storage_settings(s3 | {f"CHARTSIFT_S3_{missing}": ""})


def test_the_metadata_service_is_asked_only_if_the_operator_says_so(s3, tmp_path, monkeypatch):
    asked = []

    class Metadata(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_PUT = do_GET  # noqa: N815

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Metadata) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{stand_in.server_port}")
        monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
        monkeypatch.setenv("HOME", str(tmp_path))
        assert storage_for(s3).exists("first")
        assert asked == []
        by_role = {"CHARTSIFT_S3_ACCESS_KEY": "", "CHARTSIFT_S3_SECRET_KEY": "", "CHARTSIFT_S3_CREDENTIALS": "machine"}
        with pytest.raises(OutageError, match="NoCredentialsError"):
            storage_for(s3 | by_role).exists("first")
        assert asked
        stand_in.shutdown()
