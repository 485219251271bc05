import threading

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
def server(tmp_path):
    with ebbline.Server(f"ipc://{tmp_path}/server", cell_policy="laxity") as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        yield server
        server.stop()
        thread.join()
