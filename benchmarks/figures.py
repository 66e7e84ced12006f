"""What every benchmark shares: its command line, and the line that gives a figure with its target."""

import argparse
from collections.abc import Collection


def parse_options(
    description: str | None,
    cases: Collection[str] = (),
    *,
    usual: Collection[str] = (),
    runs: int = 1,
    **sizes: tuple[int, int],
) -> argparse.Namespace:
    """Each size is (full, quick). Without named cases, the `usual` ones run, or else all."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases) or "there is only one")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    parser.add_argument("--runs", type=int, help=f"of each case, for a median ({runs})")
    parser.add_argument("--seed", type=int, default=1)
    for name, (full, _) in sizes.items():
        parser.add_argument(f"--{name}", type=int, help=f"({full:,})")
    options = parser.parse_intermixed_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"{min(unknown)} is no case of this benchmark")
    options.cases = options.cases or list(usual or cases)
    options.runs = options.runs or (1 if options.quick else runs)
    for name, (full, quick) in sizes.items():
        if getattr(options, name) is None:
            setattr(options, name, quick if options.quick else full)
        if (size := getattr(options, name)) != full:
            print(f"The targets are for --{name} {full}, not {size}.", flush=True)
    return options


def report(
    what: str,
    value: float,
    unit: str,
    note: str = "",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    target = verdict = ""
    if at_most is not None:
        target, verdict = f"at most {at_most:,}", "met" if value <= at_most else "MISSED"
    if at_least is not None:
        target, verdict = f"at least {at_least:,}", "met" if value >= at_least else "MISSED"
    figure = f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.2f}"
    print(f"{what:48} {figure:>7} {unit:7} {target:13} {verdict:6} {note}".rstrip(), flush=True)


def report_memory(what: str, megabytes: float) -> None:
    report(f"{what}: peak memory", round(megabytes), "MB", at_most=500)
