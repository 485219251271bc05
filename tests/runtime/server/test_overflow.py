import socket
from contextlib import suppress

import pytest
from structlog.testing import CapturingLogger

from ebbline.server import overflow
from ebbline.server.overflow import Overflow


@pytest.mark.skipif(not Overflow.works(), reason="it reads /proc")
def test_a_sender_that_is_cut_while_it_waits_for_room_hears_of_it(monkeypatch):
    monkeypatch.setattr(overflow, "STEP_BYTES", 0)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), 0.2) as sender,
    ):
        with listener.accept()[0] as reader:
            with pytest.raises(TimeoutError):
                sender.sendall(bytes(2**26))
            Overflow(CapturingLogger()).look([f"tcp://127.0.0.1:{listener.getsockname()[1]}"])
            with suppress(ConnectionError):
                while reader.recv(8192):  # as ZeroMQ does, before it closes
                    pass
        sender.settimeout(10)
        with pytest.raises(ConnectionError):
            sender.sendall(bytes(2**26))
