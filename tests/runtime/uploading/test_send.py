import base64
import os
import time
from datetime import datetime
from email.utils import formatdate

import pytest

from ebbline.commands.send import seconds_until
from ebbline.uploading import bucket, sending, upload
from ebbline.uploading.stores.store import PART_BYTES

TIMEOUT = "<Error><Code>RequestTimeout</Code><Message>Your socket was idle.</Message></Error>"
INTERRUPTED = "ERR_UPLOAD_INTERRUPTED: another request wants this upload"


def early(status, text="", **headers):
    """Answers at once, and goes on reading."""
    return lambda request: (request.answer(status, text, **headers), request.read())


def saying(status, text="", **headers):
    return lambda request: (request.read(), request.answer(status, text, **headers))


def test_sends_the_file_and_leaves_it_alone(clip, send, file, store):
    before = file.stat()
    url = store.url.replace("//", "//me:p%40ss@") + "/a clip/é?sig=a%2Fb"
    (headers := file.with_name("headers")).write_text("X-Token: sesame\n\n")
    code, said = send(url, "-H", "x-kind: video", "-H", f"@{headers}")
    (request,) = store.requests
    assert (code, request.body, request.path) == (0, clip, "/a%20clip/%C3%A9?sig=a%2Fb")
    assert (request.headers["X-Kind"], request.headers["X-Token"]) == ("video", "sesame")
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "Content-Type" not in request.headers  # a signature may cover that
    assert "sent 300 kB to 127.0.0.1" in said
    assert (file.read_bytes(), file.stat().st_mtime_ns) == (clip, before.st_mtime_ns)


def test_sends_an_empty_file(send, file, store):
    file.write_bytes(b"")
    assert send(store.url)[0] == 0
    assert store.requests[0].body == b""


def test_keeps_to_its_grant_and_reports_its_end(clip, send, store, cell):
    cell.rate = lambda _: 2.4e6
    assert send(store.url)[0] == 0
    assert cell.reports[-1]["at_s"] - cell.reports[0]["at_s"] > 0.95
    left = [report["remaining_bytes"] for report in cell.reports]
    assert (left[0], left[-1], cell.reports[-1]["abandoned"]) == (len(clip), 0, False)
    assert cell.reports[0]["content"].startswith("clip~")
    assert any(1 < size < len(clip) for size in left)


def test_needs_no_server(clip, run, file, store, short_path):
    options = "--within", "1s", "--cell", "c", "--endpoint", f"ipc://{short_path}/nobody"
    code, said = run("send", file, store.url, *options)
    assert (code, store.requests[0].body) == (0, clip)
    assert "pacing to the deadline" in said


def test_a_hold_keeps_its_connection_alive_with_single_bytes(clip, send, store, cell, monkeypatch):
    """test_pacing.py has how often they come."""

    def wait_out(request):
        request.read(5)
        cell.rate = lambda _: 1e9
        saying(200)(request)

    monkeypatch.setattr(bucket, "KEEP_ALIVE_S", 0.05)
    store.script, cell.rate = [wait_out], lambda _: 0
    assert (send(store.url)[0], [request.body for request in store.requests]) == (0, [clip])


@pytest.mark.parametrize(("more", "deadline_s"), [([], 100 - 6 - 20), (["--link", "0.3Mbps"], 100 - 6 - 12)])
def test_keeps_time_in_hand_for_one_more_try(send, store, cell, more, deadline_s):
    started_s = time.monotonic()
    send(store.url, *more, within="100s")
    report = cell.reports[0]
    assert deadline_s - (report["at_s"] - started_s) <= report["deadline_s"] <= deadline_s


@pytest.mark.parametrize("restores_mtime", [False, True])
def test_the_store_never_holds_a_mix(clip, send, store, file, cell, monkeypatch, restores_mtime):
    def rewrite(request):
        request.read(2)
        before = file.stat()
        with file.open("r+b") as rewritten:
            rewritten.write(bytes(len(clip)))
        if restores_mtime:
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        cell.rate = lambda _: 1e9
        if request.read():
            request.answer(200)

    monkeypatch.setattr(bucket, "KEEP_ALIVE_S", 0.05)
    store.script, cell.rate = [rewrite], lambda _: 0
    code, said = send(store.url)
    assert (code, store.files, cell.reports[-1]["abandoned"]) == (1, {}, True)
    assert "changed while it was being sent" in said


@pytest.mark.parametrize("relabel", [lambda file: file.rename(f"{file}.1"), lambda file: file.chmod(0o600)])
def test_a_new_name_or_mode_is_no_change(clip, send, store, file, cell, relabel):
    store.script = [lambda request: (relabel(file), request.read(), request.answer(200))]
    cell.rate = lambda _: 8e6
    assert (send(store.url)[0], store.files) == (0, {"": clip})


@pytest.mark.parametrize("status", [403, 413, 404, 302])
def test_an_early_refusal_stops_it_at_once_with_the_stores_reason(clip, send, store, cell, status):
    store.script, cell.rate = [early(status, '{"error": "over \x1b[2Jquota"}')], lambda _: 80e3
    code, said = send(store.url)
    assert (code, len(store.requests)) == (1, 1)
    assert len(store.requests[0].body) < len(clip) / 2
    assert f"refused the upload: HTTP {status}" in said
    assert "over [2Jquota" in said


def test_a_refusal_is_heard_from_a_store_that_hangs_up(send, store, file):
    file.write_bytes(bytes(20_000_000))
    store.usual = lambda request: request.answer(413)
    for _ in range(10):  # the answer races with a failed write
        assert "refused the upload: HTTP 413" in send(store.url)[1]
    assert len(store.requests) == 10


def test_a_reason_is_shown_without_any_secret(send, store):
    def echo(request):
        token = request.headers["X-Token"]
        request.answer(
            403, f"denied {request.path} for {request.headers['Authorization']} me:secret3 {token}"
        )

    store.script = [echo]
    url = store.url.replace("//", "//me:secret3@") + "/secret1/a?sig=secret%2F2"
    code, said = send(url, "-H", "X-Token: Bearer secret4")
    assert (code, "denied" in said) == (1, True)
    assert "secret" not in said
    assert base64.b64encode(b"me:secret3").decode() not in said


@pytest.mark.parametrize(
    "step",
    [
        early(503),
        early(400, TIMEOUT),
        early(400, INTERRUPTED),
        early(200),
        lambda request: request.read(1000),
    ],
    ids=range(5),
)
def test_a_passing_failure_is_tried_again_promptly(clip, send, store, cell, step):
    store.script, cell.rate = [step], lambda _: 1e9 if len(store.requests) > 1 else 80e3
    code, _ = send(store.url)
    first, second = store.requests
    assert (code, second.body) == (0, clip)
    assert len(first.body) < len(clip) / 2


@pytest.mark.parametrize(("reads", "patience"), [(False, "STALL_S"), (True, "ANSWER_S")])
def test_a_stalled_connection_is_tried_again(clip, send, store, file, monkeypatch, reads, patience):
    """Patience is short only during the stall, so a busy machine cannot pass for one."""
    usual = getattr(upload, patience)

    def stall(request):
        monkeypatch.setattr(upload, patience, (0.1, 0.1))
        if reads:
            request.read()
        store.closing.wait()

    monkeypatch.setattr(sending, "pause_s", lambda *_: setattr(upload, patience, usual) or 0.0)
    file.write_bytes(clip * 30)
    store.script = [stall]
    code, said = send(store.url)
    assert (code, len(store.requests), store.files) == (0, 2, {"": clip * 30})
    assert "stopped responding" in said


@pytest.mark.parametrize(("left_s", "took_s"), [(5, 1), (60, 20), (3600, 1000)])
def test_a_stall_is_given_up_while_there_is_time_for_another_try(monkeypatch, left_s, took_s):
    monkeypatch.setattr(upload.Upload, "left_s", left_s)
    waiting = upload.Upload(None, "", None, 0.0, {}, None)
    assert max(waiting.stall_s(), waiting.answer_s(took_s)) + took_s < left_s


def test_waits_for_a_slow_answer(send, store, monkeypatch):
    def slow(request):
        request.read()
        monkeypatch.setattr(upload, "STALL_S", (0.1, 0.2))
        time.sleep(1.0)
        request.answer(201)

    store.usual = slow
    assert (send(store.url)[0], len(store.requests)) == (0, 1)


@pytest.mark.parametrize(("left_s", "unanswered"), [(90, False), (3600, False), (10, True), (-5, False)])
def test_an_answer_may_take_65_s(left_s, unanswered):
    waiting = upload.Upload(None, "", None, time.monotonic() + left_s, {}, None, unanswered=unanswered)
    assert waiting.answer_s(1.0) > 65


@pytest.mark.parametrize("after", ["1", formatdate(1, usegmt=True)])
def test_waits_as_long_as_the_store_asks(send, store, after):
    store.script = [early(429, Retry_After=after, Date=formatdate(0, usegmt=True))]
    assert send(store.url)[0] == 0
    first, second = store.requests
    assert second.at_s - first.at_s >= 1


def test_follows_a_redirect_with_credentials_only_for_its_own_host(clip, send, store, new_store):
    other = new_store()
    store.script = [early(307, Location="/here"), early(308, Location=f"{other.url}/there?a=%2F")]
    url = store.url.replace("//", "//me:secret@")
    assert send(url, "-H", "X-Api-Key: secret", "-H", "Content-Type: video/mp4")[0] == 0
    here, there = store.requests[1], other.requests[0]
    assert (here.path, here.headers["X-Api-Key"], "Authorization" in here.headers) == (
        "/here",
        "secret",
        True,
    )
    assert (there.path, there.body, there.headers["Content-Type"]) == ("/there?a=%2F", clip, "video/mp4")
    assert not {"Authorization", "X-Api-Key"} & set(there.headers)


def test_a_login_page_costs_an_s3_upload_none_of_its_parts(send, store, file, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    file.write_bytes(bytes(PART_BYTES + 1))
    part = saying(200, ETag="tag")
    store.script = [saying(200, "<UploadId>7</UploadId>"), part, saying(200, "<title>Log in</title>")]
    assert send("s3://clips/clip")[0] == 1
    store.script, store.requests = [part, saying(200, "<ETag>tag</ETag>")], []
    assert send("s3://clips/clip")[0] == 0
    assert [request.path for request in store.requests] == [
        "/clips/clip?partNumber=2&uploadId=7",
        "/clips/clip?uploadId=7",
    ]


def test_a_tus_server_that_defers_no_length_is_told_an_empty_files_at_once(clip, send, store, tmp_path):
    (tmp_path / "clip").write_bytes(b"")
    store.script = [saying(204, Tus_Extension="creation"), saying(201, Location="/7")]
    assert send(f"tus+{store.url}")[0] == 0
    assert [request.headers["Upload-Length"] for request in store.requests] == [None, "0"]


def test_a_token_that_expires_costs_a_tus_upload_none_of_its_progress(clip, send, store):
    store.script = [saying(201, Location="/7"), saying(204, Upload_Offset="1000")]
    store.usual = 403
    assert [send(f"tus+{store.url}")[0] for _ in range(2)] == [1, 1]
    store.script = [saying(200, Upload_Offset="1000"), saying(204, Upload_Offset=str(len(clip)))]
    assert (send(f"tus+{store.url}")[0], store.requests[-1].body) == (0, clip[1000:])


def test_a_tus_upload_that_alone_is_forbidden_starts_again(clip, send, store):
    created, stored = saying(201, Location="/7"), saying(204, Upload_Offset=str(len(clip)))
    store.script = [created, 503, 403, created, stored]
    assert (send(f"tus+{store.url}")[0], store.requests[-1].body) == (0, clip)
    assert [request.command for request in store.requests] == ["POST", "PATCH", "HEAD", "POST", "PATCH"]


def test_a_ring_of_redirects_ends(send, store):
    store.usual = early(307, Location="/")
    assert "redirected" in send(store.url)[1]


def test_gives_up_when_time_runs_out(send, store):
    store.usual = 500
    code, said = send(f"{store.url}/?token=secret", within="1s")
    assert code == 1
    assert "ran out of time" in said
    assert "secret" not in said


@pytest.mark.parametrize(
    ("when", "hours"),
    [("18:00", 5.5), ("6:00", 17.5), ("12:30", 24), ("12:30:36", 0.01), ("2030-06-19T12:30", 48)],
)
def test_by_means_the_next_such_time(when, hours):
    assert seconds_until(when, datetime(2030, 6, 17, 12, 30)) == pytest.approx(3600 * hours)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ([], "one of --within and --by"),
        (["--by", "18:00", "--within", "1h"], "one of --within and --by"),
        (["--by", "25:00"], "expected 18:00"),
        (["--by", "2099-01-01"], "expected 18:00"),
        (["--by", "2001-01-01T10:00"], "has passed"),
    ],
)
def test_it_needs_one_deadline(run, file, store, more, cause):
    code, said = run("send", file, store.url, *more)
    assert (code, cause in said) == (2, True)


@pytest.mark.parametrize(
    ("url", "more", "cause"),
    [
        ("ftp://127.0.0.1/secret", [], "must begin with http"),
        ("http://127.0.0.1:secret/", [], "malformed"),
        ("s3:///secret", [], "s3://BUCKET/KEY"),
        ("http://[secret/", [], "malformed"),
        ("{}", ["-H", "secret"], "Name: value"),
        ("{}", ["-H", "A: secret\r\nB: c"], "one line"),
        ("{}", ["--within", "30"], "with its unit"),
        ("{}", ["--link", "0Mbps"], "rate of 0"),
    ],
)
def test_mistakes_are_named(send, store, url, more, cause):
    code, said = send(url.format(store.url), *more)
    assert code
    assert cause in said
    assert "secret" not in said


def test_a_bucket_that_cannot_be_a_hosts_name_is_refused(send, tmp_path, monkeypatch, names):
    (tmp_path / "aws").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    code, said = send("s3://my..clips/clip")
    assert (code, "host" in said, names.asked) == (1, True, [])


def test_a_name_that_s3_cannot_have_is_named_and_not_sent(send, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    code, said = send(os.fsdecode(b"s3://clips/caf\xe9"))
    assert (code, "only names in UTF-8" in said, store.requests) == (1, True, [])


def test_a_credential_with_a_line_break_is_named_and_not_sent(send, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "secret\r")
    code, said = send("s3://clips/clip")
    assert (code, "line break" in said, "secret" in said, store.requests) == (1, True, False, [])
