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

BATCH_FLAGS = ("--error-log-path", "@SHARED_DIR/log", "--threads", 2)

_STAGE = """
SELECT CASE WHEN closed_at IS NOT NULL THEN NULL WHEN pending = 0 THEN 'closing'
            WHEN pending < total THEN 'part applied' ELSE 'accepted' END
  FROM ftran.file_request WHERE file_name = %s ORDER BY file_id"""


class Target:
    """`give` it a file, `start` it, and `finish`. After a fault, `start` is the restart."""

    rest = ""
    """More tables for ftran.toml."""
    top = ""
    """More keys for the request type."""
    stays_up = False
    """Whether its process waits for more once the work is done."""
    work = "file"
    """The kind of work that it was last given."""

    def __init__(self, site, settings="", master="", rest="", prepare=None):
        self.site, self.process, self._prepare = site, None, prepare
        self.ledger = Ledger(site, f"{settings}\n{self.top}")
        self.dropped, self.uploaded, self._started = {}, {}, []
        self._is_faulty = "atomic" not in settings
        self._count = 0
        site.sql("ALTER TABLE deposit ADD PRIMARY KEY (applied)")
        units = "" if "unit_records" in master else "unit_records = 8"
        site.configure(f"validate_checksum = true\n{units}\n{master}", self.rest + rest)
        assert site.ftran("db", "migrate").exit == 0

    def give(self, records=40, *, seal=None):
        """`seal` encrypts it."""
        self.name = self._next_name() + ".gpg" * bool(seal)
        content = self._content(records)
        self._hand_over(seal(content) if seal else content)

    def give_again(self):
        self._hand_over((self.dropped | self.uploaded)[self.name])

    def start(self, prepare=None):
        """`prepare` is called in the process that does the work, if that is a new one."""
        self._start(prepare)

    def await_end(self):
        """Until its process has ended. One that stays up is killed once the work is done."""
        if not self.stays_up:
            return self.process.finish()
        self._await(lambda: not (self.process.is_alive and self.stage))
        return self.kill()

    def await_complaint(self):
        """Until it has told of a fault. Returns all that it has said."""
        self._await(lambda: re.search(r" (WARNING|ERROR) .*[A-Z_]{6}[:.] ", self.process.log))
        return self.process.log

    @property
    def stage(self):
        """How far the file has come. None once nothing is left to do."""
        rows = self.site.sql(_STAGE, self.name)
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

    def _manifest_stage(self):
        unwritten = (
            "SELECT FROM ftran.file_request WHERE manifest_is_due UNION SELECT FROM ftran.journal_queue"
        )
        return "writing the manifest" if self.site.sql(unwritten) else None

    def _next_name(self):
        self._count += 1
        return f"{self._count:04}.csv"

    def _content(self, records):
        return self.ledger.file(records, faulty=self._is_faulty)

    def _hand_over(self, content):
        pair = with_checksum(self.name, content)
        for name in sorted(pair, reverse=True):
            self.site.drop(f"{name}.part", pair[name]).rename(self.site.shared / "in" / name)
        self.dropped |= pair

    def _fork(self, *arguments, prepare=None):
        self._started.append(Forked(self.site, *arguments, prepare=prepare or self._prepare))
        return self._started[-1]

    def _run_arguments(self, *flags):
        return self.site.run_arguments(*BATCH_FLAGS, *flags)

    def _do(self, *arguments, exit=0):
        """A command that only sets the scene, so it runs in this process."""
        done = self.site.ftran(*arguments)
        assert done.exit == exit, done.output
        return done

    def _keep_up(self, prepare, *arguments):
        if not (self.process and self.process.is_alive):
            self.process = self._fork(*arguments, prepare=prepare)

    def _await(self, condition):
        deadline = time.monotonic() + 90
        while not (found := condition()):
            assert (self.process.is_alive or condition()) and time.monotonic() < deadline, self.process.log
            time.sleep(0.01)
        return found


class Run(Target):
    """One command does the work. Here it is `ftran run`."""

    exit = 0
    already_done = "NO_FILE"
    """What it may say instead, if it was killed with only its exit to go."""

    def _arguments(self):
        return self._run_arguments()

    def _is_done(self):
        return not self.stage

    def _start(self, prepare):
        self._was_done = bool(self.process) and self._is_done()
        self.process = self._fork(*self._arguments(), prepare=prepare)

    def await_complaint(self):
        return _failure(self.process)

    def finish(self):
        done = self.process.finish()
        assert done.exit == self.exit or (self._was_done and self.already_done in done.output), done.output
        assert not self.stage, (self.stage, done.output)


class SmallFiles(Run):
    """One run takes a dozen files."""

    def give(self, records=40):
        for _ in range(12):
            super().give(records // 10)

    @property
    def stage(self):
        latest = "SELECT file_name FROM ftran.file_request ORDER BY file_id DESC LIMIT 1"
        stages = (self.site.sql(_STAGE, name)[0][0] for (name,) in self.site.sql(latest))
        return next(stages, None) or super().stage


class SentAgain(Run):
    """Under a record_id, each file repeats half of the last one, and mends the three that failed there."""

    top = 'record_id = ["deposit_no"]'
    _repeated = ()

    def _content(self, records):
        names, *new = self.ledger.file(records, faulty=False).splitlines(keepends=True)
        last = int(new[-1].partition(b",")[0])
        early = [b"%d,nobody,1,\n" % (last + number) for number in (1, 2, 3) if self._is_faulty]
        repeated, self._repeated = self._repeated, new[len(new) // 2 :]
        self._counts = (len(new), len(early), len(repeated))
        return b"".join([names, *repeated, *new, *early])

    def check(self):
        self.ledger.check()
        check_invariants(self.site, self.dropped, error_logs=False)
        *earlier, last = self.site.sql(
            "SELECT processed, failed, skipped FROM ftran.file_request ORDER BY file_id"
        )
        assert last == self._counts and not any(failed for _, failed, _ in earlier)


class Daemon(Target):
    rest = QUICK + feed(more='error_log_path = "@SHARED_DIR/log"')
    stays_up = True

    def _start(self, prepare):
        self._keep_up(prepare, "daemon")


class Worker(Target):
    """`process` is the pool's one worker. The run that waits for it is `run`."""

    run = None
    stays_up = True

    def _start(self, prepare):
        self._keep_up(prepare, "worker", "--thread-pool", "pool", "--threads", 2)
        if not self.run or (not self.run.is_alive and super().stage):
            self.run = self._fork(*self._run_arguments("--thread-pool", "pool"))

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
    stays_up = True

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

    def _start(self, prepare):
        is_answered = self._is_answered()
        self._keep_up(prepare, "portal", "--port", 0)
        announced = re.compile(r"The portal is at (\S+)\n")
        self._await(lambda: announced.search(self.process.log) or (prepare and not self.process.is_alive))
        if not is_answered and (found := announced.search(self.process.log)):
            file = {"file": (self.name, self.uploaded[self.name])}
            self._post = self._sender.submit(
                self._client.post, f"{found[1]}/api/request-types/T/files", files=file
            )

    def _is_answered(self):
        return bool(self.answer) and self.answer.status_code < 500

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


class Undo(Run):
    """Each file is applied, and the work is to take it back."""

    rest = """[entities.account.sections]
              Account = { table = "account", code = "account" }
              Deposit = { table = "deposit", code = "account" }
              """
    already_done = "was already undone"

    def _hand_over(self, content):
        super()._hand_over(content)
        self._file_id = self._fork(*self._run_arguments()).finish().file["file_id"]

    def _arguments(self):
        return "undo", self._file_id, "--yes"

    def _is_done(self):
        return self.stage != "undoing"

    @property
    def stage(self):
        standing = "SELECT 1 FROM ftran.file_request WHERE file_id = %s AND undone_at IS NULL"
        return "undoing" if self.site.sql(standing, self._file_id) else self._manifest_stage()

    def finish(self):
        super().finish()
        self.ledger.take_back_last_file()


def _failure(process):
    done = process.finish()
    assert "HINT: " in done.stderr, done.output
    return f"{done.stderr}Exit {done.exit}"
