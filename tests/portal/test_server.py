import json
import sys
from contextlib import contextmanager

PORTAL = [sys.executable, "-m", "ftran"]


@contextmanager
def started(site, **environment):
    """`ftran portal` as a process of its own, and its address."""
    with site.start("portal", "--port", 0, "--log-format", "json", **environment) as process:
        try:
            lines = map(json.loads, process.stderr)
            yield process, next(line["listening"] for line in lines if "listening" in line)
        finally:
            process.kill()
