"""A backlog goes through arrays and sensor by sensor, which must change no event."""

import json

import numpy as np
import pytest

import streamkde as sk
from streamkde.feeds import Batch, LineReader
from streamkde.feeds.live.follow import FileFeed
from streamkde.watch.events import of_sensor
from streamkde.watch.fleet import Fleet
from streamkde.watch.starts import Starts


def fleet_rows():
    """Spikes, a sensor that is away, one that starts late, blanks, and a bad cell."""
    rng = np.random.default_rng(0)
    rows = [
        {"time": 1_700_000_000 + t, "id": f"s{n}", "x": round(rng.normal(), 3), "y": t % 7}
        for t in range(1500)
        for n in range(9)
        if not (n == 3 and 700 <= t < 900) and not (n == 8 and t < 1000)
    ]
    for row in rows[4000::900]:
        row["x"] = 50.0
    rows[5000]["y"], rows[9000]["y"] = None, "broken"
    return rows


def lines_of(rows, form):
    if form == "json":
        return [json.dumps({k: v for k, v in row.items() if v is not None}) for row in rows]
    cells = (["" if cell is None else str(cell) for cell in row.values()] for row in rows)
    return ["time,id,x,y", *map(",".join, cells)]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_same_bytes_give_the_same_events_in_bulk_and_line_by_line(form):
    lines = [f"{line}\n".encode() for line in lines_of(fleet_rows(), form)]
    (bulk, fleet), (single, other) = [
        (LineReader(by="id", time=True), Fleet(Starts(), 100, "id")) for _ in "12"
    ]
    rows = bulk.feed_in_bulk(b"".join(lines))
    assert sum(len(part) for part in rows if isinstance(part, Batch)) > len(lines) / 3
    events = fleet.take(rows, 0.0)
    assert events == [event for line in lines for event in other.take(single.feed(line), 0.0)]
    assert {"alarm_start", "silent", "resumed"} <= {event["event"] for event in events}
    assert (fleet.counts, bulk.tally.first_bad) == (other.counts, single.tally.first_bad)

    monitor, own = sk.Monitor(), []
    for row in fleet_rows():
        if row["id"] == "s4":
            y = row["y"] if isinstance(row["y"], int) else None
            own += of_sensor("s4", monitor.update({"x": row["x"], "y": y}, row["time"]), 0.0)
    assert own and own == [event for event in events if event["sensor"] == "s4"]


def test_the_time_that_a_backlog_takes_is_nobody_s_silence(tmp_path):
    (log := tmp_path / "log.csv").write_text("x\n" + "1.0000000000000000000000001\n" * 50_000)
    for follow, expected in [(True, [True, False]), (False, [True, True])]:
        feed = FileFeed(LineReader(), log, follow)
        feed.open({})
        assert [feed.poll(0) and feed.is_behind for _ in expected] == expected
        feed.close()
