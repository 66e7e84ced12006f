"""The embedded cluster's postgresql.conf."""

import os
import sys
from contextlib import suppress
from pathlib import Path

PORT = 5432  # Only a part of the socket's name.

_SETTINGS = """\
# ftran writes this file at every start. To change a setting, use ALTER SYSTEM.

# The folder above this one admits only the server's user and root.
listen_addresses = ''
port = {port}
unix_socket_directories = '..'
unix_socket_permissions = 0700

fsync = {fsync}
timezone = 'UTC'
log_timezone = 'UTC'

# Errors, their details and their statements can all quote records.
log_min_messages = log
log_min_error_statement = panic
log_error_verbosity = terse
log_checkpoints = off

shared_buffers = {shared_buffers}MB
effective_cache_size = {cache}MB
maintenance_work_mem = {maintenance}MB
wal_level = minimal
max_wal_senders = 0
wal_buffers = {wal_buffers}MB
min_wal_size = 512MB
max_wal_size = 4GB
checkpoint_timeout = 15min
random_page_cost = 1.1
jit = off

# /dev/shm is tiny in containers, and systemd empties it when a user logs out.
dynamic_shared_memory_type = mmap

# The statement of a killed run stops, and frees its locks for the restart.
client_connection_check_interval = {check_interval}
"""


def postgresql_conf(*, durable: bool) -> str:
    memory = _memory_bytes() >> 20
    return _SETTINGS.format(
        port=PORT,
        fsync="on" if durable else "off",
        shared_buffers=max(32, min(memory // 8, 2048)),
        cache=memory // 2,
        maintenance=max(16, min(memory // 32, 512)),
        wal_buffers=max(4, min(memory // 64, 64)),
        check_interval="1s" if sys.platform == "linux" else "0",
    )


def _memory_bytes() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
