"""Damaged logs give results or a `LogError`, in bounded memory. `make stress` tries far more."""

import random
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from streamkde.feeds import LineReader, LogError
from tests.feeds.readers import READERS
from tests.feeds.test_containers import PACKED
from tests.feeds.test_forms import written
from tests.feeds.test_meaning import COLUMNS, STAMPS, with_stamps

MOST_MEGABYTES = 1000
SPLINTERS = [
    *(bytes([byte]) for byte in b'\0\t\n\r ",-./0159:;E[]{|}#%\x80\xc2\xff'),
    *(b"1e999", b"9" * 400, b"[" * 3000, b"null", b"true", b"\\ud800", b"24:00", b" PM", b"+99:99"),
    *(
        b"time",
        b"date,hour",
        b"0000",
        b"\xff\xfe",
        b'""',
        b"{}",
        b"\n\n",
        "٣".encode(),
        "²".encode(),
    ),
]
OPTIONS = [
    {},
    {"time": True},
    {"time": True, "timezone": "Australia/Lord_Howe"},
    {"time": "time", "by": ["q", "file"]},
    {"time": ["date", "time"], "date_order": "ymd"},
    {"time": True, "time_format": "%d.%m %H", "decimal": ","},
    {"time": True, "time_format": "d", "exclude": "p"},
    {"columns": ["p", "v"], "label": "q"},
    {"columns": "v", "delimiter": " ", "missing": "0"},
]


def as_messages(data, **options):
    reader = LineReader(**options)
    return [reader.message(line) for line in data.splitlines()], reader


def damaged(rng):
    data = bytearray(
        rng.choice(
            [
                written(rng, rng.choice([3] * 10 + [30] * 10 + [1500]))[0],
                rng.choice(list(COLUMNS.values()))[0].encode(),
                with_stamps(*rng.choice(STAMPS)[:2]),
                rng.choice(list(PACKED.values())),
            ]
        )
    )
    for _ in range(rng.choice([0, 1, 1, 2, 5, 20])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([b"", rng.choice(SPLINTERS), data[other : other + 40], rng.randbytes(1)])
        data[at : at + rng.choice([0, 1, 1, 8])] = piece
    return bytes(data)


def fuzz(seconds, first=0):
    seed, deadline = first, time.monotonic() + seconds
    while time.monotonic() < deadline:
        rng = random.Random(seed := seed + 1)
        data, options = damaged(rng), rng.choice(OPTIONS)
        for read in [*READERS[: 4 if len(data) < 5000 else 2], as_messages]:
            try:
                with suppress(LogError):
                    records, log = read(data, **options)
                    assert log.tally.rows == sum(record is not None for record in records)
                    assert log.account.as_dict() and str(log.account)
            except BaseException as error:
                error.add_note(f"seed {seed}, {read.__name__}, {options}: {data[:300]!r}")
                raise
    return seed - first


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_damage_gives_results_or_a_log_error(thoroughness, request):
    script = (
        f"from tests.feeds.test_fuzz import fuzz; print(fuzz({1.2 * thoroughness**2}));"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    assert done.returncode == 0, done.stderr
    cases, kilobytes = map(int, done.stdout.split())
    assert cases > 0
    assert kilobytes < 1000 * MOST_MEGABYTES


def test_a_long_run_of_marks_in_a_name_is_no_burden():
    records, _ = READERS[0](b"Time" + b"[" * 20_000 + b"x,v\n1,2\n3,4\n")
    assert [record.values["v"] for record in records] == [2, 4]
