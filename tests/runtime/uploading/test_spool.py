import os
import pty
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from ebbline import EbblineError
from ebbline.throttle import Throttle
from ebbline.uploading.spool import intake
from ebbline.uploading.spool.batches import Batch
from ebbline.uploading.spool.folder import Folder
from ebbline.uploading.spool.journal import Journal, spooled_files
from ebbline.uploading.spool.settings import read_settings
from ebbline.uploading.spool.steering import Steering, first

CONFIG = """
settle = "0.1 s"
ignore = ["*.tmp"]
[[files]]
match = "incidents/*"
within = "10 min"
priority = 0
[[files]]
match = "*.mp4"
within = "12 h"
"""


@pytest.fixture
def command(outbox, store, tmp_path):
    (tmp_path / "spool.toml").write_text(CONFIG)
    return "spool", outbox, store.url, "--within", "1h", "--config", tmp_path / "spool.toml"


@pytest.fixture
def write(outbox):
    def write(files):
        for name, data in files.items():
            (outbox / name).parent.mkdir(parents=True, exist_ok=True)
            (outbox / name).write_bytes(data)
        return files

    return write


def listed(folder, field="state"):
    try:
        return {file.name: getattr(file, field) for file in spooled_files(folder)}
    except EbblineError:
        return {}


def test_sends_each_file_once_and_keeps_it(run, command, write, store, outbox):
    odd = ["a b", "é/100%25", "..a/b..", "x\n\x1b[2J", os.fsdecode(b"latin-\xe9"), ".hidden"]
    files = write({name: os.fsencode(name) for name in odd} | {"empty": b""})
    write({"draft.tmp": b"no"})
    code, said = run(*command, "--once")
    assert (code, store.files, "\x1b" in said) == (0, files, False)
    (outbox / "a b").chmod(0o600)
    assert (run(*command, "--once")[0], len(store.requests)) == (0, len(files))
    assert all((outbox / name).read_bytes() == data for name, data in files.items())
    files |= write({"a b": b"a new version"})
    assert (run(*command, "--once")[0], store.files, len(store.requests)) == (0, files, len(files) + 1)


def test_files_share_a_look_up_of_the_stores_name_unless_it_failed(
    run, command, write, store, names, monkeypatch
):
    monkeypatch.setattr("ebbline.uploading.routes.NAME_S", 3600.0)
    files = write({str(number): b"clip" for number in range(24)})
    names.errors.append(socket.gaierror(socket.EAI_AGAIN, "Temporary failure"))
    code, said = run(*command[:2], f"http://store.test:{store.server_port}", *command[3:], "--once")
    assert (code, store.files, "its name was not found" in said) == (0, files, True)
    assert len(names.asked) <= 4


def test_follows_no_link_and_reads_no_pipe(run, command, write, store, outbox, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("private")
    (outbox / "file").symlink_to(tmp_path / "private/key")
    (outbox / "folder").symlink_to(tmp_path / "private")
    os.mkfifo(outbox / "pipe")
    files = write({"clip": b"clip"})
    assert (run(*command, "--once", "--delete")[0], store.files) == (0, files)
    assert (tmp_path / "private/key").exists()


def test_a_folder_that_becomes_a_link_while_its_file_waits_is_not_followed(
    start, command, write, store, outbox, tmp_path, cell, eventually
):
    write({"day/clip": b"clip"})
    cell.rate = lambda _: 0
    spooler = start(*command, "--once", *cell.options)
    eventually(lambda: cell.reports)
    (outbox / "day").rename(tmp_path / "moved")
    (outbox / "day").symlink_to(tmp_path / "moved")
    cell.rate = lambda _: 1e9
    assert (spooler.wait(20), store.requests) == (0, [])


def test_watches_subfolders_and_refuses_a_second_spooler(
    start, run, command, write, store, outbox, eventually
):
    spooler = start(*command)
    eventually(lambda: spooler.logged("spooling"))
    code, said = run(*command, "--once")
    assert (code, "another spooler" in said) == (1, True)
    files = write({"new/deep/clip": b"one"})
    eventually(lambda: store.files == files)
    before = (outbox / "new/deep/clip").stat()
    files = write({"new/deep/clip": b"two"})
    os.utime(outbox / "new/deep/clip", ns=(before.st_atime_ns, before.st_mtime_ns))
    eventually(lambda: store.files == files)
    (outbox / "new").rename(outbox / "old")
    eventually(lambda: listed(outbox) == {"old/deep/clip": "stored"})
    spooler.terminate()
    assert spooler.wait(20) == 0


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda folder: folder.rename(f"{folder}.old")])
def test_it_ends_when_its_folder_is_replaced(run, command, write, store, outbox, remove):
    write({"clip": b"clip"})
    store.script = [lambda request: (remove(outbox), outbox.mkdir(), store.closing.wait())]
    code, said = run(*command)
    assert (code, "was removed, replaced or mounted over" in said) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says that a file is open")
def test_waits_for_a_writer_that_pauses(start, command, store, outbox, eventually):
    with (outbox / "clip").open("wb", buffering=0) as clip:
        clip.write(b"first half, ")
        spooler = start(*command, "--once", "--delete")
        eventually(lambda: listed(outbox))
        time.sleep(0.7)
        clip.write(b"second half")
    assert spooler.wait(20) == 0
    assert [request.body for request in store.requests] == [b"first half, second half"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says that a file is open")
def test_a_file_that_is_kept_open_is_sent_but_not_deleted(run, command, store, outbox, monkeypatch):
    monkeypatch.setattr(intake, "OPEN_S", 0.0)
    with (outbox / "log").open("wb", buffering=0) as log:
        log.write(b"line")
        assert (run(*command, "--once", "--delete")[0], store.files) == (0, {"log": b"line"})
    assert (outbox / "log").exists()


def test_a_file_is_taken_only_once_it_has_stood_unchanged(run, write, store, outbox):
    written_s = time.monotonic()
    write({"clip": b"clip"})
    assert run("spool", outbox, store.url, "--within", "3s", "--once")[0] == 0
    assert store.requests[0].at_s - written_s > 0.5  # a fifth of the deadline, by the disk's coarse clock


def test_only_the_version_that_was_stored_is_deleted(write, outbox, logger):
    with closing(Folder(outbox, Throttle(logger))) as folder:
        write({"clip": b"old"})
        stored = folder.stamp(b"clip")
        write({"clip": b"newer"})
        assert (folder.delete(b"clip", stored), (outbox / "clip").exists()) == (False, True)


def test_a_file_that_is_rewritten_on_its_way_is_sent_anew(run, command, write, store, outbox):
    def rewrite(request):
        write({"clip": b"new"})
        if request.read():
            request.answer(200)

    write({"clip": bytes(30_000_000)})
    store.script = [rewrite]
    assert (run(*command, "--once", "--delete")[0], store.files) == (0, {"clip": b"new"})
    assert len(store.requests[0].body) < 30_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what has been acknowledged")
def test_a_yes_that_comes_while_the_file_is_on_its_way_confirms_nothing(run, command, write, store):
    files = write({"clip": bytes(32_000)})  # one write, of which the store's window takes a part
    store.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    store.script = [lambda request: request.answer(200)]
    code, said = run(*command, "--once", "--delete")
    assert (code, store.files, "before it had the whole body" in said) == (0, files, True)


@pytest.mark.parametrize(
    ("url", "size_bytes", "lacks"),
    [("s3://clips", 4, "ETag"), ("s3://clips", 6_000_000, "UploadId"), ("tus+{}", 4, "Location")],
)
def test_some_other_page_is_not_taken_for_the_store_nor_for_its_last_word(
    run, command, write, store, outbox, monkeypatch, logger, url, size_bytes, lacks
):
    write({"clip": bytes(size_bytes)})
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    code, said = run(*command[:2], url.format(store.url), *command[3:], "--once", "--delete")
    assert (code, lacks in said, (outbox / "clip").exists()) == (1, True, True)
    with closing(Journal(outbox, logger)) as journal:
        assert journal.entry(b"clip").next_s <= time.time() + 3600


def test_a_refused_file_is_set_aside_and_only_stored_ones_are_deleted(run, command, write, store, outbox):
    files = write({f"{number:02}": b"clip" for number in range(20)})
    store.usual = lambda request: (
        request.read(),
        request.answer(*(415, "no video") if request.path == "/03" else [200]),
    )
    code, said = run(*command, "--once", "--delete")
    assert (code, store.files.keys()) == (1, files.keys() - {"03"})
    assert "03: HTTP 415 Unsupported Media Type: no video" in said
    assert sorted(path.name for path in outbox.iterdir()) == [".ebbline", "03"]
    assert listed(outbox) == {"03": "refused"}
    store.usual = 200
    assert (run(*command, "--once")[0], store.files) == (0, files)


def test_a_file_that_keeps_failing_holds_up_no_other(start, command, write, store, outbox, eventually):
    write({"incidents/bad": bytes(6_000_000), "incidents/good": bytes(6_000_000), "later.mp4": b"good"})
    store.usual = lambda request: (request.read(), request.answer(500 if "bad" in request.path else 200))
    start(*command)
    eventually(lambda: store.files.keys() == {"incidents/good", "later.mp4"})
    eventually(lambda: listed(outbox, "reason")["incidents/bad"] == "HTTP 500 Internal Server Error")


def test_a_store_that_is_down_is_not_hammered_and_late_files_are_still_sent(run, write, store, outbox):
    def down_at_first(request):
        request.read()
        request.answer(200 if request.at_s > store.requests[0].at_s + 1.5 else 503)

    files, store.usual = write({str(number): b"clip" for number in range(300)}), down_at_first
    code, said = run("spool", outbox, store.url, "--within", "0.5s", "--once")
    assert (code, store.files, "300 late" in said) == (0, files, True)
    assert len(store.requests) < 400


@pytest.mark.parametrize(("status", "counted"), [(302, [1, 1, 1]), (503, [1, 2, 3])])
def test_on_wifi_a_files_pauses_grow_only_if_it_has_reached_the_store(
    run, command, write, store, monkeypatch, status, counted
):
    """A file that pauses cannot go over cellular either, and a login page is no reason for that."""
    files, failures = write({"clip": b"clip"}), []
    monkeypatch.setattr(Steering, "roams", True)
    monkeypatch.setattr(
        "ebbline.uploading.spool.spooler.pause_s", lambda count, _: failures.append(count) or 0.0
    )
    store.script = [status] * 3
    assert (run(*command, "--once")[0], store.files, failures) == (0, files, counted)
    if status == 302:  # all files rest a moment, or a full spool would hammer the page
        assert store.requests[-1].at_s - store.requests[0].at_s >= 0.75


def test_a_login_page_does_not_end_the_tries_to_abort_an_upload(run, outbox, store, logger, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    monkeypatch.setattr(Steering, "roams", True)
    with closing(Journal(outbox, logger)) as journal:
        journal.write("INSERT INTO abandoned VALUES (?)", [('{"key": "clip", "id": "7"}',)])
    for store.usual in (302, 204):
        store.requests.clear()
        assert run("spool", outbox, "s3://clips", "--within", "1h", "--once")[0] == 0
    assert (store.requests[0].command, store.requests[0].path) == ("DELETE", "/clips/clip?uploadId=7")


def test_deadlines_go_by_pattern_and_survive_a_kill(start, command, write, store, outbox, cell, eventually):
    files = write({"incidents/a.mp4": b"1", "day/B.MP4": b"22", "log": b"333"})
    cell.rate, started_s = lambda _: 0, time.time()
    spooler = start(*command, *cell.options)
    eventually(lambda: len({report["content"] for report in cell.reports}) == 3)
    spooler.kill()
    spooler.wait()
    due = listed(outbox, "due_s")
    within = {"incidents/a.mp4": 600, "log": 3600, "day/B.MP4": 43200}
    assert {name: due_s - started_s for name, due_s in due.items()} == pytest.approx(within, abs=20)
    assert listed(outbox, "priority") == {"incidents/a.mp4": 0, "log": 5, "day/B.MP4": 5}
    assert store.requests == []
    assert (start(*command, "--once").wait(20), store.files, listed(outbox, "due_s")) == (0, files, due)
    assert [request.path[1:] for request in store.requests] == list(within)


def test_many_files_are_few_uploads_to_the_cell_and_keep_to_its_grant(run, command, write, store, cell):
    files = write({str(number): bytes(1000) for number in range(200)})
    all_taken = lambda: [report for report in cell.reports if report["remaining_bytes"] == 200_000]  # noqa: E731
    cell.rate = lambda _: 1.6e6 if all_taken() else 0
    assert (run(*command, "--once", *cell.options)[0], store.files) == (0, files)
    assert store.requests[-1].at_s - all_taken()[0]["at_s"] > 0.95
    assert len({report["content"] for report in cell.reports}) == 1
    assert (cell.reports[-1]["remaining_bytes"], cell.reports[-1]["abandoned"]) == (0, False)


def test_less_important_files_stand_back_for_one_at_risk(start, command, write, cell, eventually):
    write({"incidents/a": bytes(10**6), "b": bytes(10**6)})
    cell.rate = lambda _: 1e4
    start(*command, *cell.options)
    eventually(lambda: len({report["content"] for report in cell.reports}) == 2)
    cell.at_risk = lambda report: report["deadline_s"] < 600
    (withdrawn,) = eventually(lambda: [report for report in cell.reports if not report["remaining_bytes"]])
    assert withdrawn["deadline_s"] > 600


@pytest.mark.parametrize(
    ("batches", "chosen"),
    [
        ([(5, 100, 10), (0, 1000, 10)], 0),  # both fit, so the sooner goes
        ([(5, 100, 80), (0, 110, 80)], 1),  # only one fits
        ([(5, -10, 500), (5, 30, 10)], 1),  # a late one makes no other late
        ([(5, -10, 500), (5, 3000, 10)], 0),  # but goes while there is time
        ([(5, -20, 1), (0, -10, 1)], 1),
    ],
)
def test_the_order_keeps_deadlines_and_then_priorities(batches, chosen):
    """Each is a priority, the seconds left, and the seconds that it takes."""
    made = [
        Batch(0, b"", priority, time.time() + left_s, 1, size * 1000) for priority, left_s, size in batches
    ]
    assert first(made, 8000) is made[chosen]


def test_what_one_store_has_confirmed_is_not_deleted_for_another(run, command, write, new_store, outbox):
    files, other = write({"clip": b"clip"}), new_store()
    run(*command, "--once")
    other.script = [403]
    elsewhere = "spool", outbox, other.url, "--within", "1s", "--once", "--delete"
    assert (run(*elsewhere)[0], (outbox / "clip").exists()) == (1, True)
    assert (run(*elsewhere)[0], other.files, (outbox / "clip").exists()) == (0, files, False)


def test_past_its_limit_files_wait_their_turn(run, command, write, store, outbox, monkeypatch):
    monkeypatch.setattr(intake, "MAX_SPOOLED", 3)
    files = write({str(number): b"clip" for number in range(7)})
    waiting = []

    def count(request):
        waiting.append(list(listed(outbox).values()).count("waiting"))
        request.read()
        request.answer(200)

    store.usual = count
    assert (run(*command, "--once")[0], store.files) == (0, files)
    assert 1 <= max(waiting) <= 3


@pytest.fixture
def small_disk(outbox):
    """Puts the outbox on a disk of 2 MB, and returns a function that fills it."""
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", outbox]).returncode
    ):
        pytest.skip("needs the right to mount")

    def fill():
        with pytest.raises(OSError, match="No space"):
            (outbox / "filler.tmp").write_bytes(bytes(3_000_000))

    yield fill
    subprocess.run(["umount", "--lazy", outbox], check=True)


@pytest.mark.parametrize("has_run", [False, True])
def test_starting_on_a_full_disk_loses_nothing(small_disk, run, command, write, store, outbox, has_run):
    files = write({"first": b"first"})
    if has_run:
        run(*command, "--once")
    files |= write({str(number): os.urandom(50_000) for number in range(10)})
    small_disk()
    code, said = run(*command, "--once", "--delete")
    assert (code, store.files, len(store.requests)) == (0, files, len(files))
    assert ("journal_not_saved" in said, "journal_saved" in said) == (True, True)
    assert sorted(path.name for path in outbox.iterdir()) == [".ebbline", "filler.tmp"]


def test_a_disk_that_fills_up_loses_nothing(
    small_disk, start, command, write, store, outbox, cell, eventually
):
    files = write({str(number): os.urandom(5000) for number in range(50)})
    cell.rate = lambda _: 0
    spooler = start(*command, *cell.options)
    eventually(lambda: set(listed(outbox).values()) == {"waiting"})
    small_disk()
    cell.rate = lambda _: 1e9
    eventually(lambda: len(spooler.logged("stored")) == len(files))
    (outbox / "filler.tmp").unlink()
    spooler.terminate()
    assert (spooler.wait(20), len(spooler.logged("journal_not_saved"))) == (0, 1)
    assert (store.files, listed(outbox)) == (files, dict.fromkeys(files, "stored"))


def test_shows_progress_on_a_terminal(command, write):
    write({"clip": b"clip"})
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "ebbline", *map(str, command), "--once"], stderr=theirs, check=True)
    os.write(theirs, b"the end")
    shown = b""
    while b"the end" not in shown:
        shown += os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)
    assert b"1 stored, 0 waiting" in shown


@pytest.mark.parametrize("has_run", [False, True])
def test_a_read_only_disk_is_named(small_disk, run, command, outbox, has_run):
    if has_run:
        run(*command, "--once")
    subprocess.run(["mount", "-o", "remount,ro", outbox], check=True)
    code, said = run(*command, "--once")
    assert (code, "Read-only file system" in said) == (1, True)


@pytest.mark.parametrize("sends", [False, True])
def test_files_are_sent_with_standard_error_closed(command, write, store, outbox, sends):
    files = write({"clip": b"clip"})
    arguments = (
        ("send", outbox / "clip", f"{store.url}/clip", "--within", "1h") if sends else (*command, "--once")
    )
    closed = ["sh", "-c", '"$@" 2>&-', "sh", sys.executable, "-m", "ebbline", *map(str, arguments)]
    assert (subprocess.run(closed).returncode, store.files) == (0, files)


def test_a_journal_that_is_damaged_or_newer_is_named(run, command, outbox):
    run(*command, "--once")
    database = sqlite3.connect(path := outbox / ".ebbline/spool.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer Ebbline" in run(*command, "--once")[1]
    path.write_bytes(b"junk" * 2000)
    assert "is damaged" in run(*command, "--once")[1]


def test_the_first_journal_keeps_opening(outbox):
    (outbox / ".ebbline").mkdir()
    shutil.copy(Path(__file__).parents[2] / "fixtures/spool-1.sqlite", outbox / ".ebbline/spool.sqlite")
    assert listed(outbox) == {"incidents/a.mp4": "waiting", "log": "stored", "b.mp4": "refused"}


@pytest.mark.parametrize(
    ("pattern", "matched", "others"),
    [
        ("**/.*", [".part", "day/1/.part"], ["clip.mp4", "day/clip.mp4"]),
        ("**/tmp/", ["tmp/a", "day/tmp/1/a"], ["rtmp/a", "tmp"]),
        ("day/**/a.mp4", ["day/a.mp4", "day/1/2/A.MP4"], ["day/camera.mp4"]),
        ("./café/*", ["café/a", "cafe\u0301/a"], ["cafe/a", "day/café/a"]),
    ],
)
def test_a_pattern_matches_whole_names(tmp_path, pattern, matched, others):
    (tmp_path / "spool.toml").write_text(f"ignore = ['{pattern}']", "utf-8")
    settings = read_settings(tmp_path / "spool.toml", within_s=60)
    assert list(filter(settings.ignores, matched + others)) == matched


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("witin = '1h'", "'witin' is not a setting"),
        ("within = 30", "within must be text"),
        ("within = '30'", "with its unit"),
        ("", "say when files are due"),
        ("within = '1h'\ndelete = 'no'", "true or false"),
        ("within = '1h'\n[[files]]\nwithin = '1h'", "needs a pattern"),
        ("within = '1h'\n[[files]]\nmatch = '*'\npriority = -1", "from 0 to"),
        ("within = ", "spool.toml"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "spool.toml").write_text(text)
    with pytest.raises(EbblineError, match=cause):
        read_settings(tmp_path / "spool.toml", within_s=None)
