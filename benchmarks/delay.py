"""A proxy that holds all data back for a fixed time, each way. It has no limit on what is under way."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_BLOCK_BYTES = 2**20


@contextmanager
def delaying(listener: socket.socket, connect: Callable[[], socket.socket], seconds: float) -> Iterator[None]:
    """Joins each of the listener's clients to a socket from `connect`."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                threading.Thread(target=_join, args=(client, connect(), seconds), daemon=True).start()

    with listener:
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()


def _join(client: socket.socket, server: socket.socket, seconds: float) -> None:
    with client, server:
        for end in (client, server):
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_carry, args=(server, client, seconds), daemon=True)
        back.start()
        _carry(client, server, seconds)
        back.join()


def _carry(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with suppress(OSError):
            while (item := under_way.get())[1]:
                due, block = item
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)

    deliverer = threading.Thread(target=deliver, daemon=True)
    deliverer.start()
    buffer = memoryview(bytearray(_BLOCK_BYTES))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            under_way.put((time.monotonic() + seconds, bytes(buffer[:size])))
    under_way.put((0, b""))
    deliverer.join()
