import json
import time

from ebbline.limits import MAX_DEVICE_UPLOADS

TOKEN = "0123456789abcdef"
GOOD = {"remaining_bytes": 5e6, "deadline_s": 600}
BAD = [
    ("", 400, "JSON"),
    ("[]", 400, "object"),
    ("[" * 3000, 400, "JSON"),
    (b"\xff\xfe", 400, "JSON"),
    ({"deadline_s": 5}, 400, "remaining_bytes: this key is needed"),
    (GOOD | {"remaining_bytes": "5 MB"}, 400, "remaining_bytes"),
    (GOOD | {"remaining_bytes": True}, 400, "remaining_bytes"),
    (GOOD | {"remaining_bytes": -1}, 400, "greater than 0"),
    (GOOD | {"remaining_bytes": 10**400}, 400, "remaining_bytes"),
    (GOOD | {"deadline_s": float("nan")}, 400, "deadline_s"),
    (GOOD | {"deadline_s": 1.8e9}, 400, "deadline_s"),
    (GOOD | {"deadline": 5}, 400, "deadline: no such key"),
    (GOOD | {"address": "camera"}, 400, "address"),
    (GOOD | {"address": 7}, 400, "address"),
    (GOOD | {"address": "10.0.0.3"}, 403, "operator"),
    (" " * 300_000, 413, "4,096 bytes"),
    ([b" " * 3000] * 2, 413, "4,096 bytes"),  # a list is sent in chunks, with no length
]


def test_bad_declarations_say_why_and_each_device_has_only_its_own(site):
    (site.folder / "token").write_text(TOKEN + "\n")
    site.shape("--token-file", site.folder / "token")
    for body, status, reason in BAD:
        answer = site.call("POST", "/uploads", body)
        assert answer[0] == status and reason in answer[1]["error"], answer
    operator, impostor = {"Authorization": f"Bearer {TOKEN}"}, {"Authorization": "Bearer é"}
    assert site.call("POST", "/uploads", GOOD, headers=impostor)[0] == 401
    assert [site.call("GET", path)[0] for path in ("/", "/uploads", "/uploads/7")] == [404, 405, 404]

    status, made = site.call("POST", "/uploads", GOOD | {"address": "10.0.0.3"}, headers=operator)
    path = f"/uploads/{made['id']}"
    assert (status, made["address"], made["at_risk"]) == (201, "10.0.0.3", False)
    assert [site.call(method, path)[0] for method in ("GET", "DELETE")] == [404, 404]
    assert site.call("GET", path, source="10.0.0.3")[1]["remaining_bytes"] == 5_000_000
    assert site.call("DELETE", path, source="10.0.0.3") == (204, None)
    assert site.call("GET", path, headers=operator)[0] == 404

    # None of the bad ones took a place.
    statuses = [site.call("POST", "/uploads", GOOD)[0] for _ in range(MAX_DEVICE_UPLOADS + 1)]
    assert statuses == [201] * MAX_DEVICE_UPLOADS + [429]


def test_slow_and_garbled_callers_hold_up_nobody(site, eventually):
    site.shape()
    for _ in range(200):
        slow = site.socket("10.0.0.3")
        slow.connect(("10.0.0.1", 8470))
        slow.send(b"POST /uploads HTTP/1.1\r\nHost: x\r\nContent-Length: 50\r\n\r\n{")
    assert slow.recv(100).startswith(b"HTTP/1.1 429")
    packed = b"POST /uploads HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: gzip\r\n\r\n"
    for garbage, status in (
        (b"\x16\x03\x01\r\n\r\n", b"400"),
        (packed, b"400"),
        (b"GET /" + b"a" * 20_000, b"431"),
    ):
        caller = site.socket()
        caller.connect(("10.0.0.1", 8470))
        caller.send(garbage)
        assert caller.recv(100).split()[1] == status

    start_s = time.monotonic()
    path = f"/uploads/{site.declare(100_000, 60)['id']}"
    site.send(100_000)
    eventually(lambda: site.call("GET", path)[1]["state"] == "in_time")
    assert time.monotonic() - start_s < 8
    assert all(json.loads(line)["level"] == "info" for line in site.log.read_text().splitlines())
