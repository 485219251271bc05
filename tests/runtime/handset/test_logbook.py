from ebbline import HandsetState
from ebbline.handset.logbook import HEADER, Logbook


def links(time_s, cellular, wifi, **more):
    return HandsetState(
        remaining_bytes=[], deadline_s=[], time_s=time_s, cellular_bps=cellular, wifi_bps=wifi, **more
    )


def test_only_news_is_logged(tmp_path):
    log = Logbook(tmp_path / "log.csv")
    for state in (links(0, 8, 0), links(5, 9, 0), links(6, 9, None), links(40, 7, None), links(99, 7, None)):
        log.links(state)
    log.file(100, 5000, 60, 2)
    log.links(links(101, 7, 30, wifi_metered=True))
    assert (tmp_path / "log.csv").read_text().splitlines()[1:] == [
        "0.000,links,8,0,,,",
        "6.000,links,9,,,,",
        "40.000,links,7,,,,",
        "100.000,file,,,5000,60.000,2",
        "101.000,links,7,0,,,",
    ]


def test_a_torn_row_is_dropped_and_a_full_log_keeps_its_newer_half(tmp_path, monkeypatch):
    path = tmp_path / "log.csv"
    path.write_text(f"{HEADER}\n1.000,file,,,5,6.000,0\n2.000,fi")
    log = Logbook(path)
    log.file(3, 5, 6)
    assert [row[0] for row in path.read_text().splitlines()] == ["t", "1", "3"]
    monkeypatch.setattr("ebbline.handset.logbook.MAX_LOG_BYTES", 100)
    log.file(4, 5, 6)
    assert [row[0] for row in path.read_text().splitlines()] == ["t", "3", "4"]
