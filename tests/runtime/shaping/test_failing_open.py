"""However the shaper ends, or fails to start, traffic goes on and others' rules stay."""

import re
import shutil
import subprocess
import time
from contextlib import closing
from ipaddress import ip_address

import pytest

from ebbline.shaping.journal import Journal, journal_path
from ebbline.shaping.upload import Upload

CELL = ("--cell", "yard", "--capacity", "8Mbps", "--target", "4Mbps", "--store", "10.0.0.1:9000")


def refusal(site, *command):
    process = site.core.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    said = process.communicate()[1]
    assert process.returncode == 1
    assert "Traceback" not in said
    return said


def test_a_restart_takes_over_and_without_one_the_rules_go(site, eventually):
    before = site.rules()
    first = site.shape()
    assert "another `ebbline shape` is running" in refusal(site, *site.command(*CELL))
    site.load(5e6)
    time.sleep(0.5)
    before_s = time.monotonic()
    declared, declared_s = site.declare(5_000_000, 3600), time.monotonic()
    upload = site.send(5_000_000)
    first.kill()
    assert site.rates(upload)[0] < 1e6

    second = site.shape()
    asked_s = time.monotonic()
    status, seen = site.call("GET", f"/uploads/{declared['id']}")
    assert status == 200
    assert asked_s - declared_s - 1 <= 3600 - seen["deadline_s"] <= time.monotonic() - before_s + 1
    second.kill()
    eventually(lambda: site.rules() == before)
    eventually(lambda: upload.took_s)


def test_a_half_sent_upload_outlasts_a_long_stop(site):
    now_s = time.time()
    upload = Upload("clip", ip_address("10.0.0.2"), 5e6, now_s - 600, now_s + 600, counted_bytes=2e6)
    upload.moved_s = now_s - 300
    with closing(Journal(journal_path(site.link, site.folder / "state"))) as journal:
        journal.add(upload)
        journal.update([upload], [])
    site.shape()
    seen = site.call("GET", "/uploads/clip")[1]
    assert (seen["state"], seen["remaining_bytes"]) == ("waiting", 3e6)


def test_its_exit_removes_its_own_rules_and_no_others(site):
    before = site.rules()
    shaper = site.shape()
    assert site.rules() != before
    shaper.terminate()
    assert (shaper.wait(), site.rules()) == (0, before)
    assert not list(site.folder.glob("state/uploads-*"))

    shaper = site.shape()
    site.core.run(f"tc filter add dev {site.link} ingress prio 7 u32 match u32 1 1 classid 1:1")
    shaper.terminate()
    shaper.wait()
    theirs = site.core.run(f"tc filter show dev {site.link} ingress")
    assert set(re.findall(r"pref (\d+)", theirs)) == {"7"}
    assert "not Ebbline's" in refusal(site, *site.command(*CELL))
    assert site.core.run(f"tc filter show dev {site.link} ingress") == theirs


def test_it_ends_with_the_cause_when_its_interface_goes(site):
    shaper = site.shape()
    site.core.run(f"ip link delete {site.link}")
    assert shaper.wait(20) == 1
    assert f"{site.link} has gone" in site.log.read_text()
    assert site.core.run("ls /sys/class/net").split() == ["lo"]


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv")
def test_a_lack_of_privilege_is_named(site):
    assert "CAP_NET_ADMIN" in refusal(site, "setpriv", "--bounding-set=-net_admin", *site.command(*CELL))


def test_a_dry_run_sets_nothing_and_tc_makes_the_same_rules_of_it(site):
    def rules():
        shown = site.core.run(
            f"tc filter show dev {site.link} ingress",
            *(f"tc {kind} show dev $(ls /sys/class/net | grep ^ebb-)" for kind in ("class", "filter")),
        )
        return [
            re.sub(r"c?burst \S+|index.*", "", line) for line in shown.splitlines() if "hash mask" not in line
        ]

    config = '[[cells]]\nname = "gate"\ncapacity = "9Mbps"\ntarget = "6Mbps"\naddresses = ["10.7.0.0/16", "fd00::9"]'
    options = *CELL, "--store", "fd00::/64"
    shaper = site.shape(*options, config=config)
    real = rules()
    shaper.terminate()
    shaper.wait()

    before = site.rules()
    command = site.command(
        *options, "--config", site.folder / "site.toml", "--listen", "[::]:8470", "--dry-run"
    )
    printed = site.core.start(*command, stdout=subprocess.PIPE, text=True).communicate()[0]
    assert site.rules() == before
    site.core.run(printed)
    assert rules() == real
