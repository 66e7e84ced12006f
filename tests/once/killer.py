"""Runs ftran, and sends it SIGKILL at a step: killer.py before|after module:function NTH ARGUMENTS..."""

import itertools
import os
import pkgutil
import runpy
import signal
import sys
import threading

import psycopg

_FILE_CHANGES = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir"}


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def arm(moment, step, nth):
    module, _, path = step.partition(":")
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_path}")
    original, calls = getattr(owner, name), itertools.count(1)

    def fatal(*arguments, **keywords):
        is_due = next(calls) == nth
        if is_due and moment == "before":
            _die()
        result = original(*arguments, **keywords)
        if is_due:
            _die()
        return result

    setattr(owner, name, fatal)


def count_writes(tally, nth=None, delay=0.0):
    """Adds a byte to the file `tally` at each write, and dies `delay` seconds after reaching the nth.

    A write is a change to a folder or a table, or either side of a transaction's end.
    """
    descriptor, writes = os.open(tally, os.O_WRONLY | os.O_APPEND), itertools.count(1)
    execute, end = psycopg.Cursor.execute, psycopg.Transaction.__exit__

    def count():
        os.write(descriptor, b".")
        if next(writes) == nth:
            threading.Timer(delay, _die).start() if delay else _die()

    def counted_execute(cursor, *arguments, **keywords):
        result = execute(cursor, *arguments, **keywords)
        if str(cursor.statusmessage)[:6] in ("INSERT", "UPDATE", "DELETE"):
            count()
        return result

    def counted_end(transaction, *arguments):
        count()
        result = end(transaction, *arguments)
        if transaction.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            count()
        return result

    def on_event(event, arguments):
        if event in _FILE_CHANGES or (event == "open" and arguments[2] & os.O_CREAT):
            count()

    psycopg.Cursor.execute, psycopg.Transaction.__exit__ = counted_execute, counted_end
    sys.dont_write_bytecode = True
    sys.addaudithook(on_event)


if __name__ == "__main__":
    arm(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    del sys.argv[1:4]
    runpy.run_module("ftran", run_name="__main__")
