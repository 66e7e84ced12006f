"""A table of payments to send, an acknowledged feed, and a partner who takes each file away."""

import csv

TABLE = (
    "CREATE TABLE payment (id text PRIMARY KEY, amount numeric NOT NULL, sent_in bigint, marks int DEFAULT 0)"
)
OUT = """process = false
fields = [{ name = "id", required = true, max_length = 8 }, { name = "amount", type = "decimal" }]
header = { tag = "HDR", sequence = 2 }
footer = { tag = "TRL", count = 2, totals = { amount = 3 } }
"""
MARK = """WITH sent AS (
    UPDATE payment SET sent_in = (SELECT sequence FROM ftran.this_export), marks = marks + 1
     WHERE sent_in IS NULL RETURNING id, amount)
SELECT * FROM sent ORDER BY id; -- in order"""
IN = """fields = [{ name = "id" }, { name = "amount", type = "decimal" }]
services = [{ kind = "insert", table = "payment" }]"""
ACK = """process = false
fields = [{ name = "record", max_length = 1 }, { name = "result" }]
header = { tag = "HDR", sequence = 2, values = { answers = 3, status = 4 } }
"""
ANSWER = """CREATE TEMP TABLE once_in_a_session ();
SELECT f.file_name AS answers, coalesce(f.error_code, f.status) AS status,
       r.request ->> 'id' AS record, r.status AS result
  FROM ftran.this_export JOIN ftran.file_request AS f USING (file_id)
  LEFT JOIN ftran.file_request_record AS r USING (file_id) ORDER BY r.record_no"""
FEED = """[feeds.bank]
request_type = "T"
path = "@SHARED_DIR/in"
every_seconds = 1
[exports.ack]
layout = "ACK"
query = "ack.sql"
path = "@SHARED_DIR/out"
file_name = "{file_name}_{sequence}.ack"
after = "bank"
"""


def pay(path="@SHARED_DIR/out", more=""):
    keys = f'layout = "OUT"\nquery = "pay.sql"\npath = "{path}"\nfile_name = "P{{sequence:03}}.csv"'
    return f"[exports.pay]\n{keys}\n{more}\n"


def set_up(site, rest):
    site.configure(rest=rest)
    site.sql(TABLE)
    site.request_type(IN)
    site.request_type(OUT, "OUT", pay=MARK)
    site.request_type(ACK, "ACK", ack=ANSWER)


def add(site, *ids):
    site.sql("INSERT INTO payment SELECT unnest(%s::text[]), 1.50", list(ids))


def marks(site):
    return {row[0]: row[1:] for row in site.sql("SELECT id, sent_in, marks FROM payment")}


class Partner:
    """`taken` has each file's name and bytes, in the order of taking."""

    def __init__(self, folder):
        self.folder, self.taken = folder, []

    def take(self):
        for path in sorted(self.folder.glob("[!.]*")):
            self.taken.append((path.name, path.read_bytes()))
            path.unlink()
        return [name for name, _ in self.taken]


def ids_in(content):
    """Its sequence number, and its payments."""
    (_, sequence), _, *rows, (_, count, _) = csv.reader(content.decode().splitlines())
    assert int(count) == len(rows)
    return int(sequence), [row[0] for row in rows]
