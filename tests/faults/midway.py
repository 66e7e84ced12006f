"""Holds a target in the middle of its work, so that a fault falls there."""

from contextlib import closing, contextmanager

import psycopg

from tests.once.test_others_at_work import blocked_by


@contextmanager
def held(target, url=None):
    """Starts it. Gives the other writer, whose lock it waits for, and the backend that waits."""
    with closing(psycopg.connect(url or target.site.url)) as other:
        other.execute("LOCK deposit IN SHARE MODE")
        target.start()
        yield other, blocked_by(target.site, other)


def says(target, *phrases):
    said = target.await_complaint()
    assert [phrase for phrase in phrases if phrase not in said] == [], said
    return said


def recovers(target):
    """Nothing is amiss meanwhile. A command is given again, and a service goes on by itself."""
    target.check_midway()
    target.start()
    target.finish()
    target.check()
