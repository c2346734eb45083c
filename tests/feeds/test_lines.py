import os

import pytest

from streamkde.feeds import LineReader, LogError, Record


def test_a_pipe_is_answered_while_still_open():
    source, sink = os.pipe()
    with open(source, "rb") as stream, open(sink, "wb", buffering=0) as writer:
        writer.write(b"time;flow\n1700000000;2,5\n")
        assert next(LineReader(time=True).read(stream)) == Record({"flow": 2.5}, 1.7e9)


@pytest.mark.parametrize("start", [['{"id": "a", "x": 1}'], ["id,x", "a,1"]])
def test_malformed_lines_are_counted(start):
    reader = LineReader(by="id")
    junk = [b"\xff\xfe", '{"id', "1,2,3,4", "[" * 5000, "x" * 1_100_000]
    records = [record for line in start + junk + start[-1:] for record in reader.push(line)]
    assert records == [Record({"x": 1.0}, key="a")] * 2
    assert reader.tally.skipped == len(junk)


def test_resuming_takes_the_header_and_counts_no_old_row():
    reader = LineReader()
    reader.resume(b"a,b\n1,2\n3,", line=40)
    assert reader.push("5,ERR")[0].values["a"] == 5
    assert (reader.tally.rows, reader.tally.first_bad[0].line) == (1, 41)


def test_messages_may_differ_in_their_fields():
    reader = LineReader(time=True)
    assert reader.message('{"ts": 1700000000000, "a": {"b": 2}}') == Record({"a.b": 2.0}, 1.7e9)
    assert reader.message(b"-3e2") == Record({"value": -300.0})
    assert (reader.message("online"), reader.tally.skipped) == (None, 1)


def test_a_header_without_the_column_is_refused():
    reader = LineReader(columns="c")
    with pytest.raises(LogError, match="'a', 'b'"):
        for line in ["a,b", "1,2", "3,4", "5,6"]:
            reader.push(line)
