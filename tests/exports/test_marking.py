"""No row is marked that is not sent, and no sound query is refused."""

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.errors import FtranError
from ftran.features.exports.export import preview
from tests.exports.partner import OUT, pay

TABLES = """
CREATE TABLE payer (code text PRIMARY KEY, name text, paid int DEFAULT 0);
CREATE TABLE address (code text, street text);
CREATE TABLE payment (id text PRIMARY KEY, code text, amount int, sent bool DEFAULT false);
CREATE TABLE parted (LIKE payment INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE one PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE two PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE staged (LIKE payment) PARTITION BY LIST (sent);
CREATE TABLE due PARTITION OF staged FOR VALUES IN (false);
CREATE TABLE done PARTITION OF staged FOR VALUES IN (true);
CREATE TABLE log (id text);
CREATE TABLE counter AS SELECT 0 AS n;
CREATE FUNCTION take() RETURNS SETOF payment LANGUAGE sql AS 'UPDATE payment SET sent = true RETURNING *';
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN UPDATE payer SET paid = paid + 1 WHERE code = NEW.code; RETURN NEW; END';
CREATE TRIGGER tally AFTER UPDATE ON payment FOR EACH ROW EXECUTE FUNCTION tally();
INSERT INTO payer VALUES ('A', 'Ames');
INSERT INTO address VALUES ('A', 'here'), ('A', 'there');
INSERT INTO payment VALUES ('1', 'A', 5), ('2', 'A', 5), ('3', 'B', 7), ('4', 'B', 8);
INSERT INTO parted TABLE payment;
INSERT INTO staged TABLE payment"""
SENT = "WITH sent AS (UPDATE payment SET sent = true RETURNING *)"
MARK = "UPDATE payment SET sent = true;"
JOIN = "JOIN payer USING (code)"

# Each lacks B's payments until B has a row and an address.
DROPPING = [
    f"{SENT} SELECT id, amount FROM sent {JOIN} ORDER BY 1",
    f"SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"
    f"{SENT} SELECT id, amount FROM sent {JOIN}",
    f"{SENT} SELECT name AS id, amount FROM sent {JOIN}, ftran.this_export",
    f"{SENT} SELECT id, amount, street FROM sent JOIN address USING (code)",  # As many lines as rows.
    f"{SENT} SELECT id, amount FROM sent, LATERAL (SELECT FROM address WHERE code = sent.code OFFSET 0) AS a",
    f"{SENT} SELECT id, amount FROM sent WHERE code IN (SELECT code FROM address)",
    f"{SENT} SELECT id, amount FROM sent LIMIT (SELECT 2 * count(*) FROM payer)",
    f"{SENT} SELECT id, amount, total FROM sent {JOIN}, (SELECT sum(amount) AS total FROM sent) AS t",
    f"{SENT} SELECT p.id, p.amount FROM sent JOIN payment AS p ON p.id = sent.id"
    " JOIN address ON address.code = p.code",
    f"{SENT} SELECT code AS id, sum(amount) AS amount, count(*) AS marked_rows FROM sent {JOIN} GROUP BY 1",
    f"{SENT}, l AS (INSERT INTO log SELECT id FROM sent) SELECT id, amount FROM sent {JOIN}",
    f"{SENT}, s AS MATERIALIZED (SELECT id, amount FROM sent {JOIN}) TABLE s",
    f"WITH sent AS (DELETE FROM payment RETURNING *) SELECT id, amount FROM sent {JOIN}",
    f"WITH l AS (INSERT INTO log SELECT id FROM payment RETURNING id)"
    f" SELECT id, amount FROM l JOIN payment USING (id) {JOIN}",
    f"WITH m AS (UPDATE payment SET sent = true) SELECT id, amount FROM payment {JOIN}",
    f"{MARK} SELECT id, amount FROM payment JOIN address USING (code) WHERE sent",
    "UPDATE parted SET sent = true; SELECT id, amount FROM parted JOIN address USING (code) WHERE sent",
    f"CREATE TEMP TABLE batch AS TABLE payment; {MARK} SELECT id, amount FROM batch {JOIN}",
    f"INSERT INTO log VALUES ('run'); SELECT id, amount FROM take() {JOIN}",
    f"{SENT}, other AS (UPDATE parted SET sent = true RETURNING *)"
    f" SELECT id, amount FROM sent {JOIN} UNION ALL SELECT id, amount FROM other",
    f"WITH sent AS (UPDATE staged SET sent = true RETURNING *) SELECT id, amount FROM sent {JOIN}",
    f"UPDATE payment SET amount = 6 WHERE id = '1'; {SENT} SELECT id, amount FROM sent {JOIN}",
    f"{SENT} SELECT id, amount, unnest(ARRAY(SELECT street FROM address WHERE code = sent.code)) FROM sent",
]
SOUND = [
    "UPDATE payment SET sent = true RETURNING code AS id, amount",
    f"{SENT} SELECT code AS id, sum(amount) AS amount FROM sent, ftran.this_export GROUP BY 1 ORDER BY 1",
    f"{SENT} SELECT code AS id, sum(amount) AS amount FROM sent LEFT {JOIN} GROUP BY 1",
    f"{SENT} SELECT code AS id, amount FROM sent UNION ALL SELECT code, -amount FROM sent",
    f"{SENT}, l AS (INSERT INTO log SELECT id FROM sent, generate_series(1, 3)) SELECT id, amount FROM sent",
    f"{SENT}, c AS (UPDATE counter SET n = n + 1 RETURNING n) SELECT id, n AS amount FROM sent, c",
    f"{MARK} SELECT code AS id, amount FROM payment WHERE sent",
    "INSERT INTO log SELECT id FROM payment; SELECT code AS id, paid AS amount FROM payer",
    "WITH due AS (SELECT * FROM payment WHERE id NOT IN (TABLE log)),"
    " l AS (INSERT INTO log SELECT id FROM due) SELECT id, amount FROM due",
    # A watermark, on a day with something new and on one without.
    "UPDATE counter SET n = 6; SELECT id, amount FROM payment, counter WHERE amount > n",
    "UPDATE counter SET n = 9; SELECT id, amount FROM payment, counter WHERE amount > n",
]
IN_DOUBT = [
    f"{SENT} SELECT id, amount, generate_series(1, 8 - amount) FROM sent",
    f"{SENT} SELECT DISTINCT code AS id, amount FROM sent",
    f"{SENT} SELECT code AS id, sum(amount) AS amount FROM sent GROUP BY 1 HAVING sum(amount) > 10",
    f"{SENT} SELECT id, amount FROM sent WHERE amount > 100",
    f"{SENT} SELECT coalesce(id, 'none') AS id, amount FROM payer"
    " LEFT JOIN sent ON sent.code = payer.code AND amount < 8",
]


def refusal(site, engine, query):
    site.request_type(OUT, "OUT", pay=query)
    try:
        with preview(engine, "pay"):
            return None
    except FtranError as error:
        assert "nothing was marked" in error.message and "might never be sent" in error.message, query
        return error


def test_an_export_stops_if_it_would_mark_a_row_that_it_does_not_send(site):
    site.configure(rest=pay())
    site.sql(TABLES)
    with Engine(Home.load(site.home), "test") as engine:
        assert [query for query in DROPPING + IN_DOUBT if not refusal(site, engine, query)] == []
        assert [query for query in SOUND if refusal(site, engine, query)] == []
        site.sql("INSERT INTO payer VALUES ('B', 'Bell'); INSERT INTO address VALUES ('B', 'far')")
        assert [query for query in DROPPING if refusal(site, engine, query)] == []


def test_its_message_names_the_table_which_may_be_declared_a_log(site):
    site.configure(rest=pay())
    site.sql(TABLES)
    site.request_type(OUT, "OUT", pay=DROPPING[0])
    done = site.ftran("export", "pay")
    assert done.exit == 1 and "pay.sql marks 4 rows of public.payment, but it gives 2 records" in done.stderr
    assert not site.sql("SELECT FROM payment WHERE sent") and not site.shared_files()
    site.configure(rest=pay(more='log_tables = ["payment"]'))
    assert site.ftran("export", "pay").exit == 0 and site.shared_files() == ["out/P001.csv"]
