"""The process in which a worker tries units that have crashed one: `python -m` this, TICKET and HOME."""

import logging
import sys
import threading
from pathlib import Path

from ftran import hosting
from ftran.daemon.worker_home import bare_home
from ftran.daemon.worker_job import Job


def main(ticket: str, home: str) -> None:
    hosting.set_on_stop_signal(stopping := threading.Event())
    # The run reports the outcome, and a line from here would not be in the worker's log format.
    logging.disable()
    Job(bare_home(Path(home)), int(ticket), stopping).run_as_child()


if __name__ == "__main__":
    main(*sys.argv[1:])
