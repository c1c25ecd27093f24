"""Downloads that resume: one range of bytes, as in RFC 9110."""

import re
from collections.abc import Iterator

from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.cache import get_conditional_response
from django.utils.http import content_disposition_header

from chartsift.apps.datasets.models import DatasetFile

_RANGE = re.compile(r"bytes=(\d{1,19})-(\d{0,19})|bytes=-(\d{1,19})", re.ASCII | re.IGNORECASE)
CHUNK = 2**20


def ranged_response(request: HttpRequest, stored: DatasetFile, name: str, media_type: str) -> HttpResponseBase:
    """The ETag is the file's SHA-256. A range that is malformed, or one of several, gets the whole file."""
    etag, size = f'"{stored.sha256}"', stored.size
    headers = {"ETag": etag, "Accept-Ranges": "bytes"}
    if unchanged := get_conditional_response(request, etag):
        unchanged["ETag"] = etag
        return unchanged
    asked = request.headers.get("If-Range", etag) == etag and _RANGE.fullmatch(request.headers.get("Range", ""))
    if not asked or (asked[2] and int(asked[2]) < int(asked[1])):
        file = stored.file.storage.open(stored.file.name or "")
        return FileResponse(file, as_attachment=True, filename=name, content_type=media_type, headers=headers)
    start = max(size - int(asked[3]), 0) if asked[3] else int(asked[1])
    end = min(int(asked[2] or size) + 1, size)
    if start >= size:
        return HttpResponse(status=416, headers={**headers, "Content-Range": f"bytes */{size}"})
    headers["Content-Range"], headers["Content-Length"] = f"bytes {start}-{end - 1}/{size}", str(end - start)
    headers["Content-Disposition"] = content_disposition_header(True, name) or ""
    return StreamingHttpResponse(_bytes(stored, start, end), status=206, content_type=media_type, headers=headers)


def _bytes(stored: DatasetFile, start: int, end: int) -> Iterator[bytes]:
    with stored.file.open("rb") as file:
        file.seek(start)
        for place in range(start, end, CHUNK):
            yield file.read(min(CHUNK, end - place))
