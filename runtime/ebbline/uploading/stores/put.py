"""A store that takes a whole file in one PUT."""

import os
from urllib.parse import quote

from ebbline.uploading.body import Body, OnHold
from ebbline.uploading.http import Http
from ebbline.uploading.stores.store import Store
from ebbline.uploading.upload import Note, Upload
from ebbline.urls import split_url


class PutStore(Store):
    resumes = False

    def __init__(self, url: str, headers: dict[str, str], *, folder: bool, dscp: int) -> None:
        parts = split_url(url)
        origin, path = f"{parts.scheme}://{parts.host}", parts.path.rstrip("/")
        super().__init__(Http(origin, dscp=dscp), host=parts.host, service=origin, path=path)
        self._base = f"{origin}{path}/" if folder else origin + parts.path
        self._folder, self._query, self._headers = folder, parts.query, parts.login | headers

    async def abandon(self, note: Note) -> None:
        """It keeps nothing of an unfinished upload."""

    async def _send(self, upload: Upload) -> None:
        name = quote(os.fsencode(upload.name)) if self._folder else ""
        body = Body(upload, 0, upload.source.size_bytes, OnHold.TRICKLE)
        (await self.http.request("PUT", self._base + name + self._query, self._headers, body)).accepted()
