"""A bucket's address and signatures, from the usual AWS settings.

botocore finds the settings and signs. Its client is not used: that cannot pace a body, and takes 15 MB.
"""

import asyncio
import os
import re

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.credentials import RefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from ebbline.uploading.failures import SendError, StoreError
from ebbline.urls import Url, split_url


class _Signer(S3SigV4Auth):  # type: ignore[misc]
    def payload(self, request: AWSRequest) -> str:
        """The signed `Content-MD5` already covers the body."""
        return "UNSIGNED-PAYLOAD"


class Bucket:
    """Raises `SendError` if the settings give no credentials.

    Attributes:
        endpoint: The server that the settings name, or None for AWS itself.
    """

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise SendError("an S3 URL must be s3://BUCKET/KEY")
        self.name = name
        try:
            session = Session()
            profile = session.get_scoped_config()
            self.endpoint = ConfiguredEndpointProvider(session.full_config, profile, "s3").provide()
            self.region: str = os.getenv("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
            self.ca_file: str | None = session.get_config_variable("ca_bundle")
            self._style = (session.get_config_variable("s3") or {}).get("addressing_style")
            self._credentials = session.get_credentials()
        except (BotoCoreError, ClientError) as error:
            raise SendError(f"the AWS settings cannot be used: {error}") from None
        if self._credentials is None:
            raise SendError(
                "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            )

    @property
    def url(self) -> Url:
        domain = "amazonaws.com.cn" if self.region.startswith("cn-") else "amazonaws.com"
        server = split_url(self.endpoint or f"https://s3.{self.region}.{domain}")
        fits_a_host = not self.endpoint and re.fullmatch("[a-z0-9-]+", self.name)
        path = server.path.rstrip("/")
        if self._style == "virtual" or (fits_a_host and self._style != "path"):
            return split_url(f"{server.scheme}://{self.name}.{server.host}")._replace(path=path)
        return Url(server.scheme, server.host, f"{path}/{self.name}", "", {})

    async def signed(self, method: str, url: Url, headers: dict[str, str]) -> dict[str, str]:
        """`headers`, with those of the signature."""
        credentials = self._credentials
        try:
            if isinstance(credentials, RefreshableCredentials) and credentials.refresh_needed():
                keys = await asyncio.to_thread(credentials.get_frozen_credentials)
            else:
                keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise StoreError(f"the AWS credentials could not be renewed: {type(error).__name__}") from None
        request = AWSRequest(method, url.text, {"Host": url.authority} | headers)
        _Signer(keys, "s3", self.region).add_auth(request)
        return dict(request.headers.items())
