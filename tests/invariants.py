"""What must hold once files have been run, however the runs went, and a workload that shows if it doesn't."""

import csv
import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from tests.fixtures.site import ARCHIVES_OWN

PLAINTEXT = "Zq7-confidential"
"""In every record of a ledger file."""


class Ledger:
    """Deposits that add to balances, so that one applied twice shows. `settings` go on top of the TOML."""

    ACCOUNTS = 5

    def __init__(self, site, settings="", code="T"):
        self._site = site
        self._deposits = []
        self._written = self._written_before_last = 0
        site.sql("""
            CREATE TABLE account (account text PRIMARY KEY, balance numeric NOT NULL DEFAULT 0);
            CREATE TABLE deposit (
                applied bigint GENERATED ALWAYS AS IDENTITY, deposit_no int NOT NULL,
                account text REFERENCES account, amount numeric(12, 2), note text)""")
        site.sql("INSERT INTO account SELECT 'A' || n FROM generate_series(0, %s - 1) AS n", self.ACCOUNTS)
        site.request_type(
            f"""{settings}
            key = ["account"]
            fields = [{{name = "deposit_no"}}, {{name = "account"}}, {{name = "amount"}}, {{name = "note"}}]
            services = [{{kind = "sql", file = "add.sql"}}, {{kind = "insert", table = "deposit"}}]
            """,
            code,
            add="UPDATE account a SET balance = balance + amount FROM records r WHERE a.account = r.account",
        )

    def file(self, records=40, *, faulty=True, applied=True):
        """The next file's content. If `faulty`, a field check fails a tenth and a foreign key another."""
        lines = ["deposit_no,account,amount,note"]
        for number in range(self._written + 1, self._written + records + 1):
            account, amount = f"A{number * number % 7 % self.ACCOUNTS}", f"{number}.25"
            if faulty and number % 10 == 3:
                amount = "much"
            elif faulty and number % 10 == 7:
                account = "nobody"
            elif applied:
                self._deposits.append((number, account, Decimal(amount)))
            lines.append(f"{number},{account},{amount},{PLAINTEXT}")
        self._written_before_last = self._written
        self._written += records
        return "\n".join([*lines, ""]).encode()

    def take_back_last_file(self):
        self._deposits = [one for one in self._deposits if one[0] <= self._written_before_last]

    def check_so_far(self):
        """Each account has the first of its deposits, and their sum. Returns how many there are in all."""
        rows = self._site.sql("SELECT deposit_no, account, amount FROM deposit ORDER BY applied")
        for account, balance in self._site.sql("SELECT account, balance FROM account"):
            own = [row for row in rows if row[1] == account]
            assert own == [one for one in self._deposits if one[1] == account][: len(own)]
            assert balance == sum(amount for _, _, amount in own)
        return len(rows)

    def check(self, *, in_order=True):
        """Each good deposit was applied once and, with `in_order`, after the earlier ones of its account."""
        order = "applied" if in_order else "deposit_no"
        rows = self._site.sql(f"SELECT deposit_no, account, amount FROM deposit ORDER BY account, {order}")
        assert rows == sorted(self._deposits, key=lambda deposit: deposit[1])
        balances = Counter()
        for _, account, amount in self._deposits:
            balances[account] += amount
        assert dict(self._site.sql("SELECT account, balance FROM account WHERE balance <> 0")) == balances


def check_midway(site, ledger, dropped):
    """What must hold at every moment, even straight after a kill."""
    with site.db.transaction():
        site.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        standing = "SELECT coalesce(sum(processed), 0) FROM ftran.file_request WHERE undone_at IS NULL"
        assert [(ledger.check_so_far(),)] == site.sql(standing)
        _check_counts(site)
    # In this order, since a file may be on its way.
    kept = {(path.name, _bytes_of(path)) for one in ("in", "") for path in _files_in(site.shared / one)}
    assert set(dropped.items()) <= kept


def check_invariants(site, dropped, *, uploaded=None, shared=None, plaintext=None, error_logs=True):
    """`dropped` has the bytes of every file and sidecar, by name. `shared` is the folder of @SHARED_DIR."""
    shared = shared or site.shared
    check_records(site)
    _check_places(site, dropped, shared)
    if uploaded:
        _check_uploads(site, uploaded)
    if error_logs:
        _check_error_logs(site, shared)
    if plaintext:
        paths = {*_files_in(site.home), *_files_in(shared)}
        assert [path for path in paths if plaintext.encode() in path.read_bytes()] == []


def check_records(site):
    """Every file has ended, and each of its records has one row, with the status that the counts say."""
    assert site.sql("SELECT file_id, unit_no FROM ftran.work_unit") == []
    assert site.sql("SELECT file_id FROM ftran.file_request WHERE closed_at IS NULL OR pending > 0") == []
    _check_counts(site)


def _check_counts(site):
    """Each record has a row or waits in a unit, never both."""
    files = site.sql("""
        SELECT file_id, total, processed, failed, skipped,
               (SELECT coalesce(sum(record_count), 0) FROM ftran.work_unit WHERE file_id = f.file_id)
          FROM ftran.file_request AS f""")
    for file_id, total, *counts, in_units in files:
        rows = site.sql("SELECT record_no, status FROM ftran.file_request_detail WHERE file_id = %s", file_id)
        numbers = {number for number, _ in rows}
        assert len(rows) == len(numbers) == total - in_units
        assert numbers <= set(range(1, total + 1))
        of = Counter(status for _, status in rows)
        assert counts == [of["PROCESSED"], of["ERROR"] + of["RETRYLIMITEXCEED"], of["SKIPPED"] + of["IGNORE"]]


def _bytes_of(path):
    with suppress(FileNotFoundError):
        return path.read_bytes()


def _files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def _check_places(site, dropped, shared):
    """Each file is archived whole, with its sidecars, and nothing else is left: no copy, no draft."""
    expected = {}
    files = site.sql("SELECT file_id, file_name, status, sha256 FROM ftran.file_request WHERE NOT uploaded")
    assert len({name for _, name, _, _ in files}) == len(files), "a file was taken twice"
    for file_id, name, status, sha256 in files:
        assert sha256 == hashlib.sha256(dropped[name]).hexdigest()
        folder = shared / ("archive" if status == "COMPLETE" else "error") / str(file_id)
        expected |= {folder / one: data for one, data in dropped.items() if name in (one, Path(one).stem)}
    assert len(expected) == len(dropped), "a file was not taken"
    found = [path for path in _files_in(shared) if not path.name.endswith(".errors.csv")]
    found = [path for path in found if not any(own in str(path) for own in ARCHIVES_OWN)]
    assert {path: path.read_bytes() for path in found} == expected


def _check_uploads(site, uploaded):
    """Each was taken once, however often it was sent, and its bytes are kept."""
    taken = site.sql("""
        SELECT file_name, (SELECT string_agg(chunk, '' ORDER BY chunk_no)
                             FROM ftran.file_request_original WHERE file_id = f.file_id)
          FROM ftran.file_request AS f WHERE uploaded AND error_code IS DISTINCT FROM 'DUPLICATE_FILE'""")
    assert sorted(taken) == sorted(uploaded.items())


def _check_error_logs(site, shared):
    """A file with failed records has one log, with a row for each cause."""
    causes = site.sql("""
        SELECT file_id, array_agg(record_no ORDER BY record_no)
          FROM ftran.file_request_detail, json_array_elements(errors)
         WHERE status IN ('ERROR', 'RETRYLIMITEXCEED') GROUP BY 1""")
    logs = defaultdict(list)
    for path in shared.rglob("*.errors.csv"):
        logs[path.name.split(".")[-3]].append(path)
    for file_id, numbers in causes:
        (log,) = logs[str(file_id)]
        with log.open(newline="") as rows:
            assert [int(row["record_no"]) for row in csv.DictReader(rows)] == numbers
