"""From a run's checkpoint to a policy file."""

from pathlib import Path
from typing import Any

from ebbline.files import write_atomically
from ebbline.handset.policy import pack_policy, parse_policy
from ebbline_trainer.handset import checkpoint
from ebbline_trainer.runs import TrainingError


def export(run: Path, output: Path) -> dict[str, Any]:
    """Write the run's policy, once its bytes are seen to give the trained Q-values."""
    trained = checkpoint.load(run)
    data = pack_policy(trained)
    exported = parse_policy(data, str(output))
    if exported.table != trained.table:
        raise TrainingError(f"{output} would not give the trained table's Q-values, so it was not written")
    write_atomically(output, data)
    return exported.info
