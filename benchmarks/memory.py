"""The peak memory of `ftran run` on a 2 GB file of payments, in each format that streams."""

import shutil
import sys
from contextlib import ExitStack

from benchmarks import formats, payments
from benchmarks.bench_home import bench_home
from benchmarks.figures import parse_options, report_memory

KINDS = ["csv", "psv", "fixed", "json-lines", "json-array", "xml", "sftp-pgp"]
SAMPLE_ROWS = 10_000


def main() -> None:
    options = parse_options(__doc__, KINDS, megabytes=(2000, 2))
    with bench_home() as home:
        samples = home.path / "samples"
        for kind in options.cases:
            sample = payments.write(kind.replace("sftp-pgp", "csv"), SAMPLE_ROWS, options.seed, samples)
            rows = options.megabytes * 10**6 * SAMPLE_ROWS // sample.stat().st_size
            with ExitStack() as servers:
                usage = formats.new_case(home, servers, kind, rows, options.seed).run()
            if home.value("SELECT processed + failed FROM ftran.file_request") != rows:
                sys.exit("Not every record has an outcome.")
            report_memory(f"{options.megabytes:,} MB of {kind}, {rows:,} records", usage.megabytes)
            shutil.rmtree(samples)
            samples.mkdir()


if __name__ == "__main__":
    main()
