import pytest

from ebbline_sdk.traces import TraceSource


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes, under a name that a glob would misread."""

    def save(content, name="load [1].csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda content, **keys: TraceSource(trace=saved(content), **keys).read()
