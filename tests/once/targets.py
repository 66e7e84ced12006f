"""Each way of doing ftran's work, behind the same few steps, so that any fault can be tried on each."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from ftran.portal.access import accounts
from tests.daemon.running import QUICK, feed, with_checksum
from tests.invariants import PLAINTEXT, Ledger, check_invariants, check_midway
from tests.once.forked import Forked

_HOLDERS = """SELECT pid FROM pg_locks JOIN pg_database AS d ON d.oid = database
               WHERE locktype = 'advisory' AND datname = current_database()"""

_STAGES = ("reading", "accepted", "part applied", "closing", "undoing", None)


class Target:
    """`give` it a file, `start` it, and `finish`. After a fault, `start` is the restart."""

    rest = ""
    """More tables for ftran.toml."""

    def __init__(self, site, settings="", master="", rest="", prepare=None):
        self.site, self.process, self._prepare = site, None, prepare
        self.ledger = Ledger(site, settings)
        self.dropped, self.uploaded, self._started, self._earlier_holders = {}, {}, [], set()
        self._is_faulty = "atomic" not in settings
        self._count = 0
        site.sql("ALTER TABLE deposit ADD PRIMARY KEY (applied)")
        units = "" if "unit_records" in master else "unit_records = 8"
        site.configure(f"validate_checksum = true\n{units}\n{master}", self.rest + rest)
        assert site.ftran("db", "migrate").exit == 0

    def give(self, records=40, *, seal=None):
        """`seal` encrypts it."""
        self._count += 1
        self.name = f"{self._count:04}.csv{'.gpg' * bool(seal)}"
        content = self.ledger.file(records, faulty=self._is_faulty)
        self._hand_over(seal(content) if seal else content)

    def give_again(self):
        self._hand_over((self.dropped | self.uploaded)[self.name])

    def start(self):
        self._earlier_holders = set(self.site.sql(_HOLDERS))
        self._start()

    def await_work(self):
        """Until it is at work on the file, or has been."""
        self._await(lambda: self._is_at_work() or not self.stage)

    def await_stage(self, stage):
        self._await(lambda: _STAGES.index(self.stage) >= _STAGES.index(stage))

    def await_complaint(self):
        """Until it has told of a fault. Returns all that it has said."""
        self._await(lambda: re.search(r" (WARNING|ERROR) .*[A-Z_]{6}[:.] ", self.process.log))
        return self.process.log

    @property
    def stage(self):
        """How far the file has come. None once nothing is left to do."""
        rows = self.site.sql(
            """SELECT CASE WHEN closed_at IS NOT NULL THEN NULL WHEN pending = 0 THEN 'closing'
                           WHEN pending < total THEN 'part applied' ELSE 'accepted' END
                 FROM ftran.file_request WHERE file_name = %s ORDER BY file_id""",
            self.name,
        )
        return rows[0][0] if rows else "reading"

    def kill(self):
        return self.process.kill()

    def finish(self):
        self._await(lambda: not self.stage)

    def check_midway(self):
        check_midway(self.site, self.ledger, self.dropped)

    def check(self):
        self.ledger.check()
        check_invariants(self.site, self.dropped, uploaded=self.uploaded, error_logs=not self.uploaded)

    def close(self):
        for process in self._started:
            assert PLAINTEXT not in process.kill().output

    def _hand_over(self, content):
        pair = with_checksum(self.name, content)
        for name in sorted(pair, reverse=True):
            self.site.drop(f"{name}.part", pair[name]).rename(self.site.shared / "in" / name)
        self.dropped |= pair

    def _is_at_work(self):
        return bool(set(self.site.sql(_HOLDERS)) - self._earlier_holders)

    def _fork(self, *arguments):
        self._started.append(Forked(self.site, *arguments, prepare=self._prepare))
        return self._started[-1]

    def _run(self, *flags):
        flags = ("--error-log-path", "@SHARED_DIR/log", "--threads", 2, *flags)
        return self._fork(*self.site.run_arguments(*flags))

    def _keep_up(self, *arguments):
        if not (self.process and self.process.is_alive):
            self.process = self._fork(*arguments)

    def _await(self, condition):
        deadline = time.monotonic() + 90
        while not (found := condition()):
            assert (self.process.is_alive or condition()) and time.monotonic() < deadline, self.process.log
            time.sleep(0.002)
        return found


class Run(Target):
    def _start(self):
        self.process = self._run()

    def await_complaint(self):
        return _failure(self.process)

    def finish(self):
        done = self.process.finish()
        assert done.exit == 0, done.output


class Daemon(Target):
    rest = QUICK + feed(more='error_log_path = "@SHARED_DIR/log"')

    def _start(self):
        self._keep_up("daemon")


class Worker(Target):
    """`process` is the pool's one worker. The run that waits for it is `run`."""

    run = None

    def _start(self):
        self._keep_up("worker", "--thread-pool", "pool", "--threads", 2)
        if not (self.run and self.run.is_alive):
            self.run = self._run("--thread-pool", "pool")

    def _is_at_work(self):
        return self.site.sql("SELECT 1 FROM ftran.pool_job WHERE worker LIKE %s", f"%:{self.process.pid}")

    @property
    def stage(self):
        """Closing is the run's work."""
        stage = super().stage
        return None if stage == "closing" else stage

    def await_complaint(self):
        return _failure(self.run)

    def finish(self):
        done = self.run.finish()
        assert done.exit == 0, done.output


class Portal(Target):
    """Its client sends the file again until it has an answer."""

    rest = QUICK  # Like the daemon, it rests after three deaths in a row.

    def __init__(self, site, *arguments, **keywords):
        super().__init__(site, *arguments, **keywords)
        site.sql("INSERT INTO ftran.account (name, role) VALUES ('ops', 'operator')")
        headers = {"Authorization": f"Bearer {accounts.add_token(site.db, 'tests', 'ops')[1]}"}
        self._client = httpx.Client(headers=headers, trust_env=False, timeout=60, verify=False)
        self._sender = ThreadPoolExecutor(1)
        self._post = None

    @property
    def answer(self):
        """Waits for it. None if the portal went away."""
        with suppress(httpx.TransportError):
            return self._post and self._post.result()

    def _hand_over(self, content):
        self.uploaded[self.name], self._post = content, None

    def _start(self):
        is_answered = self._is_answered()
        self._keep_up("portal", "--port", 0)
        url = self._await(lambda: re.search(r"The portal is at (\S+)\n", self.process.log))[1]
        if not is_answered:
            file = {"file": (self.name, self.uploaded[self.name])}
            self._post = self._sender.submit(
                self._client.post, f"{url}/api/request-types/T/files", files=file
            )

    def _is_answered(self):
        return bool(self.answer) and self.answer.status_code < 500

    def _is_at_work(self):
        return True

    def check_midway(self):
        assert not (self._is_answered() and self.stage == "reading"), "an upload was answered, and lost"
        super().check_midway()

    def finish(self):
        assert self.answer.status_code == 202 or "DUPLICATE_FILE" in self.answer.text, self.answer.text
        self._await(lambda: not self.site.sql("SELECT 1 FROM ftran.file_request WHERE closed_at IS NULL"))

    def close(self):
        super().close()
        self._sender.shutdown()
        self._client.close()


class Undo(Target):
    """Each file is applied, and the work is to take it back."""

    rest = """[entities.account.sections]
              Account = { table = "account", code = "account" }
              Deposit = { table = "deposit", code = "account" }
              """

    def _hand_over(self, content):
        super()._hand_over(content)
        self._file_id = self._run().finish().file["file_id"]

    def _start(self):
        self.process = self._fork("undo", self._file_id, "--yes")

    def await_complaint(self):
        return _failure(self.process)

    @property
    def stage(self):
        standing = "SELECT 1 FROM ftran.file_request WHERE file_id = %s AND undone_at IS NULL"
        return "undoing" if self.site.sql(standing, self._file_id) else None

    def finish(self):
        done = self.process.finish()
        assert done.exit == 0 or "was already undone" in done.stderr, done.output
        self.ledger.take_back_last_file()


def _failure(process):
    done = process.finish()
    assert "HINT: " in done.stderr, done.output
    return f"{done.stderr}Exit {done.exit}"
