"""Coverage-guided fuzzing of what reads bytes from outside: messages, policy files and records.

    pip install atheris
    python benchmarks/fuzz.py [--seconds 600] [TARGET]...

The time is shared between the targets. Each fails on an exception that is not Ebbline's own, an `internal`
reply, an input that takes 10 s, or a process that grows to 1 GB. Checksums are made good again after each
change, or no input would get past them. The guidance sees Python only, not msgpack's or onnxruntime's C.
"""

import argparse
import hashlib
import math
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import msgpack
from serving import as_message, cell_fields

with atheris.instrument_imports(include=["ebbline"], enable_loader_override=False):
    from ebbline import CellController, CellState, HandsetAgent, HandsetState, PolicyError
    from ebbline.cell import policy as cell_policies
    from ebbline.files import BUNDLED
    from ebbline.handset import policy as handset_policies
    from ebbline.log import default_logger
    from ebbline.record.files import parse_entries
    from ebbline.server.deciders import Deciders
    from ebbline.server.service import Service
    from ebbline.server.site import Site

SHARES = {"message": 0.5, "cell-policy": 0.22, "handset-policy": 0.22, "record": 0.06}
HANDSET = {"remaining_bytes": [5e7, 1e3], "deadline_s": [600.0, 9.0], "cellular_bps": 6e6, "wifi_bps": None}
WORDS = [msgpack.packb(sign * size) for size in (0.0, 5e-324, 1e-9, 1.0, 1e13, 1.7e308) for sign in (1, -1)]
FIELDS = next(cell_fields("a", 4, 0))


def message():
    logger = default_logger()
    service, count = None, 0

    def test(data):
        nonlocal service, count
        if count % 20_000 == 0:  # each new name is rightly remembered, which would hide a leak
            service = Service(Site(Deciders(None, None, logger), logger), logger)
        count += 1
        reply = msgpack.unpackb(service.answer([data])[0], strict_map_key=False)
        assert reply.get("code") != "internal" and reply.get("source") != "fallback", reply
        rates = reply.get("rate_bps", [])
        rates = memoryview(rates).cast("d") if isinstance(rates, bytes) else rates
        assert all(0 <= rate < math.inf for rate in ([rates] if isinstance(rates, float) else rates)), reply

    windowed = {"managed_bps": 1e6, "load_window_s": 5.0, "load_age_s": 2.0, "id": 1}
    upload = {
        "cell": "a",
        "ue": 1,
        "content": "x",
        "remaining_bytes": 1e6,
        "deadline_s": 60.0,
        "link_bps": 1e6,
    }
    remembered = {"device": "p", "time_s": 1.0, "cellular_budget_bytes": 1e7, "wifi_metered": True}
    return test, [
        msgpack.packb({"v": 1} | sample)
        for sample in (
            as_message(FIELDS, True),
            as_message(FIELDS, False) | windowed,
            as_message(next(cell_fields("b", 600, 0)), False),
            as_message(next(cell_fields("a", 0, 0)), False) | {"type": "load"},
            {"type": "upload", **upload},
            {"type": "handset", **HANDSET},
            {"type": "handset", **HANDSET, **remembered, "wifi_bps": 1e7, "low_power": False},
            {"type": "ping", "other": {"a": [1]}},
        )
    ]


def cell_policy():
    def test(data):
        sealed = data[:-64] + hashlib.sha256(data[:-64]).hexdigest().encode()
        with suppress(PolicyError):
            plan = CellController(cell_policies.parse_policy(sealed, "input")).decide(CellState(**FIELDS))
            assert (plan.rate_bps >= 0).all() and (plan.rate_bps <= FIELDS["link_bps"]).all(), plan

    return test, [(BUNDLED / "cell.onnx").read_bytes()]


def handset_policy():
    def test(data):
        sealed = data[:-32] + hashlib.sha256(data[:-32]).digest()
        with suppress(PolicyError):
            agent = HandsetAgent(handset_policies.parse_policy(sealed, "input"))
            for wifi_bps in (0.0, None, 1e6):
                assert agent.decide(HandsetState(**HANDSET | {"wifi_bps": wifi_bps})).recheck_s > 0

    # A table of two values on each axis, so that most changes fall on its structure and not on its values.
    content = msgpack.unpackb((BUNDLED / "handset.msgpack").read_bytes())
    axes = content["axes"]
    axes |= {
        key: [value[0], value[-1]] for key, value in axes.items() if isinstance(value, list) and value[1:]
    }
    axes["sizes_bytes"] = [[row[0], row[-1]] for row in axes["sizes_bytes"]]
    content["q"] = bytes(4 * math.prod(handset_policies.Axes(**axes).shape))
    content["about"] = {"seed": 0}
    small = msgpack.packb(content)[:-32]
    small += hashlib.sha256(small).digest()
    handset_policies.parse_policy(small, "the first input")
    return test, [small]


def record():
    def test(data):
        assert sum(size for _, size in parse_entries(data, 0)) == len(data)

    return test, [(Path(__file__).parents[1] / "tests/fixtures/record-1.rec").read_bytes()]


def fuzz(target, seconds, corpus):
    test, samples = globals()[target.replace("-", "_")]()
    for number, sample in enumerate(samples):
        (Path(corpus) / str(number)).write_bytes(sample)
    words = Path(corpus) / ".words"  # whole values, which single bytes seldom add up to
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in WORDS))
    flags = {"max_total_time": seconds, "timeout": 10, "rss_limit_mb": 999, "malloc_limit_mb": 500, "seed": 1}
    flags |= {"max_len": 2 * max(map(len, samples)), "dict": words}
    atheris.Setup([sys.argv[0], *(f"-{name}={value}" for name, value in flags.items()), corpus], test)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", default=list(SHARES), help=", ".join(SHARES))
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--corpus", help=argparse.SUPPRESS)  # libFuzzer ends its process, so each has its own
    options = parser.parse_args()
    if options.corpus:
        fuzz(options.targets[0], options.seconds, options.corpus)
    failed = False
    for target in options.targets:
        seconds = math.ceil(options.seconds * SHARES[target] / sum(map(SHARES.get, options.targets)))
        with tempfile.TemporaryDirectory() as corpus:
            command = [sys.executable, __file__, target, f"--seconds={seconds}", f"--corpus={corpus}"]
            quiet = os.environ | {"PYTHONWARNINGS": "ignore"}
            run = subprocess.run(command, capture_output=True, text=True, errors="replace", env=quiet)
        progress = re.findall(r"#(\d+)\s.*cov: (\d+).*rss: (\d+)Mb", run.stderr)
        if run.returncode or not progress:
            failed = True
            print(f"{target}: FAILED\n{run.stdout[-3000:]}{run.stderr[-600:]}")
        else:
            (inputs, edges, last_mb), first_mb = progress[-1], progress[0][2]
            print(
                f"{target}: {int(inputs):,} inputs in {seconds} s, {edges} edges, {first_mb} to {last_mb} MB",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
