"""The process in which a worker tries units that have crashed one: `python -m` this, TICKET and HOME."""

import logging
import signal
import sys
import threading
from pathlib import Path

from ftran.daemon.worker_home import bare_home
from ftran.daemon.worker_job import Job


def main(ticket: str, home: str) -> None:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    # The run reports the outcome, and a line from here would not be in the worker's log format.
    logging.disable()
    Job(bare_home(Path(home)), int(ticket), stopping).run_as_child()


if __name__ == "__main__":
    main(*sys.argv[1:])
