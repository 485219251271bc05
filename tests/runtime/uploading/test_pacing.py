import gzip
import io
import random
import tarfile
import tracemalloc
from itertools import pairwise

import pytest

from ebbline import CellController, CellState, Client, Coordinator, EbblineError, PacedReader
from ebbline.coordination.grants import Grant

DATA = random.Random(0).randbytes(1_000_000)


class Granter:
    """Grants `rate(time)`, or fails where that is None."""

    def __init__(self, clock, rate):
        self.clock, self.rate, self.reports = clock, rate, []

    def upload(self, **report):
        self.reports.append(report)
        if (rate_bps := self.rate(self.clock())) is None:
            self.clock.sleep(1.0)
            raise EbblineError("no reply")
        return Grant(1 if rate_bps else 4, rate_bps, False, 1.0)


@pytest.fixture
def paced(clock):
    def make(granter, deadline_s=600.0, file=None, **options):
        granter = Granter(clock, granter) if callable(granter) else granter
        file = file or io.BytesIO(DATA)
        return PacedReader(
            file, granter, cell="c", deadline_s=deadline_s, clock=clock, sleep=clock.sleep, **options
        )

    return make


@pytest.mark.parametrize("rate_bps", [16e3, 400e3, 8e6])
@pytest.mark.parametrize("size", [512, 8192, 2**18])
def test_follows_a_grant(paced, clock, rate_bps, size):
    reader = paced(lambda _: rate_bps)
    assert b"".join(iter(lambda: reader.read(size), b"")) == DATA
    assert clock() == pytest.approx(8 * len(DATA) / rate_bps, rel=0.01)


def test_a_hold_yields_a_byte_a_second_and_saves_nothing_up(paced, clock):
    reader = paced(lambda time_s: 0.0 if time_s < 100 else 800e3)
    times, sizes = zip(*((clock(), len(block)) for block in reader), strict=True)
    assert sizes[:99] == (1,) * 99
    assert max(new - old for old, new in pairwise(times)) < 1.01
    assert clock() == pytest.approx(110, abs=0.1)


@pytest.mark.parametrize("deadline_s", [20.0, 60.0, 1800.0])
@pytest.mark.parametrize("dies", [0.0, 0.5, 0.85])
def test_without_grants_it_paces_itself_to_the_deadline(paced, clock, deadline_s, dies):
    reader = paced(lambda time_s: 0.0 if time_s < dies * deadline_s else None, deadline_s)
    assert b"".join(reader) == DATA
    assert 0.75 * deadline_s < clock() < deadline_s


def test_follows_grants_again_when_the_server_returns(paced, clock):
    b"".join(paced(lambda time_s: None if time_s < 10 else 8e6))
    assert clock() < 18


def test_reports_progress_a_rewind_and_its_end(paced, clock):
    granter = Granter(clock, lambda _: 4e6)
    with paced(granter) as reader:
        b"".join(reader)
        reader.seek(0)
        assert b"".join(reader) == DATA
    remaining = [report["remaining_bytes"] for report in granter.reports]
    assert [left for left in remaining if left > 5e4] == pytest.approx([1e6, 5e5, 1e6, 5e5], abs=2e4)
    assert remaining[-1] == 0
    assert granter.reports[1]["deadline_s"] == pytest.approx(600 * 0.95 - 1 - 1, abs=0.05)


@pytest.mark.parametrize(("deadline_s", "told"), [(10.0, True), (60.0, False)])
def test_its_end_is_reported_after_a_lost_grant_but_not_to_a_server_that_is_long_gone(
    paced, clock, deadline_s, told
):
    granter = Granter(clock, lambda time_s: 1e5 if time_s < 2 else None)
    with paced(granter, deadline_s) as reader:
        b"".join(reader)
    assert (granter.reports[-1]["remaining_bytes"] == 0) == told


def test_takes_the_room_that_a_coordinator_has(paced, clock):
    coordinator = Coordinator(CellController("laxity"), clock=clock)
    idle = {"slot_s": 60, "capacity_bps": 4e6, "target_bps": 2e6, "load_bps": 0}
    coordinator.load(CellState(cell="c", time_s=0, **idle))
    b"".join(paced(coordinator))
    assert clock() < 120  # an even pace would take over 500 s


def test_memory_does_not_grow_with_the_file(paced, tmp_path):
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(200_000_000)
        tracemalloc.start()
        total = sum(map(len, paced(lambda _: 1e9, file=file)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert total == 200_000_000
    assert peak < 500_000


def test_refuses_what_it_cannot_pace(paced):
    with pytest.raises(EbblineError, match="reading and binary"):
        paced(lambda _: 1e6, file=io.StringIO("text"))
    with pytest.raises(EbblineError, match="hashing or buffering"):
        paced(lambda _: 1e6).read()
    reader = paced(lambda _: 1e6, file=(file := io.BytesIO(DATA)))
    file.truncate(10)
    with pytest.raises(EbblineError, match="cut short"):
        b"".join(reader)


def test_names_a_wrong_argument(paced, tmp_path):
    with (tmp_path / "clip").open("wb") as written:
        for file in (str(tmp_path / "clip"), tmp_path / "clip", DATA, written):
            with pytest.raises(EbblineError, match="open for reading"):
                paced(lambda _: 1e6, file=file)
    with pytest.raises(EbblineError, match="open for reading"):
        paced(lambda _: 1e6, file=written)
    with pytest.raises(EbblineError, match="must be a Client or a Coordinator"):
        paced("ipc://server")
    with pytest.raises(EbblineError, match="rate of 0"):  # it would trickle for ever
        PacedReader(io.BytesIO(DATA), Granter(None, None), cell="c", deadline_s=60, link_bps=0)


def test_asks_over_the_wire(server):
    with Client(server.endpoint, timeout_s=20) as client:
        load = {"type": "load", "cell": "c", "slot_s": 60, "capacity_bps": 4e6, "target_bps": 2e6}
        with PacedReader(io.BytesIO(DATA), client, cell="c", ue="camera", deadline_s=60) as reader:
            assert reader.read(100) == DATA[:100]
            assert client.request({**load, "time_s": 0, "load_bps": 0})["ue"] == ["camera"]
        assert client.request({**load, "time_s": 60, "load_bps": 0})["ue"] == []


def put_with_httpx(url, body):
    pytest.importorskip("httpx").put(f"{url}/clip", content=body, trust_env=False).raise_for_status()


def put_with_requests(url, body):
    with pytest.importorskip("requests").Session() as session:
        session.trust_env = False
        session.put(f"{url}/clip", data=body).raise_for_status()


def put_with_boto3(url, body, streams=True):
    boto3 = pytest.importorskip("boto3")
    options = {"request_checksum_calculation": "when_required", "s3": {"payload_signing_enabled": False}}
    config = pytest.importorskip("botocore.config").Config(proxies={}, **options if streams else {})
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    session.client("s3", endpoint_url=url, config=config).put_object(Bucket="clips", Key="clip", Body=body)


@pytest.mark.parametrize("put", [put_with_httpx, put_with_requests, put_with_boto3])
def test_uploaders_send_it_whole_and_read_it_once(put, paced, clock, store):
    put(store.url, paced(lambda time_s: 0.0 if time_s < 5 else 800e3))
    (request,) = store.requests
    assert request.body == DATA
    assert clock() == pytest.approx(15, abs=0.1)


class Stream:
    """Like a pipe or a response's body: it cannot seek, and gives what it has."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def read(self, size):
        return self._data.read(min(size, 1000))


@pytest.mark.parametrize("put", [put_with_httpx, put_with_requests, put_with_boto3])
def test_a_stream_of_known_length_is_sent_whole_at_its_grant(put, paced, clock, store):
    put(store.url, paced(lambda _: 800e3, file=Stream(DATA + b"not this"), size_bytes=len(DATA)))
    assert store.files == {store.requests[0].path[1:]: DATA}
    assert clock() == pytest.approx(10, abs=0.1)


def unzipped():
    return gzip.GzipFile(fileobj=Stream(gzip.compress(DATA)))


def untarred():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("clip")).size = len(DATA)
        archive.addfile(member, io.BytesIO(DATA))
    archive = tarfile.TarFile.open(fileobj=Stream(packed.getvalue()), mode="r|")
    return archive.extractfile(archive.next())


@pytest.mark.parametrize("put", [put_with_httpx, put_with_requests, put_with_boto3])
@pytest.mark.parametrize("unpacked", [unzipped, untarred])
def test_so_is_a_stream_that_is_unpacked_on_its_way(put, unpacked, paced, store):
    put(store.url, paced(lambda _: 1e9, file=unpacked(), size_bytes=len(DATA)))
    assert [request.body for request in store.requests] == [DATA]


def test_a_stream_needs_its_length_and_cannot_go_back(paced):
    with pytest.raises(EbblineError, match="size_bytes"):
        paced(lambda _: 1e6, file=Stream(DATA))
    reader = paced(lambda _: 1e6, file=Stream(b"short"), size_bytes=9)
    assert reader.read(9) == b"short"
    with pytest.raises(OSError, match="cannot be sent again"):
        reader.seek(0)
    with pytest.raises(EbblineError, match="cut short"):
        reader.read(9)


def test_a_reader_that_is_closed_early_is_reported_as_abandoned(paced, clock):
    granter = Granter(clock, lambda _: 4e6)
    for size in (100, len(DATA)):
        with paced(granter) as reader:
            while reader.tell() < size:
                reader.read(8192)
    assert [report["abandoned"] for report in granter.reports if not report["remaining_bytes"]] == [
        True,
        False,
    ]


def test_boto3_is_told_when_it_would_hash_the_file_first(paced, clock, store):
    with pytest.raises(EbblineError, match="request_checksum_calculation"):
        put_with_boto3(store.url, paced(lambda _: 800e3), streams=False)
    assert clock() == 0
