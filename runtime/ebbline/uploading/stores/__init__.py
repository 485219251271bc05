"""The kinds of store: `put`, `tus` and `s3`. `store` has what they share."""

from collections.abc import Iterable

from ebbline import checks
from ebbline.uploading.failures import SendError
from ebbline.uploading.stores.put import PutStore
from ebbline.uploading.stores.store import Store
from ebbline.uploading.stores.tus import TusStore


def open_store(url: str, headers: Iterable[str] = (), *, folder: bool = False, dscp: int = 0) -> Store:
    """The store at `url`. As a `folder`, it takes files under their own names."""
    named = checks.headers(headers)
    for framing in ("Content-Length", "Transfer-Encoding"):
        named.pop(framing, None)
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https"):
        return PutStore(url, named, folder=folder, dscp=dscp)
    if scheme in ("tus+http", "tus+https"):
        return TusStore(url[len("tus+") :], named, dscp=dscp)
    if scheme == "s3":
        from ebbline.uploading.stores.s3 import S3Store

        return S3Store(url[len("s3://") :], named, folder=folder, dscp=dscp)
    raise SendError("the URL must begin with http://, https://, tus+http://, tus+https:// or s3://")
