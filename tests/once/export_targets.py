"""Targets that send files to a partner, who takes each away at once: exports, answers, and a recovery."""

import csv
import hashlib

from tests.daemon.running import QUICK, feed
from tests.exports.partner import Partner
from tests.invariants import check_invariants
from tests.once.targets import BATCH_FLAGS, Daemon, Run, Target
from tests.recovery.backups import dump, restore

_EXPORT = """
[locations.BANK]
url = "bank"
[alerts]
retry_seconds = 0
[exports.out]
layout = "OUT"
query = "out.sql"
path = "@BANK"
file_name = "{sequence:04}.csv"
checksum = true
"""
_LAYOUT = """process = false
fields = [{ name = "deposit_no" }]
header = { tag = "HDR", sequence = 2 }"""
_QUERY = """
WITH sent AS (
    UPDATE deposit SET sent_in = (SELECT sequence FROM ftran.this_export), marks = marks + 1
     WHERE sent_in IS NULL {} RETURNING deposit_no)
SELECT * FROM sent ORDER BY deposit_no"""
_OF_ITS_FILE = """AND deposit_no::text IN (
    SELECT request ->> 'deposit_no' FROM ftran.this_export JOIN ftran.file_request_record USING (file_id))"""
_MADE = """
SELECT sequence, records, sent_at IS NOT NULL,
       ARRAY(SELECT deposit_no FROM deposit WHERE sent_in = sequence ORDER BY 1)
  FROM ftran.export_file ORDER BY 1"""
_FILES = """
SELECT file_id, file_name, state, processed, failed, skipped, pending, closed_at IS NULL,
       ARRAY(SELECT status FROM ftran.file_request_detail WHERE file_id = f.file_id ORDER BY record_no)
  FROM ftran.file_request AS f ORDER BY 1"""


class _Sending(Target):
    """Its export marks the deposits that it sends."""

    rest = _EXPORT
    query = _QUERY.format("")

    def __init__(self, site, *arguments, **keywords):
        self.partner = Partner(site.home / "bank")
        self.partner.folder.mkdir()
        site.request_type(_LAYOUT, "OUT", out=self.query)
        super().__init__(site, *arguments, **keywords)
        site.sql("ALTER TABLE deposit ADD sent_in bigint, ADD marks int DEFAULT 0")

    @property
    def stage(self):
        """Of the export."""
        if self.site.sql("SELECT FROM deposit WHERE sent_in IS NULL"):
            return "making"
        return "delivering" if self.site.sql("SELECT FROM ftran.export_file WHERE sent_at IS NULL") else None

    def check_midway(self):
        super().check_midway()
        self._check_sent(is_done=False)

    def check(self):
        super().check()
        self._check_sent(is_done=True)

    def _check_sent(self, *, is_done):
        """The numbers have no gaps, each row is marked once, and each file has come at most once."""
        noted_as_sent = sum(is_sent for _, _, is_sent, _ in self.site.sql(_MADE))
        names = self.partner.take()
        made, taken = self.site.sql(_MADE), dict(self.partner.taken)
        assert [row[:2] for row in made] == [(number, len(row[3])) for number, row in enumerate(made, 1)]
        assert not self.site.sql("SELECT FROM deposit WHERE marks <> num_nonnulls(sent_in)")
        assert not self.site.sql(
            "SELECT FROM deposit WHERE sent_in > (SELECT count(*) FROM ftran.export_file)"
        )
        expected = [f"{row[0]:04}.csv{suffix}" for row in made for suffix in ("", ".checksum")]
        assert names == expected[: len(names)] and len(names) >= 2 * noted_as_sent, names
        for (sequence, _, _, marked), name in zip(made, names[::2], strict=False):
            (_, number), _, *rows = csv.reader(taken[name].decode().splitlines())
            assert (int(number), [int(one) for (one,) in rows]) == (sequence, marked)
        for name in names[1::2]:
            digest = hashlib.sha256(taken[name.removesuffix(".checksum")]).hexdigest()
            assert taken[name].decode().startswith(digest)
        if is_done:
            assert (names, list(self.partner.folder.iterdir())) == (expected, [])


class Export(_Sending, Run):
    def give(self, records=40):
        super().give(records)
        self._do(*self._run_arguments())

    def _arguments(self):
        return "export", "out"


class _Answering(_Sending):
    """Each file of the feed gets one acknowledgement, which lists the deposits that it made."""

    rest = QUICK + feed(more='error_log_path = "@SHARED_DIR/log"') + _EXPORT + 'after = "acme"\n'
    query = _QUERY.format(_OF_ITS_FILE)

    def give(self, records=40):
        super().give(records // 3)

    @property
    def stage(self):
        return Target.stage.fget(self) or super().stage

    def check(self):
        super().check()
        answered = self.site.sql("SELECT file_id FROM ftran.export_file ORDER BY sequence")
        assert answered == self.site.sql("SELECT file_id FROM ftran.file_request ORDER BY 1")


class Acknowledgement(_Answering, Run):
    def _arguments(self):
        return "run", "--feed", "acme", *BATCH_FLAGS

    def _is_done(self):
        """A run delivers after its batch has ended, so the restart may have only that to do."""
        return self.stage in ("delivering", None)


class DaemonAcknowledgement(_Answering, Daemon):
    pass


class Recover(_Sending, Run):
    """The dump has a file that stopped halfway. The rest of it, an export, a retry and more are replayed."""

    def give(self, records=40):
        super().give(records)
        self._do(*self._run_arguments("--max-errors", 1), exit=int(self._is_faulty))
        backup = dump(self.site)
        super().give(records // 3)
        file_id = self._do(*self._run_arguments()).json["files"][-1]["file_id"]
        self._do("export", "out")
        if self._is_faulty:
            self._do("mark", file_id, "--from", "ERROR", "--to", "RETRY")
            self._do("process", "--request-type", "T")
        super().give(records // 3)
        self._do(*self._run_arguments())
        self._do("export", "out")
        self._check_sent(is_done=True)
        self._as_it_was = self._standing()
        restore(self.site, backup)

    def _standing(self):
        return self.site.sql(_FILES), self.site.sql(_MADE)

    def _arguments(self):
        return "recover", "--yes"

    @property
    def stage(self):
        if self._is_behind():
            return "replaying"
        return (
            "finishing"
            if self.site.sql("SELECT FROM ftran.journal_owner WHERE installation IS NULL")
            else None
        )

    def _is_behind(self):
        (files, made), (files_then, made_then) = self._standing(), self._as_it_was
        # Whether an export was sent is for its next delivery to find out.
        return files != files_then or [row[3] for row in made] != [row[3] for row in made_then]

    def check_midway(self):
        Target.check_midway(self)
        taken = len(self.partner.taken)
        refused = self.site.ftran("export", "out")
        assert "DATABASE_BEHIND" in refused.output or not self._is_behind(), refused.output
        assert len(self.partner.take()) == taken, "a file was sent twice"

    def check(self):
        self._do("export", "out")
        assert self._standing() == self._as_it_was
        self.ledger.check()
        check_invariants(self.site, self.dropped, error_logs=False)
        self._check_sent(is_done=True)
