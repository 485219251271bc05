"""A client on a path that is slow, dead or IPv6 only."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from ebbline import Client, NoReplyError
from ebbline.client.dialing import Dialing
from ebbline.wire.keys import make_keys

CLIP = {"cell": "c", "ue": 1, "content": 1, "remaining_bytes": 1e6, "deadline_s": 100}


@pytest.fixture
def slow_path():
    """Gives an endpoint that leads to another, with a round trip of so long."""
    loop, listeners = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def carry(reader, writer, delay_s):
        with suppress(OSError):
            while data := await reader.read(2**16):
                loop.call_later(delay_s, writer.write, data)
        writer.close()

    def path(endpoint, round_trip_s):
        async def connected(near_reader, near_writer):
            await asyncio.sleep(round_trip_s)  # TCP's own handshake
            far_reader, far_writer = await asyncio.open_connection(*endpoint[6:].split(":"))
            half_s = round_trip_s / 2
            await asyncio.gather(
                carry(near_reader, far_writer, half_s), carry(far_reader, near_writer, half_s)
            )

        opening = asyncio.run_coroutine_threadsafe(asyncio.start_server(connected, "127.0.0.1", 0), loop)
        listeners.append(opening.result())
        return f"tcp://127.0.0.1:{listeners[-1].sockets[0].getsockname()[1]}"

    async def close():
        listeners[0].close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    yield path
    asyncio.run_coroutine_threadsafe(close(), loop).result(20)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.parametrize(("round_trip_s", "most_lost"), [(0.25, 0), (1.1, 4)])
def test_grants_come_over_a_slow_path_with_keys(serve, slow_path, tmp_path, round_trip_s, most_lost):
    make_keys(tmp_path, ["camera"])
    endpoint = slow_path(serve(keys=tmp_path).endpoint, round_trip_s)
    keys = {"key_file": next(tmp_path.rglob("camera.key_secret")), "server_key": tmp_path / "server.key"}
    with Client(endpoint, **keys) as client:
        for _ in range(most_lost):
            with suppress(NoReplyError):
                client.upload(**CLIP)
                break
        assert client.upload(**CLIP).rate_bps > 0


def test_it_dials_less_and_less_often():
    """The far end hangs up at once, as a proxy does whose server is down."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        listener.setblocking(False)
        times_s, start_s = [], time.monotonic()
        with Client(f"tcp://127.0.0.1:{listener.getsockname()[1]}", timeout_s=0.01) as client:
            while (time_s := time.monotonic() - start_s) < 4.5:
                with suppress(NoReplyError):
                    client.upload(**CLIP)
                with suppress(BlockingIOError):
                    listener.accept()[0].close()
                    times_s.append(time_s)
    assert 1 <= sum(time_s > 2.5 for time_s in times_s) <= 3


def test_backing_off_has_bounds_and_ends_with_an_answer():
    dialing = Dialing("tcp://127.0.0.1:5560")
    for _ in range(100):
        dialing.failed()
        assert not dialing.ipv6
    assert (dialing.retry_s, dialing.renew_s) == (4, 30)
    dialing.answered()
    assert (dialing.retry_s, dialing.renew_s) == (0.05, 2)


@pytest.mark.skipif(
    os.geteuid() or not shutil.which("unshare"), reason="needs root, for a hosts file of its own"
)
@pytest.mark.parametrize(
    ("hosts", "bind", "tries"),
    [("::1", "[::1]", 1), ("::1 127.0.0.1", "127.0.0.1", 1), ("::1 127.0.0.1", "[::1]", 8)],
)
def test_a_name_is_reached_in_whichever_family_the_server_listens(tmp_path, hosts, bind, tries):
    (tmp_path / "hosts").write_text("".join(f"{address} core.test\n" for address in hosts.split()))
    program = f"""if True:
        import contextlib, threading, ebbline
        server = ebbline.Server("tcp://{bind}:5560")
        threading.Thread(target=lambda: [server.step(0.1) for _ in range(300)], daemon=True).start()
        with ebbline.Client("tcp://core.test:5560", timeout_s={5 / tries}) as client:
            for _ in range({tries}):
                with contextlib.suppress(ebbline.NoReplyError):
                    print(client.ping()["type"], flush=True)
        """
    script = 'mount --bind "$0" /etc/hosts && ip link set lo up || exit 77; exec "$1" -c "$2"'
    command = ["unshare", "--mount", "--net", "sh", "-c", script, tmp_path / "hosts", sys.executable, program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if result.returncode == 77 or result.stderr.startswith("unshare:"):
        pytest.skip("needs namespaces")
    assert result.stdout.endswith("pong\n"), result.stderr
