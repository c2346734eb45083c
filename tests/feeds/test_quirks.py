import gzip
import io
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from streamkde.feeds import LogError, read_log
from tests.feeds.readers import from_backlog, from_file

A, B = "2024-03-13 10:00:00", "2024-03-14 11:30:00"
TIMES = [1710324000.0, 1710415800.0]
BODY = f"{A},1.5\n{B},2.25\n"
CLEAN = "time,flow\n" + BODY


def log_of(text, **options):
    return read_log(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


SAME_AS_CLEAN = {
    "utf-16": CLEAN.encode("utf-16"),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows-1252": ("Grüße, 5 °C\n\n" + CLEAN).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title and units": "Logger,7\ntime,flow\nUTC,m/s\n" + BODY,
    "empty rows and columns": f"time,,flow,\n,,,\n{A},,1.5,\n\n{B},,2.25,\n",
    "footer": CLEAN + "Total,3.75\nEnd of log\n",
    "cut-off line": CLEAN + "2024-03-1",
    "row names": f'"time","flow"\n"1","{A}",1.5\n"2","{B}",2.25\n',
    "repeated header": f"time,flow\n{A},1.5\ntime,flow\n{B},2.25",
    "line break in a cell": f'time,note,flow\n{A},"a\nb",1.5\n{B},c,2.25\n',
    "wide digits": CLEAN.replace("1.5", "１．５"),
    "two time columns": "Date;Time;flow\n13/03/2024;10.00.00;1,5\n14/03/2024;11.30.00;2,25\n",
    "milliseconds": "ts,flow\n1710324000000,1.5\n1710415800000,2.25\n",
    "spreadsheet days": "time,flow\n45364.416666666664,1.5\n45365.479166666664,2.25\n",
    "offsets": "time,flow\n2024-03-13T11:00+01:00,1.5\n2024-03-14T06:30:00-0500,2.25\n",
    "json": f'{{"time":"{A}","flow":1.5}}\n{{"flow":"2.25","time":"{B}"}}\n{{"ti',
}


@pytest.mark.parametrize("quirk", SAME_AS_CLEAN)
def test_reads_as_the_clean_file(quirk):
    records = list(log_of(SAME_AS_CLEAN[quirk], time=True))
    assert [record.values for record in records] == [{"flow": 1.5}, {"flow": 2.25}]
    assert [record.time for record in records] == TIMES


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        (CLEAN, {"columns": "level"}, "'time', 'flow'"),
        ("d,x\n03/04/2024,1\n", {"time": True}, "--date-order"),
        ('a,x\n1,"1,234"\n', {}, "--decimal"),
        ("a,x\nup,1\n", {"columns": "a"}, "holds text"),
        ("x\n1\n", {"time": True}, "--time"),
        ("x\n" + "1" * 1_100_000, {}, "limit"),
        ("1," * 10_001, {}, "limit"),
        ("k,x\n" + "".join(f"k{i},1\n" for i in range(100_001)), {"by": "k"}, "limit"),
    ],
    ids=range(9),
)
def test_errors_name_the_cause(text, options, message):
    with pytest.raises(LogError, match=message):
        list(log_of(text, **options).batches())


def test_ambiguous_dates_read_when_no_time_is_needed():
    assert [record.values for record in log_of("d,x\n03/04/2024,1\n")] == [{"x": 1.0}]


def test_faults_deep_in_a_large_file_are_counted_by_line():
    rows = ["03/04/2024 10:00,a,20"] * 60_000
    rows[30_000] = "03/04/2024 10:00,a,ERR"
    rows[35_000] = ",,"
    rows[40_000] = "03/04/2024 10:00, b,-200"
    rows[45_000] = "03/04/2024 10:00,a,20.6"
    rows[50_000] = "03/04/2024 10:00,a,1,2"
    rows[55_000] = "03/13/2024 10:00,a,NAN"
    log = log_of("t,k,x\n" + "\n".join(rows), columns=" X", time="T", by="k", missing=-200)
    batches = list(log.batches())
    assert batches[0].times[0] == datetime(2024, 3, 4, 10, tzinfo=UTC).timestamp()
    assert sum(np.nansum(b.values["X"]) for b in batches) == pytest.approx(20 * 59_995 + 0.6)
    assert {key for batch in batches for key, _ in batch.by_key()} == {"a", "b"}
    assert (log.tally.rows, log.tally.missing["X"]) == (59_998, 2)
    assert [p.line for p in log.tally.first_bad + log.tally.first_skipped] == [30_002, 50_002]


STAMPS = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S"]


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(
    values=st.lists(st.none() | st.floats(-1e6, 1e6), max_size=8),
    copies=st.sampled_from([1, 400]),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", "{."]),
    stamp=st.sampled_from(STAMPS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quote=st.sampled_from(["", '"']),
    blank=st.sampled_from(["", "NA", "NAN"]),
    titled=st.booleans(),
)
def test_every_dialect_reads_back(
    values, copies, marks, stamp, encoding, newline, quote, blank, titled
):
    values = [0.5, *values] * copies
    start = datetime(2024, 2, 27, tzinfo=UTC)
    moments = [start + timedelta(seconds=40_001 * i) for i in range(len(values))]
    rows = [(t.strftime(stamp), "Küche", x) for t, x in zip(moments, values, strict=True)]
    names = ("time", "room", "t °C")
    if marks[0] == "{":
        lines = [json.dumps(dict(zip(names, row, strict=True))) for row in rows]
    else:
        rows = [(t, k, blank if x is None else repr(x).replace(".", marks[1])) for t, k, x in rows]
        lines = [marks[0].join(quote + cell + quote for cell in row) for row in [names, *rows]]
        lines = ["Export of logger 7", "", *lines, "End of export"] if titled else lines
    records = list(log_of(newline.join(lines).encode(encoding), time=True, label="room"))
    np.testing.assert_array_equal([r.values["t °C"] for r in records], np.array(values, float))
    assert [r.time for r in records] == [moment.timestamp() for moment in moments]
    assert {r.label for r in records} == {"Küche"}


def test_the_digits_of_a_clock_are_no_count():
    text = "time,x\n85958,1\n85959,2\n90000,3\n"
    with pytest.raises(LogError, match="--time-format"):
        log_of(text, time=True)
    assert [r.time for r in log_of(text, time=True, time_format="%H%M%S")] == [32398, 32399, 32400]


@pytest.mark.parametrize(
    "text",
    [
        '{"at": ",}", "x": 1,}\n{"at": "b", "x": 2, }\n',
        '{"at": ",}", "x": 1, "tags": ["a",],},\n{"at": "b", "x": 2}\n',
        '[{"at": ",}", "x": 1},\n{"at": "b", "x": 2,},]',
        '[\n {\n  "at": ",}",\n  "x": 1,\n },\n {\n  "at": "b",\n  "x": 2,\n },\n]\n',
    ],
)
@pytest.mark.parametrize("read", [from_file, from_backlog])
def test_a_comma_before_a_closing_bracket_loses_no_row(text, read):
    records, log = read(text.encode(), by="at")
    assert [(r.key, r.values["x"]) for r in records] == [(",}", 1), ("b", 2)]
    assert log.tally.skipped == 0


def test_a_row_of_units_may_have_only_dashes():
    records, _ = from_file(b"time,pump,flow\n,,-\n2024-03-13,a,1.5\n2024-03-14,a,2\n", by="pump")
    assert [(record.key, record.values["flow"]) for record in records] == [("a", 1.5), ("a", 2)]
