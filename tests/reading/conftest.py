import pytest
from evotune.service.reading.options import ReadOptions
from evotune.service.reading.reader import read_series


@pytest.fixture
def save(tmp_path):
    """Write text, lines or bytes to a file and give its path."""

    def save(content, name="data.csv"):
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    """Read text, lines, bytes, a path or a DataFrame as a series."""

    def read(source, **options):
        if isinstance(source, str | list | bytes):
            source = save(source)
        return read_series(source, ReadOptions(**options))

    return read
