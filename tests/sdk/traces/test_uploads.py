import pytest

from ebbline_sdk.traces import TraceError, UploadSource

LOG = """time,device,bytes,tolerance_s
2024-01-31 10:00:30,cam-9,2000,60
2024-01-31 10:00:00,pump,1000,600

2024-01-31 10:00:40,idle,0,60
2024-01-31 10:01:00,pump,3000,600
Total,,6000,
"""


def test_a_log_with_the_usual_names_needs_no_keys(saved, read):
    uploads = UploadSource(log=saved(LOG)).read()
    start_s = read("time,rate_bps\n2024-01-31T10:00Z,1\n2024-01-31T10:01Z,1\n").time_s[0]
    assert (uploads.time_s - start_s).tolist() == [0, 30, 60]
    assert uploads.device.tolist() == [0, 1, 0]
    assert uploads.size_bytes.tolist() == [1000, 2000, 3000]
    assert uploads.tolerance_s.tolist() == [600, 60, 600]
    assert uploads.link_bps is None


def test_names_may_be_in_capitals(saved):
    assert UploadSource(log=saved(LOG.upper())).read().tolerance_s.tolist() == [600, 60, 600]


def test_units_come_from_cells_headers_or_keys(saved):
    text = "at;who;Size (MB);wait;link;cell\n5;7;1,5;30 min;2;a\n6;8;2;1 h;4;a\n7;8;2;1 h;4;b\n"
    keys = {"time_column": "at", "device_column": "who", "tolerance_column": "wait", "link_column": 5}
    uploads = UploadSource(log=saved(text), link_unit="Mbit/s", where={"cell": "a"}, **keys).read()
    assert uploads.size_bytes.tolist() == [1.5e6, 2e6]
    assert uploads.tolerance_s.tolist() == [1800, 3600]
    assert uploads.link_bps.tolist() == [2e6, 4e6]


def test_one_tolerance_may_stand_for_all(saved):
    uploads = UploadSource(log=saved("time,ue,bytes\n1,1,10\n"), tolerance="2 min").read()
    assert uploads.tolerance_s.tolist() == [120]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2000,60", ",60", "line 2 has nothing in column 'bytes'"),
        ("2000,60", "-5,60", "line 2 has '-5'"),
        ("2000,60", "2000,0", "a time above zero"),
        ("cam-9", "", "a device's name"),
        ("2024-01-31 10:01:00", "", "line 6 has nothing in column 'time'"),
        ("tolerance_s", "tolerance", "tolerance_unit"),
        ("bytes", "size", "size_unit"),
        ("device", "who", "device_column; the columns are 'time', 'who'"),
    ],
)
def test_a_row_that_would_hide_load_is_refused(saved, old, new, message):
    with pytest.raises(TraceError, match=message):
        UploadSource(log=saved(LOG.replace(old, new))).read()
