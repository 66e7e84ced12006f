"""Many random histories, with the oracle's check after each step.

python -m tests.once.history_campaign [--histories 300] [--seed 1] [--steps 40] [--mode ids]
"""

import argparse
import itertools
import shutil
import signal
import tempfile
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.daemon.chaos import own_cluster
from tests.fixtures.postgres import url_for
from tests.fixtures.site import Site
from tests.once.histories import MODES, History, Setup
from tests.once.oracle import Oracle


def play(site, seed, steps, setup=None):
    """Returns how often each command went through, and how often records met each fate."""
    history = History(site, seed, setup)
    oracle = Oracle(history)
    try:
        for _ in itertools.chain(history.steps(steps), history.mend()):
            oracle.check()
        oracle.check_end()
    except AssertionError as error:
        error.add_note("\n".join([f"Seed {seed}: {history.setup}", *history.log]))
        raise
    return history.tally + oracle.tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1, help="of the first history")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--mode", choices=MODES, help="default: each in turn")
    options = parser.parse_args()
    # The command at work would take an exception for its own, so it stops between two histories.
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    folder, tally, failed = Path(tempfile.mkdtemp(prefix="ftran-histories-")), Counter(), 0
    played = 0
    with own_cluster(folder, durable=False) as (admin, _):
        for seed in range(options.seed, options.seed + options.histories):
            if stopped.is_set():
                break
            played += 1
            admin.sql(f"CREATE DATABASE history_{seed}")
            site = Site(folder / str(seed) / "home", url_for(admin.url, f"history_{seed}", "postgres"))
            try:
                with closing(site.db):
                    tally += play(site, seed, options.steps, Setup.of(seed, options.mode))
            except AssertionError as error:
                failed += 1
                (folder / f"{seed}.log").write_text("\n".join([*error.__notes__, str(error), ""]))
                print(f"Seed {seed}: {str(error)[:200]}. Its steps are in {folder}/{seed}.log", flush=True)
            else:
                admin.sql(f"DROP DATABASE history_{seed} WITH (FORCE)")
                shutil.rmtree(folder / str(seed))
    print(", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
    print(f"The promises held in {played - failed} of {played} histories.")
    if failed:
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
