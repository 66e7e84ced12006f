"""Runs ftran, and sends it SIGKILL at a step: killer.py before|after module:function NTH ARGUMENTS..."""

import itertools
import os
import pkgutil
import runpy
import signal
import sys


def arm(moment, step, nth):
    module, _, path = step.partition(":")
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_path}")
    original, calls = getattr(owner, name), itertools.count(1)

    def fatal(*arguments, **keywords):
        is_due = next(calls) == nth
        if is_due and moment == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        result = original(*arguments, **keywords)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)


if __name__ == "__main__":
    arm(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    del sys.argv[1:4]
    runpy.run_module("ftran", run_name="__main__")
