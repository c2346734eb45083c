"""A part's rows, run whole or in slices, with their results kept in a JSON file."""

import dataclasses
import json
import math
import time

from benchmarks.measure import Result, attempt, print_results

NEAR_THE_FLOOR = 1.25


def run_rows(rows, path=None, seconds=None):
    """The results so far. With `seconds`, only rows that the file lacks are run, for that long."""
    kept = json.loads(path.read_text("utf-8")) if path and path.exists() else []
    results = {fields["name"]: Result(**fields) for fields in kept}
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    for row in rows:
        if time.monotonic() >= deadline:
            break
        if seconds is None or row.name not in results:
            results[row.name] = attempt(row)
            if path:
                fields = list(map(dataclasses.asdict, results.values()))
                path.write_text(json.dumps(fields, indent=1), "utf-8")
    return [results[row.name] for row in rows if row.name in results]


def print_sheet(results, expected):
    print_results(results)
    raced = [result for result in results if result.peer]
    losing = [result for result in raced if result.ratio < 1]
    near = sum(bool(one.floor) and one.ours <= NEAR_THE_FLOOR * one.floor for one in losing)
    if failed := sum(bool(result.failure) for result in results):
        print(f"Rows that failed: {failed}.")
    if len(results) < expected:
        print(f"Rows still to run: {expected - len(results)}.")
    print(f"Rows that miss their target: {sum(one.ratio < one.target for one in raced)}.")
    print(
        f"Rows under 1x: {len(losing)} of {len(raced)} with a peer; "
        f"{near} of them within a quarter of their floor.\n"
    )
