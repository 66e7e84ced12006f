"""Targets whose files are judged first: by a guard, by the files before them, or by later records."""

from itertools import cycle

from tests.daemon.running import feed
from tests.invariants import check_invariants
from tests.once.targets import BATCH_FLAGS, Run

_HOLD = """
SELECT file_id, state, error_code, processed,
       (SELECT array_agg(decision) FROM ftran.file_hold WHERE file_id = f.file_id)
  FROM ftran.file_request AS f WHERE file_name = %s"""


class Guarded(Run):
    """Each file passes its guard, so the trial is what commits."""

    top = "guards = { max_deleted = 0 }"

    def check_midway(self):
        super().check_midway()
        assert self.stage != "part applied"


class _Held(Run):
    """A run that ends in a hold takes turns with the decision about that file."""

    code: str
    approval = ("approve",)
    needs_earlier_file = True

    def __init__(self, site, *arguments, **keywords):
        super().__init__(site, *arguments, **keywords)
        self._works = cycle(("hold", "approve", "hold", "decline", "hold", "approve"))
        self._first = None
        if self.needs_earlier_file:
            super().give()
            self._first = self.dropped[self.name]
            self._do(*self._run_arguments())

    def give(self, records=40):
        self.work = next(self._works)
        self.exit = 3 if self.work == "hold" else 0
        self.already_done = "not HELD"
        if self.work == "hold":
            super().give(records)
        elif self.work == "decline":
            self.ledger.take_back_last_file()

    def _arguments(self):
        if self.work == "hold":
            return self._run_arguments()
        ((file_id, *_),) = self.site.sql(_HOLD, self.name)
        return ("decline", file_id) if self.work == "decline" else (*self.approval, file_id, *BATCH_FLAGS)

    @property
    def stage(self):
        if self.work == "hold":
            return None if [row[1] for row in self.site.sql(_HOLD, self.name)] == ["HELD"] else "holding"
        return super().stage and {"approve": "approving", "decline": "declining"}[self.work]

    def check_midway(self):
        super().check_midway()
        for *_, processed, decisions in self.site.sql(_HOLD, self.name):
            assert not processed or decisions == ["APPROVED"], "it was applied unasked"

    def check(self):
        ((_, state, code, _, decisions),) = self.site.sql(_HOLD, self.name)
        assert (state, code, decisions) == {
            "hold": ("HELD", self.code, [None]),
            "approve": ("COMPLETE", None, ["APPROVED"]),
            "decline": ("DECLINED", "DECLINED", ["DECLINED"]),
        }[self.work]
        self.check_midway() if self.work == "hold" else super().check()


class TrippedGuard(_Held):
    top = "guards = { max_changed = 0 }"
    code = "HELD"
    needs_earlier_file = False


class Overlap(_Held):
    """Each file is the first one again, with more records at its end."""

    code = "OVERLAP"
    approval = ("approve", "--new")

    def _content(self, records):
        if not self._first:
            return super()._content(records)
        return self._first + super()._content(records // 2).partition(b"\n")[2]


class LateFile(_Held):
    """The numbers in the files' names count down."""

    rest = feed()
    top = """effect = "sets"
             file = { name_pattern = '(?P<sequence>[0-9]+)' }"""
    code = "LATE_FILE"

    def _next_name(self):
        self._count += 1
        return f"{10_000 - self._count}.csv"

    def _run_arguments(self):
        return "run", "--feed", "acme", *BATCH_FLAGS


class Superseded(Run):
    """A file of prices fails whole, and the next sets every other one. The work is to retry the first."""

    def __init__(self, site, *arguments, **keywords):
        super().__init__(site, *arguments, **keywords)
        site.sql(
            """CREATE TABLE price (item text PRIMARY KEY, account text REFERENCES account, amount int)"""
        )
        site.request_type("""fields = [{ name = "item" }, { name = "account" }, { name = "amount" }]
                             services = [{ kind = "upsert", table = "price" }]""")

    def give(self, records=40):
        account = f"B{self._count}"
        items = [f"{account}-{number:02}" for number in range(records)]
        self._later, self._rest = dict.fromkeys(items[::2], 2), dict.fromkeys(items[1::2], 1)
        self._file_id = self._send(f"{item},{account},1" for item in items)
        self._send(f"{item},A0,2" for item in self._later)
        self.site.sql("INSERT INTO account VALUES (%s)", account)
        self._do("mark", self._file_id, "--from", "ERROR", "--to", "RETRY")

    def _send(self, lines):
        self.name = self._next_name()
        self._hand_over("\n".join(["item,account,amount", *lines, ""]).encode())
        return self._do(*self._run_arguments()).file["file_id"]

    def _arguments(self):
        return "process", "--request-type", "T", *BATCH_FLAGS

    @property
    def stage(self):
        waiting = "SELECT FROM ftran.file_request WHERE file_id = %s AND pending > 0"
        if self.site.sql(waiting, self._file_id):
            return "retrying"
        return "closing" if self.site.sql("TABLE ftran.open_retry") else self._manifest_stage()

    def check_midway(self):
        query = """SELECT jsonb_object_agg(item, amount), min(processed) FROM price, ftran.file_request
                    WHERE item = ANY(%s) AND file_id = %s"""
        ((prices, processed),) = self.site.sql(query, [*self._later, *self._rest], self._file_id)
        assert self._later.items() <= prices.items() <= (self._later | self._rest).items()
        assert len(prices) == len(self._later) + processed

    def check(self):
        self.check_midway()
        check_invariants(self.site, self.dropped)
        query = """SELECT status, errors -> 0 ->> 'code', count(*) FROM ftran.file_request_detail
                    WHERE file_id = %s GROUP BY 1, 2"""
        expected = [("ERROR", "SUPERSEDED", len(self._later)), ("PROCESSED", None, len(self._rest))]
        found = sorted(self.site.sql(query, self._file_id))
        assert found == expected, found
