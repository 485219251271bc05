from array import array
from dataclasses import dataclass

import pytest

from ebbline import HandsetAgent, HandsetState
from ebbline.handset.policy import HandsetPolicy, load_policy
from ebbline.handset.table import Axes, Costs, Margins, Table


@pytest.fixture(scope="session")
def bundled():
    return load_policy()


@pytest.fixture
def agent(bundled):
    return HandsetAgent(bundled)


@pytest.fixture
def tiny():
    """The policy of docs/handset-format.md. With measured cellular and no Wi-Fi, it spends above 5 MB in 100 s."""
    axes = Axes([10.0, 100.0], [[0.0, 1e6, 2e7], [0.0, 4e6, 2e7]], [1e6, 1e7], [1e6, 1e7])
    q = array("f", bytes(4 * 6 * 2 * 3 * 2))
    q[48:60] = array("f", [0, 0, 110, 1, 300, 180, 0, 0, 3, 4, 35, 20])
    return HandsetPolicy(Table(axes, q), Margins(1.0, 10.0, 4e6, 4e6), Costs(1e-6, 0.0, 100.0, 1e-5, 0.0), {})


@dataclass
class Life:
    late: int = 0
    cellular_bytes: float = 0.0
    wifi_bytes: float = 0.0
    choices: int = 0


@pytest.fixture
def live():
    """Runs transfers to their end on a simulator that shares nothing with the SDK's.

    `cellular` and `wifi` give (reported, true) rates for a time. With no `slot_s` the device follows `recheck_s`.
    """

    def run(agent, sizes, deadlines, cellular, wifi, *, slot_s=None, device="phone", budget=None, **flags):
        left, now_s, life = list(sizes), 0.0, Life()
        while any(left) and now_s < max(deadlines):
            links = {"cellular": cellular(now_s), "wifi": wifi(now_s)}
            choice = agent.decide(
                HandsetState(
                    remaining_bytes=left,
                    deadline_s=[due_s - now_s for due_s in deadlines],
                    cellular_bps=links["cellular"][0],
                    wifi_bps=links["wifi"][0],
                    device=device,
                    time_s=now_s,
                    cellular_budget_bytes=budget and max(budget - life.cellular_bytes, 0),
                    **flags,
                )
            )
            step_s = slot_s or choice.recheck_s
            if choice.action != "idle":
                row, rate_bps = choice.transfer, links[choice.action][1]
                moved = min(left[row], rate_bps * step_s / 8)
                left[row] -= moved
                life.cellular_bytes += moved * (choice.action == "cellular")
                life.wifi_bytes += moved * (choice.action == "wifi")
                life.late += not left[row] and now_s + 8 * moved / rate_bps > deadlines[row]
            now_s += step_s
            life.choices += 1
        life.late += sum(map(bool, left))
        return life

    return run
