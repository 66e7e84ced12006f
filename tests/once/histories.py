"""Seeded histories of one request type: what a careless sender and a busy operator might do, step by step.

It judges nothing. It notes what was sent and what people decided, for an oracle to read after each step.
"""

import itertools
import random
import signal
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from tests.once.forked import Forked
from tests.once.killer import arm

MODES = ("ids", "adds", "sets")
"""A type that adds and has a `record_id`, one that adds and has none, and one that sets."""

WAITING = ("PENDING", "RETRY")
_KILLS = (
    "after ftran.features.duplicates.verdicts:judge 1",
    "after ftran.engine.advance:start 1",
    "after ftran.engine.advance:_check_and_deduplicate 1",
    *(f"after ftran.engine.outcomes:settle {nth}" for nth in (1, 2, 3, 4)),
    "before ftran.features.duplicates.verdicts:conclude 1",
    "before ftran.engine.closing:close 1",
)


@dataclass(frozen=True)
class Setup:
    mode: str
    unit_records: int
    threads: int
    key: str | None = None
    atomic: bool = False
    upload_only: bool = False
    guarded: bool = False
    sequenced: bool = False
    keep_failed: bool = False

    @classmethod
    def of(cls, seed, mode=None):
        chance, mode = random.Random(f"setup {seed}"), mode or MODES[seed % len(MODES)]
        return cls(
            mode,
            unit_records=chance.choice((1, 2, 3, 1000)),
            threads=chance.choice((1, 2, 4)),
            key=None if mode == "sets" else chance.choice((None, "ref", "account")),
            atomic=chance.random() < 0.2,
            upload_only=chance.random() < 0.25,
            guarded=chance.random() < 0.25,
            sequenced=mode == "sets" and chance.random() < 0.4,
            keep_failed=chance.random() < 0.5,
        )

    def install(self, site):
        site.sql(f"""
            CREATE TABLE branch (branch text PRIMARY KEY);
            INSERT INTO branch VALUES ('main');
            CREATE TABLE entry ({"" if self.mode == "sets" else "no serial PRIMARY KEY,"} ref text,
                                account text {"PRIMARY KEY" if self.mode == "sets" else ""},
                                amount numeric(12, 2), branch text REFERENCES branch, memo text)""")
        lines = [
            'record_id = ["ref"]' * (self.mode == "ids"),
            f'key = ["{self.key}"]' * bool(self.key),
            "atomic = true" * self.atomic,
            "process = false" * self.upload_only,
            "guards = { max_failed_percent = 45 }" * self.guarded,
            'header = { tag = "H", sequence = 2 }' * self.sequenced,
            'fields = [{ name = "ref" }, { name = "account" }, { name = "amount" }, { name = "branch" }]',
            f'services = [{{ kind = "{"upsert" if self.mode == "sets" else "insert"}", table = "entry" }}]',
        ]
        site.request_type("\n".join(filter(None, lines)))
        site.configure(
            f"unit_records = {self.unit_records}\naudit_log = true",
            f"""[feeds.f]
            request_type = "T"
            path = "@SHARED_DIR/in"
            sequence_gaps = "allow"
            [retention]
            keep_failed = {str(self.keep_failed).lower()}
            [entities.entry]
            sections = {{ Entry = {{ table = "entry", code = "account" }} }}""",
        )
        done = site.ftran("db", "migrate")
        assert done.exit == 0, done.output


@dataclass(frozen=True)
class Row:
    """It fails while it has its typo, or until its branch is opened."""

    ref: str
    account: str
    amount: Decimal
    branch: str = "main"
    typo: bool = False

    def text(self, *, respelled=False):
        amount = f"{self.amount}O" if self.typo else f"{self.amount:.{1 if respelled else 2}f}"
        return f"{self.ref},{self.account},{amount},{self.branch}"

    @property
    def values(self):
        return self.ref, self.account, self.amount, self.branch


@dataclass(frozen=True)
class Sent:
    rows: tuple[Row, ...]
    sequence: int
    corrects: int | None = None


@dataclass
class Record:
    file: "File" = field(repr=False)
    number: int
    row: Row
    status: str = "PENDING"
    """One that is in a unit keeps the status that it had."""
    has_row: bool = False
    code: str | None = None
    replaced_by: tuple[int, int] | None = None

    @property
    def place(self):
        return self.file.file_id, self.number


@dataclass
class File:
    file_id: int
    sent: Sent
    facts: dict
    """Its row of file_request."""
    records: list[Record] = field(default_factory=list)


class History:
    def __init__(self, site, seed, setup=None, *, kills=0.12):
        """`kills` is the share of the commands that apply records which meet a SIGKILL."""
        self.site, self.setup = site, setup or Setup.of(seed)
        self.files = {}
        """As they stood after the last step. A purged file keeps the records that it last had."""
        self.branches = {"main"}
        self.ignored, self.forced, self.edited = set(), set(), set()
        """Places of records: given up by a person, forced by one, and left in the table by an undo."""
        self.approvals = defaultdict(dict)
        """By file and reason for the hold, the flags."""
        self.downloads = []
        """Rejects as they were written: the file, the name, the records then outstanding, and the lines."""
        self.log, self.tally = [], Counter()
        self._commands, self._is_rough = 0, True
        self._random, self._kills = random.Random(seed), kills
        self._sent, self._forced_names = {}, set()
        self._numbers, self._refs, self._sequences = (
            itertools.count(1),
            itertools.count(1),
            itertools.count(2, 2),
        )
        self.setup.install(site)

    def steps(self, count):
        """Yields after each command."""
        while self._commands < count:
            choices = self._choices()
            (act,) = self._random.choices(list(choices), list(choices.values()))
            for _ in act():
                self._look()
                yield

    def mend(self):
        """Steps that finish every file. With a `record_id`, every record ever sent is then sent once more."""
        self._is_rough = False
        self._open_branches(1)
        for _ in self._finish():
            self._look()
            yield

    def records(self):
        return [record for file in self.files.values() for record in file.records]

    def first_of(self, file):
        return self.first_of(self.files[file.sent.corrects]) if file.sent.corrects else file

    def is_outstanding(self, record):
        is_left = record.status == "IGNORE" and not record.replaced_by and record.place not in self.ignored
        return record.status == "ERROR" or is_left

    def _choices(self):
        files = self.files.values()
        is_unfinished = any(not file.facts["closed_at"] and file.facts["state"] != "HELD" for file in files)
        is_held = any(file.facts["state"] in ("HELD", "APPROVED") for file in files)
        is_waiting = any(file.facts["pending"] and file.facts["ended_at"] for file in files)
        may_send = 0.3 if is_unfinished or is_held else 1
        return {
            self._send: 2 * may_send,
            self._send_again: 3 * may_send,
            self._run: 2 * (is_unfinished or any((self.site.shared / "in").iterdir())),
            self._process: 5 * is_waiting,
            self._cancel: 2 * is_unfinished,
            self._decide: 10 * is_held,
            self._retry: 3,
            self._ignore: 1,
            self._correct_rejects: 4,
            self._correct_whole: 1.5,
            self._correct_again: 1,
            self._undo: 1.2,
            self._purge: 0.3,
        }

    # What the sender does

    def _new_rows(self, count):
        rows, flawed = [], self._random.choice((0, 0.1, 0.3) if self.setup.atomic else (0.2, 0.4, 0.6))
        for number in itertools.islice(self._refs, count):
            row = Row(f"R{number}", f"A{self._random.randint(1, 3)}", number + Decimal("0.5"))
            if self._random.random() < flawed:
                row = replace(row, **self._random.choice(({"typo": True}, {"branch": f"B{number}"})))
            rows.append(row)
        return rows

    def _send(self):
        rows = self._new_rows(self._random.choice((1, 2, 3, 4, 6, 8, 14)))
        while self.setup.mode == "ids" and self._maybe(0.25):
            twin = self._random.choice(rows)
            twin = self._random.choice((twin, _fixed(twin), _revised(twin)))
            rows.insert(self._random.randint(0, len(rows)), twin)
        yield from self._drop(rows)

    def _send_again(self):
        if not (old := self._pick(self.files.values())):
            return
        rows = list(old.sent.rows)
        if self._maybe(0.35):
            rows = rows[: self._random.randint(1, len(rows))]
        if self._maybe(0.3):
            rows = rows[self._random.randrange(len(rows)) :]
        if self._maybe(0.25):
            refs = {row.ref for row in rows}
            rows += [row for row in self._pick(self.files.values()).sent.rows if row.ref not in refs]
        if self._maybe(0.4):
            rows += self._new_rows(self._random.randint(1, 4))
        if self._maybe(0.4):
            rows = [_fixed(row) for row in rows]
        if self._maybe(0.2):
            rows[0] = _revised(rows[0])
        if self._maybe(0.4):
            self._random.shuffle(rows)
        yield from self._drop(rows)

    def _drop(self, rows, name=None, corrects=None):
        name = name or f"F{next(self._numbers):03}.csv"
        self.site.drop(name, self._text(name, rows, corrects))
        yield from self._run()

    def _text(self, name, rows, corrects):
        if corrects:
            sequence = self.files[corrects].sent.sequence
        else:
            sequence = max(next(self._sequences) - self._random.choice((0, 0, 0, 3, 5)), 1)
        self._sent[name] = Sent(tuple(rows), sequence, corrects)
        respelled = self._maybe(0.3)
        lines = [*[f"H,{sequence}"] * self.setup.sequenced, *(row.text(respelled=respelled) for row in rows)]
        self.log.append(f"# {name}: {' '.join(lines)}")
        return "\n".join(["ref,account,amount,branch", *lines, ""])

    # What operators do

    def _run(self):
        limit = ["--max-errors", self._random.randint(0, 1)] if self._is_rough and self._maybe(0.25) else []
        yield self._apply("run", "--feed", "f", *limit)

    def _process(self):
        yield self._apply("process", "--request-type", "T")

    def _cancel(self):
        if file := self._pick(file for file in self.files.values() if file.facts["status"] == "PENDING"):
            yield self._do("cancel", file.file_id)

    def _decide(self):
        file = self._pick(file for file in self.files.values() if file.facts["state"] in ("HELD", "APPROVED"))
        reason, flags = file.facts["error_code"], []
        if file.facts["state"] == "HELD":
            if self._maybe(0.25):
                yield self._do("decline", file.file_id)
                return
            flags = [self._random.choice(("--new", "--new", "--all"))] if reason == "OVERLAP" else []
            self.approvals[file.file_id][reason] = flags
        yield self._apply("approve", file.file_id, *flags)

    def _retry(self):
        self._open_branches(0.7)
        kept = [one for one in self._kept() if one.status in ("ERROR", "IGNORE") and not one.replaced_by]
        if not (chosen := self._some_of_one_file(kept)):
            return
        yield self._mark(chosen, "RETRY", force=self._maybe(0.35))
        if self._maybe(0.7):
            yield from self._process()

    def _ignore(self):
        kept = [one for one in self._kept() if one.has_row and one.status in ("ERROR", *WAITING)]
        if chosen := self._some_of_one_file(kept):
            yield self._mark(chosen[:2], "IGNORE")

    def _mark(self, records, after, *, force=False):
        flags = [*_flags("--record", records), *["--force"] * force]
        done = self._do("mark", records[0].file.file_id, "--from", records[0].status, "--to", after, *flags)
        if done.exit == 0:
            places = {record.place for record in records}
            self.ignored = self.ignored | places if after == "IGNORE" else self.ignored - places
            self.forced = self.forced | places if force else self.forced - places

    def _correct_rejects(self):
        """Fresh or stale; all or some; mended or as they were; with their origin or without."""
        self._open_branches(0.5)
        is_fresh = not self.downloads or self._maybe(0.7)
        if is_fresh:
            if not (record := self._pick(filter(self.is_outstanding, self._kept()))):
                return
            is_written = self._download(record.file)
            yield
            if not is_written:
                return
        file_id, name, records, _ = self.downloads[-1] if is_fresh else self._random.choice(self.downloads)
        flags = []
        if is_fresh and self._maybe(0.35):
            records = self._some_of_one_file(records, alike=False)
            flags = _flags("--record", records)
        rows = [_fixed(record.row) if self._maybe(0.75) else record.row for record in records]
        # Only where each row shows by itself which record it is for.
        if rows == [record.row for record in records] and not flags and self._maybe(0.5):
            self._random.shuffle(rows)
        if (self.setup.mode == "ids" or self.setup.key == "ref") and self._maybe(0.2):
            rows[0] = _revised(rows[0])
        name = name.replace(".csv", f" ({next(self._numbers)}).csv")
        way = self._random.choice(("named", "unnamed", "flagged", *(() if flags else ("dropped", "renamed"))))
        if way == "dropped":
            yield from self._drop(rows, name, file_id)
        elif way == "renamed":
            yield from self._drop(rows)
        else:
            flags += ["--rejects"] * (way == "flagged")
            yield self._correct(file_id, rows, flags, name if way == "named" else None)

    def _download(self, file):
        folder = self.site.home / f"rejects {next(self._numbers)}"
        folder.mkdir()
        self._do("rejects", file.file_id, "-o", folder)
        for path in folder.iterdir():
            lines = path.read_text().splitlines()[1 + self.setup.sequenced :]
            self.downloads.append(
                (file.file_id, path.name, [*filter(self.is_outstanding, file.records)], lines)
            )
        return any(folder.iterdir())

    def _correct_whole(self):
        if not (
            file := self._pick(one for one in self.files.values() if one.records and not one.sent.corrects)
        ):
            return
        rows = [_fixed(row) if self._maybe(0.85) else row for row in file.sent.rows]
        applied = [one.number for one in file.records if one.status == "PROCESSED"]
        if applied and self.setup.mode != "sets" and not file.facts["undone_at"] and self._maybe(0.15):
            rows[applied[0] - 1] = _revised(rows[applied[0] - 1])
        yield self._correct(file.file_id, rows, ["--whole"] * self._maybe(0.6))

    def _correct_again(self):
        if file := self._pick(one for one in self.files.values() if one.sent.corrects and one.records):
            flags = [f"--{file.facts['kind']}"] * self._maybe(0.5)
            yield self._correct(file.sent.corrects, file.sent.rows, flags)

    def _correct(self, file_id, rows, flags, name=None):
        path = self.site.home / (name or f"C{next(self._numbers):03}.csv")
        path.write_text(self._text(path.name, rows, file_id))
        if self._maybe(0.08):
            flags = [*flags, "--force"]
            self._forced_names.add(path.name)
        return self._apply("correct", file_id, path, *flags)

    def _undo(self):
        standing = [
            one for one in self._kept() if one.status == "PROCESSED" and not one.file.facts["undone_at"]
        ]
        if not (record := self._pick(standing[-8:])):
            return
        file, flags = record.file, []
        is_alone = (
            sum(one.row.ref == record.row.ref for one in self.records() if one.status == "PROCESSED") == 1
        )
        if self.setup.mode != "sets" and not self.setup.key and is_alone and self._maybe(0.3):
            self.site.sql("UPDATE entry SET memo = 'seen' WHERE ref = %s", record.row.ref)
            self.edited.add(record.place)
            flags = ["--skip-conflicts"]
        yield self._do("undo", file.file_id, "--yes", *flags)

    def _purge(self):
        yield self._do("purge", "--older-than", 0)

    def _finish(self):
        yield from self._drain()
        if self.setup.mode != "ids":
            return
        rows = {record.row.ref: _fixed(record.row) for record in self.records()}
        rows |= {row[0]: Row(*row) for row in self.site.sql("SELECT ref, account, amount, branch FROM entry")}
        stuck = {
            one.row.ref for one in self.records() if one.place in self.edited and one.file.facts["undone_at"]
        }
        new = Row("last", "A1", Decimal(1))  # So that the file is no duplicate.
        yield from self._drop([*(row for row in rows.values() if row.ref not in stuck), new])
        yield from self._drain()
        if failed := [one for one in self.files[max(self.files)].records if one.status == "ERROR"]:
            yield self._mark(failed, "RETRY", force=True)
            yield from self._drain()

    def _drain(self):
        for _ in range(20):
            files = self.files.values()
            if held := next((file for file in files if file.facts["state"] == "HELD"), None):
                flags = ["--all"] * (held.facts["error_code"] == "OVERLAP")
                self.approvals[held.file_id][held.facts["error_code"]] = flags
                yield self._apply("approve", held.file_id, *flags)
            elif any(file.facts["pending"] or not file.facts["closed_at"] for file in files) or any(
                (self.site.shared / "in").iterdir()
            ):
                yield from self._process()
                yield from self._run()
            else:
                return

    def _open_branches(self, share):
        if self._maybe(share):
            self.branches |= {row.branch for sent in self._sent.values() for row in sent.rows}
            self.site.sql(
                "INSERT INTO branch SELECT unnest(%s::text[]) EXCEPT TABLE branch", [*self.branches]
            )
            self.log.append("# Every branch so far is opened.")

    # Running commands, and reading what they left

    def _apply(self, *arguments):
        arguments = (*arguments, "--threads", self.setup.threads)
        if not (self._is_rough and self._maybe(self._kills)):
            return self._do(*arguments)
        moment, step, nth = self._random.choice(_KILLS).split()
        if arguments[0] in ("run", "correct") and self._maybe(0.4):
            module = "engine.run" if arguments[0] == "run" else "features.corrections.correct"
            moment, step, nth = "after", f"ftran.{module}:accept", 1
        done = Forked(self.site, *arguments, prepare=partial(arm, moment, step, int(nth))).finish()
        is_killed = done.exit == -signal.SIGKILL
        self.tally["kill"] += is_killed
        return self._note(arguments, done, f"killed {moment} {step} {nth}" if is_killed else "")

    def _do(self, *arguments):
        return self._note(arguments, self.site.ftran(*arguments))

    def _note(self, arguments, done, remark=""):
        words = " ".join(getattr(one, "name", str(one)) for one in arguments)
        self.log.append(f"ftran {words} -> {remark or done.exit} {' '.join(done.output.split())[:260]}")
        self._commands += 1
        self.tally[arguments[0]] += done.exit == 0
        return done

    def _look(self):
        before, self.files = self.files, {}
        query = """
            SELECT file_id, record_no, status, errors -> 0 ->> 'code', corrected_by, corrected_by_record
              FROM ftran.file_request_detail"""
        rows = {(file_id, number): rest for file_id, number, *rest in self.site.sql(query)}
        for (facts,) in self.site.sql("SELECT to_jsonb(f) FROM ftran.file_request AS f ORDER BY file_id"):
            file_id = facts["file_id"]
            file = self.files[file_id] = File(file_id, self._sent[facts["file_name"]], facts)
            for number, row in enumerate(file.sent.rows[: facts["total"]], 1):
                old = before[file_id].records[number - 1] if file_id in before else Record(file, number, row)
                record = replace(old, file=file, has_row=(file_id, number) in rows)
                if record.has_row:
                    record.status, record.code, *by = rows[file_id, number]
                    record.replaced_by = tuple(by) if by[0] else None
                file.records.append(record)
            if file_id not in before and facts["file_name"] in self._forced_names:
                self.forced |= {record.place for record in file.records}

    def _kept(self):
        """Only now and then with those of declined and undone files, where most commands are refused."""
        over = () if self._maybe(0.2) else ("DECLINED", "UNDONE")
        files = [
            one
            for one in self.files.values()
            if not one.facts["purged_at"] and one.facts["state"] not in over
        ]
        return [record for file in files for record in file.records]

    def _some_of_one_file(self, records, *, alike=True):
        """In their order. With `alike`, they have one status."""
        if not (first := self._pick(records)):
            return []
        others = [
            one for one in records if one.file is first.file and (one.status == first.status or not alike)
        ]
        share = self._random.choice((0.4, 1))
        return [one for one in others if one is first or self._maybe(share)]

    def _pick(self, things):
        things = list(things)
        return self._random.choice(things) if things else None

    def _maybe(self, share):
        return self._random.random() < share


def _fixed(row):
    return replace(row, typo=False)


def _revised(row):
    return replace(row, amount=row.amount + 1000, typo=False)


def _flags(flag, records):
    return [word for record in records for word in (flag, record.number)]
