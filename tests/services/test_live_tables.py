"""Tables that are altered between files or under one, and servers that set limits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.once.test_others_at_work import blocked_by
from tests.services.feeds import assert_setup_fault, causes, checked, define, feed

TABLE = "CREATE TABLE item (id int PRIMARY KEY, amount numeric(12,4), note text)"
FIELDS = ["id", "amount", "note"]


def altered_midway(site, kind, change, top=""):
    """The change waits for the second unit of three, which waits for its first row."""
    site.sql(TABLE)
    site.configure("unit_records = 2")
    define(site, FIELDS, f'kind = "{kind}", table = "item"', top=top)
    lines = [f"{n},{'1.2345' if n > 4 else '1.5'},x" for n in range(1, 7)]
    with (
        ThreadPoolExecutor() as pool,
        closing(psycopg.connect(site.url)) as writer,
        psycopg.connect(site.url, autocommit=True) as owner,
    ):
        writer.execute("INSERT INTO item VALUES (3)")
        run = pool.submit(feed, site, "id,amount,note", *lines, flags=("--threads", 1))
        blocked_by(site, writer)
        altering = pool.submit(owner.execute, change)
        while not site.sql("SELECT 1 FROM pg_locks WHERE pid = %s AND NOT granted", owner.info.backend_pid):
            assert not altering.done()
        writer.rollback()
        altering.result()
        return run.result()


@pytest.mark.parametrize("kind", ["insert", "upsert"])
def test_records_after_a_column_is_narrowed_are_checked_against_it(site, kind):
    done = altered_midway(site, kind, "ALTER TABLE item ALTER amount TYPE numeric(12,2)")
    assert (done.counts, causes(site)) == ((4, 2, 0, 0), dict.fromkeys((5, 6), ("amount", "DOES_NOT_FIT")))


def test_a_trigger_that_is_added_midway_cannot_drop_records_unseen(site):
    site.sql("CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    change = "CREATE TRIGGER veto BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION veto()"
    assert altered_midway(site, "insert", change).counts == (4, 2, 0, 0)


@pytest.mark.parametrize("change", ["ADD extra int", "ALTER note SET NOT NULL"])
def test_a_file_goes_on_after_a_harmless_change(site, change):
    done = altered_midway(site, "upsert", f"ALTER TABLE item {change}")
    assert (done.exit, done.counts) == (0, (6, 0, 0, 0))


def test_a_column_that_is_renamed_midway_stops_the_file_until_it_is_mapped(site):
    done = altered_midway(site, "insert", "ALTER TABLE item RENAME note TO remark")
    assert (done.exit, done.counts, "used to write note" in done.stderr) == (1, (4, 0, 0, 2), True)
    assert site.run().exit == 1
    columns = 'columns = { id = "id", amount = "amount", remark = "note" }'
    define(site, FIELDS, f'kind = "insert", table = "item", {columns}')
    assert site.run("--accept-config").counts == (6, 0, 0, 0)
    assert site.sql("SELECT count(remark) FROM item") == [(6,)]


@pytest.mark.parametrize("change", ["RENAME note TO remark", "DROP note"])
def test_a_field_that_was_written_does_not_quietly_stop(site, change):
    site.sql(TABLE)
    define(site, FIELDS, 'kind = "upsert", table = "item"')
    feed(site, "id,amount,note", "1,1,x")
    site.sql(f"ALTER TABLE item {change}")
    checked = site.ftran("check")
    assert (checked.exit, "used to write note" in checked.output) == (1, True)
    assert_setup_fault(feed(site, "id,amount,note", "2,1,x"), "used to write note")
    define(site, FIELDS, 'kind = "upsert", table = "item", columns = { id = "id", amount = "amount" }')
    assert site.run("--accept-config").counts == (1, 0, 0, 0)
    define(site, FIELDS, 'kind = "upsert", table = "item"')
    assert feed(site, "id,amount,note", "3,1,x").counts == (1, 0, 0, 0)


def test_an_upgrade_takes_note_of_the_fields_that_were_written_before_it(site):
    site.sql(TABLE)
    define(site, FIELDS, 'kind = "insert", table = "item"')
    feed(site, "id,amount,note", "1,1,x")
    site.sql("DROP TABLE ftran.written_field; DELETE FROM ftran.schema_version WHERE version = 12")
    assert site.ftran("db", "migrate").exit == 0
    site.sql("ALTER TABLE item DROP note")
    assert_setup_fault(feed(site, "id,amount,note", "2,1,x"), "used to write note")


def test_check_lists_the_fields_that_go_nowhere_and_the_decimals_without_a_scale(site):
    site.sql(TABLE)
    fields = ["id", "action", "nota", "raw", 'name = "note", expr = "upper(raw)"', "city"]
    define(site, fields, 'kind = "insert", table = "item", when = "action = \'I\'"')
    assert "; not stored: nota, city\n" in site.ftran("check").stdout
    fields = ["id", "nota", 'name = "amount", type = "decimal"']
    script = "INSERT INTO item SELECT id::int, amount * 2 FROM records"
    define(site, fields, 'kind = "sql", file = "add.sql"', top="key = []", add=script)
    assert "; not stored: nota; no scale, so a service may round: amount\n" in site.ftran("check").stdout


@pytest.mark.parametrize("top", ["", "atomic = true"])
def test_smaller_units_free_a_file_that_ran_into_statement_timeout(site, top):
    site.sql(TABLE)
    script = """
        INSERT INTO item SELECT id::int FROM records;
        DO $$ BEGIN IF (SELECT count(*) FROM records) > 5 THEN PERFORM pg_sleep(60); END IF; END $$"""
    service, top = 'kind = "sql", file = "add.sql"', f"key = []\n{top}"
    define(site, ["id"], service, top=top, add=script)
    site.ftran("db", "migrate")
    site.sql(f"ALTER DATABASE {site.db.info.dbname} SET statement_timeout = 500")
    done = feed(site, "id", *range(20))
    assert (done.exit, "lower unit_records" in done.stderr) == (75, True)
    define(site, ["id"], service, top=f"{top}\nfile = {{ unit_records = 5 }}", add=script)
    assert site.run().counts == (20, 0, 0, 0)


def test_a_read_only_primary_is_an_interruption(site):
    site.sql(TABLE)
    define(site, FIELDS, 'kind = "insert", table = "item"')
    site.ftran("db", "migrate")
    site.sql(f"ALTER DATABASE {site.db.info.dbname} SET default_transaction_read_only = on")
    assert (feed(site, "id,amount,note", "1,1,x").exit, "read-only" in site.ftran("check").output) == (
        75,
        True,
    )
    site.sql(f"ALTER DATABASE {site.db.info.dbname} RESET ALL")
    assert site.run().counts == (1, 0, 0, 0)


def test_a_row_that_is_restricted_fails_its_record_in_words(site):
    site.sql(f"{TABLE}; CREATE TABLE part (id int REFERENCES item ON DELETE RESTRICT)")
    site.sql("INSERT INTO item VALUES (1), (2); INSERT INTO part VALUES (1)")
    define(site, ["id"], 'kind = "delete", table = "item"')
    assert feed(site, "id", 1, 2).counts == (1, 1, 0, 0)
    assert "breaks a foreign key (part_id_fkey" in str(site.records())


def test_a_change_that_waits_between_an_atomic_files_connections_hangs_neither(site):
    site.sql("CREATE TABLE kind (name text PRIMARY KEY); INSERT INTO kind VALUES ('x')")
    site.sql("CREATE TABLE item (id int PRIMARY KEY, note text REFERENCES kind)")
    site.configure("unit_records = 1")
    fields = 'fields = [{ name = "id" }, { name = "note", references = "kind.name" }]'
    site.request_type(f'atomic = true\n{fields}\nservices = [{{ kind = "insert", table = "item" }}]')
    site.drop("a.csv", "id,note\n" + "".join(f"{n},x\n" for n in range(1, 8)))
    with (
        ThreadPoolExecutor() as pool,
        closing(psycopg.connect(site.url)) as writer,
        psycopg.connect(site.url, autocommit=True, options="-c lock_timeout=20s") as owner,
    ):
        writer.execute("INSERT INTO item VALUES (2)")
        run = pool.submit(site.run)
        blocked_by(site, writer)
        altering = pool.submit(owner.execute, "ALTER TABLE kind ADD extra int")
        while not site.sql("SELECT 1 FROM pg_locks WHERE pid = %s AND NOT granted", owner.info.backend_pid):
            assert not altering.done()
        writer.rollback()
        altering.result()
        assert run.result().counts == (7, 0, 0, 0)


def test_a_table_named_records_is_hidden_from_no_trigger_and_no_script(site):
    site.sql(f"""{TABLE}; CREATE TABLE records (id int); INSERT INTO records VALUES (7), (8), (9);
        CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.note := (SELECT sum(id::int) FROM records); RETURN NEW; END';
        CREATE TRIGGER noted BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION noted()""")
    define(site, ["id"], 'kind = "upsert", table = "item"')
    feed(site, "id", "1")
    script = 'key = []\nfields = [{ name = "id" }]\nservices = [{ kind = "sql", file = "add.sql" }]'
    site.request_type(script, add="INSERT INTO item SELECT id::int FROM records")
    site.drop("b.csv", "id\n2\n")
    done = site.run()
    assert done.exit == 1 and "Write ftran_records for the file's records, and public.records" in done.stderr
    site.request_type(script, add="INSERT INTO item SELECT id::int FROM ftran_records")
    assert site.run("--accept-config").exit == 0
    assert site.sql("SELECT id, note FROM item ORDER BY 1") == [(1, "24"), (2, "24")]
    # Where nothing else could mean the table, a script keeps the short name.
    site.sql("DROP FUNCTION noted CASCADE")
    site.request_type(script, add="INSERT INTO item SELECT id::int FROM records")
    site.drop("c.csv", "id\n3\n")
    assert site.run().counts == (1, 0, 0, 0)


def test_a_trigger_that_ties_records_together_meets_them_in_file_order(site):
    site.sql(f"""{TABLE};
        CREATE FUNCTION running() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.amount := (SELECT count(*) + 1 FROM item); RETURN NEW; END';
        CREATE TRIGGER running BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION running()""")
    site.configure("unit_records = 10")
    define(site, ["id"], 'kind = "insert", table = "item"')
    assert "since a trigger reads or changes other rows" in site.ftran("check").stdout
    feed(site, "id", *map(str, range(1, 41)), flags=("--threads", 4))
    assert site.sql("SELECT count(*) FROM item WHERE amount = id") == [(40,)]
    site.sql("""CREATE TABLE audit (id int); CREATE VIEW items AS TABLE item;
        CREATE TABLE owner (id int PRIMARY KEY);
        ALTER TABLE item ADD by int REFERENCES owner ON DELETE CASCADE""")
    for body, is_tied in (
        ("INSERT INTO public.audit SELECT id FROM owner", False),
        ("INSERT INTO audit SELECT count(*) FROM audit", True),
        ("NEW.amount := count(*) FROM items", True),
    ):
        site.sql(
            f"CREATE OR REPLACE FUNCTION running() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; END'"
        )
        assert ("one thread" in checked(site)) == is_tied, body
