"""botocore's client for one location, with its failures in ftran's terms."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.loaders import create_loader
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from ftran.config.home import Home
from ftran.errors import Code, FtranError

_AGAIN = "Check the server and the network, then run the same command again."
_CREDENTIALS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, give the machine a role, or give the location a "
    "profile, or access_key_id with secret_access_key_file."
)
_TRIES = 3
_REFUSED_LOGINS = {
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed"),
    *("ExpiredToken", "InvalidToken", "TokenRefreshRequired"),
}
_PASSING = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "BadDigest", "InternalError"}
_LOST = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError)
_ERRNO = {403: errno.EACCES, 404: errno.ENOENT, 412: errno.ESTALE, 501: errno.ENOTSUP}

# Reading the service's description takes longer than the rest of a small run.
_loader = cache(create_loader)


class S3Client:
    def __init__(self, location: str, bucket: str, home: Home) -> None:
        config = home.locations[location]
        self._bucket = bucket
        self._subject = f"@{location} (the bucket {bucket} at {config.endpoint or 'AWS'})"
        self._unconditional: set[str] = set()
        secret = home.secret(config.secret_access_key_file, config.secret_access_key_env) or None
        with self.explaining():
            session = botocore.session.Session(profile=config.profile)
            session.register_component("data_loader", _loader())
            self._client = session.create_client(
                "s3",
                region_name=config.region,
                endpoint_url=config.endpoint,
                verify=str(home.path / config.ca_file) if config.ca_file else None,
                aws_access_key_id=config.access_key_id,
                aws_secret_access_key=secret,
                config=Config(
                    connect_timeout=config.timeout_seconds,
                    read_timeout=config.timeout_seconds,
                    retries={"mode": "standard", "total_max_attempts": _TRIES},
                    proxies=None if config.use_proxy else {},
                    # Many work-alikes refuse AWS's newer checksums. All of them check Content-MD5.
                    request_checksum_calculation="when_required",
                ),
            )

    def call(self, operation: str, conditions: dict[str, str] | None = None, /, **parameters: object) -> Any:
        """A server that does not know the conditions is asked without them, so look first."""
        if conditions and operation not in self._unconditional:
            try:
                return self.call(operation, None, **parameters, **conditions)
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise
                self._unconditional.add(operation)
        with self.explaining():
            return getattr(self._client, operation)(Bucket=self._bucket, **parameters)

    def pages(self, operation: str, **parameters: object) -> Iterator[Any]:
        with self.explaining():
            yield from self._client.get_paginator(operation).paginate(Bucket=self._bucket, **parameters)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(error) from None
        except exceptions.SSLError as error:
            message = f"Cannot make a secure connection to {self._subject}: {error.kwargs['error']}."
            hint = "If a private authority signed its certificate, name that one's in ca_file."
            if "EOF" in message:
                raise FtranError(Code.INTERRUPTED, message, _AGAIN) from None
            raise FtranError(Code.SETUP_FAULT, message, hint) from None
        except ResponseParserError:
            message = f"The answer of {self._subject} is not S3's."
            raise FtranError(
                Code.SETUP_FAULT, message, "Check the endpoint. A console has another port."
            ) from None
        except _LOST:
            message = f"Cannot reach {self._subject}, or the connection was lost."
            raise FtranError(Code.INTERRUPTED, message, _AGAIN) from None
        except exceptions.FlexibleChecksumError:
            message = f"A download from {self._subject} does not match its checksum."
            raise FtranError(Code.INTERRUPTED, message, _AGAIN) from None
        except exceptions.BotoCoreError as error:
            raise FtranError(
                Code.LOGIN_REFUSED, f"Cannot log in to {self._subject}: {error}.", _CREDENTIALS
            ) from None

    def _refusal(self, error: Any) -> Exception:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code, words = (error.response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
        said = f"{words.rstrip('.')} ({code or status})".lstrip()
        if code in _REFUSED_LOGINS or error.operation_name.startswith("AssumeRole"):
            return FtranError(Code.LOGIN_REFUSED, f"{self._subject} refused the login: {said}.", _CREDENTIALS)
        if code == "NoSuchBucket":
            hint = "Check the location's url and endpoint. ftran makes no buckets."
            return FtranError(Code.INVALID_PATH, f"{self._subject} does not exist.", hint)
        if code in _PASSING or status == 429 or (status >= 500 and status not in _ERRNO):
            return FtranError(Code.INTERRUPTED, f"{self._subject} failed: {said}.", _AGAIN)
        return OSError(_ERRNO.get(status, errno.EINVAL), said)
