"""One file to a store, tried again for as long as there is time."""

import asyncio
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ebbline.log import Logger
from ebbline.units import format_duration
from ebbline.uploading.bookmarks import Bookmark
from ebbline.uploading.failures import BACKOFF_S, PausedError, RejectedError, SendError, StoreError, pause_s
from ebbline.uploading.gate import UNPACED, Follower, Gate, Need
from ebbline.uploading.reports import Reporter
from ebbline.uploading.source import Source
from ebbline.uploading.stores.store import Store
from ebbline.uploading.upload import Upload, expires_in_s

GRACE_S = 60.0
"""How far past the deadline to wait, if the store itself has said when to come back."""

PROGRESS_S = 0.2
SWEEP_S = 5.0


async def send(
    file: Path,
    store: Store,
    *,
    due_s: float,
    reporter: Reporter | None,
    logger: Logger,
    progress: Callable[[int], None],
) -> int:
    """Upload `file` by `due_s` on the monotonic clock, and return its size. A try may finish late."""
    with ExitStack() as stack:
        stack.callback(store.http.close)
        try:
            source = Source(os.open(file, os.O_RDONLY | os.O_NONBLOCK), str(file))
            stack.callback(source.close)
            bookmark, gate = Bookmark(file, store, logger), Gate(0.0 if reporter else UNPACED)
            upload = Upload(source, file.name, gate, due_s, bookmark.note(), bookmark.save)
            stack.callback(asyncio.create_task(_show(upload, progress)).cancel)
            await (
                _follow(upload, store, reporter, logger) if reporter else _keep_trying(upload, store, logger)
            )
            bookmark.remove()
            progress(source.size_bytes)
            source.check()
        except OSError as error:
            raise SendError(f"cannot read {file}: {error.strerror}") from None
        except RejectedError as error:
            raise SendError(f"{store.host} refused the upload: {error}") from None
        except StoreError as error:
            raise SendError(f"the upload to {store.host} ran out of time {error}") from None
        except SendError as error:
            raise SendError(f"{file} was not sent as it is now: {error}") from None
        await asyncio.wait([sweep := asyncio.create_task(bookmark.sweep())], timeout=SWEEP_S)
        sweep.cancel()
    return source.size_bytes


async def _follow(upload: Upload, store: Store, reporter: Reporter, logger: Logger) -> None:
    size_bytes, stored = upload.source.size_bytes, False

    def need() -> Need:
        left_s = min(upload.left_s, expires_in_s(upload.note))
        return store.need(size_bytes - upload.sent_bytes, left_s, size_bytes)

    follower = Follower(reporter, upload.name, need, lambda grant: upload.gate.set_rate(grant.rate_bps))
    try:
        await _keep_trying(upload, store, logger, follower)
        stored = True
    finally:
        await follower.close(abandoned=not stored)


async def _keep_trying(
    upload: Upload, store: Store, logger: Logger, follower: Follower | None = None
) -> None:
    tries = failures = furthest_bytes = 0
    while True:
        try:
            return await store.send(upload)
        except PausedError:
            await upload.gate.opened()
        except StoreError as error:
            gained = upload.sent_bytes > furthest_bytes  # which only a store that resumes can have
            furthest_bytes = max(furthest_bytes, upload.sent_bytes)
            tries, failures = tries + 1, 1 if gained else failures + 1
            left_s = upload.left_s
            if error.wait_s > max(left_s, 0.0) + GRACE_S:
                wait = format_duration(error.wait_s)
                raise StoreError(f"on try {tries}: {error}, and it asks for a wait of {wait}") from None
            if left_s <= BACKOFF_S[0] and not gained:
                raise StoreError(f"on try {tries}: {error}") from None
            logger.warning("retrying", host=store.host, cause=str(error))
            await asyncio.sleep(max(error.wait_s, pause_s(failures, left_s)))
            if follower:
                follower.set_back()


async def _show(upload: Upload, progress: Callable[[int], None]) -> None:
    while True:
        progress(upload.sent_bytes)
        await asyncio.sleep(PROGRESS_S)
