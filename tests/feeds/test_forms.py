"""A known table, written in random combinations of forms, is read right or refused."""

import io
import json
import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamkde.feeds import LogError, read_log
from tests.feeds.readers import READERS, columns_of, from_backlog, from_file
from tests.feeds.test_containers import zipped

STAMPS = [
    {"time": "%Y-%m-%d %H:%M:%S"},
    {"Timestamp": "%Y-%m-%dT%H:%M:%S%z"},
    {"time": "%d/%m/%Y %H:%M:%S"},
    {"time": "%m/%d/%y %I:%M:%S %p"},
    {"Zeit": "%d.%m.%y %H:%M:%S"},
    {"time": "%y.%m.%d %H:%M:%S"},
    {"logged": "%a %b %d %H:%M:%S %Y"},
    {"time": "%d-%b-%Y %H:%M:%S"},
    {"date": "%Y%m%d%H%M%S"},
    {"Date": "%Y%m%d", "Time": "%H:%M:%S"},
    {"Date": "%d.%m.%Y", "Time": "%H.%M.%S"},
    {"Time": "%I:%M:%S %p", "Date": "%m/%d/%Y"},
    {"DATE": "%Y-%m-%d 00:00:00", "TIME": "%H:%M:%S"},
    {"Year": "%Y", "Month": "%m", "Day": "%d", "Hour": "%H", "Minute": "%M", "Second": "%S"},
    {"ts": "epoch"},
    {"time_ms": "epoch000"},
]


def written(rng, rows):
    """The bytes of a random log, the options that go with it, and its times and columns."""
    zone = rng.choice([None, None, "Europe/Berlin", "America/Chicago"])
    start = datetime(2021, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**8))
    step = rng.choice([1, 60, 900, 3600, 86400 if rows < 100 else 7])
    moments = [start + timedelta(seconds=step * n) for n in range(rows)]
    stamps = rng.choice(STAMPS)
    table = {
        name: [
            moment.astimezone(ZoneInfo(zone or "UTC"))
            .strftime(pattern)
            .replace("epoch", str(int(moment.timestamp())))
            for moment in moments
        ]
        for name, pattern in stamps.items()
    }
    delimiter = rng.choice(",,;;\t|{")
    mark = rng.choice(".,") if delimiter in ";\t" else "."
    truth = {}
    for name in rng.sample(["flow", "t °C", "level", "rpm"], rng.randint(1, 3)):
        scale, digits = rng.choice([(5, 1), (50, 2), (2000, 0), (2000, 1), (10, 3)])
        values = [round(rng.uniform(0.2, 1) * scale, digits) for _ in moments]
        unit = rng.choice(["", "", "", " kPa", "%"])
        grouping = "," if mark == "," and digits and rng.random() < 0.5 else ""
        swap = str.maketrans(".,", ",." if mark == "," else ".,")
        cells = [f"{value:{grouping}.{digits}f}".translate(swap) + unit for value in values]
        for row in rng.sample(range(rows), rng.randint(0, 2)) if truth else ():
            values[row], cells[row] = None, rng.choice(["", "NaN", "unavailable", "ERR"])
        truth[name], table[name] = values, cells
    if rng.random() < 0.3:
        truth["pump"] = [rng.randint(0, 1) for _ in moments]
        words = rng.choice([("OFF", "ON"), ("false", "true")])
        table["pump"] = [words[state] for state in truth["pump"]]
    if rng.random() < 0.3:
        table["note"] = [rng.choice(["fine", "Tür auf", ""]) for _ in moments]
    if rng.random() < 0.2:
        table = {"serviced": ["2020-06-15 08:00:00"] * rows, **table}

    names, lines = list(table), []
    quote = rng.choice(["", "", '"'])
    change_at = rng.choice([0, 0, rng.randrange(rows)])
    for row in range(rows):
        if row == change_at > 0:
            rng.shuffle(names)
        cells = [table[name][row] for name in names]
        if delimiter == "{":
            lines.append(json.dumps(dict(zip(names, cells, strict=True)), ensure_ascii=False))
            continue
        for line in [names, cells] if row in (0, change_at) else [cells]:
            lines.append(delimiter.join(quote + cell + quote for cell in line))
    if delimiter != "{":
        settings = [f"option {n}{delimiter}{n * 7}" for n in range(rng.randint(1, 12))]
        lines[:0] = rng.choice([[], [], ["Export of logger 7", ""], settings])
        lines += rng.choice([[], [], ["End of export"]])
    newline = rng.choice(["\n", "\r\n"])
    data = (newline.join(lines) + newline).encode(
        rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])
    )
    return data, {"time": True, "timezone": zone}, [m.timestamp() for m in moments], truth


def outcome(read, data, options, times, truth):
    try:
        records, _ = read(data, **options)
    except LogError as error:
        assert re.search(r"'.+'.*give --(date-order|decimal|time) ", str(error)), data[:600]
        return "refused"
    assert columns_of(records) == truth, data[:600]
    assert [record.time for record in records] == times, data[:600]
    return "right"


@pytest.mark.parametrize("read", READERS)
def test_small_logs_are_never_misread(read, thoroughness):
    rngs = map(random.Random, range(120 * thoroughness))
    found = [outcome(read, *written(rng, rng.choice([3, 5, 30]))) for rng in rngs]
    assert found.count("right") > 0.7 * len(found)


def test_logs_long_enough_for_pyarrow_are_never_misread(thoroughness):
    found = []
    # The last two stay in doubt to their end: one is UTF-16, and the other JSON.
    for seed in [*range(12 * thoroughness), 51, 95]:
        data, *rest = written(random.Random(seed), 3000)
        found.append(outcome(from_file, zipped({"a.log": data}) if seed % 2 else data, *rest))
        assert outcome(from_backlog, data, *rest) == found[-1]
    assert found.count("right") > 0.7 * len(found)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_what_changes_deep_in_a_large_log_is_followed(form):
    count, late = 30_000, 25_000
    start = datetime(2023, 10, 28, 20, tzinfo=UTC)
    moments = (start + timedelta(seconds=n) for n in range(count))
    rows = [
        {
            "time": f"{moment.astimezone(ZoneInfo('Europe/Paris')):%F %T}",
            "x": -9999 if n == 9000 else n % 7,
            "y": "idle" if n < late else 2.5,
        }
        for n, moment in enumerate(moments)
    ]
    lines = ["time,x,y", *(",".join(map(str, row.values())) for row in rows)]
    data = "\n".join(lines if form == "csv" else map(json.dumps, rows)).encode()
    log = read_log(io.BytesIO(data), time=True, timezone="Europe/Paris")
    batches = list(log.batches())
    assert np.array_equal(
        np.concatenate([b.times for b in batches]), start.timestamp() + np.arange(count)
    )
    assert sum(np.nansum(batch.values.get("y", 0)) for batch in batches) == 2.5 * (count - late)
    assert (log.columns, log.tally.rows) == (["x", "y"], count)
    assert "--missing -9999" in str(log.account)
    assert "--timezone" in str(from_file(data, time=True)[1].account)
