"""SIGKILLs at random moments, each followed by the invariant checker.

python -m tests.once.campaign [--kills 500] [--seed 1] [--target run ...]
"""

import argparse
import itertools
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg

from tests.daemon.chaos import own_cluster
from tests.fixtures.postgres import url_for
from tests.fixtures.site import Site
from tests.once import targets

TARGETS = {
    "run": targets.Run,
    "daemon": targets.Daemon,
    "worker": targets.Worker,
    "portal": targets.Portal,
    "undo": targets.Undo,
}
_SETTINGS = ("", "", "atomic = true", "serial = true", "skip_duplicates = true", "service_logs = true")
_KILLS_FOR_A_HOME = 10
# From which stage a kill is timed, and over what part of a file's time. Chance alone would miss short stages.
_AIMS = (*[("reading", 1)] * 4, ("part applied", 0.2), ("closing", 0.01))


class Campaign:
    """The seed fixes the files, the settings and how far into the work each kill falls."""

    def __init__(self, folder, cluster_url, seed):
        self._folder, self._cluster_url = folder, cluster_url
        self._random = random.Random(seed)
        self._seed = seed
        self.hits = Counter()
        """By target and stage: the kills that met a live process, and left its work unfinished."""
        self.misses = Counter()

    def run(self, kills, names=tuple(TARGETS)):
        for index, name in enumerate(names):
            share = len(range(index, kills, len(names)))
            for done in range(0, share, _KILLS_FOR_A_HOME):
                settings = self._random.choice(_SETTINGS)
                site = self._new_site(f"{name}_{self._seed}_{done}")
                with closing(site.db), closing(TARGETS[name](site, settings)) as target:
                    self._harry(name, target, min(share - done, _KILLS_FOR_A_HOME))

    def _new_site(self, name):
        with psycopg.connect(self._cluster_url, autocommit=True) as admin:
            admin.execute(f'CREATE DATABASE "{name}"')
        return Site(self._folder / name / "home", url_for(self._cluster_url, name, "postgres"))

    def _harry(self, name, target, kills):
        goal = self.hits.total() + kills
        seconds = self._time_one_file(target)
        while self.hits.total() < goal:
            target.give(self._random.randint(30, 50))
            target.start()
            # One time in three the restart is killed too.
            for _ in range(min(self._random.choice((1, 1, 2)), goal - self.hits.total())):
                target.await_work()
                stage, span = self._random.choice(_AIMS)
                target.await_stage(stage)
                time.sleep(self._random.uniform(0, span * seconds))
                is_hit = self._kill(name, target)
                if span == 1:
                    # It follows the machine's pace, so that kills reach the end of the work and just beyond.
                    seconds *= 1.05 if is_hit else 0.7
                assert seconds > 1e-5, "The kills keep coming too late."
                if not is_hit:
                    break
            target.finish()
            target.check()

    def _time_one_file(self, target):
        target.give()
        target.start()
        target.await_work()
        start = time.monotonic()
        while target.stage and target.process.is_alive:
            time.sleep(0.005)
        seconds = time.monotonic() - start
        target.finish()
        return seconds

    def _kill(self, name, target):
        """And start it again, if it had anything left to do. Returns whether it had."""
        if not target.stage:
            self.misses[name] += 1
            return False
        was_alive = target.kill().exit == -signal.SIGKILL
        stage = target.stage
        assert was_alive or not stage, target.process.log
        target.check_midway()
        if stage:
            self.hits[name, stage] += 1
        else:
            self.misses[name] += 1
        target.start()
        return bool(stage)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all, in equal shares")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="ftran-kills-"))
    print(f"Seed {options.seed}. After a failure, the homes and logs stay in {folder}.", flush=True)
    with own_cluster(folder, durable=False) as (site, _):
        campaign = Campaign(folder, site.url, options.seed)
        campaign.run(options.kills, options.target or tuple(TARGETS))
    shutil.rmtree(folder)
    for name, hits in itertools.groupby(sorted(campaign.hits.items()), lambda item: item[0][0]):
        stages = {stage: count for (_, stage), count in hits}
        listed = ", ".join(f"{stage} {count}" for stage, count in stages.items())
        print(f"{name}: {sum(stages.values())} kills ({listed}), and {campaign.misses[name]} too late")
    print(f"The invariants held after each of {campaign.hits.total()} kills.")


if __name__ == "__main__":
    main()
