"""Times payments without guards against the last commit that had no guards at all, and then with guards."""

import sys

from benchmarks import contenders
from benchmarks.bench_home import RUN, Usage, bench_home, check_out, timed, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report
from benchmarks.workloads import PAYMENTS

BEFORE_GUARDS = "83dd291"
NOISE = 0.05
GUARDS = "[guards]\nmax_failed_percent = 2\nmax_deleted = 100\n"


def before(contest: Contest) -> Usage:
    """`python -m` finds the package in its working folder first."""
    home = contest.home
    home.connection.execute("DROP SCHEMA ftran CASCADE")
    timed(home.command("db", "migrate"), cwd=home.path / "before")
    home.drop(contest.file)
    return timed(home.command(*RUN), cwd=home.path / "before")


def guarded(contest: Contest) -> Usage:
    contest.home.request_type_file.write_text(PAYMENTS.request_type + GUARDS)
    return contenders.ftran(contest)


def main() -> None:
    options = parse_options(__doc__, runs=3, rows=(1_000_000, 20_000))
    with bench_home() as home:
        check_out(BEFORE_GUARDS, home.path / "before")
        contest, results = Contest(home, PAYMENTS, options.rows, options.seed), set()
        usages: dict[object, list[Usage]] = {}
        for contender in [before, contenders.ftran, guarded] * options.runs:
            usages.setdefault(contender, []).append(contest.run(contender))
            results.add(home.fingerprint("payment"))
    if len(results) > 1:
        sys.exit("The runs left different rows.")
    old, plain, held = (typical(found).seconds for found in usages.values())
    note = f"{plain:.2f} s against {old:.2f} s at {BEFORE_GUARDS}"
    report("guards: none, against the code before them", plain / old, "x", note, at_most=1 + NOISE)
    report("guards: two, against none", held / plain, "x", f"{held:.2f} s", at_most=1.25)


if __name__ == "__main__":
    main()
