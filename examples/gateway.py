"""A gateway that drains a folder over two links, as Wi-Fi comes and goes.

    python examples/gateway.py [OUTBOX DELIVERED]

It copies each file of OUTBOX into DELIVERED, each within ten minutes, and removes it once it has all arrived.
With no folders it makes up a dozen files. `Links` stands in for the two interfaces, and takes no real time.
"""

import random
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import ebbline

WITHIN_S, ARRIVAL_GAP_S = 600.0, 120.0


class Links:
    """Cellular is always there. Wi-Fi passes by, and on its second visit reports a rate but moves nothing."""

    CELLULAR_BPS, WIFI_BPS = 1.5e6, 4e6
    WIFI_SPELLS_S = ((100, 140), (420, 500), (1250, 1330), (1700, 1800))

    def rates(self, now_s):
        up = any(start <= now_s < end for start, end in self.WIFI_SPELLS_S)
        return self.CELLULAR_BPS, self.WIFI_BPS if up else 0.0

    def next_change_s(self, now_s):
        return min((edge for spell in self.WIFI_SPELLS_S for edge in spell if edge > now_s), default=1e9)

    def carries_bps(self, link, now_s):
        start, end = self.WIFI_SPELLS_S[1]
        return 0.0 if link == "wifi" and start <= now_s < end else self.rates(now_s)[link == "wifi"]


@dataclass
class Upload:
    source: Path
    target: Path
    due_s: float
    sent: int = 0

    @property
    def left(self):
        return self.source.stat().st_size - self.sent

    @property
    def part(self):
        """Where the bytes gather, so that a run that is cut short leaves no half file under its name."""
        return self.target.with_name(f".{self.target.name}.part")

    def send(self, most):
        with self.source.open("rb") as source, self.part.open("ab" if self.sent else "wb") as target:
            source.seek(self.sent)
            moved = target.write(source.read(most))
        self.sent += moved
        return moved


def drain(outbox, delivered):
    agent, links = ebbline.HandsetAgent(), Links()
    files = sorted(path for path in outbox.iterdir() if path.is_file())
    if taken := [path.name for path in files if (delivered / path.name).exists()]:
        sys.exit(f"{delivered} already holds {taken[0]}")
    coming = [(number * ARRIVAL_GAP_S, path) for number, path in enumerate(files)]
    waiting, sent, now_s, late, wakes, last = [], {"cellular": 0, "wifi": 0}, 0.0, 0, 0, None
    while coming or waiting:
        while coming and coming[0][0] <= now_s:
            path = coming.pop(0)[1]
            waiting.append(Upload(path, delivered / path.name, now_s + WITHIN_S))

        cellular_bps, wifi_bps = links.rates(now_s)
        choice = agent.decide(
            ebbline.HandsetState(
                device="gateway",
                time_s=now_s,
                remaining_bytes=[upload.left for upload in waiting],
                deadline_s=[upload.due_s - now_s for upload in waiting],
                cellular_bps=cellular_bps,
                wifi_bps=wifi_bps,
            )
        )
        if last != (last := (choice.action, choice.reason)):
            print(f"{now_s:6.0f} s  {choice.action:8}  {choice.reason}")

        # The choice holds until its time is up, a link changes, or a file arrives or is finished.
        until_s = min(now_s + choice.recheck_s, links.next_change_s(now_s), coming[0][0] if coming else 1e9)
        if choice.action != "idle":
            upload, rate_bps = waiting[choice.transfer], links.carries_bps(choice.action, now_s)
            moved = upload.send(round(rate_bps * (until_s - now_s) / 8))
            sent[choice.action] += moved
            if not upload.left:
                until_s = now_s + 8 * moved / rate_bps
        now_s, wakes = until_s, wakes + 1
        for upload in [upload for upload in waiting if not upload.left]:
            upload.send(0)  # an empty file is never chosen
            upload.part.replace(upload.target)
            upload.source.unlink()
            waiting.remove(upload)
            late += now_s > upload.due_s
    print(
        f"{len(files)} files, {late} late: {sent['wifi'] / 1e6:.1f} MB over Wi-Fi and "
        f"{sent['cellular'] / 1e6:.1f} MB over cellular, in {wakes} choices"
    )


def main():
    if len(sys.argv) not in (1, 3) or (sys.argv[1:] and not Path(sys.argv[1]).is_dir()):
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        outbox, delivered = map(Path, sys.argv[1:] or (scratch, f"{scratch}/delivered"))
        delivered.mkdir(parents=True, exist_ok=True)
        if not sys.argv[1:]:
            draw = random.Random(0)
            for number in range(12):
                (outbox / f"clip-{number:02}.bin").write_bytes(draw.randbytes(draw.randrange(10**6, 10**7)))
        drain(outbox, delivered)


if __name__ == "__main__":
    main()
