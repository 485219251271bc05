"""S3: one PUT for a small file, and a multipart upload for any other. The store checks each body's MD5."""

import asyncio
import html
import math
import os
import re
from contextlib import suppress
from urllib.parse import quote

from ebbline.uploading.answers import Answer
from ebbline.uploading.body import Body, OnHold
from ebbline.uploading.failures import DivertedError, RejectedError, StoreError
from ebbline.uploading.http import Http
from ebbline.uploading.stores.aws import Bucket
from ebbline.uploading.stores.store import PART_BYTES, Store, digest
from ebbline.uploading.upload import STALL_S, Note, Upload
from ebbline.urls import Url

MAX_PARTS = 10_000

QUICK_BYTES = 2**17
"""Hashing this much takes less time than handing it to a thread."""

MARK = "x-amz-meta-ebbline"
"""Marks an object with its upload, so that a sender that missed the last answer can tell that it is there."""


class S3Store(Store):
    """A note has the object's `key` and `mark`; then the upload's `id`, and the `etags` of its parts."""

    def __init__(self, address: str, headers: dict[str, str], *, folder: bool, dscp: int) -> None:
        name, _, key = address.partition("/")
        self._bucket = bucket = Bucket(name)
        self._headers = headers
        self._key = f"{key.rstrip('/')}/".lstrip("/") if folder else key
        self._folder = not self._key or self._key.endswith("/")
        # Encryption with the caller's key is the one setting that each part has to repeat.
        self._part_headers = {name: value for name, value in headers.items() if "-Customer-" in name}
        http = Http(bucket.url, dscp=dscp, ca_file=bucket.ca_file)
        super().__init__(http, service=f"s3 {bucket.endpoint} {name}", path=self._key)

    async def abandon(self, note: Note) -> None:
        key = note["key"]
        for upload_id in [note["id"]] if "id" in note else await self._unclaimed(key):
            answer = await self._ask("DELETE", key, _query(uploadId=upload_id))
            if answer.status != 404:
                answer.accepted()

    async def _send(self, upload: Upload) -> None:
        key = self._key + upload.name if self._folder else self._key
        try:
            os.fsencode(key).decode()
        except UnicodeDecodeError:
            raise RejectedError("S3 takes only names in UTF-8, and this one is not") from None
        size_bytes = upload.source.size_bytes
        if size_bytes <= PART_BYTES:
            quick = size_bytes <= QUICK_BYTES
            md5 = upload.source.md5(0, size_bytes) if quick else await _md5(upload, 0, size_bytes)
            body = Body(upload, 0, size_bytes, OnHold.FINISH)
            (await self._put(key, "", self._headers, body, md5)).accepted()
            return
        if "id" not in upload.note:
            await self._create(upload, key)
        answer = await self._send_parts(upload, key) or await self._complete(upload, key)
        if answer.field("Code") in ("NoSuchUpload", "InvalidPart"):
            if await self._is_stored(upload, key):
                return
            await self.abandon(upload.note)
            upload.sent_bytes = 0
            await upload.remember()
            raise StoreError("it has lost the parts that it was sent")
        if answer.accepted().field("Code"):  # S3 sends its 200 before it knows how a completion ends
            raise StoreError(str(answer.failure()))

    async def _create(self, upload: Upload, key: str) -> None:
        if upload.note:  # an earlier try asked for one, and never heard the answer
            with suppress(RejectedError):
                await self.abandon(upload.note)
        mark = digest(os.urandom(16))
        await upload.remember(key=key, mark=mark)
        headers = self._headers | {MARK: mark}
        answer = await self._ask("POST", key, "?uploads=", headers, timeout_s=upload.stall_s())
        if answer.status >= 300:
            await upload.remember()
        if not (upload_id := answer.accepted().field("UploadId")):
            raise DivertedError("its answer has no UploadId; is it an S3 server?")
        await upload.remember(key=key, mark=mark, id=upload_id, etags=[])

    async def _send_parts(self, upload: Upload, key: str) -> Answer | None:
        """Send the parts that are missing. Returns the answer that refused one, if any did."""
        size_bytes = upload.source.size_bytes
        part_bytes = max(PART_BYTES, math.ceil(size_bytes / MAX_PARTS))
        start = upload.sent_bytes = min(len(upload.note["etags"]) * part_bytes, size_bytes)
        ahead = _md5(upload, start, min(start + part_bytes, size_bytes))
        try:
            while start < size_bytes:
                end, md5 = min(start + part_bytes, size_bytes), await ahead
                ahead = _md5(upload, end, min(end + part_bytes, size_bytes))  # hashed while this part goes
                etags = upload.note["etags"]
                query = _query(partNumber=len(etags) + 1, uploadId=upload.note["id"])
                body = Body(upload, start, end, OnHold.FINISH)
                answer = await self._put(key, query, self._part_headers, body, md5)
                if answer.status >= 300:
                    return answer
                await upload.remember(**upload.note | {"etags": [*etags, answer.headers["etag"]]})
                start = end
        finally:
            if not ahead.cancel() and not ahead.cancelled():
                ahead.exception()  # whatever it was, the next try meets it again
        return None

    async def _complete(self, upload: Upload, key: str) -> Answer:
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{html.escape(etag, quote=False)}</ETag></Part>"
            for number, etag in enumerate(upload.note["etags"], 1)
        )
        body = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
        headers = self._part_headers | {"Content-Type": "application/xml"}
        query = _query(uploadId=upload.note["id"])
        answer = await self._ask("POST", key, query, headers, body, timeout_s=upload.answer_s(0.0))
        if answer.status < 300 and not answer.field("ETag") and not answer.field("Code"):
            raise StoreError("it did not say that the object is complete")
        return answer

    async def _is_stored(self, upload: Upload, key: str) -> bool:
        answer = await self._ask("HEAD", key, "", self._part_headers, timeout_s=upload.stall_s())
        if answer.status not in (403, 404):
            answer.accepted()
        return bool(answer.headers.get(MARK) == upload.note["mark"])

    async def _unclaimed(self, key: str) -> list[str]:
        """The unfinished uploads to exactly this key."""
        listing = (await self._ask("GET", "", _query(prefix=key, uploads=""))).accepted()
        entries = [
            listing._replace(text=text) for text in re.findall("(?s)<Upload>.*?</Upload>", listing.text)
        ]
        return [entry.field("UploadId") for entry in entries if entry.field("Key") == key]

    async def _put(self, key: str, query: str, headers: dict[str, str], body: Body, md5: str) -> Answer:
        await body.upload.gate.opened()
        answer = await self._ask("PUT", key, query, headers | {"Content-MD5": md5}, body)
        if answer.status < 300 and "etag" not in answer.headers:
            body.cut()
            raise DivertedError("its answer has no ETag; is it an S3 server?")
        return answer

    async def _ask(
        self,
        method: str,
        key: str,
        query: str,
        headers: dict[str, str] | None = None,
        body: Body | bytes = b"",
        timeout_s: float = STALL_S[1],
    ) -> Answer:
        await self.http.connected()  # first, since a signature lasts only minutes
        home, region = self.http.home, self._bucket.region
        url = Url(home.scheme, home.host, f"{home.path}/{quote(os.fsencode(key))}", query, {})
        signed = await self._bucket.signed(method, url, headers or {})
        answer = await self.http.request(method, url, signed, body, timeout_s)
        if answer.status in (301, 400):
            named = answer.headers.get("x-amz-bucket-region") or answer.field("Region")
            if named != region and re.fullmatch("[a-z0-9-]+", named):
                self._bucket.region = named
                self.http.home = self._bucket.url
                raise StoreError(f"the bucket is in {named}, not {region}")
        return answer


def _md5(upload: Upload, start: int, end: int) -> asyncio.Future[str]:
    return asyncio.get_running_loop().run_in_executor(None, upload.source.md5, start, end)


def _query(**values: object) -> str:
    return "?" + "&".join(
        f"{name}={quote(os.fsencode(str(value)), safe='')}" for name, value in values.items()
    )
