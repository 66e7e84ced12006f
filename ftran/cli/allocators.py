"""Has the process reuse the memory of one unit for the next, instead of faulting in new pages."""

import ctypes
import os
import platform

_POLARS_SETTING = "_RJEM_MALLOC_CONF"
# mallopt's parameters, from glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Call it before polars is imported, which is when its allocator reads the setting."""
    # One thread makes a block and another frees it, so an arena for each would hold memory idle.
    # A parent that has imported polars hands down its own setting, and the last one counts.
    inherited = os.environ.get(_POLARS_SETTING)
    os.environ[_POLARS_SETTING] = ",".join(filter(None, [inherited, "narenas:1,dirty_decay_ms:5000"]))
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 64 * 2**20)
