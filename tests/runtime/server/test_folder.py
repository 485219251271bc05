import hashlib
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbline.files import write_atomically
from ebbline.record.files import read_entries
from ebbline.server import folder
from ebbline.server.folder import PolicyFolder, policy_file_name

AWKWARD = [
    "B_0",
    "b_0",
    "b/0",
    "b 0",
    "..",
    "../B_0",
    "/etc/x",
    "C:\\x",
    "",
    ".",
    "NUL",
    "nul",
    "\0",
    17,
    "17",
]
AWKWARD += ["é", "e\u0301", "É", "\ud800", "A" * 256, "A" * 255, "B_0\n", policy_file_name("b_0")[:-5]]


def digest(data):
    return hashlib.sha256(data).hexdigest()


def test_a_plain_name_is_kept():
    assert policy_file_name("B_0") == "B_0.onnx"
    assert policy_file_name("enb-1").startswith("enb-1~")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sets(st.text("aAbB_-~./ ", max_size=3) | st.text(max_size=256)))
def test_names_stay_in_the_folder_and_never_collide(drawn):
    cells = drawn | set(AWKWARD)
    names = [policy_file_name(cell) for cell in cells]
    assert len({name.casefold() for name in names}) == len(cells)
    for name in names:
        assert PurePosixPath(name).name == PureWindowsPath(name).name == name
        assert name.isascii() and len(name) < 128 and name[0] not in ".-"
    assert policy_file_name("NUL") != "NUL.onnx"


def test_each_cell_is_served_by_its_own_policy_or_the_bundled_one(serve, peer, tmp_path, cell_file, message):
    own = {"B_0": cell_file(1), "north/2": cell_file(2)}
    for cell, data in own.items():
        write_atomically(tmp_path / "policies" / policy_file_name(cell), data)
    write_atomically(tmp_path / "policies/enb-1.onnx", own.setdefault("enb-1", cell_file(3)))
    write_atomically(tmp_path / "outside.onnx", cell_file(4))
    client = peer(serve(cell_policy=tmp_path / "policies", record=tmp_path / "record").endpoint)
    others = ["b_0", "../outside", str(tmp_path / "outside"), "ENB-1"]
    for cell in [*own, *others]:
        assert client.ask(message(cell=cell))["source"] == "policy"
    used = {entry["cell"]: entry["policy"] for entry, _ in read_entries(tmp_path / "record")}
    bundled = client.ping()["policies"]["cell"]
    assert used == {cell: digest(data) for cell, data in own.items()} | dict.fromkeys(others, bundled)


def test_it_follows_files_that_come_change_break_and_go(tmp_path, cell_file, logger, logged):
    policies, path = PolicyFolder(tmp_path, logger), tmp_path / "A.onnx"

    def in_use():
        for _ in range(3):
            policies.refresh()
            policy = policies.policy_for("A")
        return policy and policy.sha256

    assert in_use() is None
    for data, expected in [(b"bad", None), (cell_file(1), 1), (cell_file(2), 2), (b"bad", 2)]:
        write_atomically(path, data)
        assert in_use() == (expected and digest(cell_file(expected)))
    assert len(logged("policy_refused")) == 2
    path.unlink()
    assert in_use() is None


@pytest.mark.parametrize(("room", "loads"), [(3, 3), (2, 4)])
def test_only_so_many_are_loaded_at_once(tmp_path, cell_file, logger, monkeypatch, room, loads):
    for number, name in enumerate("ABC"):
        (tmp_path / f"{name}.onnx").write_bytes(cell_file(number))
    loaded, load = [], folder.load_policy
    monkeypatch.setattr(folder, "load_policy", lambda path: loaded.append(path) or load(path))
    policies = PolicyFolder(tmp_path, logger, room * folder.loaded_bytes(len(cell_file(0))))
    for name in "ABACAB":
        assert policies.policy_for(name).sha256 == digest(cell_file("ABC".index(name)))
    assert len(loaded) == loads
