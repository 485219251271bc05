"""One choice: a policy proposes, and the guard decides. docs/handset-format.md gives the same steps."""

from bisect import bisect_right
from dataclasses import replace
from math import inf

from ebbline.handset import guard, room
from ebbline.handset.foreign import Advice
from ebbline.handset.guard import CAUTIOUS_SHARE, IN_HAND_S, slack_s
from ebbline.handset.links import MAX_SLEEP_S, Links
from ebbline.handset.memory import Memory
from ebbline.handset.policy import HandsetPolicy
from ebbline.handset.sleep import Sleep, terms
from ebbline.handset.state import HandsetChoice, HandsetState
from ebbline.handset.triage import Triage, queue

MAX_SEND_S = 30.0
"""The longest `recheck_s` while sending, unless a slot is longer, so that a stalled link is soon found."""

MAX_RESCUE_S = 30.0
"""The most time in hand with which the paid link takes over from a free one that may be dead."""

Move = tuple[str, str, float]
"""An action, its reason, and how long it holds."""


def choose(
    policy: HandsetPolicy,
    state: HandsetState,
    cellular_bps: float | None,
    wifi_bps: float | None,
    memory: Memory | None,
) -> HandsetChoice:
    """The choice for a state, given the rates that are believed. A `memory` has seen the state already."""
    if memory is not None and (sleep := memory.sleep) is not None:
        if wifi_bps == 0.0 and sleep.stands(memory.time_s, state, cellular_bps, policy.sha256):
            at_risk = [False] * len(state.sizes_bytes)
            return HandsetChoice("idle", None, at_risk, "policy", sleep.until_s - memory.time_s)
        memory.sleep = None

    weighing = Weighing(policy, state, Links(state, cellular_bps, wifi_bps, policy.margins, memory), memory)
    if policy.adviser is not None and weighing.rows:
        advice = policy.adviser.advice(state)
        choice = weighing.choice(advice)
        return choice if advice else replace(choice, reason="fallback")
    choice = weighing.choice(None)
    if memory is not None and choice.action == "idle" and cellular_bps:
        memory.sleep = weighing.sleep(choice, memory.time_s)
    return choice


class Weighing:
    """One state on its way to a choice.

    Attributes:
        slot_s: The policy's own slot. `step_s` is longer if the device is slower to ask again.
        rows: The transfers that may be paid for, in deadline order.
        demands: The demand at each of them. `reserved` has each brought forward by its reserve.
        needed_bps: The least rate that meets every demand.
        spendable_bytes: How much of the budget they may take.
    """

    def __init__(
        self, policy: HandsetPolicy, state: HandsetState, links: Links, memory: Memory | None
    ) -> None:
        self.policy, self.state, self.links = policy, state, links
        self.memory = memory
        self.slot_s = self.step_s = policy.margins.step_s
        if memory is not None and memory.lag_s > self.slot_s:
            self.step_s = memory.lag_s
        self.rows, self.demands, self.needed_bps = queue(state)
        self.reserved = self.demands
        self.spendable_bytes = links.budget_bytes

    def choice(self, advice: Advice | None) -> HandsetChoice:
        """The choice, on `advice` if there is any, and else on the table's proposal."""
        state, links = self.state, self.links
        at_risk = [False] * len(state.sizes_bytes)
        if not self.rows:
            return HandsetChoice("idle", None, at_risk, "done", MAX_SLEEP_S)

        # Which transfer goes first, any reason not to pay for it, and how long the budget lets it be paid for.
        row, refusal, spend_s = self.rows[0], "", inf
        if links.fastest_bps == 0.0 and not links.windows:
            at_risk, refusal = [size_bytes > 0.0 for size_bytes in state.sizes_bytes], "no_link"
        elif self.needed_bps > links.fastest_bps or (links.budget_bytes < inf and self._short_of_budget()):
            row, refusal = self._triage(at_risk)
        if links.budget_bytes < inf and not refusal:
            spend_s = self._spend_s(row)
            refusal = "" if spend_s else "budget"

        action, reason, recheck_s = self._refused(row, refusal) if refusal else self._weigh(advice)
        if advice and reason == "policy" and advice.transfer in self.rows and advice.transfer != row:
            spare_s = slack_s(self.reserved, self.policy.margins.share * links.best_bps, self.step_s)
            # The others can wait for the one that it named, and will still be paid for.
            if spare_s >= self.step_s and self.demands[-1][0] <= self.spendable_bytes:
                row, recheck_s = advice.transfer, min(recheck_s, spare_s)

        if 0.0 < state.deadlines_s[row] < recheck_s:
            recheck_s = state.deadlines_s[row]
        if action == "idle":
            return HandsetChoice("idle", None, at_risk, reason, recheck_s)
        if len(self.rows) > 1:  # the next transfer should not wait long after this one ends
            rate_bps = links.free_bps if action == links.free else links.paid_bps
            recheck_s = min(recheck_s, max(8.0 * state.sizes_bytes[row] / rate_bps, self.slot_s))
        if action == links.paid and spend_s < recheck_s:
            recheck_s = spend_s
        return HandsetChoice(action, row, at_risk, reason, recheck_s)

    def sleep(self, choice: HandsetChoice, now_s: float) -> Sleep | None:
        """What the table's choice to idle rests on, if it is long enough to be worth keeping."""
        state, links, policy = self.state, self.links, self.policy
        if choice.reason != "policy" or choice.recheck_s < 2.0 * self.step_s or True in choice.at_risk:
            return None
        if not policy.sha256:  # a table that is being learned has no digest to be known by
            return None
        # The table chooses alike throughout a band of rates, and so does the guard if it allows the lowest.
        edges = policy.table.axes.cellular_bps
        least_bps = edges[bisect_right(edges, links.paid_bps, 1) - 1]
        spare_s = slack_s(self.reserved, policy.margins.share * least_bps, self.step_s)
        if spare_s < choice.recheck_s or links.paid != "cellular":
            least_bps = links.paid_bps
        until_s, dues_s = now_s + choice.recheck_s, [now_s + deadline_s for deadline_s in state.deadlines_s]
        return Sleep(until_s, until_s - self.step_s, least_bps, dues_s, terms(state, policy.sha256))

    def _short_of_budget(self) -> bool:
        """Whether the budget may not pay for all that waits, beside what it has to last for."""
        return self.demands[-1][0] > self.spendable_bytes or self.state.budget_renews_s is not None

    def _triage(self, at_risk: list[bool]) -> tuple[int, str]:
        """Set aside what cannot be served. Returns the transfer to send, and any reason not to pay for it."""
        triage = Triage(self.state, self.rows, self.links, self.memory)
        for row in (*triage.late, *triage.unpaid):
            at_risk[row] = True
        self.rows, self.demands, self.needed_bps = queue(self.state, without=triage.unpaid)
        self.reserved, self.spendable_bytes = self.demands, triage.spendable_bytes
        row = triage.first(self.step_s)
        return row, "no_link" if self.links.fastest_bps == 0.0 else triage.unpaid.get(row, "")

    def _spend_s(self, row: int) -> float:
        """How long the paid link may run: 0 if the device could not stop it in time."""
        links, state = self.links, self.state
        if links.paid_bps == 0.0:
            return inf
        rate_bps = state.wifi_bps if links.paid == "wifi" else state.cellular_bps
        if not rate_bps and links.paid_known_bps:  # a rate that is only remembered may have risen since
            rate_bps = max(links.paid_bps, self.policy.margins.cellular_bps)
        spend_s = guard.budget_s(self.spendable_bytes, self.demands[-1][0], rate_bps)
        reaction_s = max(guard.LEAST_HOLD_S, self.memory.lag_s if self.memory else 0.0)
        return 0.0 if state.sizes_bytes[row] > self.spendable_bytes and spend_s < reaction_s else spend_s

    def _refused(self, row: int, reason: str) -> Move:
        """A transfer that is not paid for takes the free link, or waits for one."""
        if self.links.free_bps:
            return self.links.free, reason, self.slot_s
        return "idle", reason, max(min(self.state.deadlines_s[row] / 4.0, self.links.horizon_s), self.slot_s)

    def _weigh(self, advice: Advice | None) -> Move:
        """Whether to idle, pay or take the free link, where paying is allowed."""
        state, links, memory = self.state, self.links, self.memory
        if memory is not None and (memory.sightings or self.demands[-1][1] > guard.PATIENT_S):
            self._reserve(memory)
        fastest = links.fastest or self._likely_fastest()
        if self.demands[0][1] <= 0.0 and self.policy.guarded:
            return fastest, "late", self.slot_s
        if state.low_power:
            spare_s = self._spare_s(CAUTIOUS_SHARE) - IN_HAND_S
            if spare_s >= self.step_s:
                return "idle", "low_power", min(spare_s, MAX_SLEEP_S)

        if advice is not None:
            move = self._advised(advice, fastest)
        elif fastest == links.free:
            move = fastest, "wifi_best" if fastest == "wifi" else "unmetered", self._send_s()
        elif memory is not None and links.windows and self._in_vain(memory):
            move = fastest, "routine", self._send_s()
        elif state.cell_room_bps is not None and links.paid == "cellular":
            move = self._within_room(self._by_table(), state.cell_room_bps)
        elif links.metered:
            move = self._by_table()
        else:
            move = fastest, "unmetered", self._send_s()
        return self._rescued(move) if move[0] == links.free and self.policy.guarded else move

    def _spare_s(self, share: float) -> float:
        """How long nothing need be sent. A budget that cannot pay for it all cannot make up for a free link's time."""
        links = self.links
        needs_free = links.sure_free_bps > 0.0 and self.demands[-1][0] > self.spendable_bytes
        rate_bps = links.sure_free_bps if needs_free else links.best_bps
        return slack_s(self.reserved, share * rate_bps, self.step_s)

    def _in_vain(self, memory: Memory) -> bool:
        """Whether waiting can bring the first transfer neither Wi-Fi nor a quieter cell, and only risks it."""
        dry = memory.time_s + self.demands[0][1] < memory.routine.dry_until_s
        return dry and self.links.free_bps == 0.0 and self.state.cell_room_bps is None and self.links.metered

    def _reserve(self, memory: Memory) -> None:
        """Bring each deadline forward by its transfer's reserve."""
        self.reserved = [
            (size_bytes, deadline_s - guard.reserve_s(memory.sighting(self.state, row).deadline_s))
            for row, (size_bytes, deadline_s) in zip(self.rows, self.demands, strict=True)
        ]

    def _likely_fastest(self) -> str:
        """The link to take when there is no time to spare, and one of them is not measured."""
        links = self.links
        if links.paid_known_bps is None and links.free_known_bps:  # a free link that will not do gives way
            if slack_s(self.demands, self.policy.margins.share * links.free_bps, self.step_s) < self.step_s:
                return links.paid
        elif links.free_known_bps is None and links.paid_known_bps:  # one that might do is worth a try
            if self.needed_bps > links.paid_bps:
                return links.free
            if self.memory is None:  # but only if its progress can be watched
                return links.paid
        return links.paid if links.paid_bps > links.free_bps else links.free

    def _by_table(self) -> Move:
        """Spend or hold back, for the bytes that the routine will not take."""
        links, table, share = self.links, self.policy.table, self.policy.margins.share
        demands, reserved, reason = self.demands, self.reserved, "policy"
        if links.windows and links.windows[0].maybe_s < links.now_s + demands[-1][1]:
            demands, reserved = links.uncovered(demands, reserved, self.step_s)
            reason = "routine"

        link_state = table.axes.link_state(links.paid_known_bps, links.free_bps)
        lost_s = self.step_s - self.slot_s  # the table counts on being asked again within its own slot
        spends = None if link_state is None else table.spends(link_state, demands, lost_s)
        if spends:
            return links.paid, "policy", self._send_s()
        if spends is None:
            link_state, reason = None, "outside_table"
            spare_s = slack_s(reserved, min(share, CAUTIOUS_SHARE) * links.best_bps, self.step_s) - IN_HAND_S
        else:
            spare_s = slack_s(reserved, share * links.best_bps, self.step_s) if self.policy.guarded else inf

        allowed_s = guard.allowed_s(spare_s, links.sure_free_bps, links.best_bps, self.step_s)
        if allowed_s == 0.0:
            return links.paid, reason if link_state is None else "deadline", self._send_s()
        if links.free_bps > 0.0:
            memory = self.memory
            if memory is not None and links.free == "wifi" and memory.wifi.resting(memory.time_s):
                return "idle", "wifi_stalled", self.slot_s
            return links.free, reason, min(self._send_s(), allowed_s)

        # Sleep for as long as the guard allows and the table, read that far ahead, still holds back.
        sleep_s = self.demands[0][1] / 2.0
        if sleep_s > allowed_s or sleep_s > links.horizon_s:
            sleep_s = min(allowed_s, links.horizon_s)
        while sleep_s > self.slot_s:
            if link_state is None or not table.spends(link_state, demands, lost_s + sleep_s):
                return "idle", reason, sleep_s
            sleep_s /= 3.0
        return "idle", reason, self.slot_s

    def _advised(self, advice: Advice, fastest: str) -> Move:
        """What a user's own policy proposes, unless the link is missing or a deadline forbids it."""
        links, action = self.links, advice.action
        rate_bps, sure_bps = {
            links.paid: (links.paid_bps, links.sure_paid_bps),
            links.free: (links.free_bps, links.sure_free_bps),
        }.get(action, (0.0, 0.0))
        share, step_s = self.policy.margins.share, self.step_s
        spare_s = slack_s(self.reserved, share * links.best_bps, step_s) if rate_bps else self._spare_s(share)
        allowed_s = inf if action == fastest else guard.allowed_s(spare_s, sure_bps, links.best_bps, step_s)
        if allowed_s == 0.0:
            return fastest, "deadline", self._send_s()
        hold_s = min(advice.recheck_s or self.slot_s, allowed_s, self._send_s() if rate_bps else MAX_SLEEP_S)
        return action if rate_bps else "idle", "policy", hold_s

    def _within_room(self, move: Move, room_bps: float) -> Move:
        """Use the cell's room for bytes that will go over cellular in any case, while it is enough."""
        links, margins, (action, _, recheck_s) = self.links, self.policy.margins, move
        if action == links.paid:
            counted_bps = margins.share * min(room_bps, links.sure_paid_bps)
            if slack_s(self.reserved, counted_bps, self.step_s) >= self.step_s:
                return action, "cell_room", recheck_s
            return move
        usable = action == "idle" and room_bps > 0.0 and links.paid_bps > 0.0
        if usable and (not links.metered or room.beyond_wifi(self.demands, self.memory, margins.wifi_bps)):
            return links.paid, "cell_room", min(recheck_s, self._send_s())
        return move

    def _rescued(self, move: Move) -> Move:
        """Try a free link that may be dead only for as long as the paid one could still come to the rescue."""
        links, memory, total_bytes = self.links, self.memory, self.demands[-1][0]
        if memory is not None:
            moved_bps = (memory.wifi if links.free == "wifi" else memory.cellular).moved_bps
            if moved_bps >= links.paid_bps or moved_bps >= 0.9 * links.free_bps:
                return move
        spare_s = slack_s(self.demands, links.sure_paid_bps, self.step_s)
        if spare_s < 1e-6 or total_bytes > self.spendable_bytes:
            return move
        needed_s = 8.0 * total_bytes / links.sure_paid_bps
        spare_s -= min((1.0 - self.policy.margins.share) * (2.0 * self.slot_s + needed_s / 2.0), MAX_RESCUE_S)
        if spare_s < self.step_s - 1e-9:
            return links.paid, "deadline", self._send_s()
        action, reason, recheck_s = move
        return action, reason, min(recheck_s, spare_s - self.slot_s / 2.0)

    def _send_s(self) -> float:
        """How long a choice to send holds."""
        send_s = self.demands[0][1] / 32.0
        if send_s > MAX_SEND_S:
            send_s = MAX_SEND_S
        return send_s if send_s > self.slot_s else self.slot_s
