"""Which connection carries which upload, on hand-worked cases. Sizes are in MB, and times in seconds."""

import random
from ipaddress import ip_address

import pytest

from ebbline.shaping.device import LINGER_S, Connection, Device
from ebbline.shaping.layout import Usual
from ebbline.shaping.member import Member
from ebbline.shaping.tap import Source
from ebbline.shaping.upload import Upload

ADDRESS, MB = ip_address("10.0.0.2"), 1e6


class Story:
    """Each call takes a second."""

    def __init__(self):
        self.device, self.now_s, self.ended = Device(), 0, {}

    def declare(self, name, size, within_s):
        self.device.declare(Upload(name, ADDRESS, size * MB, self.now_s, self.now_s + within_s))
        self.wait()

    def connect(self):
        self.device.connect(connection := Connection(Source(ADDRESS, 6, self.now_s), self.now_s))
        self.wait()
        return connection

    def carry(self, connection, size):
        connection.carried_bytes += size * MB
        self.wait()

    def close(self, connection):
        self.device.disconnect(connection, self.now_s)
        self.wait()

    def wait(self, time_s=1):
        self.now_s += time_s
        self.device.count(self.now_s)
        for upload in self.device.over(self.now_s):
            self.device.forget(upload)
            self.ended[upload.id] = upload.ending("yard", None).outcome

    @property
    def left(self):
        return {upload.id: round(upload.remaining_bytes / MB, 2) for upload in self.device.uploads}

    def rows(self):
        rows = Member(ADDRESS, 0, Usual(), self.device).rows(self.now_s, 0.0, 1e9)
        return {row.upload.id: row.remaining_bytes / MB for row in rows}


@pytest.fixture
def story():
    return Story()


def test_uploads_that_are_declared_and_begun_in_turn_are_told_apart(story):
    story.declare("backup", 100, 3600)
    backup = story.connect()
    story.declare("clip", 4, 60)
    clip = story.connect()
    story.carry(backup, 10)
    story.carry(clip, 1)
    assert story.left == {"backup": 90, "clip": 3}
    story.carry(clip, 3)
    story.close(clip)
    assert (story.left, story.ended) == ({"backup": 90}, {"clip": "in_time"})


def test_senders_that_connect_first_and_then_declare_are_told_apart(story):
    backup = story.connect()
    story.declare("backup", 100, 3600)
    story.carry(backup, 10)
    clip = story.connect()
    story.declare("clip", 4, 60)
    story.carry(clip, 1)
    assert story.left == {"backup": 90, "clip": 3}


def test_of_two_alike_that_connect_first_the_urgent_one_is_kept_until_both_have_ended(story):
    one, other = story.connect(), story.connect()
    story.declare("lax", 4, 3600)
    story.declare("urgent", 4, 60)
    story.carry(one, 4)
    story.carry(other, 1)
    assert story.left == {"urgent": 3, "lax": 3}
    story.close(one)
    assert (story.left, story.ended) == ({"urgent": 3}, {"lax": "in_time"})


def test_a_tail_is_planned_until_the_connection_ends_but_not_for_ever(story):
    story.declare("clip", 4, 60)
    connection = story.connect()
    story.carry(connection, 4.8)
    assert story.left == {"clip": 0} and story.rows()["clip"] > 0.1
    story.carry(connection, 2)
    assert story.ended == {"clip": "in_time"} and connection.lane is None


def test_in_doubt_every_connection_must_carry_the_urgent_upload(story):
    story.declare("backup", 100, 3600)
    story.declare("clip", 4, 60)
    one = story.connect()
    story.carry(one, 30)
    assert "clip" in story.left  # the count has passed it, but its connection may be yet to come
    other = story.connect()
    story.carry(other, 1)
    assert story.left == {"clip": 3, "backup": 70}
    assert story.rows()["clip"] == pytest.approx(2 * 3.04 * 1514 / 1448)
    story.carry(other, 3)
    story.close(other)
    assert (story.left, story.ended) == ({"backup": 70}, {"clip": "in_time"})


def test_undeclared_traffic_is_not_taken_for_an_upload_that_has_its_own_connection(story):
    story.carry(other := story.connect(), 0.1)
    story.declare("clip", 4, 60)
    story.carry(other, 20)
    story.carry(story.connect(), 1)
    assert story.left == {"clip": 3} and other.lane is None


def test_an_upload_may_be_declared_after_it_began(story):
    connection = story.connect()
    story.carry(connection, 7)
    story.declare("rest", 4, 60)
    story.carry(connection, 1)
    assert story.left == {"rest": 3}


def test_one_connection_may_carry_several_in_turn(story):
    for name, within_s in (("a", 60), ("b", 70), ("c", 80)):
        story.declare(name, 2, within_s)
    connection = story.connect()
    story.carry(connection, 3)
    assert story.left == {"a": 0, "b": 1, "c": 2}
    story.carry(connection, 3)
    story.close(connection)
    assert story.ended == dict.fromkeys("abc", "in_time")


@pytest.mark.parametrize(("sizes", "sent"), [((1, 4), 2), ((4, 1), 2), ((1, 4, 9), 2), ((1, 1, 9), 3)])
def test_uploads_of_unlike_sizes_may_take_turns_on_one_connection(story, sizes, sent):
    for at, size in enumerate(sizes):
        story.declare(at, size, 60 + at)
    story.carry(connection := story.connect(), 1.002 * sum(sizes[:sent]))
    story.close(connection)
    assert story.ended == dict.fromkeys(range(sent), "in_time")
    assert story.left == pytest.approx(dict(list(enumerate(sizes))[sent:]), abs=0.02)


def test_a_large_uploads_own_overhead_is_not_taken_for_a_small_upload(story):
    story.declare("alert", 0.1, 60)
    story.declare("backup", 10, 3600)
    story.carry(connection := story.connect(), 10.1)
    story.close(connection)
    assert (story.left, story.ended) == ({"alert": 0.1}, {"backup": "in_time"})


def test_one_upload_may_use_several_connections_at_once(story):
    story.declare("parts", 9, 600)
    connections = [story.connect() for _ in range(3)]
    for connection in connections:
        story.carry(connection, 3)
    assert story.left == {"parts": 6}
    for connection in reversed(connections):
        story.close(connection)
    story.wait(LINGER_S)
    assert story.ended == {"parts": "in_time"}


def test_late_and_abandoned_uploads_are_called_so(story):
    story.declare("late", 4, 10)
    story.carry(connection := story.connect(), 3)
    story.wait(20)
    story.carry(connection, 1)
    assert story.device.uploads[0].ending("yard", None).late_bytes == MB
    story.close(connection)
    story.declare("never", 4, 10)
    story.wait(10 + LINGER_S)
    assert story.ended == {"late": "late", "never": "abandoned"}


def test_a_busy_cameras_short_clips_do_not_pile_up(story):
    for number in range(100):
        connection = story.connect()
        assumed = Upload(
            str(number), ADDRESS, 5 * MB, story.now_s, story.now_s + 60, assumed_for=connection.source
        )
        story.device.declare(assumed, connection)
        story.carry(connection, 2)
        story.close(connection)
    assert len(story.left) <= LINGER_S / 3 + 1
    assert set(story.ended.values()) == {"in_time"}


@pytest.mark.parametrize("seed", range(100))
def test_no_unfinished_upload_is_served_later_than_its_own_deadline(story, seed):
    """Whatever the order of declarations and connections, each connection's lane has a row that is due no later."""
    rng = random.Random(seed)
    files = {f"file-{n}": (4**n * rng.uniform(1, 2), rng.uniform(1e4, 1e5)) for n in range(4)}
    undeclared, unstarted, going, due_s = rng.sample(sorted(files), 4), [], {}, {}
    while undeclared or unstarted or going:
        if undeclared and rng.random() < 0.3:
            unstarted.append(name := undeclared.pop())
            due_s[name] = story.now_s + files[name][1]
            story.declare(name, *files[name])
        elif unstarted and rng.random() < 0.3:
            going[unstarted.pop(rng.randrange(len(unstarted)))] = story.connect(), [0.0]
        elif going and not unstarted:
            connection, sent = going[name := rng.choice(sorted(going))]
            story.carry(connection, size := min(rng.uniform(0, 5), files[name][0] - sent[0]))
            sent[0] += size
            if sent[0] >= files[name][0] - 1e-9:
                story.close(going.pop(name)[0])
        for name, (connection, _) in going.items():
            assert min(each.due_s for each in connection.lane.uploads if not each.outgrown) <= due_s[name]
    assert story.ended == dict.fromkeys(files, "in_time")
