import io
import zipfile

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes or the parts of a ZIP. Like a stored upload, the file has no suffix unless given one."""

    def write(content, name="stored", encoding="utf-8"):
        if isinstance(content, dict):
            with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
                for part, data in content.items():
                    archive.writestr(part, data)
            content = packed.getvalue()
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write
