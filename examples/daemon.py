"""A base-station daemon that embeds the controller in its own loop.

    python examples/daemon.py [POLICY]

Each slot it reads its queues and its load, asks for a plan, and applies the rates. `Radio` stands in for the
scheduler that a real daemon would read and set, and its slots take no real time.
"""

import random
import sys
from dataclasses import dataclass

import ebbline

SLOT_S, CAPACITY_BPS, TARGET_BPS, LINK_BPS = 1.0, 40e6, 30e6, 8e6


@dataclass
class Upload:
    ue: int
    remaining_bytes: float
    due_s: float


class Radio:
    """A cell with a rush from 30 s to 60 s, in which twelve uploads turn up that can wait for two minutes."""

    def __init__(self):
        self.queue, self.load_bps, self.excess_bytes, self.late = [], 0.0, 0.0, 0
        self.random = random.Random(1)

    def run_slot(self, time_s, rates_bps):
        background_bps = (26e6 if 30 <= time_s < 60 else 8e6) * self.random.uniform(0.95, 1.05)
        self.load_bps = background_bps
        for upload, rate_bps in zip(self.queue, rates_bps, strict=True):
            rate_bps = min(rate_bps, 8 * upload.remaining_bytes / SLOT_S, CAPACITY_BPS - self.load_bps)
            upload.remaining_bytes -= rate_bps * SLOT_S / 8
            self.load_bps += rate_bps
            self.late += upload.remaining_bytes >= 1 and time_s + SLOT_S == upload.due_s
        self.excess_bytes += max(0.0, self.load_bps - TARGET_BPS) * SLOT_S / 8
        self.queue = [upload for upload in self.queue if upload.remaining_bytes >= 1]
        if 30 <= time_s < 42:
            self.queue.append(Upload(int(time_s), 10e6, time_s + 120))


def read_state(radio, time_s):
    """The cell at the start of a slot, with a row for each upload in its queue."""
    return ebbline.CellState(
        cell="enb-1",
        time_s=time_s,
        slot_s=SLOT_S,
        capacity_bps=CAPACITY_BPS,
        target_bps=TARGET_BPS,
        load_bps=radio.load_bps,
        ue=[upload.ue for upload in radio.queue],
        remaining_bytes=[upload.remaining_bytes for upload in radio.queue],
        deadline_s=[upload.due_s - time_s for upload in radio.queue],
        link_bps=[LINK_BPS] * len(radio.queue),
    )


def main(policy=None):
    controller = ebbline.CellController(policy)
    radio, unmanaged = Radio(), Radio()
    print("time   load, Mbit/s   waiting   held")
    for slot in range(180):
        time_s = slot * SLOT_S
        plan = controller.decide(read_state(radio, time_s))
        radio.run_slot(time_s, plan.rate_bps)
        unmanaged.run_slot(time_s, [LINK_BPS] * len(unmanaged.queue))
        if slot % 15 == 0:
            print(f"{time_s:4.0f} {radio.load_bps / 1e6:14.1f} {len(plan.qos):9} {sum(plan.qos == 4):6}")
    for name, cell in (("with control", radio), ("without", unmanaged)):
        print(f"{name}: {cell.excess_bytes / 1e6:.1f} MB over the target, {cell.late} late")


if __name__ == "__main__":
    main(*sys.argv[1:2])
