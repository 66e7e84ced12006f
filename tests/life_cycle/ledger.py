"""A workload in which a record that is applied twice, out of order or not at all shows."""

import time

from tests.once.forked import fork

MODULE = """
import pathlib, time
from ftran import PassingFault

HERE = pathlib.Path(__file__).parent

def told(name):
    path = HERE / name
    return path.read_text().split() if path.exists() else []

def post(frame, connection):
    rows = frame.select("record_no", "account", "amount").rows()
    if any(str(amount) in told("hang") for _, _, amount in rows):
        (HERE / "hanging").touch()
        time.sleep(100)
    if any(str(amount) in told("down") for _, _, amount in rows):
        raise PassingFault("the ledger is down")
    for _, account, amount in rows:
        connection.execute("INSERT INTO ledger (account, amount) VALUES (%s, %s)", [account, amount])
    return [(number, "is frozen") for number, account, _ in rows if account in told("frozen")]
"""

FIELDS = 'fields = [{ name = "account" }, { name = "amount", type = "integer" }]'


class Ledger:
    """Records are written as words: "a1 b2" is 1 for account a, then 2 for account b."""

    def __init__(self, site):
        self.site = site
        site.sql("CREATE TABLE ledger (no serial, account text, amount integer)")
        (site.home / "ledger_service.py").write_text(MODULE)
        self.define()

    def define(self, top="", tables="", master="unit_records = 1"):
        self.site.configure(f"audit_log = true\n{master}")
        service = '[[services]]\nkind = "python"\nfunction = "ledger_service:post"'
        self.site.request_type(f'key = ["account"]\n{top}\n{FIELDS}\n{tables}\n{service}')

    def tell(self, **lists):
        """`down` and `hang` name amounts, and `frozen` accounts."""
        for name, words in lists.items():
            (self.site.home / name).write_text(words)

    def run(self, name, words, *flags):
        self.site.drop(name, csv(words))
        return self.site.run("--threads", 1, *flags)

    def process(self):
        return self.site.ftran("process", "--request-type", "T", "--threads", 1, "--json")

    def mark(self, file_id, before, after, *flags):
        return self.site.ftran("mark", file_id, "--from", before, "--to", after, *flags)

    def rejects(self, file_id):
        path = self.site.home / "rejects.csv"
        path.unlink(missing_ok=True)
        done = self.site.ftran("rejects", file_id, "-o", path)
        assert done.exit == 0, done.output
        return path.read_text()

    def fixed(self, words):
        path = self.site.home / "fixed.csv"
        path.write_text(words if "\n" in words else csv(words))
        return path

    def correct(self, file_id, words):
        path = words if words.startswith("@") else self.fixed(words)
        return self.site.ftran("correct", file_id, path, "--threads", 1, "--json")

    def kill_at(self, amount, *arguments):
        self.tell(hang=amount)
        process = fork(self.site, *arguments, "--threads", 1)
        while not (self.site.home / "hanging").exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.02)
        process.kill()
        process.communicate()
        self.tell(hang="")

    @property
    def entries(self):
        return " ".join(word for (word,) in self.site.sql("SELECT account || amount FROM ledger ORDER BY no"))

    def check_books(self):
        """Each record is there once, the counts agree, and the audit log leads to each record's status."""
        files = "SELECT file_id, total, processed, failed, skipped FROM ftran.file_request"
        trail = (
            "SELECT record_no, from_status::text, to_status::text FROM ftran.file_request_audit"
            " WHERE file_id = %s ORDER BY changed_at"
        )
        for file_id, total, *counts in self.site.sql(files):
            statuses = self.site.statuses(file_id)
            kinds = [("PROCESSED",), ("ERROR", "RETRYLIMITEXCEED"), ("SKIPPED", "IGNORE")]
            assert counts == [sum(status in kind for status in statuses) for kind in kinds]
            replayed = ["PENDING"] * total
            for number, before, after in self.site.sql(trail, file_id):
                assert replayed[number - 1] == before
                replayed[number - 1] = after
            assert replayed == statuses
        assert self.site.sql("SELECT sum(processed) FROM ftran.file_request") == [
            (len(self.entries.split()),)
        ]


def csv(words):
    return "account,amount\n" + "".join(f"{word[0]},{word[1:]}\n" for word in words.split())
