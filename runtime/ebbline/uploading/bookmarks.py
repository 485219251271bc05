"""Where `send` keeps an unfinished upload's note, so that the same command carries on with it."""

import asyncio
import json
import math
import time
from contextlib import suppress
from pathlib import Path

from ebbline.errors import EbblineError
from ebbline.files import state_folder, write_atomically
from ebbline.log import Logger
from ebbline.throttle import Throttle
from ebbline.uploading.failures import RejectedError, SendError
from ebbline.uploading.stores.store import Store, digest
from ebbline.uploading.upload import Note, Upload

VERSION = 1

ABANDONED_S = 7 * 86400.0
"""An upload that no run has carried on for this long after its deadline is given up."""


class Bookmark:
    """One file's way to one store, in the user's state folder."""

    def __init__(self, file: Path, store: Store, logger: Logger) -> None:
        self._folder = state_folder() / "send"
        self._path = self._folder / f"{store.service}-{digest(store.place, file.resolve())}.json"
        self._store, self._complaints = store, Throttle(logger, quiet_s=math.inf)

    def note(self) -> Note:
        return _read(self._path)[0]

    async def save(self, upload: Upload) -> None:
        if not upload.note:
            self.remove()
            return
        saved = {"version": VERSION, "due_s": time.time() + max(upload.left_s, 0.0), "note": upload.note}
        try:
            await asyncio.to_thread(write_atomically, self._path, json.dumps(saved).encode(), 0o600)
        except EbblineError as error:
            self._complaints.warning("progress_not_saved", effect="a new run starts again", cause=str(error))

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    async def sweep(self) -> None:
        """Give up this store's other uploads that were left unfinished long ago."""
        with suppress(OSError, SendError):
            for path in self._folder.glob(f"{self._store.service}-*.json"):
                note, due_s = _read(path)
                if note and path != self._path and time.time() > due_s + ABANDONED_S:
                    with suppress(RejectedError):
                        await self._store.abandon(note)
                    path.unlink()


def _read(path: Path) -> tuple[Note, float]:
    """A bookmark's note and deadline. Without one that can be read, the upload starts again."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(path.read_bytes())
        if saved["version"] == VERSION and "stamp" in saved["note"]:
            return saved["note"], float(saved["due_s"])
    return {}, 0.0
