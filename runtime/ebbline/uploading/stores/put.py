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
        self._url = home = split_url(url)
        self._folder, self._headers = folder, home.login | headers
        super().__init__(Http(home, dscp=dscp), service=home.origin, path=home.path.rstrip("/"))

    async def abandon(self, note: Note) -> None:
        """It keeps nothing of an unfinished upload."""

    async def _send(self, upload: Upload) -> None:
        url, body = self._url, Body(upload, 0, upload.source.size_bytes, OnHold.TRICKLE)
        if self._folder:
            url = url._replace(path=f"{url.path.rstrip('/')}/{quote(os.fsencode(upload.name))}")
        (await self.http.request("PUT", url, self._headers, body)).accepted()
