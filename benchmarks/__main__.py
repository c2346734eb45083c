"""python -m benchmarks [PART ...]: times the library beside its peers, and prints tables."""

import argparse
import importlib
import os
import re
from pathlib import Path

# One core for everyone: a peer's threads would measure the machine, not the method.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(variable, "1")

from benchmarks.sheet import print_sheet, run_rows  # noqa: E402

PARTS = ["targets", "latency", "survey", "shapes", "classification", "accuracy", "soak"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "parts",
    nargs="*",
    metavar="PART",
    help=f"of {', '.join(PARTS)} (default: all), or arrays, the survey's rows on arrays and frames",
)
parser.add_argument("--match", default="", help="time only the rows that this pattern finds")
parser.add_argument("--json", type=Path, metavar="FILE", help="keep each row's result in this file")
parser.add_argument(
    "--seconds", type=float, help="run the rows that the file lacks, and start none after so long"
)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - {*PARTS, "arrays"}:
    parser.error(f"there is no part {unknown.pop()}")
if arguments.seconds is not None and not arguments.json:
    parser.error("--seconds needs --json, to keep the slices")

failed = False
for part in arguments.parts or PARTS:
    print(f"### {part.capitalize()}\n", flush=True)
    module = importlib.import_module(f"benchmarks.{'targets' if part == 'latency' else part}")
    if part == "latency":
        module.print_latencies()
    elif hasattr(module, "contests"):
        rows = [row for row in module.contests() if re.search(arguments.match, row.name)]
        results = run_rows(rows, arguments.json, arguments.seconds)
        if part == "survey":
            results.sort(key=lambda result: (not result.failure, result.ratio))
        print_sheet(results, len(rows))
        failed |= any(result.failure for result in results)
    else:
        module.main()
raise SystemExit(failed)
