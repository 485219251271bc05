import numpy as np
import pytest

from ebbline import CellController, CellState

CELL = {"cell": "a", "time_s": 0.0, "slot_s": 1.0, "capacity_bps": 40e6, "target_bps": 32e6, "load_bps": 0.0}


@pytest.fixture
def state():
    """A state from rows of (ue, remaining_bytes, deadline_s, link_bps)."""

    def make(rows=(), **fields):
        names = ("ue", "remaining_bytes", "deadline_s", "link_bps")
        columns = {name: [row[place] for row in rows] for place, name in enumerate(names)}
        return CellState(**(CELL | columns | fields))

    return make


@pytest.fixture(params=[None, "laxity", "mdop"], ids=["bundled", "laxity", "mdop"])
def controller(request):
    return CellController(request.param)


@pytest.fixture
def late_bytes(state):
    """Runs rows under a controller in a cell of the test's own, and gives each row's late bytes."""

    def run(controller, rows, *, background_bps=0.0, fading=0.0, use=1.0, **fields):
        ue, left, due, link = (np.array(column, float) for column in zip(*rows, strict=True))
        ue, rng = ue.astype(int), np.random.default_rng(0)
        late, sent, seen = np.where(due <= 0, left, 0.0), np.zeros(len(ue)), link
        for now in range(int(due.max())):
            live = np.flatnonzero(left > 1e-6)
            plan = controller.decide(
                state(
                    list(zip(ue[live].tolist(), left[live], due[live] - now, seen[live], strict=True)),
                    time_s=now,
                    load_bps=background_bps + 8 * sent.sum(),
                    **fields,
                )
            )
            seen = link * rng.uniform(1 - fading, 1 + fading, ue.max() + 1)[ue]
            sent = np.zeros(len(ue))
            sent[live] = np.minimum(np.minimum(plan.rate_bps * use, seen[live]) / 8, left[live])
            left -= sent
            late = np.where(due == now + 1, left * (left > 1e-6), late)
        return late

    return run


@pytest.fixture
def site(state):
    """The same with any slot, a moving background, links that are `up` or not, and rows that start later."""

    def run(controller, rows, slot_s, background_bps, *, up=lambda _: True, starts_s=0, target_bps=20e6):
        ue, left, due, link = (np.array(column, float) for column in zip(*rows, strict=True))
        late, managed_bps = np.zeros(len(ue)), 0.0
        for now_s in np.arange(0, due.max(), slot_s):
            live = np.flatnonzero((left > 1e-3) & (now_s >= np.array(starts_s)))
            seen = link * up(max(now_s - slot_s, 0))
            plan = controller.decide(
                state(
                    list(zip(ue[live].astype(int), left[live], due[live] - now_s, seen[live], strict=True)),
                    time_s=now_s,
                    slot_s=slot_s,
                    target_bps=target_bps,
                    load_bps=background_bps(max(now_s - slot_s, 0)) + managed_bps,
                )
            )
            rate = np.zeros(len(ue))
            rate[live] = plan.rate_bps / 8 * up(now_s)
            rate *= min(1, (40e6 - background_bps(now_s)) / 8 / max(rate.sum(), 1))
            ending = (now_s < due) & (due <= now_s + slot_s)
            late[ending] = (left - rate * (due - now_s))[ending]
            sent = np.minimum(rate * slot_s, left)
            left, managed_bps = left - sent, 8 * sent.sum() / slot_s
        return late * (late > 1e-3)

    return run


@pytest.fixture
def random_state():
    """States of every kind: empty, idle, overloaded, overdue, with shared links and tied deadlines."""

    def make(rng, **fields):
        rows = int(rng.choice([0, 1, 3, 20, 60, 400]))
        capacity_bps = float(rng.choice([1e6, 4e7, 1e10]))
        ue = rng.integers(0, max(1, rows // int(rng.choice([1, 4]))), rows)
        deadline_s = rng.uniform(-5, rng.choice([5, 100, 5000]), rows)
        drawn = {
            "capacity_bps": capacity_bps,
            "target_bps": capacity_bps * rng.uniform(0, 1.1),
            "load_bps": capacity_bps * rng.uniform(0, 1.1) * (rng.random() < 0.8),
            "ue": [ue, ue * -(2**50), [f"ue-{n}" for n in ue]][rng.integers(3)],
            "remaining_bytes": 10 ** rng.uniform(-1, rng.choice([5, 8]), rows) * (rng.random(rows) < 0.95),
            "deadline_s": deadline_s.round() if rng.random() < 0.5 else deadline_s,
            "link_bps": (rng.uniform(0, 2e7, rows + 1) * (rng.random(rows + 1) < 0.95))[ue],
            "managed_bps": None if rng.random() < 0.5 else capacity_bps * rng.uniform(0, 0.5),
        }
        if rng.random() < 0.2:  # equal chunks of one file
            drawn["remaining_bytes"], drawn["deadline_s"] = (
                np.full(rows, 1e6),
                np.full(rows, deadline_s.sum() % 90),
            )
        return CellState(**(CELL | drawn | fields))

    return make
