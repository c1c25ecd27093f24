"""A real S3 server, which only this machine can reach."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from django.core.files.base import ContentFile

from chartsift.launcher.tools import cache_folder, installed
from chartsift.outages import OutageError
from chartsift.storage import storage_settings
from chartsift.storage.s3 import BucketStorage
from testing.server import wait_for

PARTS = ("master", "volume", "filer", "s3")
PORTS = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]


def storage_for(settings):
    return BucketStorage(**storage_settings(settings)["OPTIONS"])


class Seaweed:
    def __init__(self, command, folder, settings, port):
        self.command, self.folder, self.settings, self.port = command, folder, settings, port

    def start(self):
        with (self.folder / "log").open("a") as log:
            home = {"HOME": str(self.folder)}
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=home, stdout=log, stderr=log)
        wait_for(self.is_listening, pause=0.3)

    def is_listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running_seaweed(folder):
    program = installed(cache_folder(), "seaweedfs", 4) / "weed"
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS}
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "only for tests"}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = {
        **ports,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "dir": ".",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 20,
        "volume.preStopSeconds": 0,
        "s3": "true",
        "s3.config": "users.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    settings = {
        "CHARTSIFT_S3_BUCKET": "records/chartsift",
        "CHARTSIFT_S3_ENDPOINT": f"http://127.0.0.1:{ports['s3.port']}",
        "CHARTSIFT_S3_ACCESS_KEY": "test",
        "CHARTSIFT_S3_SECRET_KEY": "only for tests",
    }
    command = [program, "server", *(f"-{name}={value}" for name, value in options.items())]
    seaweed = Seaweed(command, folder, settings, ports["s3.port"])
    try:
        seaweed.start()
        (store := storage_for(settings)).bucket.create()

        def takes_a_file():
            with suppress(OutageError):
                return store.save("first", ContentFile(b"x"))
            return None

        wait_for(takes_a_file, pause=0.3)
        yield seaweed
    finally:
        seaweed.kill()
        for part in PARTS:  # No option moves these.
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[part + '.port']}.sock").unlink(missing_ok=True)
