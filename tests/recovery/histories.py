"""A seeded history of all that senders and operators do, with kills, and dumps at any moment."""

import itertools
import random
from contextlib import nullcontext, suppress

from ftran.errors import FtranError
from tests.recovery.backups import at_statement, dump, killed_at, post

SCHEMA = """
CREATE TABLE account (account text PRIMARY KEY, balance numeric NOT NULL DEFAULT 0);
INSERT INTO account VALUES ('A'), ('B');
CREATE TABLE posting (no serial PRIMARY KEY, ref text, account text REFERENCES account, amount numeric);
CREATE TABLE customer (code text PRIMARY KEY, account text REFERENCES account, amount numeric(12, 2))"""

_HOME = """
[entities.thing.sections]
Account = { table = "account", code = "account" }
Posting = { table = "posting", code = "ref" }
Customer = { table = "customer", code = "code" }
"""
_FIELDS = 'fields = [{ name = "FIRST" }, { name = "account" }, { name = "amount", type = "decimal" }]'
_ADD = 'services = [{ kind = "insert", table = "posting" }]'
_SET = 'services = [{ kind = "upsert", table = "customer" }]'
_TYPES = {
    "ADD": ("ref", _ADD),
    "BY_ID": ("ref", f'record_id = ["ref"]\n{_ADD}'),
    "LATER": ("ref", f"process = false\n{_ADD}"),
    "GUARDED": ("ref", f"skip_duplicates = true\nguards = {{ max_failed_percent = 20 }}\n{_ADD}"),
    "SET": ("code", _SET),
    "ATOMIC": ("code", f"atomic = true\n{_SET}"),
    "SNAPSHOT": ("code", f'snapshot = {{ table = "customer", max_missing_percent = 60 }}\n{_SET}'),
    "DOUBLE": ("ref", 'key = ["account"]\nservices = [{ kind = "sql", file = "double.sql" }]'),
    "HTTP": ("ref", 'key = ["account"]\nservices = [{ kind = "http", url = "URL" }]'),
}
# Its result depends on the order, and on how often.
_DOUBLE = """INSERT INTO account AS a SELECT account, amount FROM records
                 ON CONFLICT (account) DO UPDATE SET balance = a.balance * 2 + excluded.balance"""

# In a file that has ended, it is all one whether a record waits in a unit or in a row.
_IS_OPEN = "file_id IN (SELECT file_id FROM ftran.file_request WHERE ended_at IS NULL)"
_TABLES = {
    "account": "*",
    "posting": "ref, account, amount",
    "customer": "*",
    "ftran.file_request": """file_id, request_type, file_name, kind, corrects_file_id, state, status,
        nullif(error_code, 'FEED_BLOCKED'), total, processed, failed, skipped, sha256, accepted_at, actor,
        ticket, undo_conflicts, start_tick, end_tick""",
    f"ftran.file_request_detail WHERE status NOT IN ('PENDING', 'RETRY') OR {_IS_OPEN}": """
        file_id, record_no, status, request, ignored_by, corrected_by, corrected_by_record,
        errors -> 0 ->> 'code'""",
    "ftran.file_hold": "file_id, held_at, reason, decision, choice",
    "ftran.record_tie": "*",
    "ftran.ingest_key": "*",
    f"ftran.work_unit WHERE {_IS_OPEN} GROUP BY 1": "file_id, sum(record_count)",
}


def tables(site):
    return {
        name: sorted(site.sql(f"SELECT {columns} FROM {name}"), key=str) for name, columns in _TABLES.items()
    }


class History:
    def __init__(self, site, endpoint, seed):
        self.site, self.dice = site, random.Random(seed)
        self.dumps, self.log, self._numbers, self._sent = [], [], itertools.count(1), {}
        self.codes = [*self.dice.sample(sorted(_TYPES), 3), "DOUBLE"]
        site.sql(SCHEMA)
        site.configure(f"unit_records = {self.dice.choice([2, 3, 100])}", _HOME)
        for code in self.codes:
            first, toml = _TYPES[code]
            fields = _FIELDS.replace("FIRST", first)
            site.request_type(f"{fields}\n{toml.replace('URL', endpoint.url)}", code, double=_DOUBLE)
            (site.shared / code).mkdir(exist_ok=True)
        assert site.ftran("db", "migrate").exit == 0
        endpoint.judge = lambda record: {"status": "ERROR" if record["account"] == "D" else "PROCESSED"}

    def live(self, steps, dumps):
        dump_at = set(self.dice.sample(range(steps - 2), dumps))
        for number in range(steps):
            step, before = self._choose(), len(self.dumps)
            if number in dump_at:
                mishap = at_statement(self.dice.randint(1, 130), lambda: self.dumps.append(dump(self.site)))
            else:
                mishap = killed_at(self.dice.randint(10, 130)) if self.dice.random() < 0.2 else nullcontext()
            with mishap:
                step()
            if number in dump_at and len(self.dumps) == before:
                self.dumps.append(dump(self.site))
            self.log += ["(dump)"] if number in dump_at else []
        # Any command writes the manifests that a kill left out.
        self._ftran("purge", "--older-than", 1000)

    def _choose(self):
        """Its look at the tables is over before the step, whose statements are counted."""
        dice, code = self.dice, self.dice.choice(self.codes)
        choices = [self._drop(code), self._drop(code), self._upload(code), self._post(code), self._run(code)]
        columns = "file_id, request_type, status, processed, failed, skipped, pending"
        files = self.site.sql(f"SELECT {columns} FROM ftran.file_request ORDER BY file_id")
        for file in dice.sample(files, min(len(files), 3)):
            choices += self._decisions(*file)
        return dice.choice(choices)

    def _decisions(self, file_id, code, status, processed, failed, skipped, pending):
        def command(*words):
            return lambda: self._ftran(*words)

        def mark(before, after, *flags):
            return command("mark", file_id, "--from", before, "--to", after, *flags)

        process = command("process", "--request-type", code)
        if status == "HELD":
            choices = [[], [], ["--new"], ["--all"]]
            return [*(command("approve", file_id, *one) for one in choices), command("decline", file_id)]
        found = [command("cancel", file_id), self._run(code)] if status == "PENDING" else []
        found += [process, process, mark("PENDING", "IGNORE")] if pending else []
        found += [command("undo", file_id, "--yes", "--skip-conflicts")] if processed else []
        found += [mark("IGNORE", "RETRY", "--force")] if skipped else []
        if failed:
            retry = mark("ERROR", "RETRY", "--force")
            found += [retry, lambda: (retry(), process()), mark("ERROR", "IGNORE")]
        if failed or skipped:
            found += [lambda: self._correct(file_id, code)] * 2
        return found

    def _rows(self, code):
        """Some are bad, some name an account that comes later, and some were sent before."""
        dice, sent = self.dice, self._sent.setdefault(code, [])
        rows = []
        for _ in range(dice.randint(1, 8)):
            name = f"C{dice.randint(1, 6)}" if _TYPES[code][0] == "code" else f"R{next(self._numbers)}"
            amount = "bad" if dice.random() < 0.12 else str(dice.randint(1, 99))
            rows.append((name, dice.choice("AAAABBBBCD"), amount))
        if sent and dice.random() < 0.25:
            rows = dice.choice(sent) + rows[: dice.randint(0, 2)]
        sent.append(rows)
        return rows

    def _text(self, code):
        return "".join(
            f"{','.join(row)}\n" for row in [(_TYPES[code][0], "account", "amount"), *self._rows(code)]
        )

    def _run(self, code, *flags):
        threads = self.dice.choice([1, 2])
        place = ["--request-type", code, "--file-path", f"@SHARED_DIR/{code}"]
        return lambda: self._ftran("run", *place, "--threads", threads, *flags)

    def _drop(self, code):
        run = self._run(code, *self.dice.choice([[], [], [], ["--max-errors", 1]]))
        return lambda: (self.site.drop(f"F{next(self._numbers)}.csv", self._text(code), code), run())

    def _upload(self, code):
        def step():
            path = self.site.home / f"U{next(self._numbers)}.csv"
            path.write_text(self._text(code))
            self._ftran("upload", path, "--request-type", code, "--ticket", "T-1")

        return step

    def _post(self, code):
        def step():
            rows, names = self._rows(code), (_TYPES[code][0], "account", "amount")
            self.log.append(f"post {code}")
            with suppress(FtranError):
                post(
                    self.site,
                    [dict(zip(names, row, strict=True)) for row in rows],
                    list(map(str, rows)),
                    code,
                )

        return step

    def _correct(self, file_id, code):
        folder = self.site.home / f"rejects {next(self._numbers)}"
        folder.mkdir()
        self._ftran("rejects", file_id, "-o", folder)
        for path in folder.iterdir():
            text = path.read_text().replace("bad", "7").replace(",C,", ",A,")
            path.write_text(text)
            if self.dice.random() < 0.6:
                self._ftran("correct", file_id, path)
            else:
                self.site.drop(path.name, text, code)
                self._run(code)()

    def _ftran(self, *words):
        self.log.append(" ".join(map(str, words)))
        done = self.site.ftran(*words)
        assert "INVALID_CONFIG" not in done.output, done.output
        assert "DATABASE_BEHIND" not in done.output, done.output
        self.log[-1] += f" -> {done.exit}"
