"""tus 1.0: POST makes an upload, HEAD says how far it has got, and PATCH adds to it."""

import os
import time
from base64 import b64encode

from ebbline.uploading.answers import Answer
from ebbline.uploading.body import Body, OnHold
from ebbline.uploading.failures import DivertedError, StoreError
from ebbline.uploading.http import Http
from ebbline.uploading.stores.store import PART_BYTES, Store
from ebbline.uploading.upload import STALL_S, Note, Upload
from ebbline.urls import split_url

GONE = {404, 410}
CONFLICT = 409


class TusStore(Store):
    def __init__(self, url: str, headers: dict[str, str], *, dscp: int) -> None:
        home = split_url(url)
        super().__init__(Http(home, dscp=dscp), service=f"tus+{home.origin}{home.path.rstrip('/')}")
        self._headers = home.login | headers | {"Tus-Resumable": "1.0.0"}
        self._metadata = self._headers.pop("Upload-Metadata", "")

    async def abandon(self, note: Note) -> None:
        """An upload that is whole stays: its answer may have been lost, and it may now be the only copy."""
        if await self._offset(note, GONE, STALL_S[1]) in (None, note["stamp"][0]):
            return
        answer = await self.http.request("DELETE", split_url(note["url"]), self._headers)
        if answer.status not in (*GONE, 405, 501):  # a server need not offer this
            answer.accepted()

    async def _send(self, upload: Upload) -> None:
        size_bytes = upload.source.size_bytes
        # A 403 may mean that the upload has gone. If it is about the credentials, the POST is refused too.
        offset = await self._offset(upload.note, {*GONE, 403}, upload.stall_s()) if upload.note else None
        if offset is None:
            offset = upload.sent_bytes = 0
            await self._create(upload)
        if upload.note.get("deferred"):
            await self._finish_empty(upload)
        while offset < size_bytes:
            upload.sent_bytes = offset
            await upload.gate.opened()
            # In parts, since a proxy that buffers requests passes on nothing of one that is cut.
            body = Body(upload, offset, min(offset + PART_BYTES, size_bytes), OnHold.CUT)
            answer = await self._patch(upload, {"Upload-Offset": str(offset)}, body)
            if (reached := _offset_in(answer, body.end)) <= offset:
                raise StoreError("it kept none of the bytes that it was sent")
            offset = reached
            if expiry := _expiry(answer):
                await upload.remember(**upload.note | expiry)

    async def _create(self, upload: Upload) -> None:
        pairs = [self._metadata] if self._metadata else []
        if "filename" not in (pair.strip().partition(" ")[0] for pair in self._metadata.split(",")):
            pairs.append(f"filename {b64encode(os.fsencode(upload.name)).decode()}")
        # An empty file would be whole once it was asked for, so a lost answer would store it twice.
        deferred = not upload.source.size_bytes and await self._can_defer(upload)
        length = (
            {"Upload-Defer-Length": "1"} if deferred else {"Upload-Length": str(upload.source.size_bytes)}
        )
        headers = length | {"Upload-Metadata": ",".join(pairs)}
        answer = await self.http.request(
            "POST", self.http.home, self._headers | headers, b"", upload.stall_s()
        )
        await upload.remember(url=answer.accepted().location().text, deferred=deferred, **_expiry(answer))

    async def _can_defer(self, upload: Upload) -> bool:
        offer = await self.http.request("OPTIONS", self.http.home, self._headers, b"", upload.stall_s())
        return "creation-defer-length" in offer.headers.get("tus-extension", "")

    async def _finish_empty(self, upload: Upload) -> None:
        """A server may refuse to be told a length twice."""
        url = split_url(upload.note["url"])
        answer = await self.http.request("HEAD", url, self._headers, timeout_s=upload.stall_s())
        if answer.status in GONE or "upload-length" not in answer.accepted().headers:
            await self._patch(upload, {"Upload-Offset": "0", "Upload-Length": "0"}, b"")

    async def _patch(self, upload: Upload, headers: dict[str, str], body: Body | bytes) -> Answer:
        headers = self._headers | headers | {"Content-Type": "application/offset+octet-stream"}
        url = split_url(upload.note["url"])
        answer = await self.http.request("PATCH", url, headers, body, upload.stall_s())
        if answer.status in (*GONE, CONFLICT):  # the next try asks where it stands
            raise StoreError(str(answer.failure()))
        return answer.accepted()

    async def _offset(self, note: Note, gone: set[int], timeout_s: float) -> int | None:
        """How much the server has, or None if its status is one of `gone`."""
        answer = await self.http.request("HEAD", split_url(note["url"]), self._headers, timeout_s=timeout_s)
        if answer.status in gone:
            return None
        return _offset_in(answer.accepted(), note["stamp"][0])


def _expiry(answer: Answer) -> Note:
    left_s = answer.seconds_until("upload-expires")
    return {} if left_s is None else {"expires_s": time.time() + left_s}


def _offset_in(answer: Answer, most: int) -> int:
    offset = answer.headers.get("upload-offset", "")
    if not offset.isdecimal() or len(offset) > 20 or int(offset) > most:
        raise DivertedError("its answer has no usable Upload-Offset; is it a tus server?")
    return int(offset)
