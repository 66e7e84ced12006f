"""SIGKILLs at random moments, each followed by the invariant checker.

python -m tests.once.campaign [--kills 500] [--seed 1] [--jobs 2] [--target run ...]
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg

from ftran.store.migrations import migrate
from tests.daemon.chaos import own_cluster
from tests.fixtures.postgres import url_for
from tests.fixtures.site import Site
from tests.once import export_targets, forked, hold_targets, targets
from tests.once.killer import count_writes

TARGETS = {
    "run": targets.Run,
    "small_files": targets.SmallFiles,
    "record_id": targets.SentAgain,
    "daemon": targets.Daemon,
    "worker": targets.Worker,
    "portal": targets.Portal,
    "undo": targets.Undo,
    "guard_passed": hold_targets.Guarded,
    "guard_tripped": hold_targets.TrippedGuard,
    "overlap": hold_targets.Overlap,
    "late_file": hold_targets.LateFile,
    "superseded": hold_targets.Superseded,
    "export": export_targets.Export,
    "acknowledgement": export_targets.Acknowledgement,
    "daemon_acknowledgement": export_targets.DaemonAcknowledgement,
    "recover": export_targets.Recover,
}
TOO_LATE = "too late"

_SETTINGS = ("", "", "atomic = true", "serial = true", "skip_duplicates = true", "service_logs = true")
_KILLS_FOR_A_HOME = 16
_FIRST_GUESS = 20
_LONGEST_DELAY = 0.01


def kill_often(site, name, kills, seed):
    """Returns how many kills left the work at each stage. Those that left none are TOO_LATE, and are extra.

    The seed fixes the files, the settings and at which write each kill falls. Aiming by writes, and not by
    the clock, reaches the short stages as often as the long ones, however busy the machine is.
    """
    chance, stages = random.Random(f"{name} {seed}"), Counter()
    tally = site.home.parent / "writes"
    writes = defaultdict(lambda: _FIRST_GUESS)  # How many each kind of work made last time.

    def left():
        return kills - stages.total() + stages[TOO_LATE]

    with closing(TARGETS[name](site, chance.choice(_SETTINGS))) as target:
        while left():
            assert stages[TOO_LATE] < 10 + 3 * kills, "The kills keep coming too late."
            target.give(chance.randint(30, 50))
            tally.write_bytes(b"")
            to_come = writes[target.work]
            # Every other time the restart is killed too, and now and then the one after it.
            for _ in range(min(chance.choice((1, 1, 2, 3)), left())):
                nth = chance.randint(1, to_come)
                to_come = max(to_come - nth, _FIRST_GUESS // 2)
                # A delay lets it fall inside a statement or a transaction.
                delay = chance.choice((0, chance.uniform(0, _LONGEST_DELAY)))
                target.start(partial(count_writes, tally, nth, delay))
                was_killed = target.await_end().exit == -signal.SIGKILL
                stage = target.stage
                assert was_killed or not stage, (stage, target.process.log)
                target.check_midway()
                stages[stage or TOO_LATE] += 1
                if not stage:
                    break
            if was_killed:
                target.start(partial(count_writes, tally))
            target.finish()
            target.check()
            target.kill()
            writes[target.work] = tally.stat().st_size
    return stages


def _kill_in_new_home(folder, cluster_url, name, kills, seed):
    """Returns the stages, or None after it has printed a failure."""
    home = f"{name}_{seed}"
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f'CREATE DATABASE "{home}"')
    site = Site(folder / home / "home", url_for(cluster_url, home, "postgres"))
    try:
        with closing(site.db):
            migrate(site.db)
            stages = kill_often(site, name, kills, seed)
    except Exception:
        print(f"FAILED in {folder / home}:\n{traceback.format_exc()}", flush=True)
        return None
    print(f"{home}: {kills} kills", flush=True)
    return stages


def _homes(names, kills, seed):
    """Each one's target, kills and seed."""
    for index, name in enumerate(names):
        share = len(range(index, kills, len(names)))
        for done in range(0, share, _KILLS_FOR_A_HOME):
            yield name, min(share - done, _KILLS_FOR_A_HOME), f"{seed}_{done}"


def _print_tally(tally):
    for name, stages in tally.items():
        late = stages.pop(TOO_LATE, 0)
        listed = ", ".join(f"{stage} {count}" for stage, count in sorted(stages.items()))
        print(f"{name:<23}{stages.total():>4} kills ({listed}), and {late} {TOO_LATE}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="homes at a time; default: one a core"
    )
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all, in equal shares")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="ftran-kills-"))
    print(f"Seed {options.seed}. After a failure, the homes and logs stay in {folder}.", flush=True)
    homes = list(_homes(options.target or tuple(TARGETS), options.kills, options.seed))
    context = multiprocessing.get_context("spawn")
    preload = partial(forked.preload, export_targets.__name__, own_cluster.__module__)
    with (
        own_cluster(folder, durable=False) as (site, _),
        ProcessPoolExecutor(options.jobs, context, preload) as pool,
    ):
        results = list(pool.map(partial(_kill_in_new_home, folder, site.url), *zip(*homes, strict=True)))
    tally = defaultdict(Counter)
    for (name, *_), stages in zip(homes, results, strict=True):
        tally[name].update(stages)
    _print_tally(tally)
    if None in results:
        sys.exit(f"{results.count(None)} of {len(homes)} homes failed. They are in {folder}.")
    shutil.rmtree(folder)
    print(f"The invariants held after each of {sum(stages.total() for stages in tally.values())} kills.")


if __name__ == "__main__":
    main()
