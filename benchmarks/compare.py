"""Times ftran beside a floor, hand-written SQL, pgloader and dlt, and checks the rows of each.

Name workloads, rivals or both to leave out the others. The floor and ftran always run.
"""

import sys

from benchmarks import contenders
from benchmarks.bench_home import Usage, bench_home, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report, report_memory
from benchmarks.workloads import WORKLOADS

RIVALS = {
    "by-hand": contenders.by_hand,
    "pgloader": contenders.pgloader,
    "dlt": contenders.dlt,
    "dlt-own-table": contenders.dlt_own_table,
}
CONTENDERS = {"floor": contenders.floor, "ftran": contenders.ftran} | RIVALS
OUTCOMES = {"floor": "outcome", "by-hand": "outcome", "ftran": "ftran.file_request_detail"}
# Noise cannot change the verdict on a rival that is this many times slower than ftran, so it runs once.
FAR_BEHIND = 4


def written(contest: Contest, name: str) -> dict[str, object]:
    """A fingerprint of each table that the contender has to fill."""
    home = contest.home
    if name == "dlt-own-table":
        return {"records": home.fingerprint("loaded")}
    found: dict[str, object] = {table: home.fingerprint(table) for table in contest.workload.results}
    if name in OUTCOMES:
        # The contenders spell an empty value differently, so the kept record is only seen to be there.
        kept = f"SELECT record_no, status::text, error_field, length(request) > 50 FROM {OUTCOMES[name]}"
        found["outcomes"] = home.fingerprint(f"({kept})")
    return found


def records_as_text(contest: Contest) -> object:
    connection = contest.home.connection
    connection.execute("CREATE TABLE expected (LIKE loaded)")
    with connection.cursor().copy("COPY expected FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write(contest.valid_file.read_bytes())
    return contest.home.fingerprint("expected")


def race(contest: Contest, names: list[str], runs: int) -> dict[str, Usage]:
    """In turns, so that a slow minute of the machine falls on all alike."""
    usages: dict[str, list[Usage]] = {name: [] for name in names}
    expected: dict[str, object] = {}
    contest.warm_up()
    for name in names * runs:
        if usages[name] and usages[name][0].seconds > FAR_BEHIND * usages["ftran"][0].seconds:
            continue
        usages[name].append(contest.run(CONTENDERS[name]))
        if name == "dlt-own-table" and "records" not in expected:
            expected["records"] = records_as_text(contest)
        for table, found in written(contest, name).items():
            if expected.setdefault(table, found) != found:
                sys.exit(f"{name} left other rows in {table}: {found}, not {expected[table]}.")
    return {name: typical(found) for name, found in usages.items()}


def report_race(workload: str, usages: dict[str, Usage]) -> None:
    floor, ftran = usages.pop("floor"), usages.pop("ftran")
    report(f"{workload}: floor", floor.seconds, "s", f"{floor.megabytes:.0f} MB")
    report(f"{workload}: ftran", ftran.seconds / floor.seconds, "floors", f"{ftran.seconds:.2f} s", at_most=1)
    report_memory(f"{workload}: ftran", ftran.megabytes)
    for name, (seconds, megabytes) in usages.items():
        note = f"{seconds:.2f} s, {seconds / floor.seconds:.2f} floors, {megabytes:.0f} MB"
        report(f"{workload}: {name}, in ftran's times", seconds / ftran.seconds, "x", note, at_least=2)


def main() -> None:
    options = parse_options(__doc__, [*WORKLOADS, "floor", *RIVALS], runs=3, rows=(1_000_000, 20_000))
    rivals = [name for name in CONTENDERS if name in options.cases] or RIVALS
    names = list(dict.fromkeys(["floor", "ftran", *rivals]))
    with bench_home() as home:
        for workload in [name for name in WORKLOADS if name in options.cases] or WORKLOADS:
            contest = Contest(home, WORKLOADS[workload], options.rows, options.seed)
            report_race(workload, race(contest, names, options.runs))


if __name__ == "__main__":
    main()
