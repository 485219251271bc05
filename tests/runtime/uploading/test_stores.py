"""Against nginx, the tus project's own server and MinIO."""

import json
import os
import random
import signal
import time
from itertools import count

import pytest

from ebbline.uploading import body, bookmarks
from ebbline.uploading.spool.journal import spooled_files
from ebbline.uploading.spool.spooler import Spooler
from ebbline.uploading.stores.aws import Bucket
from ebbline.uploading.stores.store import PART_BYTES

DATA = random.Random(2).randbytes(3 * PART_BYTES + 1000)
NAMES = ["a b/é 100%.mp4", "..x/..y", "%2e%2e/a%2Fb", "q?x=1&y#z+w", "empty"]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "clip").write_bytes(DATA)
    return tmp_path / "clip"


@pytest.fixture
def half_sent(real_store, file, start, eventually):
    """A store that has over one part of `file`, from a `send` that was killed."""

    def make(kind):
        server = real_store(kind)
        server.command = "send", file, f"{server.address}/", "--within", "1h"
        senders = []
        server.relay.marks, server.relay.on_mark = (
            [1.4 * PART_BYTES],
            lambda: eventually(lambda: senders)[0].kill(),
        )
        senders.append(start(*server.command))
        assert senders[0].wait(60) == -signal.SIGKILL
        server.relay.on_mark = lambda: None
        assert (server.files(), len(server.unfinished())) == ([], 1)
        return server

    return make


@pytest.mark.parametrize("kind", ["Nginx", "Tus", "Minio"])
def test_after_fifty_kills_and_cuts_every_file_is_stored_whole_once(real_store, real, outbox, kind):
    server, draw = real_store(kind), random.Random(3)
    sizes = {name: 0 if name == "empty" else draw.randrange(10**5) for name in NAMES}
    sizes |= {
        f"clips/{number}": draw.randrange(10**6, 3 * 10**7) for number in range(20 if kind == "Tus" else 8)
    }
    files = sorted((name, draw.randbytes(size)) for name, size in sizes.items())
    for name, data in files:
        (outbox / name).parent.mkdir(exist_ok=True)
        (outbox / name).write_bytes(data)
    sent_bytes = real.spool_through_trouble(server, outbox, kills=5, cuts=45)
    assert server.files() == files
    assert server.unfinished() == []
    if kind == "Tus":  # for S3 that takes gigabytes, which benchmarks/uploading.py sends
        assert sent_bytes < 1.05 * sum(sizes.values())


@pytest.mark.parametrize("kind", ["Tus", "Minio"])
def test_send_run_again_carries_on_and_a_cut_costs_at_most_a_part(half_sent, run, kind, tmp_path):
    server = half_sent(kind)
    before = server.relay.sent_bytes
    server.relay.marks = [before + 100_000]
    assert run(*server.command)[0] == 0
    assert (server.files(), server.unfinished()) == ([("clip", DATA)], [])
    assert server.relay.sent_bytes - before < len(DATA) - PART_BYTES + 250_000
    assert not list(tmp_path.glob("state/ebbline/send/*"))


@pytest.mark.parametrize("kind", ["Tus", "Minio"])
def test_the_parts_of_a_file_that_has_changed_are_dropped(half_sent, run, file, kind):
    server, before = half_sent(kind), file.stat()
    file.write_bytes(DATA[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(*server.command)[0] == 0
    assert (server.files(), server.unfinished()) == ([("clip", DATA[::-1])], [])


@pytest.mark.parametrize("kind", ["Tus", "Minio"])
def test_an_upload_that_the_store_has_lost_starts_again(half_sent, run, kind):
    server = half_sent(kind)
    server.clear()
    assert (run(*server.command)[0], server.files()) == (0, [("clip", DATA)])


def test_a_sender_that_missed_the_last_answer_sends_nothing_again(half_sent, run, tmp_path, monkeypatch):
    server = half_sent("Minio")
    monkeypatch.setattr(bookmarks.Bookmark, "remove", lambda self: None)
    run(*server.command)
    before = server.relay.sent_bytes
    assert (run(*server.command)[0], server.files()) == (0, [("clip", DATA)])
    assert server.relay.sent_bytes - before < 10_000


@pytest.mark.parametrize("lost", range(4))
def test_an_empty_file_is_stored_once_whichever_answer_is_lost(real_store, run, file, lost):
    server, answers = real_store("Tus"), count()
    file.write_bytes(b"")
    server.relay.on_answer = lambda: next(answers) == lost and server.relay.cut()
    assert (run("send", file, server.address, "--within", "20s")[0], server.files()) == (0, [("clip", b"")])
    assert next(answers) > 4


def test_an_upload_that_nobody_carries_on_is_aborted_by_a_later_send(half_sent, run, tmp_path):
    server = half_sent("Minio")
    (other := tmp_path / "other").write_bytes(b"other")
    run("send", other, "s3://clips/in/other", "--within", "1h")
    assert server.unfinished() == ["in/clip"]
    (path,) = tmp_path.glob("state/ebbline/send/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"due_s": time.time() - 8 * 86400}))
    run("send", other, "s3://clips/in/other", "--within", "1h")
    assert (server.unfinished(), path.exists()) == ([], False)


def test_a_spool_aborts_the_upload_of_a_file_that_is_removed(real_store, outbox, cell, start, eventually):
    server = real_store("Minio")
    (outbox / "clip").write_bytes(DATA)
    cell.rate = lambda _: 1e6
    start("spool", outbox, server.address, "--within", "5s", *cell.options)
    eventually(lambda: server.relay.sent_bytes > 20_000)
    assert server.unfinished() == ["in/clip"]
    (outbox / "clip").unlink()
    eventually(lambda: not server.unfinished())


def test_a_whole_upload_is_not_deleted_when_its_file_has_gone(real_store, run, outbox, monkeypatch):
    """A power cut may keep a file's deletion, and lose the journal's word that it was stored."""
    server = real_store("Tus")
    (outbox / "clip").write_bytes(b"clip")
    command = "spool", outbox, server.address, "--within", "1s", "--once", "--delete"
    with monkeypatch.context() as cut:
        cut.setattr(Spooler, "_stored", lambda self, entry: ((outbox / "clip").unlink(), self.stop()))
        run(*command)
    assert [file.state for file in spooled_files(outbox)] == ["waiting"]
    assert (run(*command)[0], server.files()) == (0, [("clip", b"clip")])


@pytest.mark.parametrize("kind", ["Tus", "Minio"])
def test_a_long_hold_keeps_no_connection_open(real_store, run, file, cell, monkeypatch, eventually, kind):
    server, holds, closed = real_store(kind), [], []
    monkeypatch.setattr(body, "LONG_HOLD_S", 0.9)  # it is noticed at the first keep-alive byte
    monkeypatch.setattr("ebbline.uploading.http.IDLE_S", 0.1)

    def rate(report):
        if closed:
            return 1e9
        if server.relay.sent_bytes < 2e6:
            return 4e7
        holds.append(report)
        if not server.relay.connections:
            closed.append(server.relay.sent_bytes)
        return 0

    # The first part cannot end before the sender has heard of the hold, which its next report shows.
    server.relay.on_answer = lambda: eventually(lambda: server.relay.sent_bytes < 2e6 or len(holds) > 1)
    cell.rate = rate
    assert run("send", file, f"{server.address}/", "--within", "1h", *cell.options)[0] == 0
    assert closed[0] < 1.01 * PART_BYTES
    assert server.files() == [("clip", DATA)]
    assert server.relay.sent_bytes < 1.01 * len(DATA)


def test_a_real_stores_refusals_are_shown(real_store, run, file, monkeypatch):
    nginx = real_store("Nginx")
    said = run("send", file, nginx.address.replace("/in", "/small/clip"), "--within", "1h")[1]
    assert "refused the upload: HTTP 413" in said
    real_store("Minio")
    assert "NoSuchBucket" in run("send", file, "s3://absent/clip", "--within", "1h")[1]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    code, said = run("send", file, "s3://clips/clip", "--within", "1h")
    assert (code, "SignatureDoesNotMatch" in said, "secret" in said) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "profile", "url"),
    [
        ("clips", "region = eu-west-1", "https://clips.s3.eu-west-1.amazonaws.com"),
        ("my.clips", "region = cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/my.clips"),
        ("clips", "endpoint_url = http://127.0.0.1:9/", "http://127.0.0.1:9/clips"),
    ],
)
def test_a_buckets_address_comes_from_the_usual_settings(monkeypatch, tmp_path, name, profile, url):
    (tmp_path / "config").write_text(f"[default]\n{profile}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_REGION")
    assert Bucket(name).url.text == url  # nothing is sent
