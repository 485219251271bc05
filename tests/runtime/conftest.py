import tempfile
import threading
from pathlib import Path

import pytest

import ebbline


class Clock:
    """Time that passes only when someone sleeps."""

    now_s = 0.0

    def __call__(self):
        return self.now_s

    def sleep(self, time_s):
        self.now_s += time_s + 1e-6


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def short_path():
    """A folder whose path fits an ipc endpoint, which on macOS `tmp_path` does not."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def server(short_path):
    with ebbline.Server(f"ipc://{short_path}/server", cell_policy="laxity") as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        yield server
        server.stop()
        thread.join()
