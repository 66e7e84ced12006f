"""paramiko's SFTP client, with a time-out on all that waits, and the calls that it lacks or does unsafely."""

import errno
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import paramiko
from paramiko import sftp

from ftran.errors import Code, FtranError
from ftran.intake.locations.storage import Address

_AGAIN = "Check the server and the network, then run the same command again."

_SAFE_BYTES = 2**15  # Every server takes requests of this size.
_BYTES_IN_FLIGHT = 2**21 - 2**16  # Just within the window of an OpenSSH server.
WINDOW_BYTES = 2**24
"""Ours. A round trip carries no more than this."""
_STATS_IN_FLIGHT = 64
_FSYNC = "fsync@openssh.com"
_FEWER_REQUESTS = "If it always stops at this file, set max_requests = 1 for the location in ftran.toml."
_ERRNO = {
    sftp.SFTP_NO_SUCH_FILE: errno.ENOENT,
    sftp.SFTP_PERMISSION_DENIED: errno.EACCES,
    sftp.SFTP_BAD_MESSAGE: errno.EBADMSG,
    sftp.SFTP_OP_UNSUPPORTED: errno.ENOTSUP,
}

_Client: Any = paramiko.SFTPClient  # Its request layer has no type stubs.


class Link:
    """The TCP connection to a server, with a time-out on everything that waits for it.

    paramiko's own time-outs miss several waits, sending among them. Shutting the socket ends any.
    """

    def __init__(self, address: Address, timeout_seconds: float) -> None:
        self._address = address
        self._timeout = timeout_seconds
        self._deadline: float | None = None
        self._stalled = False
        self._closed = threading.Event()
        try:
            self.socket = socket.create_connection((address.host, address.port), timeout_seconds)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise FtranError(
                Code.INTERRUPTED, f"Cannot reach {address}: {error.strerror or error}.", _AGAIN
            ) from None
        self.last_used = time.monotonic()
        threading.Thread(target=self._watch, name="ftran-sftp-timeout", daemon=True).start()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """One wait for the server. If it fails or takes too long, the link is closed."""
        self._deadline = time.monotonic() + self._timeout
        try:
            yield
        except BaseException as error:
            self.close()  # Half a packet may have gone through.
            # paramiko passes on whatever ended its thread, such as a cipher's own error.
            if isinstance(error, FtranError) or not isinstance(error, Exception):
                raise
            if self._stalled:
                message = f"{self._address} gave no answer for {self._timeout:g} seconds."
            else:
                message = f"The connection to {self._address} was lost: {str(error) or 'it was closed'}."
            raise FtranError(Code.INTERRUPTED, message, _AGAIN) from None
        finally:
            self._deadline = None
            self.last_used = time.monotonic()

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _watch(self) -> None:
        while not self._closed.wait(min(self._timeout / 4, 1)):
            deadline = self._deadline
            if deadline is not None and time.monotonic() > deadline:
                self._stalled = True
                self.close()


class _Replies(dict[int, tuple[int, paramiko.Message]]):
    """Holds replies until they are asked for, since a server may send them in any order.

    paramiko hands the answer to an `_async_request` to this method of whatever asked.
    """

    def _async_response(self, kind: int, message: paramiko.Message, request: int) -> None:
        self[request] = (kind, message)


def _attributes(message: paramiko.Message) -> paramiko.SFTPAttributes:
    """No public call reads attributes from a reply."""
    return paramiko.SFTPAttributes._from_msg(message)  # type: ignore[attr-defined,no-any-return]


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    """A server may offer an extension, and then not allow it."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EBADMSG, errno.EACCES):
            raise


class Session(_Client):  # type: ignore[misc]
    """paramiko's public calls serve for lstat, normalize, rename, posix_rename, remove, mkdir and rmdir.

    The others use its private request layer, each for a reason given beside it, so pyproject.toml pins
    paramiko's major version.
    """

    def __init__(self, channel: paramiko.Channel, link: Link, max_requests: int | None) -> None:
        self.link = link
        self._max_requests = max_requests or sys.maxsize
        self._greeting = b""
        self._unsent = b""
        with link.waiting():
            super().__init__(channel)
        self._read_bytes = _SAFE_BYTES
        if self._offers("limits@openssh.com"):
            # No public call sends this extension.
            with suppress(OSError):
                _, limits = self._request(sftp.CMD_EXTENDED, "limits@openssh.com")
                limits.get_int64()
                self._read_bytes = min(limits.get_int64(), 2**18) or _SAFE_BYTES

    def close(self) -> None:
        self.link.close()
        self.get_channel().get_transport().close()

    def real_path(self, path: bytes) -> bytes:
        try:
            return bytes(self.normalize(path).encode())
        except UnicodeDecodeError as error:
            return error.object

    def names(self, folder: bytes) -> Iterator[tuple[bytes, paramiko.SFTPAttributes]]:
        """One name that is not UTF-8 fails the whole of `listdir_attr` and `listdir_iter`."""
        with self._handle(sftp.CMD_OPENDIR, folder) as handle, suppress(EOFError):
            while True:
                _, names = self._request(sftp.CMD_READDIR, handle)
                for _ in range(names.get_int()):
                    name, _long_name = names.get_string(), names.get_string()
                    yield name, _attributes(names)

    def try_listing(self, folder: bytes) -> None:
        with self._handle(sftp.CMD_OPENDIR, folder) as handle, suppress(EOFError):
            self._request(sftp.CMD_READDIR, handle)

    def opens_as_folder(self, path: bytes) -> bool:
        """The public calls cannot open a folder without listing it, and an archive may be huge."""
        with suppress(OSError, EOFError), self._handle(sftp.CMD_OPENDIR, path):
            return True
        return False

    def lstat_each(self, paths: list[bytes]) -> Iterator[paramiko.SFTPAttributes | None]:
        """None where the server refuses. `lstat` would take a round trip for each."""
        replies, step = _Replies(), min(_STATS_IN_FLIGHT, self._max_requests)
        for start in range(0, len(paths), step):
            requests = [
                self._async_request(replies, sftp.CMD_LSTAT, one) for one in paths[start : start + step]
            ]
            for request in requests:
                try:
                    yield _attributes(self._reply(replies, request))
                except OSError:
                    yield None

    def read_file(self, path: bytes) -> Generator[bytes, None, None]:
        """`SFTPFile.prefetch` trusts the file's size, holds all of it in memory and cannot be stopped."""
        with self._handle(sftp.CMD_OPEN, path, sftp.SFTP_FLAG_READ, paramiko.SFTPAttributes()) as handle:
            try:
                yield from self._blocks(handle)
                yield b""
            except BaseException:
                # A mailbox takes a close for a delivery, and a lost link for a failed one.
                self.close()
                raise

    def _blocks(self, handle: bytes) -> Iterator[bytes]:
        replies, length = _Replies(), self._read_bytes
        pending: deque[int] = deque()
        asked = received = 0
        ahead = 1  # It grows with the file, so that a small one costs few requests.
        while True:
            try:
                while len(pending) < min(ahead, self._max_requests):
                    request = (sftp.CMD_READ, handle, sftp.int64(asked), length)
                    pending.append(self._async_request(replies, *request))
                    asked += length
                # Ask for more only while replies keep us waiting: paramiko is slow with a full buffer.
                most = _BYTES_IN_FLIGHT if self.get_channel().recv_ready() else WINDOW_BYTES // 2
                block = self._reply(replies, pending.popleft()).get_string()
            except EOFError:
                self._drain(replies, pending)
                return
            except FtranError as error:
                raise FtranError(error.code, error.message, f"{error.hint} {_FEWER_REQUESTS}") from None
            except OSError:
                if min(ahead, self._max_requests) == 1:
                    raise
                block, self._max_requests = b"", 1  # The server may refuse only because several wait.
            else:
                if not block:
                    raise OSError(errno.EIO, "The server sent no data")
                yield block
            received += len(block)
            if len(block) == length:
                ahead += 3 if (ahead + 3) * length <= most else 0
            else:
                # The end, or a server that gives less at a time: ask again from here.
                self._drain(replies, pending)
                length, asked, ahead = max(len(block) or length, 4096), received, 1

    def _drain(self, replies: _Replies, pending: deque[int]) -> None:
        while pending:
            with suppress(OSError, EOFError):
                self._reply(replies, pending.popleft())

    def write_file(self, path: bytes, blocks: Iterable[bytes], mode: int) -> None:
        """`open` cannot give a new file its mode, and its pipelined writes drop the server's errors."""
        replies, offset, syncing = _Replies(), 0, None
        pending: deque[int] = deque()
        attributes = paramiko.SFTPAttributes()
        attributes.st_mode = mode
        flags = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL

        def send(*request: object) -> int:
            if len(pending) >= min(_BYTES_IN_FLIGHT // _SAFE_BYTES, self._max_requests):
                await_oldest()
            pending.append(self._async_request(replies, *request))
            return pending[-1]

        def await_oldest() -> None:
            number = pending.popleft()
            with _unless_unsupported() if number == syncing else nullcontext():
                self._reply(replies, number)

        # A file's requests take effect in their order, so a small one is written in one round trip.
        handle = self._request(sftp.CMD_OPEN, path, flags, attributes)[1].get_binary()
        with self._closing_on_failure(handle):
            for block in blocks:
                for start in range(0, len(block), _SAFE_BYTES):
                    send(
                        sftp.CMD_WRITE, handle, sftp.int64(offset + start), block[start : start + _SAFE_BYTES]
                    )
                offset += len(block)
            if self._offers(_FSYNC):
                syncing = send(sftp.CMD_EXTENDED, _FSYNC, handle)  # No public call sends this extension.
            send(sftp.CMD_CLOSE, handle)
        while pending:
            await_oldest()

    def try_posix_rename(self, old: bytes, new: bytes) -> bool:
        """False if the server does not have it, or does not allow it."""
        if self._offers("posix-rename@openssh.com"):
            with _unless_unsupported():
                self.posix_rename(old, new)
                return True
        return False

    def _offers(self, extension: str) -> bool:
        """Servers answer a request for any other in different ways, some as if it had failed."""
        return len(extension).to_bytes(4) + extension.encode() in self._greeting

    @contextmanager
    def _handle(self, *request: object) -> Iterator[bytes]:
        """`SFTPFile.close` hides a refusal, which is how some servers report a failed write."""
        handle = self._request(*request)[1].get_binary()
        with self._closing_on_failure(handle):
            yield handle
        self._request(sftp.CMD_CLOSE, handle)

    @contextmanager
    def _closing_on_failure(self, handle: bytes) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if not self.link.closed:
                self._async_request(type(None), sftp.CMD_CLOSE, handle)
                self._flush()
            raise

    def _reply(self, replies: _Replies, request: int) -> paramiko.Message:
        while request not in replies:
            self._read_response()
        kind, message = replies.pop(request)
        if kind == sftp.CMD_STATUS:
            self._convert_status(message)
        return message

    def _convert_status(self, message: paramiko.Message) -> None:
        """paramiko's own gives most statuses no errno, and fails on words that are not UTF-8."""
        status = message.get_int()
        if status == sftp.SFTP_EOF:
            raise EOFError
        if status in _ERRNO:
            raise OSError(_ERRNO[status], os.strerror(_ERRNO[status]))
        if status != sftp.SFTP_OK:
            raise OSError(errno.EIO, f"the server says {message.get_string().decode(errors='replace')!r}")

    def _write_all(self, request: bytes) -> None:
        """Requests wait until an answer is needed, and then share an SSH packet, which is what costs."""
        self._unsent += request
        if len(self._unsent) >= _SAFE_BYTES:
            self._flush()

    def _flush(self) -> None:
        """`Channel.settimeout` does not end a send to a server that has stopped reading its socket."""
        if requests := self._unsent:
            self._unsent = b""
            with self.link.waiting():
                super()._write_all(requests)

    def _read_packet(self) -> Any:
        """Times each answer, and keeps the greeting, whose list of extensions paramiko drops."""
        self._flush()
        with self.link.waiting():
            kind, data = super()._read_packet()
        if kind == sftp.CMD_VERSION:
            self._greeting = data
        return kind, data
