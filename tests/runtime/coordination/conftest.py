import pytest

from ebbline import CellController, CellState, Coordinator

CELL = {"cell": "c", "slot_s": 1.0, "capacity_bps": 40e6, "target_bps": 20e6}
CLIP = {"cell": "c", "content": "clip", "remaining_bytes": 100e6, "deadline_s": 1000.0, "link_bps": 8e6}


class Site:
    """A coordinator whose time passes really, or only in its messages. `states` is what its controller saw."""

    def __init__(self, clock, real):
        self.controller, self.states, self.ended, self.time_s = CellController("laxity"), [], [], 5000.0
        self.coordinator = Coordinator(self, clock=clock, on_ended=self.ended.append)
        self.clock, self.real = clock, real

    def decide(self, state):
        self.states.append(state)
        return self.controller.decide(state)

    def wait(self, time_s):
        self.time_s += time_s
        self.clock.now_s += time_s if self.real else 1e-5

    def load(self, load_bps=0.0, **more):
        return self.coordinator.load(CellState(**CELL | {"time_s": self.time_s, "load_bps": load_bps} | more))

    def slots(self, count, load_bps=0.0):
        return [self.wait(1.0) or self.load(load_bps) for _ in range(count)][-1]

    def upload(self, ue=1, **more):
        timed = {} if self.real else {"time_s": self.time_s}
        return self.coordinator.upload(ue=ue, **CLIP | timed | more)


@pytest.fixture(params=["real", "simulated"])
def site(request, clock):
    return Site(clock, request.param == "real")


@pytest.fixture
def live(clock):
    site = Site(clock, real=True)
    site.slots(2)
    return site


@pytest.fixture
def simulated(clock):
    return Site(clock, real=False)
