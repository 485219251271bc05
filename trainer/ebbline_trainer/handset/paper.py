"""The handset paper's Q-learner, as its Algorithm 1 and the text around it describe it."""

import random
from bisect import bisect

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.handset.table import updated
from ebbline_sdk.handset.optimum import Chain
from ebbline_sdk.handset.scenario import HandsetScenario

METHOD = "Q-learning, as in the handset paper"

DISCOUNT = 0.99

EPISODES = 200_000


def swept(chain: Chain) -> Floats:
    """[slots left − 1, location, size]: one sweep under the random policy, with locations equally likely."""
    left, cost = chain.moves()
    permitted = chain.permitted()[..., None]
    ahead, rows = chain.costs.penalty(chain.sizes_bytes), []
    for _ in range(chain.slots):
        rows.append(((cost + DISCOUNT * ahead[left]) * permitted).sum(axis=0) / permitted.sum(axis=0))
        ahead = rows[-1].mean(axis=0)
    return np.array(rows)


class QLearner:
    """Every action of a state starts at the sweep's value. There is no ε: the least Q is taken, and ties are
    broken at random, so an action is explored whenever its rival has turned out dearer than the sweep said.
    """

    def __init__(self, scenario: HandsetScenario, chain: Chain, seed: int) -> None:
        self._chain, self._random = chain, random.Random(seed)
        self._requests = [
            (scenario.slots(deadline_s) - 1, max(1, round(size / chain.unit_bytes)))
            for deadline_s in scenario.deadlines_s
            for size in scenario.sizes_bytes
        ]
        self._q = np.where(chain.permitted()[None, ..., None], swept(chain)[:, None], np.inf)
        self._visits = np.zeros(self._q.shape, np.int64)

    @property
    def q(self) -> Floats:
        """Indexed as `solve`'s result is. An action that is not permitted has Q = ∞."""
        return self._q.copy()

    @property
    def visits(self) -> Ints:
        """[slots left − 1, location, size]: how often each state has been seen."""
        return np.asarray(self._visits.sum(axis=1))

    def actions(self) -> Ints:
        """[slots left − 1, location, size]: the action of least Q, with each tie broken once, at random."""
        draws = np.random.default_rng(0).random(self._q.shape)
        return np.asarray((draws + (self._q > self._q.min(axis=1, keepdims=True))).argmin(axis=1))

    def learn(self, episodes: int) -> list[tuple[int, int, int]]:
        """Run episodes, and return each one's slots, its units, and the units left at its deadline."""
        chain, draw = self._chain, self._random.random
        left, cost = (values.tolist() for values in chain.moves())
        penalty = chain.costs.penalty(chain.sizes_bytes).tolist()
        permitted = [np.flatnonzero(column).tolist() for column in chain.permitted().T]
        first, *then = (chances.cumsum()[:-1].tolist() for chances in (chain.chances, *chain.transitions))
        q, visits = self._q.data, self._visits.data  # a memoryview reads one value at twice an array's speed
        outcomes = []
        for row, size in self._random.choices(self._requests, k=episodes):
            request, location = (row + 1, size), bisect(first, draw())
            while size and row >= 0:
                action, rival = permitted[location][0], permitted[location][-1]
                gap = q[row, rival, location, size] - q[row, action, location, size]
                if gap < 0 or (gap == 0 and draw() < 0.5):
                    action = rival
                after, arrival = left[action][location][size], bisect(then[location], draw())
                ahead = penalty[after]
                if row and after:
                    options = permitted[arrival]
                    ahead = min(
                        q[row - 1, options[0], arrival, after], q[row - 1, options[-1], arrival, after]
                    )
                at = row, action, location, size
                visits[at] += 1
                q[at] = updated(q[at], visits[at], cost[action][location][size] + DISCOUNT * ahead)
                row, size, location = row - 1, after, arrival
            outcomes.append((*request, size))
        return outcomes
