"""Reading policy files, and writing any file so that a crash leaves the old one or the new."""

import os
import stat
from pathlib import Path

from ebbline.checks import shown
from ebbline.errors import EbblineError, PolicyError
from ebbline.limits import MAX_POLICY_BYTES

StrPath = str | os.PathLike[str]

BUNDLED = Path(__file__).parent / "policies"

EXPORT_ADVICE = (
    "If it is your own network, trained on the Gymnasium environment, make its policy file with "
    "`ebbline_trainer.export_network(network, env, output)`"
)
"""For whoever gives a foreign ONNX file as a policy."""


def read_policy(path: StrPath) -> bytes:
    """The bytes of a policy file, refused unread if it is past the limit."""
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise PolicyError(f"{path} is not a file")
        if status.st_size > MAX_POLICY_BYTES:
            raise PolicyError(f"{path} has {status.st_size:,} bytes; a policy file's limit is 256 MiB")
        return Path(path).read_bytes()
    except OSError as error:
        raise PolicyError(f"cannot read {path}: {error.strerror}") from None
    except (TypeError, ValueError):
        raise PolicyError(
            f"policy is {shown(path)}; it must be a file's path, or have decide(state)"
        ) from None


def policy_kind(data: bytes) -> str | None:
    """`cell` or `handset`, by the first byte: ONNX opens with its IR version, msgpack with a map."""
    if data[:1] == b"\x08":
        return "cell"
    return "handset" if data and (data[0] >> 4 == 8 or data[0] == 0xDE) else None


def state_folder() -> Path:
    """The state folder that systemd gives a service, or else the user's."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "ebbline")  # noqa: PTH111


def write_atomically(path: StrPath, data: bytes, mode: int = 0o666) -> None:
    """Replace `path` with `data` in one step, making its folder if need be. The umask narrows `mode`."""
    target = Path(path)
    draft = target.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EbblineError(f"cannot write {path}: {error.strerror}") from None
