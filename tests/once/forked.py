"""An ftran command in a process of its own, forked from one that has made the imports: it starts at once."""

import multiprocessing
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from ftran.cli.main import main
from tests.fixtures.site import Done
from tests.once.killer import arm

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "ftran.features.undo.undo",
        "ftran.daemon.supervisor",
        "ftran.portal.server",
        "ftran.workers.run",
        "ftran.workers.worker",
    ]
)


def _be_ftran(arguments, folder, prepare):
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.pop("FTRAN_DATABASE_URL", None)
    os.environ["FTRAN_DEBUG"] = "1"
    if prepare:
        prepare()
    sys.argv = ["ftran", *arguments]
    main()


class Forked:
    """`prepare` is called in the new process. It must be one that can be pickled."""

    def __init__(self, site, *arguments, prepare=None):
        self._folder = Path(tempfile.mkdtemp(prefix=f"{arguments[0]}-", dir=site.home.parent))
        for name in ("stdout", "stderr"):
            (self._folder / name).touch()
        arguments = [*map(str, arguments), "--home", str(site.home)]
        self._process = _CONTEXT.Process(target=_be_ftran, args=(arguments, self._folder, prepare))
        self._process.start()
        self.pid = self._process.pid

    @property
    def is_alive(self):
        return self._process.is_alive()

    @property
    def log(self):
        return (self._folder / "stderr").read_text()

    def finish(self, timeout=120):
        self._process.join(timeout)
        assert not self.is_alive, self.log
        done = Done(self._process.exitcode, (self._folder / "stdout").read_text(), self.log)
        assert not any(word in done.output for word in ("INTERNAL_ERROR", "Traceback")), done.output
        return done

    def kill(self):
        self._process.kill()
        return self.finish()


def run_to_kill(site, moment, step, nth, *arguments):
    """The command gets SIGKILL before or after the nth call of a step, which it must reach."""
    done = Forked(site, *arguments, prepare=partial(arm, moment, step, int(nth))).finish()
    assert done.exit == -signal.SIGKILL, (step, done.output)
    return done
