"""Times each workload with two guards that it does not trip, against the same without guards."""

import sys

from benchmarks import contenders
from benchmarks.bench_home import Usage, bench_home, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report
from benchmarks.workloads import WORKLOADS

GUARDS = "\n[guards]\nmax_failed_percent = 2\nmax_deleted = 100\n"


def guarded(contest: Contest) -> Usage:
    contest.home.request_type_file.write_text(contest.workload.request_type + GUARDS)
    return contenders.ftran(contest)


def measure(contest: Contest, runs: int) -> None:
    usages: dict[object, list[Usage]] = {}
    results = set()
    contest.warm_up()
    for contender in [contenders.ftran, guarded] * runs:
        usages.setdefault(contender, []).append(contest.run(contender))
        results.add(tuple(map(contest.home.fingerprint, contest.workload.results)))
    if len(results) > 1:
        sys.exit("The runs left different rows.")
    plain, judged = (typical(found).seconds for found in usages.values())
    note = f"{judged:.2f} s against {plain:.2f} s"
    report(f"{contest.workload.name}: two guards, against none", judged / plain, "x", note, at_most=1.25)


def main() -> None:
    options = parse_options(__doc__, WORKLOADS, runs=3, rows=(1_000_000, 20_000))
    with bench_home() as home:
        for name in options.cases:
            measure(Contest(home, WORKLOADS[name], options.rows, options.seed), options.runs)


if __name__ == "__main__":
    main()
