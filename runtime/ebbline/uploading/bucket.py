"""The token bucket that turns a rate into blocks and pauses. It has no clock of its own."""

import math

KEEP_ALIVE_S = 1.0
"""A held upload still yields a byte this often, so that no server or NAT takes its connection for idle."""

PACKET_BYTES, BLOCK_S = 1400, 0.02
"""A block waits until it can be a full packet, or this much time's worth if that is more."""

BURST_S = 0.25
"""How much of a grant may be saved up while the uploader is busy."""


class Bucket:
    def __init__(self, now_s: float) -> None:
        self._bytes_per_s = self._credit_bytes = 0.0
        self._credited_s = now_s

    def set_rate(self, now_s: float, rate_bps: float) -> None:
        self._earn(now_s)
        self._bytes_per_s = rate_bps / 8

    def take(self, now_s: float, size: int, *, left_bytes: int, quiet_s: float) -> tuple[int, float]:
        """How many of `size` bytes may go now; or 0, and how long to wait before asking again.

        `left_bytes` is all that the body still has, and `quiet_s` how long ago its last block went.
        """
        self._earn(now_s)
        speed = self._bytes_per_s
        lacking_bytes = min(size, max(PACKET_BYTES, speed * BLOCK_S)) - self._credit_bytes
        if speed and left_bytes <= PACKET_BYTES and self._credit_bytes > -PACKET_BYTES:
            allowed = size  # on credit: an even pace would draw the last packet out to the deadline
        elif lacking_bytes <= 0.5 or quiet_s >= KEEP_ALIVE_S - 1e-6:
            allowed = max(1, min(size, round(self._credit_bytes)))
        else:
            return 0, min(lacking_bytes / speed if speed else math.inf, KEEP_ALIVE_S - quiet_s)
        self._credit_bytes -= allowed
        return allowed, 0.0

    def give_back(self, unused_bytes: int) -> None:
        self._credit_bytes += unused_bytes

    def _earn(self, now_s: float) -> None:
        earned_bytes = self._credit_bytes + self._bytes_per_s * (now_s - self._credited_s)
        self._credit_bytes = min(earned_bytes, self._bytes_per_s * BURST_S + PACKET_BYTES)
        self._credited_s = now_s
