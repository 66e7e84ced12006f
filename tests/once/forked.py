"""An ftran command in a process of its own, forked from one that has made the imports: it starts at once."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from ftran.cli.main import main
from tests.fixtures.site import finish
from tests.once.killer import arm

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = [
    __name__,
    "ftran.features.undo.undo",
    "ftran.daemon.supervisor",
    "ftran.portal.server",
    "ftran.workers.run",
    "ftran.workers.worker",
]


def preload(*modules):
    """Call it before the first fork. A fork imports the main module again, so name what that imports."""
    _CONTEXT.set_forkserver_preload([*_PRELOADED, *modules])


preload()


def _be_ftran(arguments, outputs, environment, cwd, prepare):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    os.chdir(cwd)
    if prepare:
        prepare()
    sys.argv = ["ftran", *map(str, arguments)]
    main()


class Command:
    """As a Popen whose output goes to files. `prepare` is called in the new process, so it must pickle."""

    def __init__(self, arguments, stdout, stderr, environment, cwd=".", prepare=None):
        self.stdout, self.stderr = self._outputs = Path(stdout), Path(stderr)
        for path in self._outputs:
            path.touch()
        given = (arguments, self._outputs, {**os.environ, **environment}, cwd, prepare)
        self._process = _CONTEXT.Process(target=_be_ftran, args=given)
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, self.stderr.read_text()
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return tuple(path.read_text() for path in self._outputs)


def fork(site, *arguments, prepare=None):
    folder = Path(tempfile.mkdtemp(prefix=f"{arguments[0]}-", dir=site.home.parent))
    environment = {"FTRAN_DEBUG": "1", "FTRAN_DATABASE_URL": ""}
    arguments = [*arguments, "--home", site.home]
    return Command(arguments, folder / "stdout", folder / "stderr", environment, prepare=prepare)


class Forked:
    """One that must end without a fault of ftran's own."""

    def __init__(self, site, *arguments, prepare=None):
        self._command = fork(site, *arguments, prepare=prepare)
        self.pid = self._command.pid

    @property
    def is_alive(self):
        return self._command.poll() is None

    @property
    def log(self):
        return self._command.stderr.read_text()

    def finish(self, timeout=120):
        done = finish(self._command, timeout)
        assert not any(word in done.output for word in ("INTERNAL_ERROR", "Traceback")), done.output
        return done

    def kill(self):
        self._command.kill()
        return self.finish()


def run_to_kill(site, moment, step, nth, *arguments):
    """The command gets SIGKILL before or after the nth call of a step, which it must reach."""
    done = Forked(site, *arguments, prepare=partial(arm, moment, step, int(nth))).finish()
    assert done.exit == -signal.SIGKILL, (step, done.output)
    return done
