"""Each way to load a workload's file, as a whole process on fresh tables."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from benchmarks.bench_home import RUN, BenchHome, Usage, timed
from benchmarks.rivals.floor import first_bad_field
from benchmarks.workloads import Workload
from ftran.config.home import Home
from ftran.store.database import Database

RIVALS = Path(__file__).parent / "rivals"
DLT_PYTHON = Path(__file__).parents[1] / ".venv-dlt/bin/python"

# The rivals get the memory that ftran gives its own sessions.
_FOR_RIVALS = """
ALTER DATABASE postgres SET work_mem = '64MB';
ALTER DATABASE postgres SET temp_buffers = '64MB';
DROP SCHEMA IF EXISTS public_staging CASCADE;
CREATE TABLE outcome (
    file_id bigint, record_no integer, status text, request text, error_field text,
    PRIMARY KEY (file_id, record_no))"""


@dataclass
class Contest:
    home: BenchHome
    workload: Workload
    rows: int
    seed: int

    @cached_property
    def file(self) -> Path:
        return self.workload.write(self.home, self.rows, self.seed)

    @cached_property
    def valid_file(self) -> Path:
        """For the loaders that have no field rules: the invalid records are taken out for them."""
        records, path = pl.read_csv(self.file, infer_schema=False), self.file.with_name("valid.csv")
        records.filter(first_bad_field(self.workload.request_type).is_null()).write_csv(path)
        return path

    @property
    def url(self) -> str:
        return Database(Home.load(self.home.path)).url

    def run(self, contender: Callable[["Contest"], Usage]) -> Usage:
        self.workload.reset(self.home, self.rows)
        self.home.connection.execute(_FOR_RIVALS)
        return contender(self)

    def warm_up(self) -> None:
        """A cluster's first load is slow, since it makes the WAL files and touches the buffers."""
        self.run(floor)

    def empty_folder(self) -> Path:
        folder = self.home.path / "rival"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder


def ftran(contest: Contest) -> Usage:
    contest.home.drop(contest.file)
    return contest.home.timed(*RUN)


def floor(contest: Contest) -> Usage:
    arguments = (contest.workload.name, contest.home.request_type_file, contest.file, contest.url)
    return timed([sys.executable, RIVALS / "floor.py", *arguments])


def by_hand(contest: Contest) -> Usage:
    options = ("--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1")
    with contest.file.open() as file:
        return timed(["psql", *options, "-f", RIVALS / f"{contest.workload.name}.sql", contest.url], file)


def pgloader(contest: Contest) -> Usage:
    folder, server = contest.empty_folder(), contest.home.connection.info
    url = f"postgresql://{server.user}@unix:{server.host}:{server.port}/{server.dbname}"
    commands = (RIVALS / f"{contest.workload.name}.load").read_text()
    (folder / "commands.load").write_text(commands.format(file=contest.valid_file, url=url))
    return timed(["pgloader", "--root-dir", f"{folder}/", folder / "commands.load"])


def dlt(contest: Contest, target: str = "") -> Usage:
    folder = contest.empty_folder()
    settings = ("RUNTIME__DLTHUB_TELEMETRY=false", f"DLT_DATA_DIR={folder}")
    arguments = (target or contest.workload.name, contest.valid_file, contest.home.connection.info.host)
    return timed(["env", *settings, DLT_PYTHON, RIVALS / "with_dlt.py", *arguments, folder])


def dlt_own_table(contest: Contest) -> Usage:
    return dlt(contest, "own-table")
