"""The shaper's slots on a clock that the test moves, with a model in the kernel's place. The cell has no room."""

from contextlib import closing
from ipaddress import ip_address
from unittest.mock import Mock

import pytest

from ebbline import CellController
from ebbline.shaping import shaper as shaping
from ebbline.shaping.device import LINGER_S
from ebbline.shaping.journal import Journal
from ebbline.shaping.layout import Cell, Layout, parse_store
from ebbline.shaping.tap import Sighting, Source
from ebbline.shaping.tree import Queue, Tree

ADDRESS = ip_address("10.0.0.2")
LAYOUT = Layout([Cell("yard", 40e6, 4e6)], [parse_store("10.0.0.1")])
BACKGROUND_BYTES, LINK_BPS = 5e6 / 8, 1e6


class Yard:
    """One device with one connection, which gets its floor or what its link can carry."""

    def __init__(self, journal, logger):
        self.now_s, self._journal, self._logger = 1000.0, journal, logger

    def start(self):
        tree = Mock(Tree, open=self._open, change=lambda queue, setting: setattr(queue, "setting", setting))
        tree.read.return_value = [(BACKGROUND_BYTES, BACKGROUND_BYTES)]
        planner = Mock(decide_many=CellController().decide_many)
        self.shaper = shaping.Shaper(LAYOUT, tree, planner, self._journal, 1.0, self._logger)
        self.wait()

    def wait(self, time_s=1):
        for _ in range(round(time_s)):
            self.now_s += 1
            self.shaper.step()

    def connect(self, closing=False):
        self.shaper.notice([Sighting(Source(ADDRESS, 6, 40000), closing, 0)])

    def send(self, size_bytes):
        while size_bytes > 0:
            floor_bps = self.queue.setting.floor_bps
            sent_bytes = min(min(floor_bps, LINK_BPS) / 8 * 1448 / 1514, size_bytes)
            size_bytes -= sent_bytes
            self.queue.payload_bytes += sent_bytes
            self.queue.pressed = floor_bps < LINK_BPS
            self.wait()

    def _open(self, source, setting):
        self.queue = Queue(source, setting, None, 66)
        return self.queue


@pytest.fixture
def yard(tmp_path, logger, monkeypatch):
    with closing(Journal(tmp_path / "uploads.db")) as journal:
        yard = Yard(journal, logger)
        monkeypatch.setattr(shaping, "steady_clock", lambda: lambda: yard.now_s)
        yard.start()
        yield yard


@pytest.mark.parametrize("connects_first", [False, True])
def test_a_slow_link_is_found_in_time_whether_the_connection_or_the_declaration_comes_first(
    yard, connects_first
):
    if connects_first:
        yard.connect()
    upload = yard.shaper.declare(ADDRESS, 5e6, 47)
    yard.connect()
    yard.send(5e6)
    assert yard.now_s <= upload.due_s


def test_a_slow_link_is_found_in_time_after_a_stop_in_which_the_upload_might_have_ended(yard):
    upload = yard.shaper.declare(ADDRESS, 5e6, 47)
    yard.connect()
    yard.send(50e3)
    yard.now_s += 1
    yard.start()
    yard.connect()
    yard.send(5e6 - 50e3)
    assert yard.now_s <= upload.due_s


def test_a_slow_link_is_found_in_time_though_many_devices_begin_at_once(yard):
    """The cell has room to try only nine of their links at a time."""
    for number in range(3, 18):
        yard.shaper.declare(neighbour := ip_address(f"10.0.0.{number}"), 100e6, 1000)
        yard.shaper.notice([Sighting(Source(neighbour, 6, 40000), False, 0)])
    upload = yard.shaper.declare(ADDRESS, 10e6, 100)
    yard.connect()
    yard.send(10e6)
    assert yard.now_s <= upload.due_s


def test_uploads_that_are_declared_and_sent_in_turn_on_one_connection_each_end(yard):
    names = []
    for size_bytes in (1e6, 1e6, 20e3, 2e6):
        names.append(yard.shaper.look(yard.shaper.declare(ADDRESS, size_bytes, 60)).content)
        yard.connect()
        yard.send(size_bytes + 300)
    yard.connect(closing=True)
    assert {name: ended.outcome for name, ended in yard.shaper.endings.items()} == dict.fromkeys(
        names, "in_time"
    )


@pytest.mark.parametrize(("sent_bytes", "waiting"), [(0.99e6, 0), (1e6, 2), (1.2e6, 0)])
def test_a_declaration_does_not_end_an_upload_that_may_have_more_to_send(yard, sent_bytes, waiting):
    upload = yard.shaper.declare(ADDRESS, 1e6, 60)
    yard.connect()
    yard.queue.payload_bytes, yard.queue.waiting = sent_bytes, waiting
    yard.shaper.declare(ADDRESS, 1e6, 3600)
    assert upload.id in yard.shaper.uploads


def test_an_upload_that_loses_coverage_near_its_end_keeps_its_deadline(yard):
    upload = yard.shaper.declare(ADDRESS, 50e6, 900)
    yard.connect()
    yard.queue.payload_bytes = 49e6
    yard.wait(2 * LINGER_S)
    assert not yard.shaper.endings
    yard.connect()
    yard.send(1e6)
    yard.connect(closing=True)
    assert (yard.shaper.endings[upload.id].outcome, yard.now_s <= upload.due_s) == ("in_time", True)


@pytest.mark.parametrize("sign", ["close", "declaration", "deadline"])
def test_an_upload_that_is_counted_a_little_short_on_an_open_connection_ends(yard, sign):
    """TCP without timestamps has smaller headers than the count takes off."""
    upload = yard.shaper.declare(ADDRESS, 1e6, 60)
    yard.connect()
    yard.queue.payload_bytes = 0.992e6
    yard.wait(5)
    if sign == "close":
        yard.connect(closing=True)
    elif sign == "declaration":
        yard.shaper.declare(ADDRESS, 1e6, 60)
    yard.wait(60 + LINGER_S if sign == "deadline" else 1)
    assert yard.shaper.endings[upload.id].outcome == "in_time"
