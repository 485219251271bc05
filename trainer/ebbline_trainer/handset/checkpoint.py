"""What a handset's run leaves behind: its policy, and its learning curves."""

from collections.abc import Mapping
from pathlib import Path

from ebbline.errors import PolicyError
from ebbline.files import write_atomically
from ebbline.handset.policy import HandsetPolicy, load_policy, save_policy
from ebbline_trainer.runs import TrainingError

_FILE = "checkpoint.msgpack"


def save(run: Path, policy: HandsetPolicy, curve: Mapping[int, tuple[float, float]]) -> None:
    """Write the checkpoint, and `curves.csv` with the validation cost and payment for a transfer.

    A step is a path that the table was fitted to, or an episode of the paper's learner.
    """
    lines = "".join(f"{step},{cost},{payment}\n" for step, (cost, payment) in curve.items())
    write_atomically(run / "curves.csv", f"step,validation_cost,validation_payment\n{lines}".encode())
    save_policy(run / _FILE, policy)


def load(run: Path) -> HandsetPolicy:
    try:
        return load_policy(run / _FILE)
    except PolicyError as error:
        raise TrainingError(f"{run} holds no usable checkpoint: {error}") from None
