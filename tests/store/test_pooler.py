"""Behind a real PgBouncer."""

from contextlib import ExitStack, closing

import psycopg
import pytest

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.engine.work import Work, waiting_keys
from ftran.errors import FtranError
from ftran.services.applier import Applier
from ftran.store import files
from tests.services.feeds import define, feed


@pytest.fixture
def items(site):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, n int)")
    define(site, ["id", "n"], 'kind = "upsert", table = "item"')


def go_through(site, url):
    site.url = url
    site.configure()


@pytest.mark.parametrize(
    ("settings", "sessions"),
    [
        ("pool_mode = transaction", 1),
        ("pool_mode = transaction\ndefault_pool_size = 1", 1),
        ("pool_mode = transaction\nserver_round_robin = 1", 3),
        ("pool_mode = statement", 1),
    ],
)
def test_a_pooler_that_shares_sessions_is_refused_and_left_as_it_was(
    site, items, pgbouncer, settings, sessions
):
    go_through(site, pgbouncer.start(settings))
    with ExitStack() as others:
        for _ in range(sessions - 1):
            others.enter_context(psycopg.connect(site.url)).execute("SELECT 1")
    for done in (site.ftran("check"), feed(site, "id,n", "1,1")):
        assert (done.exit, "pool_mode = session" in done.output) == (1, True), done.output
    assert (site.sql("TABLE item"), site.shared_files()) == ([], ["in/a.csv"])
    with psycopg.connect(site.url, autocommit=True) as application:
        assert application.execute("SHOW work_mem").fetchall() == site.sql("SHOW work_mem")


def test_a_pooler_in_session_mode_serves_a_run(site, items, pgbouncer):
    go_through(site, pgbouncer.start("pool_mode = session"))
    assert site.ftran("check").exit == 0
    assert feed(site, "id,n", *(f"{n},1" for n in range(1000))).counts == (1000, 0, 0, 0)


def test_the_last_session_of_a_full_pool_can_be_used(site, items, pgbouncer):
    go_through(site, pgbouncer.start("pool_mode = session\ndefault_pool_size = 1"))
    assert site.ftran("check").exit == 0


def test_a_unit_refuses_a_session_that_another_has_set_up_since(site, items, pgbouncer):
    feed(site, "id,n", "1,1")
    url = pgbouncer.start("pool_mode = transaction\ndefault_pool_size = 1")
    with Engine(Home.load(site.home), "tester") as engine, ExitStack() as opened:
        work = Work.of(engine, files.get(engine.connection, 1))
        first, second = (opened.enter_context(closing(psycopg.connect(url, autocommit=True))) for _ in "12")
        mine, other = (
            Applier(one, work.plan, engine.home, work.file, waiting_keys(work)) for one in (first, second)
        )
        with second.transaction():
            other.begin()
        with pytest.raises(FtranError, match="not ftran's alone"), first.transaction():
            mine.begin()
