from django.utils.http import content_disposition_header


def attachment_headers(name: str, media_type: str) -> dict[str, str]:
    """For UTF-8 text that a browser is to save as a file."""
    disposition = content_disposition_header(True, name) or ""
    return {"Content-Type": f"{media_type}; charset=utf-8", "Content-Disposition": disposition}
