"""What every kind of store does round its own requests."""

import hashlib
import os
from abc import ABC, abstractmethod
from contextlib import suppress

from ebbline.uploading.failures import ChangedError, DivertedError, RejectedError, SendError
from ebbline.uploading.gate import Need
from ebbline.uploading.http import Http
from ebbline.uploading.upload import Note, Upload

PART_BYTES = 5 * 2**20
"""The most that a cut costs where a store can resume. It is the least that S3 allows."""


class Store(ABC):
    """Any part of a URL may hold a token, so messages name only the `host`.

    Attributes:
        service: A digest of where its notes are good, whatever the credentials.
        place: The same of where its files go.
        resumes: Whether it keeps the progress of a try that fails.
    """

    resumes = True

    def __init__(self, http: Http, *, service: str, path: str = "") -> None:
        self.http, self.host = http, http.home.host
        self.service, self.place = digest(service), digest(service, path)

    def need(self, remaining_bytes: int, left_s: float, largest_bytes: int, files: int = 1) -> Need:
        redo_bytes = min(largest_bytes, PART_BYTES) if self.resumes else largest_bytes
        return Need(remaining_bytes, left_s, redo_bytes, self.resumes, files)

    async def send(self, upload: Upload) -> None:
        """One try, from wherever the last one got to. It returns once the store has confirmed the whole."""
        if upload.note and upload.note["stamp"] != list(upload.source.stamp):
            with suppress(RejectedError):
                await self.abandon(upload.note)
            upload.sent_bytes = 0
            await upload.remember()
        try:
            await self._send(upload)
        except DivertedError:
            raise  # the store has said nothing, so what it holds is still good
        except (ChangedError, RejectedError):
            # If the store will not even do this, the credentials are at fault, and the note is still good.
            with suppress(SendError):
                if upload.note:
                    await self.abandon(upload.note)
                    await upload.remember()
                upload.sent_bytes = 0
            raise

    @abstractmethod
    async def abandon(self, note: Note) -> None:
        """Have the store drop what it holds of an unfinished upload."""

    @abstractmethod
    async def _send(self, upload: Upload) -> None: ...


def digest(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:32]
