"""Notices to systemd: READY=1, WATCHDOG=1, STOPPING=1 and STATUS=. Elsewhere they do nothing."""

import os
import socket
from contextlib import suppress


def notify(*states: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.settimeout(1)
            message = "\n".join(" ".join(state.splitlines()) for state in states)
            manager.sendto(message.encode(errors="replace"), _socket_name(address))


def watchdog_seconds(longest: float) -> float:
    """How long a process may wait between two WATCHDOG=1 notices, up to `longest`."""
    microseconds = int(os.environ.get("WATCHDOG_USEC") or 0)
    return min(longest, microseconds / 3e6) if microseconds else longest


def _socket_name(address: str) -> str:
    return f"\0{address[1:]}" if address.startswith("@") else address
