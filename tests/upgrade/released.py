"""Has the first release write a database with a file in each state, and dumps it.

python -m tests.upgrade.released PYTHON

PYTHON is that of an environment in which commit 3a9963e is installed.
Each state has a request type and a folder of its own.
"""

import gzip
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from ftran.store.embedded import find_programs
from tests.daemon.chaos import own_cluster
from tests.daemon.running import until
from tests.fixtures.postgres import ROLE, url_for
from tests.fixtures.site import Site

DUMP = Path(__file__).with_name("released.sql.gz")

_KILLER = Path(__file__).parents[1] / "once" / "killer.py"
_TABLES = """
CREATE TABLE account (account text PRIMARY KEY);
INSERT INTO account VALUES ('A');
CREATE TABLE posting (no serial PRIMARY KEY, ref text, account text REFERENCES account, amount numeric(12, 2),
                      memo text);
CREATE TABLE rate (ref text PRIMARY KEY, account text REFERENCES account, amount numeric(12, 2))"""
_FIELDS = 'fields = [{ name = "ref" }, { name = "account" }, { name = "amount" }]'

FLAWS = {
    "PURGED": {},
    "FINISHED": {12: "Z,12"},
    "OUTDATED": {12: "Z,12"},
    "STOPPED": {7: "Z,7"},
    "POOLED": {},
    "CANCELLED": {7: "Z,7"},
    "HELD": {},
    "APPROVED": {},
    "UPLOADED": {},
    "CORRECTED": {10: "A,x", 11: "A,y", 12: "A,z"},
    "QUEUED": {11: "A,y", 12: "A,z"},
    "QUEUED_WHOLE": {11: "A,y", 12: "A,z"},
    "QUEUED_PART": {11: "A,y", 12: "A,z"},
    "IGNORED": {11: "Z,11", 12: "A,z"},
    "UNDONE": {},
    "PARTLY_UNDONE": {},
}
"""By request type, the records of its first file that fail. Z is no account yet."""
_TOPS = {
    "HELD": "guards = { approval = true }",
    "APPROVED": "guards = { approval = true }",
    "UPLOADED": "process = false",
}


def rows(code, numbers=range(1, 13), flaws=None):
    """Record N of a type has the ref TYPE-N and, unless it is flawed, the amount N."""
    return [f"{code}-{number},{(flaws or {}).get(number, f'A,{number}')}" for number in numbers]


def text(lines, end="\n"):
    return end.join(["ref,account,amount", *lines, ""])


def first_file(code):
    return text(rows(code, flaws=FLAWS[code]))


def write_type(site, code, top=None):
    service = '"upsert", table = "rate"' if code == "RETRIED" else '"insert", table = "posting"'
    site.request_type(f"{top or _TOPS.get(code, '')}\n{_FIELDS}\nservices = [{{ kind = {service} }}]", code)


def write_home(site):
    for code in (*FLAWS, "RETRIED"):
        write_type(site, code)
        (site.shared / code).mkdir()
    entity = '[entities.posting]\nsections = { Posting = { table = "posting", code = "ref" } }'
    site.configure("unit_records = 3\naudit_log = true", entity)


def run_arguments(code):
    return ["run", "--request-type", code, "--file-path", f"@SHARED_DIR/{code}", "--threads", 1]


def file_ids(site, code):
    query = "SELECT file_id FROM ftran.file_request WHERE request_type = %s ORDER BY 1"
    return [file_id for (file_id,) in site.sql(query, code)]


class _Release:
    def __init__(self, site, python):
        self._site, self._python = site, python

    def start(self, *arguments, actor="clerk", killed_after=None):
        start = [_KILLER, "after", killed_after, 1] if killed_after else ["-m", "ftran"]
        return subprocess.Popen(
            [self._python, "-BP", *map(str, (*start, *arguments))],
            cwd=self._site.home,
            env={"PATH": os.environ["PATH"], "LOGNAME": actor},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def ftran(self, *arguments, exit=0, **how):
        process = self.start(*arguments, **how)
        output, _ = process.communicate()
        assert process.returncode == (-signal.SIGKILL if "killed_after" in how else exit), (arguments, output)

    def leave_with_a_pool(self, code):
        """Its worker is killed after one unit, while its run is paused. Then the run is killed."""
        site, pool = self._site, ("--thread-pool", "night")
        site.drop("first.csv", first_file(code), code)
        worker = self.start("worker", *pool, killed_after="ftran.batch.applying.unit_runner:UnitRunner.run")
        until(lambda: site.sql("SELECT 1 FROM ftran.live_worker WHERE threads > 0"))
        worker.send_signal(signal.SIGSTOP)
        run = self.start(*run_arguments(code), *pool)
        until(lambda: site.sql("TABLE ftran.procrastinate_jobs"))
        run.send_signal(signal.SIGSTOP)
        worker.send_signal(signal.SIGCONT)
        assert worker.wait(60) == -signal.SIGKILL
        run.kill()
        run.wait()
        site.sql("UPDATE ftran.pool_worker SET name = 'host:1'; UPDATE ftran.pool_job SET worker = 'host:1'")

    def send(self, code, *flags, content=None, name="first.csv", exit=0):
        self._site.drop(name, content or first_file(code), code)
        self.ftran(*run_arguments(code), *flags, exit=exit)
        return file_ids(self._site, code)[-1]

    def correct(self, file_id, lines, **how):
        (self._site.home / "fixed.csv").write_text(text(lines))
        self.ftran("correct", file_id, "fixed.csv", **how)

    def write(self):
        site = self._site
        site.sql(_TABLES)
        write_home(site)
        self.ftran("db", "migrate")
        self.send("PURGED")
        self.ftran("purge", "--older-than", 0)
        for code in ("FINISHED", "OUTDATED", "UPLOADED"):
            self.send(code)
        self.send("STOPPED", "--max-errors", 0, exit=1)
        self.ftran("cancel", self.send("CANCELLED", "--max-errors", 0, exit=1))
        self.send("HELD", exit=3)
        held = self.send("APPROVED", exit=3)
        self.ftran(
            "approve", held, actor="checker", killed_after="ftran.features.approvals.decisions:note_approval"
        )
        self.correct(self.send("CORRECTED"), rows("CORRECTED", (10, 11), {11: "A,y"}))
        for code, numbers in (("QUEUED", (11, 12)), ("QUEUED_WHOLE", range(1, 13)), ("QUEUED_PART", (12,))):
            self.correct(
                self.send(code), rows(code, numbers), killed_after="ftran.features.corrections.correct:accept"
            )
        self.ftran("mark", self.send("IGNORED"), "--from", "ERROR", "--to", "IGNORE", "--record", 11)
        self.ftran("undo", self.send("UNDONE"), "--yes")
        applied = self.send("PARTLY_UNDONE")
        site.sql("UPDATE posting SET memo = 'seen' WHERE ref = 'PARTLY_UNDONE-1'")
        self.ftran("undo", applied, "--yes", "--skip-conflicts")
        older = self.send("RETRIED", content=text(["D1,Z,1", "D2,Z,1"]))
        self.send("RETRIED", content=text(["D1,A,2"]), name="second.csv")
        self.ftran("mark", older, "--from", "ERROR", "--to", "RETRY")
        self.leave_with_a_pool("POOLED")
        # No release writes a key that it does not know, so this stands for one that a later release drops.
        site.sql("""UPDATE ftran.request_type_version SET toml = E'retired_key = true\\n' || toml
                     WHERE request_type = 'OUTDATED'""")


def _dump(url, folder):
    options = ["--no-owner", "--no-privileges", "--inserts", "--rows-per-insert=100"]
    dump = subprocess.check_output([find_programs(None) / "pg_dump", *options, url], text=True)
    # Comments on the server, and commands of psql, which the test does not use.
    dump = re.sub(r"(?m)^(-- Dumped |\\(un)?restrict ).*\n", "", dump)
    assert str(folder) not in dump and socket.gethostname() not in dump
    return dump


def main(python):
    folder = Path(tempfile.mkdtemp(prefix="ftran-released-"))
    with own_cluster(folder, durable=False) as (admin, _):
        admin.sql(f"CREATE ROLE {ROLE} LOGIN")
        admin.sql(f"CREATE DATABASE released OWNER {ROLE}")
        site = Site(folder / "released", url_for(admin.url, "released", ROLE))
        _Release(site, python).write()
        DUMP.write_bytes(gzip.compress(_dump(site.url, folder).encode(), mtime=0))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
