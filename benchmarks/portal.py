"""Times every page of the portal, over HTTP, with many files and records stored."""

import re
import statistics
import time
from collections.abc import Iterator

import httpx

from benchmarks.bench_home import RUN, BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.servers import portal
from ftran.config.home import Home
from ftran.features.history import tracking
from ftran.portal.access import accounts, sessions

TRIES = 5
TABLE = "CREATE TABLE account (code text PRIMARY KEY, name text, amount numeric(12, 2))"
TYPE = """
service_logs = true
file = { format = "csv", also = ["xlsx"], audit_log = true }
fields = [{ name = "code" }, { name = "name" }, { name = "amount", type = "decimal" }]
services = [{ kind = "upsert", table = "account" }]
"""
SETTINGS = '[entities.account]\nsections.Information = { table = "account", code = "code" }\n' + "".join(
    f'[feeds.feed{number}]\nrequest_type = "T"\npath = "@SHARED_DIR/in"\n' for number in range(20)
)

# Copies of file 1, which was really run. The large file has a tenth of the records, and half of its fail.
_FILES = """
INSERT INTO ftran.file_request
       (file_id, request_type, file_name, plain_name, status, state, total, processed, failed, version,
        services_version, actor, ticket, feed_name, layout, encrypted, confidential, accepted_at, ended_at,
        closed_at)
SELECT n, 'T', name, name, 'COMPLETE', 'COMPLETE', size, size - size / nth, size / nth, version, version,
       'user' || n %% 50, 'RITM' || n, 'feed' || n %% 20, layout, false, false, at, at, at
  FROM ftran.file_request, generate_series(2, %(files)s) AS n, concat('accounts_', n, '.csv') AS name,
       LATERAL (SELECT CASE n WHEN %(large)s THEN %(large_size)s ELSE %(size)s END AS size,
                       CASE n WHEN %(large)s THEN 2 ELSE 100 END AS nth,
                       now() - (%(files)s - n) * interval '2 minutes' AS at) AS facts"""
# As two lanes write them: units of 50,000 whose record numbers overlap. One cause is met only at the end.
_RECORDS = """
INSERT INTO ftran.file_request_detail
       (file_id, record_no, status, line, request, error_field, error_message, errors)
SELECT %(file_id)s, n, (CASE WHEN fails THEN 'ERROR' ELSE 'PROCESSED' END)::ftran.record_status, n + 1,
       '["A' || n || '","Account number ' || n || '","12.50"]',
       CASE WHEN fails THEN 'amount' END, CASE WHEN fails THEN 'amount: ' || why END,
       CASE WHEN fails AND n %% 4 = 0 THEN
         '[{"field":"amount","code":"SERVICE_REFUSED","message":"was refused","value":null,"detail":"A'
         || n || ' ' || why || '"}]'
       WHEN fails THEN
         '[{"field":"amount","code":"NOT_ALLOWED","message":"' || why || '","value":"12.50","detail":null}]'
       END::json
  FROM generate_series(1, %(size)s) AS n,
       LATERAL (SELECT n %% %(nth)s = 0 AS fails,
                       'breaks rule ' || CASE n WHEN %(size)s THEN 99 ELSE n %% 7 END AS why) AS outcome
 ORDER BY n / 100000, n / 2 %% 2, n"""
_LOGS = """
WITH rows AS (SELECT * FROM ftran.file_request_detail WHERE file_id = %(large)s), trail AS (
    INSERT INTO ftran.file_request_audit
    SELECT file_id, record_no, 'PENDING', status, now(), 'user' FROM rows)
INSERT INTO ftran.file_request_dtl_service
SELECT file_id, record_no, 1, 'upsert account', 'changed', 'account', 'A' || record_no
  FROM rows WHERE status = 'PROCESSED'"""
# 200 events of one account, every tenth from the large file.
_HISTORY = """
WITH sets AS (
    INSERT INTO ftran.history_change_set
    SELECT nextval('ftran.history_change_set_id'), clock_timestamp(), transaction_id,
           CASE WHEN n %% 10 = 0 THEN %(large)s ELSE 2 + n * 47 %% (%(files)s - 1) END, 1, relation, false,
           table_name, 'update', actor, column_names, column_types, key_places, section_ids, code_places
      FROM ftran.history_change_set, generate_series(1, 200) AS n
    RETURNING change_set_id AS id, file_id)
INSERT INTO ftran.history_row
SELECT id, 1, 1 + id * 4999 %% total, false, 'A1', NULL, ARRAY['A1', 'Old ' || id, '1'],
       ARRAY['A1', 'New', '2']
  FROM sets JOIN ftran.file_request USING (file_id)"""


def fill(home: BenchHome, files: int, records: int) -> None:
    home.reset(TABLE, TYPE, SETTINGS)
    connection = home.connection
    tracking.track(connection, Home.load(home.path))
    (home.path / "shared/in/first.csv").write_text("code,name,amount\nA1,First,1\n")
    home.timed(*RUN)
    accounts.add_account(connection, Home.load(home.path), "benchmark", "operator", "operator")
    large, large_size = files // 2, records // 10
    size = -(-(records - large_size) // (files - 2))
    facts = {"files": files, "large": large, "large_size": large_size, "size": size}
    connection.execute(_FILES, facts)
    connection.execute("SET synchronous_commit = off")
    for file_id in range(2, files + 1):
        shape = {"size": large_size, "nth": 2} if file_id == large else {"size": size, "nth": 100}
        connection.execute(_RECORDS, shape | {"file_id": file_id})
    for statement in (_LOGS, _HISTORY):
        connection.execute(statement, facts)
    connection.execute("VACUUM ANALYZE")


def pages(client: httpx.Client, files: int, records: int) -> Iterator[str]:
    large, size = f"/files/{files // 2}", records // 10
    yield from ("/", "/upload", "/audit", "/audit?before=40", "/audit?q=ritm77", "/audit?q=nothing", "/files")
    yield from ("/attention", "/audit?q=user7 accounts")
    yield from (f"/audit?status={status}" for status in ("Completed", "Stopped", "Failed", "With errors"))
    yield from (
        "/files?status=REJECT&from=2020-01-01",
        "/files/7",
        "/files/7/records",
        "/files/7/records/100",
    )
    yield large
    while "being counted" in (text := client.get(large).text):
        time.sleep(0.1)
    causes = re.findall(r"cause=(\w+)", text)
    yield from (f"{large}/{action}" for action in ("mark?before=ERROR&after=RETRY", "correct", "cancel"))
    yield from (f"{large}/records/{number}" for number in (1, size // 2, size))
    for search in (
        "",
        "status=applied",
        "status=failed",
        "status=skipped",
        f"cause={causes[-1]}",
        "q=nothing",
    ):
        yield from (f"{large}/records?{search}&after={after}" for after in (0, size * 3 // 4))
    yield "/history?entity=account&code=A1"


def measure(home: BenchHome, files: int, records: int, tries: int) -> None:
    account = accounts.get(home.connection, "operator")
    session = sessions.start(home.connection, Home.load(home.path).portal, account)
    with portal(home, cookies={"ftran_session": session}) as client:
        for path in pages(client, files, records):
            times = [client.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(tries)]
            note = f"slowest of {tries}; median {statistics.median(times):.0f}"
            report(path, round(max(times)), "ms", note, at_most=200)


def main() -> None:
    options = parse_options(__doc__, files=(10_000, 100), records=(10_000_000, 20_000))
    with bench_home() as home:
        fill(home, options.files, options.records)
        measure(home, options.files, options.records, TRIES * options.runs)


if __name__ == "__main__":
    main()
