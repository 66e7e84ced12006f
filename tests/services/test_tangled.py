"""A serial type's `tangled` query: loose records run on every thread, and tangled ones after them."""

from contextlib import closing

import pytest

from tests.invariants import check_records
from tests.workers.test_pools import POOL, Pool

TYPE = """
key = ["id"]
serial = true
fields = [{ name = "id", required = true }, { name = "knot" }]
services = [{ kind = "sql", file = "s.sql", tangled = "t.sql", handles_order = true }]
"""
SCRIPT = """
INSERT INTO seen (record_no, id, tangled)
SELECT record_no, id, current_setting('ftran.tangled')::boolean FROM records ORDER BY record_no"""
KNOTTED = "SELECT record_no FROM records WHERE knot IS NOT NULL -- and so all of their keys"
ROWS = [(f"K{n % 10}", "x" if n in (3, 35) else "") for n in range(1, 41)]
TANGLED = [3, 13, 25, 35]


@pytest.fixture(autouse=True)
def feed(site):
    site.sql(
        "CREATE TABLE seen (turn serial, record_no int UNIQUE, id text, tangled boolean,"
        " backend int DEFAULT pg_backend_pid())"
    )
    site.configure("unit_records = 20")
    site.request_type(TYPE, s=SCRIPT, t=KNOTTED)
    site.drop("a.csv", "id,knot\n" + "".join(f"{id},{knot}\n" for id, knot in ROWS) + ",x\n")


def check_order(site):
    turns = [number for (number,) in site.sql("SELECT record_no FROM seen ORDER BY turn")]
    assert (turns[18:20], turns[38:]) == (TANGLED[:2], TANGLED[2:])
    assert sorted(turns[:20]) == [*range(1, 21)]
    assert all(turns.index(number) < turns.index(number + 10) for number in range(1, 31))
    assert site.sql("SELECT array_agg(record_no ORDER BY turn) FROM seen WHERE tangled") == [(TANGLED,)]
    check_records(site)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_tangled_keys_follow_the_loose_ones_of_their_unit(site, threads):
    assert site.run("--threads", threads).counts == (40, 1, 0, 0)
    check_order(site)
    assert site.sql("SELECT count(DISTINCT backend) FROM seen") == [(threads,)]


@pytest.mark.parametrize("stopping", [1, 9, 13, 38])
def test_a_run_that_stopped_within_a_unit_goes_on_in_order(site, stopping):
    site.sql(f"""
        CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER halt BEFORE INSERT ON seen FOR EACH ROW WHEN (NEW.record_no = {stopping})
        EXECUTE FUNCTION halt()""")
    assert site.run("--threads", 2).file["status"] == "PENDING"
    site.sql("DROP TRIGGER halt ON seen")
    assert site.run("--threads", 2).counts == (40, 1, 0, 0)
    check_order(site)


def test_nothing_that_the_query_writes_is_kept(site):
    site.request_type(TYPE, t=f"INSERT INTO seen (id) VALUES ('stray'); {KNOTTED}")
    assert site.run("--threads", 2).counts == (40, 1, 0, 0)
    check_order(site)


def test_a_query_without_record_numbers_stops_the_run_and_blames_no_record(site):
    site.request_type(TYPE, t="SELECT id FROM records")
    assert "record_no" in site.ftran("check").output
    done = site.run("--threads", 2)
    assert (done.json["error_code"], done.counts) == ("SETUP_FAULT", (0, 0, 0, 41))


def test_only_a_serial_type_takes_it(site):
    site.request_type(TYPE.replace("serial = true", ""))
    assert "`tangled` is for the only service of a serial request type" in site.ftran("check").output


@pytest.mark.parametrize("threads", [1, 2])
def test_a_value_that_breaks_the_query_tangles_its_unit_and_is_not_logged(site, tmp_path_factory, threads):
    site.request_type(TYPE, t="SELECT record_no FROM records WHERE ('unlogged-' || knot)::int > 0")
    assert site.run("--threads", threads).counts == (40, 1, 0, 0)
    assert site.sql("SELECT record_no, tangled FROM seen ORDER BY turn") == [(n, True) for n in range(1, 41)]
    logs = [path.read_bytes() for path in tmp_path_factory.getbasetemp().glob("cluster*/var/**/*.log")]
    assert logs
    assert not any(b"unlogged-x" in log for log in logs)


def test_a_field_that_the_query_does_not_mention_is_missing_rather_than_empty(site):
    site.sql("""
        CREATE FUNCTION hidden() RETURNS TABLE (record_no int) LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY SELECT r.record_no FROM records AS r WHERE knot IS NOT NULL; END'""")
    site.request_type(TYPE, t="SELECT record_no FROM hidden()")
    done = site.run("--threads", 2)
    assert (done.json["error_code"], done.counts) == ("SETUP_FAULT", (0, 0, 0, 41))


def test_uploaded_records_keep_the_order_when_they_are_processed(site):
    site.request_type(f"process = false\n{TYPE}")
    site.drop("a.csv", "id,knot\n" + "".join(f"{id},{knot}\n" for id, knot in ROWS))
    assert site.run("--threads", 2).counts == (0, 0, 0, 40)
    assert site.ftran("process", "--request-type", "T", "--threads", 2, "--json").counts == (40, 0, 0, 0)
    check_order(site)


def test_a_plan_and_an_atomic_file_untangle_in_one_transaction(site):
    site.request_type(f"atomic = true\n{TYPE}")
    site.drop("a.csv", "id,knot\n" + "".join(f"{id},{knot}\n" for id, knot in ROWS))
    assert site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in").exit == 0
    assert site.run("--threads", 2).counts == (40, 0, 0, 0)
    check_order(site)


def test_a_pool_keeps_the_order(site, tmp_path):
    with closing(Pool(site, tmp_path / "elsewhere")) as pool:
        pool.start(count=2)
        assert site.run(*POOL).counts == (40, 1, 0, 0)
    check_order(site)


def test_a_correction_keeps_the_order(site, tmp_path):
    site.drop("a.csv", "id,knot\n,x\n")
    assert site.run().counts == (0, 1, 0, 0)
    (fixed := tmp_path / "fixed.csv").write_text("id,knot\n" + "".join(f"{id},{knot}\n" for id, knot in ROWS))
    assert site.ftran("correct", 1, fixed, "--record", 1, "--threads", 2, "--json").counts == (40, 0, 0, 0)
    check_order(site)
