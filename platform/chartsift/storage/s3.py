import base64
import errno
import hashlib
import io
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from chartsift.outages import OutageError

CLIENT_CONFIG = Config(
    defaults_mode="standard",  # The mode "auto", from a stray AWS setting, would ask the metadata address.
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=20,
    signature_version="s3v4",
    # Some servers refuse boto3's checksum trailers, and some store them as part of the file. The signed SHA-256 and
    # the Content-MD5 header let a server refuse a damaged upload instead.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"addressing_style": "path", "payload_signing_enabled": True},
)
MAX_CONCURRENT = 4  # Of a web process's eight threads.
STALLED_SECONDS = 5


class _ConcurrencyLimit:
    """A hung server blocks each caller for over a minute, so only a few threads may wait for it."""

    def __init__(self) -> None:
        self.slots, self.last_progress = threading.BoundedSemaphore(MAX_CONCURRENT), 0.0

    @contextmanager
    def slot(self) -> Iterator[None]:
        while not self.slots.acquire(timeout=0.1):
            if time.monotonic() > self.last_progress + STALLED_SECONDS:
                raise OutageError("The S3 server does not answer.")
        self.note_progress()
        try:
            yield
        finally:
            self.slots.release()

    def note_progress(self, **_: Any) -> None:
        self.last_progress = time.monotonic()


_limit = _ConcurrencyLimit()


@contextmanager
def _s3_request() -> Iterator[None]:
    try:
        with _limit.slot():
            yield
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code == "NoSuchKey":
            raise FileNotFoundError(errno.ENOENT, "The bucket holds no such file") from error
        raise OutageError(f"The S3 server refused a request ({code}).") from error
    except (BotoCoreError, Boto3Error, HTTPError) as error:  # A TLS stream that breaks raises the last.
        raise OutageError(f"The S3 server cannot be reached ({type(error).__name__}).") from error


def _add_content_md5(params: dict[str, Any], **_: Any) -> None:
    body, digest = params["body"], hashlib.md5(usedforsecurity=False)
    start = body.tell()
    while chunk := body.read(2**20):
        digest.update(chunk)
    body.seek(start)
    params["headers"]["Content-MD5"] = base64.b64encode(digest.digest()).decode()


class BucketStorage(S3Storage):
    """Files on an S3 server, read as streams. Any trouble with the server is an outage."""

    client_config = CLIENT_CONFIG

    _save = _s3_request()(S3Storage._save)
    delete = _s3_request()(S3Storage.delete)
    exists = _s3_request()(S3Storage.exists)
    listdir = _s3_request()(S3Storage.listdir)
    size = _s3_request()(S3Storage.size)
    get_modified_time = _s3_request()(S3Storage.get_modified_time)

    def _create_session(self) -> Any:
        session = super()._create_session()
        session.events.register("after-call.s3", _limit.note_progress)  # A large file holds its slot for many requests.
        for operation in ("PutObject", "UploadPart"):
            session.events.register(f"before-call.s3.{operation}", _add_content_md5)
        return session

    def get_object_parameters(self, name: str) -> dict[str, str]:
        # Otherwise the browser's content type would be kept, and a name ending in .gz would set an encoding.
        return {"ContentType": "application/octet-stream"}

    def _open(self, name: str, mode: str = "rb") -> File:
        if mode != "rb":
            raise ValueError("A stored file is only ever read, as bytes.")
        return _S3File(self.bucket.Object(self._normalize_name(name)), name)


class _S3File(File):
    def __init__(self, source: Any, name: str) -> None:
        self.source = source
        stream = _S3Stream(source)
        super().__init__(io.BufferedReader(stream, 2**16), name)
        self.size = stream.size

    def open(self, mode: str | None = None, *args: Any, **options: Any) -> Any:
        if self.closed:
            self.file = io.BufferedReader(_S3Stream(self.source), 2**16)
        return super().open(mode)


class _S3Stream(io.RawIOBase):
    """Streams a file with one request, and one more for each seek. django-storages would download it whole."""

    def __init__(self, source: Any) -> None:
        self.source, self.position, self.body_position, self.body = source, 0, 0, io.BytesIO()
        with _s3_request():
            reply = source.get()
        self.body, self.size = reply["Body"], reply["ContentLength"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        with _s3_request():
            if self.position != self.body_position:
                self.body.close()
                self.body = self.source.get(Range=f"bytes={self.position}-")["Body"]
            data = self.body.read(len(buffer))
        buffer[: len(data)] = data
        self.position = self.body_position = self.position + len(data)
        return len(data)

    def close(self) -> None:
        self.body.close()
        super().close()
