"""The TCP connection to a server, with a time-out on everything that waits for it."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ftran.errors import Code, FtranError
from ftran.locations.address import Address

_AGAIN = "Check the server and the network, then run the same command again."


class Link:
    """paramiko's own time-outs miss several waits, sending among them. Shutting the socket ends any."""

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
