import pytest

from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions


@pytest.fixture(scope="session")
def shared_reader():
    with OcrClient() as reader:
        yield reader


@pytest.fixture
def read_page(shared_reader):
    def read(path, number=1, **options):
        (page,) = shared_reader.read(path, [number], ReadOptions(**options))
        return page

    return read
