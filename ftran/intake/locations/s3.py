"""A location in a bucket of S3, or of a server that works like it. A path is /bucket/key."""

import base64
import errno
import hashlib
import itertools
import os
import secrets
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any

from ftran.config.home import Home
from ftran.errors import FtranError
from ftran.intake.locations.s3_client import S3Client
from ftran.intake.locations.storage import BucketStorage, Entry, ReplacedError, make_stamp

_BLOCK_BYTES = 2**20
_PART_BYTES = 2**24
_COPY_BYTES = 2**28  # One request may copy 5 GB, but the server could then be silent for minutes.
_MOST_PARTS = 10_000
_NEW = {"IfNoneMatch": "*"}
_WRITER = "ftran-write"
_HADOOP_FOLDER = "_$folder$"
_PROBE = ".ftran-probe"


class S3Storage(BucketStorage):
    def __init__(self, location: str, root: PurePosixPath, home: Home) -> None:
        self._bucket = root.parts[1]
        self._client = S3Client(location, self._bucket, home)
        self._trusts_times = home.locations[location].trust_times

    def stat(self, path: PurePosixPath) -> Entry:
        if self._first_key(_prefix(path)) is not None or not _key(path):
            return _folder(path.name)
        return self.stat_file(path)

    def stat_file(self, path: PurePosixPath) -> Entry:
        about = self._head(path)
        return self._entry(path.name, about["ContentLength"], about)

    def list(self, folder: PurePosixPath) -> list[Entry]:
        prefix = _prefix(folder)
        found: dict[str, Entry] = {}
        for page in self._client.pages("list_objects_v2", Prefix=prefix, Delimiter="/"):
            for about in page.get("CommonPrefixes", ()):
                name = about["Prefix"][len(prefix) : -1]
                if not (name in found and found[name].size):
                    found[name] = _folder(name)
            for about in page.get("Contents", ()):
                name = about["Key"][len(prefix) :]
                if about["Size"] or not (name in found or name.endswith(_HADOOP_FOLDER)):
                    found[name] = self._entry(name, about["Size"], about)
        # A console marks a folder with an object that has the folder's own key.
        return [entry for name, entry in found.items() if name not in ("", ".", "..") and "/" not in name]

    def try_listing(self, folder: PurePosixPath) -> None:
        self._client.call("list_objects_v2", Prefix=_prefix(folder), Delimiter="/", MaxKeys=1)

    def read(self, path: PurePosixPath) -> Generator[bytes, None, None]:
        # In one request, which gives one version whatever happens to the key meanwhile.
        with closing(self._client.call("get_object", Key=_key(path))["Body"]) as body:
            while True:
                with self._client.explaining():
                    block = body.read(_BLOCK_BYTES)
                yield block
                if not block:
                    return

    def write(self, path: PurePosixPath, blocks: Iterable[bytes], *, replace: bool) -> None:
        parts = _parts(blocks)
        first, second = next(parts), next(parts, None)
        writer = {_WRITER: secrets.token_hex(8)}
        try:
            if second is None:
                with self._naming(path, replace=replace) as conditions:
                    self._client.call(
                        "put_object", conditions, Key=_key(path), Metadata=writer, **_body(first)
                    )
            else:
                with self._uploading(path, Metadata=writer) as upload:
                    sent = self._send(path, upload, itertools.chain((first, second), parts))
                    self._complete(path, upload, sent, replace=replace)
        except FileExistsError:
            # If an answer was lost, the client sent the request again and met its own object.
            if self._head(path)["Metadata"] != writer:
                raise

    def stage(self, path: PurePosixPath, blocks: Iterable[bytes]) -> str:
        with self._uploading(path) as upload:
            self._send(path, upload, _parts(blocks))
            self._sent(path, upload)  # Without the right to list its parts, it could never be published.
        return upload

    def is_staged(self, path: PurePosixPath, upload: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._sent(path, upload))
        return False

    def publish(self, path: PurePosixPath, upload: str) -> None:
        self._complete(path, upload, self._sent(path, upload), replace=False)

    def unstage(self, path: PurePosixPath, upload: str) -> None:
        self._client.call("abort_multipart_upload", Key=_key(path), UploadId=upload)

    def rename(
        self, old: PurePosixPath, new: PurePosixPath, *, replace: bool, seen: Entry | None = None
    ) -> None:
        """A copy on the server, then a removal. A kill between them leaves both."""
        seen = seen or self.stat_file(old)
        try:
            copied = self._copy(old, new, seen, replace=replace)
        except (FileExistsError, FileNotFoundError):
            # A failed condition does not say whether it was that on the source.
            if self._has(old, seen):
                raise
            raise ReplacedError from None
        if self._has(old, seen):
            with suppress(ReplacedError):  # What came after the copy is a new file, and stays.
                self.remove(old, seen)
        elif copied != seen.etag and self._has(old):
            # The server may have ignored the condition, and copied the new one.
            self.remove(new)
            raise ReplacedError

    def remove(self, path: PurePosixPath, seen: Entry | None = None) -> None:
        try:
            self._client.call("delete_object", {"IfMatch": seen.etag} if seen else None, Key=_key(path))
        except OSError as error:
            if error.errno == errno.ESTALE:
                raise ReplacedError from None
            if error.errno != errno.ENOENT:
                raise

    def try_writing(self, folder: PurePosixPath) -> None:
        self.write(folder / _PROBE, (), replace=True)
        with suppress(OSError):
            self.remove(folder / _PROBE)

    def close(self) -> None:
        self._client.close()

    def _entry(self, name: str, size: int, about: Any) -> Entry:
        # Some servers list times to the millisecond, and no header can give those.
        seconds, etag = int(about["LastModified"].timestamp()), _etag(about)
        content = int.from_bytes(hashlib.sha256(etag.encode()).digest()[:8])
        stamp = make_stamp(size, content, seconds * 10**9 if self._trusts_times else None)
        return Entry(name, size, stamp, seconds, stat.S_IFREG, etag)

    def _head(self, path: PurePosixPath) -> Any:
        try:
            return self._client.call("head_object", Key=_key(path))
        except FileNotFoundError:
            raise
        except OSError:
            # This answer never gives a cause. A policy that is limited to a prefix denies a missing key.
            if self._first_key(_key(path)) != _key(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from None
            raise

    def _first_key(self, prefix: str) -> str | None:
        pages = self._client.pages("list_objects_v2", Prefix=prefix, MaxKeys=1)
        return next((about["Key"] for page in pages for about in page.get("Contents", ())), None)

    def _has(self, path: PurePosixPath, seen: Entry | None = None) -> bool:
        with suppress(FileNotFoundError):
            found = self.stat_file(path)
            return seen is None or found.stamp == seen.stamp
        return False

    @contextmanager
    def _naming(self, path: PurePosixPath, *, replace: bool) -> Iterator[dict[str, str]]:
        """Gives the conditions for the request that makes an object. Some servers ignore them."""
        taken = FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        if not replace and self._has(path):
            raise taken
        try:
            yield {} if replace else _NEW
        except OSError as error:
            raise taken if error.errno == errno.ESTALE else error from None

    def _copy(self, old: PurePosixPath, new: PurePosixPath, seen: Entry, *, replace: bool) -> str:
        """Returns the ETag of the copy."""
        call, size = self._client.call, seen.size or 0
        keys = {"CopySource": {"Bucket": self._bucket, "Key": _key(old)}, "Key": _key(new)}
        unchanged = {"CopySourceIfMatch": seen.etag}
        if size <= _COPY_BYTES:
            with self._naming(new, replace=replace) as conditions:
                return _etag(call("copy_object", conditions | unchanged, **keys)["CopyObjectResult"])
        step, about, parts = max(_COPY_BYTES, size // _MOST_PARTS + 1), self._head(old), []
        kept = {name: about[name] for name in ("ContentType", "Metadata") if name in about}
        with self._naming(new, replace=replace), self._uploading(new, **kept) as upload:
            for number, start in enumerate(range(0, size, step), 1):
                span = f"bytes={start}-{min(start + step, size) - 1}"
                part = {"UploadId": upload, "PartNumber": number, "CopySourceRange": span}
                parts.append(call("upload_part_copy", unchanged, **keys, **part)["CopyPartResult"]["ETag"])
            return self._complete(new, upload, parts, replace=replace)

    @contextmanager
    def _uploading(self, path: PurePosixPath, **about: object) -> Iterator[str]:
        upload = self._client.call("create_multipart_upload", Key=_key(path), **about)["UploadId"]
        try:
            yield upload
        except Exception:
            with suppress(OSError, FtranError):
                self.unstage(path, upload)
            raise

    def _send(self, path: PurePosixPath, upload: str, parts: Iterable[bytes]) -> tuple[str, ...]:
        where = {"Key": _key(path), "UploadId": upload}
        return tuple(
            self._client.call("upload_part", None, **where, PartNumber=number, **_body(part))["ETag"]
            for number, part in enumerate(parts, 1)
        )

    def _sent(self, path: PurePosixPath, upload: str) -> tuple[str, ...]:
        pages = self._client.pages("list_parts", Key=_key(path), UploadId=upload)
        return tuple(part["ETag"] for page in pages for part in page.get("Parts", ()))

    def _complete(self, path: PurePosixPath, upload: str, etags: Iterable[str], *, replace: bool) -> str:
        parts = {"Parts": [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]}
        with self._naming(path, replace=replace) as conditions:
            return _etag(
                self._client.call(
                    "complete_multipart_upload",
                    conditions,
                    Key=_key(path),
                    UploadId=upload,
                    MultipartUpload=parts,
                )
            )


def _key(path: PurePosixPath) -> str:
    key = "/".join(path.parts[2:])
    try:
        key.encode()
    except UnicodeError:
        raise OSError(errno.EINVAL, "A key must be UTF-8") from None
    return key


def _prefix(folder: PurePosixPath) -> str:
    return f"{key}/" if (key := _key(folder)) else ""


def _folder(name: str) -> Entry:
    return Entry(name, None, make_stamp(None, None), mode=stat.S_IFDIR)


def _etag(about: Any) -> str:
    """Servers differ on where they quote it."""
    bare = about["ETag"].strip('"')
    return f'"{bare}"'


def _body(data: bytes) -> dict[str, Any]:
    """The server refuses bytes that do not match their hash."""
    return {
        "Body": data,
        "ContentMD5": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode(),
    }


def _parts(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """At least one. All but the last are of one size, as some servers demand."""
    held = bytearray()
    for block in blocks:
        held += block
        while len(held) > _PART_BYTES:
            yield bytes(memoryview(held)[:_PART_BYTES])
            del held[:_PART_BYTES]
    yield bytes(held)
